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

// appliedIn returns a function that reports whether a cluster applies the object at a place in a release's files.
// An object that cannot be identified counts as applied. Only the files that it is asked about are parsed.
func appliedIn(version string, files []payload.Document) func(payload.Origin) bool {
	unparsed, applied := map[string]payload.Document{}, map[[2]string]bool{}
	for _, file := range files {
		unparsed[file.Path] = file
	}
	return func(place payload.Origin) bool {
		if file, ok := unparsed[place.File]; ok {
			delete(unparsed, place.File)
			all, _ := objectsOf(file) // The scan reports a file that does not parse.
			for _, o := range all {
				key := [2]string{o.file, o.title()}
				applied[key] = applied[key] || o.applied(version)
			}
		}
		isApplied, known := applied[[2]string{place.File, place.Object}]
		return isApplied || !known
	}
}
