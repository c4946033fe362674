package release

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// FindOptions are the options of [Find].
type FindOptions struct {
	Env Env
	Input
	// Target is optional. Images that already name it are not checked against a lock or the allowed sources.
	Target Target
	// Strict keeps findings as such. Otherwise they are only warnings.
	Strict bool
	// Only, if set, selects the images to return. It must match one.
	Only payload.Pattern
}

// Find returns the images that a release needs, each with the places that name it. It resolves no tag.
func Find(ctx context.Context, opts FindOptions) (_ *payload.Inventory, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	if !opts.Strict {
		s.report.DowngradeFindings()
	}
	to, _ := opts.Target.Mirror() // It is optional.
	rel, _, err := opts.load(ctx, s, s.sourceEnv(opts.Input, to))
	if err != nil {
		return nil, err
	}
	inv := rel.Final(s.report).Inventory
	inv.Images = slices.DeleteFunc(inv.Images, func(img payload.Image) bool {
		return img.Kind == payload.KindChart || (opts.Only != "" && !opts.Only.Match(img.Source))
	})
	inv.Images = convert(inv.Images, func(img payload.Image) payload.Image {
		img.Origins = s.report.WithUserPaths(img.Origins)
		return img
	})
	if opts.Only != "" && len(inv.Images) == 0 {
		s.report.Add(payload.Problem{
			Severity: payload.Failure, Code: payload.CodeNotFound, Image: string(opts.Only), Message: "not among the images of these sources",
			Hint: "if a field in the sources names it, add a rule for that field under rules in relmirror.yaml; otherwise add it with --image",
		})
	}
	return &inv, nil
}

// ResolveOptions are the options of [Resolve].
type ResolveOptions struct {
	Env Env
	Input
	// Target is optional, as for [Find].
	Target Target
}

// Resolve pins a release's images to digests without copying them. There is a lock only if all went well.
func Resolve(ctx context.Context, opts ResolveOptions) (_ *payload.Lock, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	to, _ := opts.Target.Mirror() // It is optional.
	env := s.sourceEnv(opts.Input, to)
	env.Resolves = true
	rel, content, err := opts.load(ctx, s, env)
	if err != nil {
		return nil, err
	}
	t, err := content.transfer(ctx, s, rel, opts.Input)
	if err != nil {
		return nil, err
	}
	if rel, err = t.resolve(ctx, rel, s.report); err != nil || s.report.Blocks() {
		return nil, err
	}
	return &payload.Lock{Content: rel.Inventory}, nil
}
