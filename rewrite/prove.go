package rewrite

import (
	"context"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite/internal/proof"
)

// Prove searches docs, and everything that can be decoded in them, for names that still point upstream:
// each repository that inv knows, and any tagged or digested name on one of their hosts, outside m. It
// shares no matching logic with the scanner, so that one mistake cannot hide in both.
//
// A name that nothing pulls, such as one in a comment, and one that the user gave up, is a note. Any other
// is a finding. Both have the code [payload.CodeUpstream]. Passing a limit is bad input, and a cancelled
// context is a failure that wraps the context's error.
func Prove(ctx context.Context, docs []payload.Document, inv *payload.Inventory, m payload.Mirror, limits payload.Limits) payload.Problems {
	return proof.Search(ctx, docs, inv, m, limits.OrDefault())
}
