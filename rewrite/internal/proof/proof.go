// Package proof looks for upstream names in rewritten files. It is a second opinion on the scanner, so it
// uses none of its code and no parser: a token search (names.go) runs over the text and over everything
// that can be decoded in it (search.go, encodings.go). Only then does a rough outline of the text
// (outline.go) say whether a hit is a reference (verdict.go).
//
// Each level of embedding reads its text a fixed number of times, so time grows in step with the input.
package proof

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

const codeInterrupted payload.Code = "interrupted"

// Search reports the upstream names in docs. No field of limits is zero.
func Search(ctx context.Context, docs []payload.Document, inv *payload.Inventory, m payload.Mirror, limits payload.Limits) payload.Problems {
	known := newKnown(inv, m)
	r := &report{known: known, waived: newWaived(inv), replaced: inv.Substitutions, notes: map[[2]string]int{}}
	for _, doc := range docs {
		s := &search{file: doc.Path, known: known, limits: limits, found: func(l *layer, h hit) bool { return r.add(doc.Path, l, h) }}
		err := s.layer(ctx, &layer{text: string(doc.Data)})
		if over, ok := errors.AsType[payload.Problem](err); ok {
			r.problems = append(r.problems, over)
		} else if err != nil {
			return append(r.problems, payload.AsProblems(err, payload.Failure, codeInterrupted)...)
		}
	}
	return r.problems.Sorted()
}

// A report has a finding for each place, so that each can be waived, and one note for each name and reason.
type report struct {
	known    *known
	waived   *waived
	replaced []payload.Substitution
	problems payload.Problems
	notes    map[[2]string]int // indexes into problems
}

// add reports whether the hit is a reference, and so is kept.
func (r *report) add(file string, l *layer, h hit) bool {
	at := l.locate(h.start)
	var isReference bool
	if h.partial {
		h, isReference = r.known.complete(h, l.text, at)
	} else {
		isReference = h.isReference(l.text, at)
	}
	if !isReference {
		return false
	}
	origin := payload.Origin{File: file, Line: l.line(h.start)}
	reason := r.waived.reason(h, origin, at)
	if reason == "" {
		reason = whyNotPulled(h, file, l.text[h.end:], at, r.known.mirror)
	}
	if reason != "" {
		r.note(h.name(), reason, origin)
		return true
	}
	origin.Object, origin.Field = at.object(), strings.Join(keysOf(at.path), ".")
	r.problems = append(r.problems, payload.Problem{
		Severity: payload.Finding, Code: payload.CodeUpstream, Image: h.name(), Origins: []payload.Origin{origin},
		Message: "still points upstream after rewriting" + l.inside(), Hint: r.fix(h),
	})
	return true
}

func (r *report) note(name, reason string, origin payload.Origin) {
	key := [2]string{name, reason}
	i, seen := r.notes[key]
	if !seen {
		i, r.notes[key] = len(r.problems), len(r.problems)
		r.problems = append(r.problems, payload.Problem{
			Severity: payload.Note, Code: payload.CodeUpstream, Image: name, Message: "left as it is: " + reason,
		})
	}
	if origins := &r.problems[i].Origins; !seen || (*origins)[len(*origins)-1] != origin {
		*origins = append(*origins, origin)
	}
}

func (r *report) fix(h hit) string {
	const advice = `if it is pulled, add a rule for this field to relmirror.yaml, or write %s here%s; if not, add a rule with "is: notImage", or waive this finding`
	if with, ok := r.replacement(h); ok {
		return fmt.Sprintf(advice, r.inMirror(with), ", which replaces it elsewhere")
	}
	return fmt.Sprintf(advice, r.inMirror(h.ref), " and mirror the image with --image")
}

// replacement returns what was substituted for h elsewhere. A name with no tag goes by its repository.
func (r *report) replacement(h hit) (payload.Ref, bool) {
	for _, s := range r.replaced {
		if s.Image == h.ref || (!h.versioned() && s.Image.Repo == h.ref.Repo) {
			return s.With, true
		}
	}
	return payload.Ref{}, false
}

func (r *report) inMirror(ref payload.Ref) payload.Ref {
	m := r.known.mirror
	if m.Holds(ref.Repo) {
		return ref
	}
	return payload.Ref{Repo: m.Repo(ref.Repo), Tag: m.Tag(ref.Repo, ref.Tag), Digest: ref.Digest}
}
