package scan

import (
	"context"
	"slices"
	"sync"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/find"
)

// Rewrite returns the documents with their references renamed, in the same order and encoding. Every
// other byte stays. A reference that cannot be renamed stays too, and is a finding. The output is scanned
// again, and a document that no longer reads as it should is returned unchanged, with a finding.
//
// If ctx ends, there are no documents, and the one problem wraps ctx's error.
func (r *Result) Rewrite(ctx context.Context, to *payload.Renamer) ([]payload.Document, payload.Problems) {
	var mu sync.Mutex
	rewritten := map[*part]find.Rewritten{}
	withImages := slices.DeleteFunc(slices.Clone(r.parts), func(p *part) bool { return len(p.occurrences) == 0 })
	err := r.each(ctx, withImages, func(p *part, found *find.Findings) {
		out := found.Rewrite(to)
		mu.Lock()
		defer mu.Unlock()
		rewritten[p] = out
	})
	if err != nil {
		return nil, payload.AsProblems(err, payload.Failure, CodeNotRewritable)
	}
	problems, err := r.check(ctx, withImages, rewritten)
	if err != nil {
		return nil, payload.AsProblems(err, payload.Failure, CodeNotRewritable)
	}
	return r.assemble(rewritten), problems.Sorted()
}

// check scans the changed parts again, undoes those that went wrong, and returns all the problems of rewriting.
func (r *Result) check(ctx context.Context, parts []*part, rewritten map[*part]find.Rewritten) (payload.Problems, error) {
	var problems payload.Problems
	var before, after []*part
	for _, p := range parts {
		out := rewritten[p]
		problems = append(problems, out.Problems...)
		if out.Text != p.Text {
			changed := &part{Part: p.Part, file: p.file}
			changed.Text, changed.Operands = out.Text, nil // The operands were worked out for the old text.
			before, after = append(before, p), append(after, changed)
		}
	}
	if err := r.each(ctx, after, (*part).record); err != nil {
		return nil, err
	}
	for i, p := range before {
		if problem, wrong := compare(p, after[i], rewritten[p]); wrong {
			problems = append(problems, problem)
			delete(rewritten, p)
		}
	}
	return problems, nil
}

// compare looks for new bad input, and for a renamed reference that is still there.
func compare(before, after *part, out find.Rewritten) (payload.Problem, bool) {
	problem := payload.Problem{Severity: payload.Finding, Code: CodeNotRewritable, Hint: "edit the file by hand, and report this as a bug"}
	if before.problems.Worst() < payload.BadInput {
		if i := slices.IndexFunc(after.problems, func(p payload.Problem) bool { return p.Severity == payload.BadInput }); i >= 0 {
			problem.Origins = after.problems[i].Origins
			problem.Message = "left as it was, because rewriting would break it: " + after.problems[i].Message
			return problem, true
		}
	}
	gone := map[payload.Ref]bool{}
	for _, ref := range out.Renamed {
		gone[ref] = true
	}
	for _, ref := range out.Kept {
		delete(gone, ref)
	}
	for _, s := range after.occurrences {
		if gone[*s.ref] {
			problem.Image, problem.Origins = s.ref.String(), []payload.Origin{s.origin()}
			problem.Message = "left as it was, because the reference would still be there after rewriting"
			return problem, true
		}
	}
	return problem, false
}

func (r *Result) assemble(rewritten map[*part]find.Rewritten) []payload.Document {
	texts := make([][]string, len(r.docs))
	changed := make([]bool, len(r.docs))
	for _, p := range r.parts {
		text := p.Text
		if out, ok := rewritten[p]; ok && out.Text != text {
			text, changed[p.file] = out.Text, true
		}
		texts[p.file] = append(texts[p.file], text)
	}
	docs := slices.Clone(r.docs)
	for i := range docs {
		if changed[i] {
			docs[i].Data = r.files[i].Encode(texts[i])
		}
	}
	return docs
}
