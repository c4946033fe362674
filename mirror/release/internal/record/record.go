// Package record keeps release records in a mirror: OCI artifacts that hold a release's lock and sources.
//
// All the records of a mirror share one repository, so that listing them needs no catalog API. Its tags are:
//
//	NAME_VERSION      a listed release
//	NAME_FLOAT        a floating tag, such as nightly_latest
//	_staged_NAME_HEX  each record's own, written first: a record with no other is not published
//	_held_HEX         a record that was never listed, whose images an unpublished sync has taken up
//	_retired_HEX      a record that was replaced or pruned, kept until all that it names is gone
//	_prune_NAME_RUN   the notice of a prune that is under way, or did not finish
//
// Registries cache tag lists and have no locks. Three kinds of auxiliary tag make up for that:
//
//	sha256-recent.tags  names the tags that a cached list may lack (recent.go)
//	sha256-marker.RUN   shows that a list is current, before a prune trusts it (current.go)
//	sha256-claim.…      decides between runs that publish one version (claim.go)
package record

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const (
	format = 1

	repositoryName = "relmirror-releases"
	stagedPrefix   = "_staged_"
	heldPrefix     = "_held_"
	retiredPrefix  = "_retired_"
	noticePrefix   = "_prune_"
	// auxiliaryPrefix starts the tags that are no records. Signatures that users attach to records have it too,
	// so every release of relmirror passes over such a tag, provided that it has no underscore.
	auxiliaryPrefix = "sha256-"

	recordType  = "application/vnd.relmirror.release"
	lockType    = "application/vnd.relmirror.lock+json"
	sourcesType = "application/vnd.relmirror.sources.tar"

	formatKey  = "io.relmirror.format"
	nameKey    = "io.relmirror.name"
	contentKey = "io.relmirror.content"
)

// A Record describes one release in a mirror.
type Record struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Published time.Time `json:"published"`
	// Ref names the record wherever a lock is accepted.
	Ref payload.Ref `json:"record"`
	// Floats are the floating tags that point at it.
	Floats []string `json:"floats,omitempty"`

	// Listed is set while its version's tag points at it, which says that the release is whole.
	Listed bool `json:"-"`
	// Retired is set once it was replaced or pruned.
	Retired bool `json:"-"`
	// Held is set once an unpublished sync relies on its images. See [Shelf.CheckUnpruned].
	Held bool `json:"-"`
	// Content is equal for records of the same images, sources and names, whenever they were made.
	Content digest.Digest `json:"-"`
	// Lock is set by [Shelf.ReadLocks].
	Lock *payload.Lock `json:"-"`

	manifest      ocispec.Descriptor
	body          []byte
	lock, sources ocispec.Descriptor
}

func (r *Record) String() string { return r.Name + " " + r.Version }

// Digest is the digest of the record's manifest.
func (r *Record) Digest() digest.Digest { return r.manifest.Digest }

func (r *Record) stagedTag() string  { return stagedPrefix + tagOf(r.Name, r.Digest().Encoded()) }
func (r *Record) heldTag() string    { return heldPrefix + r.Digest().Encoded() }
func (r *Record) retiredTag() string { return retiredPrefix + r.Digest().Encoded() }

// Repo returns the repository of a mirror's records.
func Repo(m payload.Mirror) payload.Repo {
	return payload.Repo{Host: m.Host, Path: path.Join(m.Path, repositoryName)}
}

// MirrorOf returns the host and path of the mirror whose records are in repo, if it is such a repository.
func MirrorOf(repo payload.Repo) (payload.Mirror, bool) {
	prefix, name := path.Split(repo.Path)
	return payload.Mirror{Host: repo.Host, Path: strings.TrimSuffix(prefix, "/")}, name == repositoryName
}

var labelForm = regexp.MustCompile(`^\w[\w.-]{0,79}$`)

// ValidateLabel reports whether a version or a floating tag can be part of a record's tag.
func ValidateLabel(label string) error {
	if !labelForm.MatchString(label) {
		return fmt.Errorf("%q must be at most 80 letters, digits, '.', '_' and '-', and start with neither '.' nor '-'", label)
	}
	return nil
}

// tagOf is unambiguous because a name has no underscore.
func tagOf(name, label string) string { return name + "_" + label }

func parseRecord(repo payload.Repo, a artifact) (*Record, error) {
	if err := a.check(recordType, "a release record"); err != nil {
		return nil, err
	}
	r := &Record{
		Name: a.Annotations[nameKey], Version: a.Annotations[ocispec.AnnotationVersion], Content: digest.Digest(a.Annotations[contentKey]),
		Ref: payload.Ref{Repo: repo, Digest: a.descriptor.Digest}, manifest: a.descriptor, body: a.body,
	}
	var err error
	if r.Published, err = time.Parse(time.RFC3339Nano, a.Annotations[ocispec.AnnotationCreated]); err != nil {
		return nil, fmt.Errorf("a damaged release record: %w", err)
	}
	layer := func(mediaType string) int {
		return slices.IndexFunc(a.Layers, func(d ocispec.Descriptor) bool { return d.MediaType == mediaType })
	}
	lock, sources := layer(lockType), layer(sourcesType)
	if lock < 0 || sources < 0 || ValidateLabel(r.Name) != nil || ValidateLabel(r.Version) != nil {
		return nil, fmt.Errorf("a damaged release record: it lacks its name, version, lock or sources")
	}
	r.lock, r.sources = a.Layers[lock], a.Layers[sources]
	return r, nil
}

// errForeign ends the error about an artifact of another type.
var errForeign = errors.New("of relmirror's")

func (a artifact) check(artifactType, what string) error {
	if a.ArtifactType != artifactType {
		return fmt.Errorf("not %s %w", what, errForeign)
	}
	if version, _ := strconv.Atoi(a.Annotations[formatKey]); version != format {
		return fmt.Errorf("%s of format %q: %w", what, a.Annotations[formatKey], payload.ErrNewerFormat)
	}
	return nil
}
