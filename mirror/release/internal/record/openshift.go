package record

import (
	"context"
	"encoding/json"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

// openShiftKey is the annotation with the OpenShift versions in a record's lock, as a JSON list. It saves a listing
// from reading the locks. A record need not have it.
const openShiftKey = "io.relmirror.openshift"

// OpenShiftVersions returns the versions of a lock's OpenShift releases, each once. The result is never nil.
func OpenShiftVersions(lock *payload.Lock) []string {
	versions := []string{}
	for _, release := range lock.Content.Releases {
		versions = lists.AppendNew(versions, release.Version)
	}
	return versions
}

func openShiftAnnotation(lock *payload.Lock) string {
	text, _ := json.Marshal(OpenShiftVersions(lock)) // Strings always encode.
	return string(text)
}

// OpenShift returns the record's OpenShift versions. It is nil if they are unknown: see [Store.ReadOpenShift].
func (r *Record) OpenShift() (versions []string) {
	if r.Lock != nil {
		return OpenShiftVersions(r.Lock)
	}
	if json.Unmarshal([]byte(r.artifact.Annotations[openShiftKey]), &versions) != nil {
		return nil
	}
	return versions
}

// ReadOpenShift reads the locks of those records that do not tell their OpenShift versions otherwise.
func (s *Store) ReadOpenShift(ctx context.Context, records []*Record) error {
	return s.ReadLocks(ctx, lists.Filter(records, func(r *Record) bool { return r.OpenShift() == nil }))
}
