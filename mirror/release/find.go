package release

import (
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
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
	inv.Images = slices.DeleteFunc(inv.Images, func(img payload.Image) bool { return img.Kind == payload.KindChart })
	if opts.Only != "" {
		inv.Images = selectImages(inv.Images, opts.Only, s.report)
	}
	inv.Images = convert(inv.Images, func(img payload.Image) payload.Image {
		img.Origins = s.report.WithUserPaths(img.Origins)
		return img
	})
	return &inv, nil
}

// selectImages returns the images that pattern matches. If there is none it reports that, with any that may be meant.
func selectImages(images []payload.Image, pattern payload.Pattern, rep *report.Report) (selected []payload.Image) {
	var similar []string
	for _, img := range images {
		switch repository := img.Source.Repo.String(); {
		case pattern.Match(img.Source):
			selected = append(selected, img)
		case strings.Contains(img.Source.String(), string(pattern)) && !slices.Contains(similar, repository):
			similar = append(similar, repository)
		}
	}
	if selected != nil {
		return selected
	}
	hint := "if a field in the sources names it, add a rule for that field under rules in relmirror.yaml; otherwise add it with --image"
	if similar != nil {
		const shown = 5
		hint = "did you mean " + strings.Join(similar[:min(len(similar), shown)], " or ") + "? If not, and " + strings.TrimPrefix(hint, "if ")
	}
	rep.Add(payload.Problem{Severity: payload.Failure, Code: payload.CodeNotFound, Image: string(pattern), Message: "not among the images of these sources", Hint: hint})
	return nil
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
