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

// A location is a field of a rendered object that holds references. Unlike a line number, it stays the same when values
// change.
type location struct {
	file     string
	document int
	field    string
}

func compareLocations(a, b location) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.document, b.document), cmp.Compare(a.field, b.field))
}

// An occurrence is one reference at a location.
type occurrence struct {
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
	lines     map[string][]string
	locations map[location][]occurrence // each in the order of the text
	// unreadable counts, by file, the places that are not YAML or not a reference.
	unreadable map[string]int
	scan       *scan.Result
	// hasOperands is set if some field of a custom resource could point its operator at the mirror.
	hasOperands bool
}

// view renders and scans. Files that are the same as in known are not scanned again, unless operands may depend on them.
func (r *renderer) view(ctx context.Context, values table, opts scan.Options, known *view) (*view, error) {
	rendering, err := r.render(ctx, values, true)
	if err != nil {
		return nil, err
	}
	v := &view{lines: linesOf(rendering.Documents), locations: map[location][]occurrence{}, unreadable: map[string]int{}}
	var fresh []payload.Document
	for _, document := range rendering.Documents {
		if known != nil && !known.hasOperands && slices.Equal(known.lines[document.Path], v.lines[document.Path]) {
			v.reuseFile(known, document.Path)
		} else {
			fresh = append(fresh, document)
		}
	}
	if v.scan, err = scanRendering(ctx, fresh, opts, known == nil || known.hasOperands); err != nil {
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
		implied := reference.Origin.Role == payload.RoleImplied
		if !implied || reference.Values > 0 {
			v.add(reference)
			v.hasOperands = v.hasOperands || implied
		}
	}
	for _, occurrences := range v.locations {
		slices.SortStableFunc(occurrences, func(a, b occurrence) int {
			return cmp.Or(cmp.Compare(a.origin.Line, b.origin.Line), cmp.Compare(a.column, b.column))
		})
	}
	return v, nil
}

// scanRendering scans documents. To find operands, it must be given all of a rendering.
func scanRendering(ctx context.Context, documents []payload.Document, opts scan.Options, withOperands bool) (*scan.Result, error) {
	if !withOperands {
		return scan.Scan(ctx, documents, opts)
	}
	results, _, err := scan.Release(ctx, opts, documents)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

func (v *view) reuseFile(known *view, file string) {
	for at, occurrences := range known.locations {
		if at.file == file {
			v.locations[at] = occurrences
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
	at := location{file: origin.File, field: marker.ReplaceAllString(origin.Field, "")}
	found := occurrence{ref: ref, origin: origin, form: form{reference.Values, reference.TagOnly}}
	lines := v.lines[origin.File]
	for _, line := range lines[:min(origin.Line, len(lines))] {
		if line == "---" {
			at.document++
		}
		found.column = strings.Index(line, strings.TrimPrefix(ref.Repo.Path, "library/"))
	}
	v.locations[at] = append(v.locations[at], found)
}

func (v *view) sortedLocations() []location {
	return slices.SortedFunc(maps.Keys(v.locations), compareLocations)
}

// shows reports whether u's location holds a reference that has u's form and for which accept returns true.
func (v *view) shows(u *use, accept func(payload.Ref) bool) bool {
	return slices.ContainsFunc(v.locations[u.location], func(s occurrence) bool { return s.form.values == u.form.values && accept(s.ref) })
}

// hasMoreErrors reports whether some file of v has more unreadable places than it has in other.
func (v *view) hasMoreErrors(other *view) bool {
	for file, count := range v.unreadable {
		if count > other.unreadable[file] {
			return true
		}
	}
	return false
}
