package source

import (
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/payload"
)

// coverage has the covered spans of each scanned document.
type coverage map[string][]object.Span

func (f Following) coverage() coverage {
	c := coverage{}
	for _, s := range f.Covered {
		if s.Path != "" {
			c[s.Path] = append(c[s.Path], s)
		}
	}
	return c
}

func (c coverage) covers(o payload.Origin) bool {
	return slices.ContainsFunc(c[o.File], func(s object.Span) bool { return s.Last == 0 || (s.First <= o.Line && o.Line <= s.Last) })
}

// outside returns the origins that are not covered. ok is false if there were origins, and none is left.
func (c coverage) outside(origins []payload.Origin) (_ []payload.Origin, ok bool) {
	if !slices.ContainsFunc(origins, c.covers) {
		return origins, true
	}
	origins = slices.DeleteFunc(slices.Clone(origins), c.covers)
	return origins, len(origins) > 0
}

// CountedImages returns what the scanner found, without what it found in [Following.Covered].
func (f Following) CountedImages(found []payload.Image) (counted []payload.Image) {
	c := f.coverage()
	for _, img := range found {
		var ok bool
		if img.Origins, ok = c.outside(img.Origins); ok {
			counted = append(counted, img)
		}
	}
	return counted
}

// CountedProblems is [Following.CountedImages] for the problems of scanning and rewriting.
func (f Following) CountedProblems(found payload.Problems) (counted payload.Problems) {
	c := f.coverage()
	for _, p := range found {
		var ok bool
		if p.Origins, ok = c.outside(p.Origins); ok || p.Code == payload.CodeLimit {
			counted = append(counted, p)
		}
	}
	return counted
}
