package output

import (
	"context"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// upstreamOperands returns a note for each repository that an operator will still pull from by its upstream name, once
// the rewritten documents are installed.
func upstreamOperands(ctx context.Context, rel inventory.Release, to *payload.Renamer, rewritten []payload.Document) (payload.Problems, error) {
	if !hasOperands(rel.Manifests) && !hasOperands(rel.Rendered) {
		return nil, nil
	}
	results, _, err := scan.Release(ctx, rel.ScanOptions, rewritten)
	if err != nil {
		return nil, err
	}
	var notes payload.Problems
	noted := map[payload.Repo]bool{}
	for reference := range results[0].References() {
		repo := reference.Ref.Repo
		if _, isUpstream := to.RenameRepo(repo); isUpstream && reference.Origin.Role == payload.RoleImplied && !noted[repo] {
			noted[repo] = true
			notes = append(notes, payload.Problem{
				Severity: payload.Note, Code: scan.CodeImplied, Image: repo.String(), Origins: []payload.Origin{reference.Origin},
				Message: "the operator will start it under this upstream name, so the nodes need the configuration in config/, which redirects the pull to the mirror",
			})
		}
	}
	return notes, nil
}

func hasOperands(found *scan.Result) bool {
	for reference := range found.References() {
		if reference.Origin.Role == payload.RoleImplied {
			return true
		}
	}
	return false
}
