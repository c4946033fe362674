package rewrite

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// Documents returns the scanned documents with their references renamed by to, and every other byte as it
// was. It then runs [Prove] on the result. The problems are those of both steps, without the scan's own.
//
// If ctx ends, there are no documents, and a problem wraps ctx's error.
func Documents(ctx context.Context, found *scan.Result, inv *payload.Inventory, to *payload.Renamer, limits payload.Limits) ([]payload.Document, payload.Problems) {
	docs, problems := found.Rewrite(ctx, to)
	if problems.Worst() >= payload.Failure {
		return nil, problems
	}
	proved := Prove(ctx, docs, inv, to.Mirror(), limits)
	if proved.Worst() == payload.Failure {
		docs = nil
	}
	return docs, append(problems, unexplained(proved, problems)...).Sorted()
}

// unexplained leaves out the proof's findings for references that the rewriter has already said it could
// not rename, so that one cause is reported, and waived, once.
func unexplained(proved, known payload.Problems) payload.Problems {
	type key struct {
		file string
		line int
		repo payload.Repo
	}
	keyOf := func(p payload.Problem, o payload.Origin) key {
		ref, _ := payload.ParseRef(p.Image) // Text that is no reference has no repository.
		return key{o.File, o.Line, ref.Repo}
	}
	explained := map[key]bool{}
	for _, p := range known {
		for _, o := range p.Origins {
			if p.Severity == payload.Finding {
				explained[keyOf(p, o)] = true
			}
		}
	}
	return slices.DeleteFunc(proved, func(p payload.Problem) bool {
		return p.Severity == payload.Finding && explained[keyOf(p, p.Origins[0])]
	})
}
