package follow

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// attachmentTag matches the tags under which signatures and referrers are kept.
var attachmentTag = regexp.MustCompile(`^sha(256|512)-[0-9a-f]{64}`)

// Select returns the chosen tags, newest first.
func (f Rule) Select(tags []string) ([]string, error) {
	pattern, err := regexp.Compile(cmp.Or(f.Pattern, ".*"))
	if err == nil {
		pattern, err = regexp.Compile("^(?:" + pattern.String() + ")$")
	}
	if err != nil {
		return nil, fmt.Errorf("pattern %q is not a regular expression such as 'v1\\..*-alpine': %w", f.Pattern, err)
	}
	within, err := semver.NewConstraint(cmp.Or(f.Range, "*"))
	if err != nil {
		return nil, fmt.Errorf("range %q is not a version range such as \">=1.28 <2\"", f.Range)
	}
	var chosen []candidate
	for _, tag := range slices.Compact(slices.Sorted(slices.Values(tags))) {
		groups := pattern.FindStringSubmatch(tag)
		if groups == nil || attachmentTag.MatchString(tag) {
			continue
		}
		c := candidate{tag: tag, version: versionOf(tag, f.Pattern != "")}
		// A group may be there only to hold alternatives, as in v1\.(9|10)\.\d+.
		if len(groups) > 1 && (c.version == nil || c.version.Prerelease() != "") {
			c.version = cmp.Or(versionOf(groups[1], true), c.version)
		}
		if f.Range == "" || (c.version != nil && within.Check(c.version)) {
			chosen = append(chosen, c)
		}
	}
	slices.SortStableFunc(chosen, func(a, b candidate) int { return b.compare(a) })
	var names []string
	for _, c := range chosen {
		if f.Newest == 0 || len(names) < f.Newest {
			names = append(names, c.tag)
		}
	}
	return names, nil
}

// versionOf reads a version. A number without a dot is more likely a date or a build than the highest
// version of all, so it counts only where a pattern asked for it.
func versionOf(text string, asked bool) *semver.Version {
	version, err := semver.NewVersion(text)
	if err != nil || (!asked && !strings.Contains(text, ".")) {
		return nil
	}
	return version
}

type candidate struct {
	tag     string
	version *semver.Version
}

var digits = regexp.MustCompile(`\d+`)

// compare orders versions as such, above all other tags, and those with their numbers by value.
func (c candidate) compare(other candidate) int {
	padded := func(tag string) string {
		return digits.ReplaceAllStringFunc(tag, func(n string) string { return fmt.Sprintf("%0128s", n) })
	}
	switch {
	case c.version != nil && other.version != nil:
		if order := c.version.Compare(other.version); order != 0 {
			return order
		}
	case c.version != nil:
		return 1
	case other.version != nil:
		return -1
	}
	return cmp.Compare(padded(c.tag), padded(other.tag))
}
