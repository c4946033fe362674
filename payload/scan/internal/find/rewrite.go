package find

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// A proposedEdit is the text that one match needs in a span. A match that is not renamed proposes the old text, so that a
// change by another match shows as a conflict.
type proposedEdit struct {
	splice.Edit
	// field tells apart new fields that go in at the same place.
	field string
	match int
}

// A Rewritten part is its new text, and what became of its matches.
type Rewritten struct {
	Text string
	// Renamed are the references that were replaced, and Kept those left as they were.
	Renamed, Kept []payload.Ref
	Problems      payload.Problems
}

// Rewrite renames the matches. A match that cannot be renamed, or whose edit would break another, stays and is a finding.
func (f *Findings) Rewrite(to *payload.Renamer) Rewritten {
	out := Rewritten{Text: f.root.Data}
	var proposedEdits []proposedEdit
	renamed := make([]bool, len(f.Matches))
	for i, m := range f.Matches {
		texts, problem := m.rename(to)
		if problem != nil {
			out.Problems = append(out.Problems, *problem)
		}
		renamed[i] = texts != nil
		// A base that is not renamed has no image that an edit could break, so it must not block the change of a shared
		// registry.
		if renamed[i] || !IsBase(m.Ref) {
			proposedEdits = append(proposedEdits, m.proposedEdits(i, texts)...)
		}
	}
	for _, pair := range conflicts(proposedEdits) {
		if m, other := f.Matches[pair[0]], f.Matches[pair[1]]; renamed[pair[0]] {
			renamed[pair[0]] = false
			out.Problems = append(out.Problems, m.problem(payload.CodeConflict,
				fmt.Sprintf("cannot be rewritten: it shares a value with %s (line %d), and the two images need different values there", other.Ref, other.Origin.Line),
				"give each image a value of its own, or make your exclude and map rules apply to both images"))
		}
	}
	var edits []splice.Edit
	for _, c := range proposedEdits {
		if renamed[c.match] {
			edits = append(edits, c.Edit)
		}
	}
	text, err := splice.Apply(f.root, edits)
	if err == nil {
		out.Text = text
	}
	for i, m := range f.Matches {
		if renamed[i] && err != nil {
			out.Problems = append(out.Problems, m.problem(CodeNotRewritable, "cannot be rewritten: "+err.Error(), "edit the value by hand"))
		}
		if renamed[i] && err == nil {
			out.Renamed = append(out.Renamed, m.Ref)
		} else {
			out.Kept = append(out.Kept, m.Ref)
		}
	}
	return out
}

// rename returns the new text of each segment, or nil if the match stays.
func (m Match) rename(to *payload.Renamer) ([]string, *payload.Problem) {
	if m.leftToNodes(to) {
		return nil, nil
	}
	if IsBase(m.Ref) {
		return m.renameBase(to)
	}
	rename := to.Rename
	if m.tagOnly {
		rename = to.RenameByTag
	}
	target, changes := rename(m.Ref)
	if !changes {
		return nil, nil
	}
	texts, ok := m.segments.newTexts(target)
	if !ok {
		problem := m.problem(CodeNotRewritable, fmt.Sprintf("the reference is split over several fields, and no values for them give its name in the mirror, %s", target),
			"use --layout path or host, or write the whole reference in one field")
		return nil, &problem
	}
	return texts, nil
}

// renameBase moves a base to the mirror, if the mirror gets an image of that repository.
func (m Match) renameBase(to *payload.Renamer) ([]string, *payload.Problem) {
	repo, changes := to.RenameRepo(m.Ref.Repo)
	if !changes {
		return nil, nil
	}
	const anyTag = "latest" // The one tag that newTexts leaves unwritten.
	texts, ok := m.segments.newTexts(payload.Ref{Repo: repo, Tag: to.Mirror().Tag(m.Ref.Repo, anyTag)})
	if !ok || to.Mirror().Tag(m.Ref.Repo, anyTag) != anyTag {
		problem := m.problem(CodeNotRewritable, "an operator or a chart adds the tag to this name, and this --layout gives the image another tag or repository in the mirror, so the name cannot be rewritten",
			"use --layout path or host, or write the whole reference with its tag")
		return nil, &problem
	}
	return texts, nil
}

func (m Match) proposedEdits(index int, texts []string) []proposedEdit {
	var proposedEdits []proposedEdit
	for i, p := range m.segments {
		if p.fixed() {
			continue
		}
		text := p.at.String()
		if texts != nil {
			text = p.before + texts[i] + p.after
		}
		proposedEdits = append(proposedEdits, proposedEdit{splice.Edit{Span: p.at, New: text}, p.before, index})
	}
	return proposedEdits
}

func (m Match) problem(code payload.Code, message, hint string) payload.Problem {
	return payload.Problem{
		Severity: payload.Finding, Code: code, Image: m.Ref.String(), Origins: []payload.Origin{m.Origin}, Message: message, Hint: hint,
	}
}

// conflicts returns pairs of matches whose edits disagree, sorted by the first of each pair.
func conflicts(proposedEdits []proposedEdit) [][2]int {
	byText := map[*splice.Text][]proposedEdit{}
	for _, c := range proposedEdits {
		byText[c.Text] = append(byText[c.Text], c)
	}
	var pairs [][2]int
	for _, list := range byText {
		slices.SortStableFunc(list, func(a, b proposedEdit) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.field, b.field))
		})
		for len(list) > 0 {
			n := overlapping(list)
			pairs = append(pairs, clashes(list[:n])...)
			list = list[n:]
		}
	}
	slices.SortFunc(pairs, func(a, b [2]int) int { return slices.Compare(a[:], b[:]) })
	return pairs
}

// overlapping returns how many of the sorted edits overlap the first, directly or through each other.
func overlapping(sorted []proposedEdit) int {
	first := sorted[0]
	n, end := 1, first.End
	for ; n < len(sorted) && (sorted[n].Start < end || (sorted[n].Span == first.Span && sorted[n].field == first.field)); n++ {
		end = max(end, sorted[n].End)
	}
	return n
}

func clashes(chain []proposedEdit) [][2]int {
	different := slices.IndexFunc(chain, func(c proposedEdit) bool { return c.Edit != chain[0].Edit })
	if different < 0 {
		return nil
	}
	var pairs [][2]int
	for _, c := range chain {
		other := chain[0]
		if c.Edit == other.Edit {
			other = chain[different]
		}
		if c.New != c.String() {
			pairs = append(pairs, [2]int{c.match, other.match})
		}
	}
	return pairs
}
