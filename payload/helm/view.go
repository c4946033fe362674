package helm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// A site is a place that holds references. It stays the same when values change what they are, or move
// them to another line.
type site struct {
	file     string
	document int
	field    string
}

func compareSites(a, b site) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.document, b.document), cmp.Compare(a.field, b.field))
}

// A sighting is one reference at a site.
type sighting struct {
	ref    payload.Ref
	origin payload.Origin
	column int
	form   form
}

// A form is how a reference is written. New values must keep it, because an operator joins the fields of its
// resource whatever they hold: a whole reference in "image" still gets the "repository" before it.
type form struct {
	values  int // that the name and the tag are joined from
	tagOnly bool
}

// A view is one rendering and the references in it.
type view struct {
	lines map[string][]string
	sites map[site][]sighting // each in the order of the text
	// unreadable counts, by file, the places that are not YAML or not a reference.
	unreadable map[string]int
	scan       *scan.Result
}

// view renders and scans. Large files that are the same as in known, such as CRDs, are not scanned again.
func (r *renderer) view(ctx context.Context, values table, opts scan.Options, known *view) (*view, error) {
	const large = 32 << 10
	rendering, err := r.render(ctx, values, steadyFuncs())
	if err != nil {
		return nil, err
	}
	v := &view{lines: linesOf(rendering.Documents), sites: map[site][]sighting{}, unreadable: map[string]int{}}
	var fresh []payload.Document
	for _, document := range rendering.Documents {
		if known != nil && len(document.Data) > large && slices.Equal(known.lines[document.Path], v.lines[document.Path]) {
			v.adopt(known, document.Path)
		} else {
			fresh = append(fresh, document)
		}
	}
	if v.scan, err = scan.Scan(ctx, fresh, opts); err != nil {
		return nil, err
	}
	for _, problem := range v.scan.Problems() {
		for _, origin := range problem.Origins {
			if problem.Severity >= payload.Finding {
				v.unreadable[origin.File]++
			}
		}
	}
	for reference := range v.scan.References() {
		v.add(reference)
	}
	for _, sightings := range v.sites {
		slices.SortStableFunc(sightings, func(a, b sighting) int {
			return cmp.Or(cmp.Compare(a.origin.Line, b.origin.Line), cmp.Compare(a.column, b.column))
		})
	}
	return v, nil
}

func (v *view) adopt(known *view, file string) {
	for at, sightings := range known.sites {
		if at.file == file {
			v.sites[at] = sightings
		}
	}
}

func linesOf(documents []payload.Document) map[string][]string {
	lines := map[string][]string{}
	for _, document := range documents {
		lines[document.Path] = strings.Split(string(document.Data), "\n")
	}
	return lines
}

func (v *view) add(reference scan.Reference) {
	ref, origin := reference.Ref, reference.Origin
	at := site{file: origin.File, field: marker.ReplaceAllString(origin.Field, "")}
	found := sighting{ref: ref, origin: origin, form: form{reference.Values, reference.TagOnly}}
	lines := v.lines[origin.File]
	for _, line := range lines[:min(origin.Line, len(lines))] {
		if line == "---" {
			at.document++
		}
		found.column = strings.Index(line, strings.TrimPrefix(ref.Repo.Path, "library/"))
	}
	v.sites[at] = append(v.sites[at], found)
}

func (v *view) sortedSites() []site { return slices.SortedFunc(maps.Keys(v.sites), compareSites) }

// shows reports whether u's site holds a reference in u's form that accept takes.
func (v *view) shows(u *use, accept func(payload.Ref) bool) bool {
	return slices.ContainsFunc(v.sites[u.site], func(s sighting) bool { return s.form.values == u.form.values && accept(s.ref) })
}

// isLessReadable reports whether some file of v has more unreadable places than it has in other.
func (v *view) isLessReadable(other *view) bool {
	for file, count := range v.unreadable {
		if count > other.unreadable[file] {
			return true
		}
	}
	return false
}
