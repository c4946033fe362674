package fetch

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

// An Artifact asks for a layer in a registry. Digest comes before Range, and Range before Tag, which is "latest" by default.
type Artifact struct {
	Repo   payload.Repo
	Tag    string
	Digest digest.Digest
	// Range selects the highest version among the tags that match the regular expression Filter.
	Range, Filter string
	// MediaType selects the layer. The default is the first.
	MediaType string
}

// ref reports false if the tags have to be listed.
func (a Artifact) ref() (payload.Ref, bool) {
	if a.Digest != "" {
		return payload.Ref{Repo: a.Repo, Tag: a.Tag, Digest: a.Digest}, true
	}
	return payload.Ref{Repo: a.Repo, Tag: cmp.Or(a.Tag, "latest")}, a.Range == ""
}

func (a Artifact) String() string {
	ref, exact := a.ref()
	name := "oci://" + ref.String()
	if !exact {
		name = strings.TrimSuffix("oci://"+a.Repo.String()+":"+a.Range+" matching "+a.Filter, " matching ")
	}
	if a.MediaType != "" && a.MediaType != ChartLayer {
		name += " (" + a.MediaType + ")"
	}
	return name
}

// choose returns the tag that the range selects.
func (a Artifact) choose(tags []string) (string, error) {
	within, err := semver.NewConstraint(a.Range)
	if err != nil {
		return "", fmt.Errorf("%q is neither a version nor a range", a.Range)
	}
	filter, err := regexp.Compile(a.Filter)
	if err != nil {
		return "", err
	}
	best := Highest(lists.Filter(tags, filter.MatchString), within)
	if best == "" {
		return "", fmt.Errorf("%s: version %s %w among the %d tags", a.Repo, a.Range, payload.ErrNotFound, len(tags))
	}
	return best, nil
}

// Highest returns the tag of the highest version in a range, or "". It passes over tags such as "v1", which lack some
// of the three numbers.
func Highest(tags []string, within *semver.Constraints) (best string) {
	for _, tag := range tags {
		if v := parseVersion(tag); v != nil && within.Check(v) && (best == "" || v.GreaterThan(parseVersion(best))) {
			best = tag
		}
	}
	return best
}

// parseVersion returns nil for a text that is no version with all three numbers. A tag has "_" for "+".
func parseVersion(text string) *semver.Version {
	version, err := semver.StrictNewVersion(strings.TrimPrefix(strings.ReplaceAll(text, "_", "+"), "v"))
	if err != nil {
		return nil
	}
	return version
}

// VersionInRegistry returns what to ask of a registry in order to get the chart d, for which asked was asked.
// A range stays if it can: Helm passes over the tags that start with "v" unless one is named exactly.
func (d Download) VersionInRegistry(asked string) string {
	if _, err := semver.NewVersion(asked); err == nil || strings.HasPrefix(d.Version(), "v") {
		return d.Version()
	}
	return asked
}
