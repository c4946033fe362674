package pipeline

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// ListOptions narrow and sharpen [Run.List].
type ListOptions struct {
	// Strict keeps findings as such. Otherwise they are only warnings.
	Strict bool
	// Why, if set, selects the images to return.
	Why payload.Pattern
}

// List returns the images that the sources name, with files named as the user named them.
func (r *Run) List(ctx context.Context, opts ListOptions) (*payload.Inventory, error) {
	rel, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	inv := rel.inventory
	inv.Waivers = r.sortedWaivers()
	inv.Images = slices.DeleteFunc(inv.Images, func(img payload.Image) bool {
		return img.Kind == payload.KindChart || (opts.Why != "" && !opts.Why.Match(img.Source))
	})
	if inv.Images == nil {
		inv.Images = []payload.Image{}
	}
	for i := range inv.Images {
		inv.Images[i].Origins = r.asGiven(inv.Images[i].Origins)
	}
	for i, p := range r.problems {
		if p.Severity == payload.Finding && !opts.Strict {
			r.problems[i].Severity = payload.Warning
		}
	}
	if opts.Why != "" && len(inv.Images) == 0 {
		r.report(payload.Problem{
			Severity: payload.Failure, Code: payload.CodeNotFound, Image: string(opts.Why), Message: "not among the images of these sources",
			Hint: "if a field holds it, add a rule for that field to relmirror.yaml; otherwise add it with --image",
		})
	}
	return &inv, nil
}
