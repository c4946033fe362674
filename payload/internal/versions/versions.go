// Package versions reads the version ranges that select releases and operators.
// It orders versions as OpenShift and OLM do, so a pre-release lies in a range like any other version.
package versions

import (
	"fmt"
	"strings"

	"github.com/blang/semver/v4"
)

// A Range is inclusive. A nil end is open.
type Range struct{ Min, Max *semver.Version }

// ParseRange reads the ends of a range. An empty one is open.
func ParseRange(lowest, highest string) (r Range, err error) {
	if r.Min, err = parse(lowest); err != nil {
		return Range{}, err
	}
	if r.Max, err = parse(highest); err != nil {
		return Range{}, err
	}
	if r.Min != nil && r.Max != nil && r.Min.GT(*r.Max) {
		return Range{}, fmt.Errorf("the lowest version, %s, is above the highest, %s", r.Min, r.Max)
	}
	return r, nil
}

func parse(text string) (end *semver.Version, err error) {
	if text != "" {
		version, err := semver.Parse(strings.TrimPrefix(text, "v"))
		if err != nil {
			return nil, fmt.Errorf("%q is not a full version, such as 4.18.1", text)
		}
		end = &version
	}
	return end, nil
}

// IsZero reports whether both ends are open.
func (r Range) IsZero() bool { return r == Range{} }

// Has reports whether v is in the range.
func (r Range) Has(v semver.Version) bool {
	return (r.Min == nil || v.GTE(*r.Min)) && (r.Max == nil || v.LTE(*r.Max))
}

// String gives "from A to B".
func (r Range) String() string {
	var words []string
	if r.Min != nil {
		words = append(words, "from", r.Min.String())
	}
	if r.Max != nil {
		words = append(words, "up to", r.Max.String())
	}
	return strings.Join(words, " ")
}
