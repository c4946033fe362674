package openshift

import (
	"strings"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

const (
	includePrefix    = "include.release.openshift.io/"
	deleteAnnotation = "release.openshift.io/delete"
)

// applied reports whether the cluster version operator of a release applies o, on a cluster of any profile.
func (o object) applied(version string) bool {
	// Profiles came with 4.7. Before that, every object was applied.
	if v, err := semver.ParseTolerant(version); err == nil && v.Major == 4 && v.Minor < 7 {
		return true
	}
	if o.Metadata.Annotations[deleteAnnotation] == "true" {
		return false
	}
	for key, value := range o.Metadata.Annotations {
		if strings.HasPrefix(key, includePrefix) && !strings.HasPrefix(value, "false") {
			return true
		}
	}
	return false
}

// An appliedIndex tells whether a place in a release's manifests reaches a cluster. It parses only the
// files that it is asked about.
type appliedIndex struct {
	version string
	files   map[string]payload.Document
	// parsed holds, for each file, whether each of its objects is applied, by title.
	parsed map[string]map[string]bool
}

func newAppliedIndex(version string, files []payload.Document) appliedIndex {
	index := appliedIndex{version: version, files: map[string]payload.Document{}, parsed: map[string]map[string]bool{}}
	for _, file := range files {
		index.files[file.Path] = file
	}
	return index
}

// applied reports whether a cluster applies the object at place. An object that cannot be identified counts as applied.
func (x appliedIndex) applied(place payload.Origin) bool {
	byTitle, parsed := x.parsed[place.File]
	if !parsed {
		byTitle = map[string]bool{}
		all, _ := objectsOf(x.files[place.File]) // The scan reports a file that does not parse.
		for _, o := range all {
			byTitle[o.title()] = byTitle[o.title()] || o.applied(x.version)
		}
		x.parsed[place.File] = byTitle
	}
	applied, known := byTitle[place.Object]
	return applied || !known
}
