// Package deep looks inside images, such as operators, for the images that they will start.
package deep

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/compiled"
	"github.com/relmirror/relmirror/payload/openshift"
)

// A Search looks into some images of a release, and then into those of their images that it also selects.
type Search struct {
	// Operators selects the images that look like operators, and Patterns those that match one.
	Operators bool
	Patterns  []payload.Pattern
	// The release's images are those that a scan found InText, and those of its Sources.
	InText  []payload.Image
	Sources payload.Sources
}

// Key implements [source.Source].
func (s Search) Key() string { return fmt.Sprint(s.Operators, s.Patterns) }

// Read implements [source.Source].
func (s Search) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	tried := map[payload.Ref]bool{}
	for {
		// The images that will run are searched, not those that they replace.
		images, _, _ := openshift.Substitute(s.InText, &s.Sources, env.Options.Substitute)
		chosen := s.choose(env, images, tried)
		if len(chosen) == 0 {
			y.Report(s.unmatched(images)...)
			return y, nil
		}
		remote, err := env.Connect()
		if err != nil {
			return y, err
		}
		opts := compiled.Options{Known: knownNames(env, slices.Concat(s.InText, images)), Scan: env.Scan(), Jobs: env.Jobs}
		result, err := compiled.Find(ctx, remote.Images, chosen, opts)
		if err != nil {
			return y, err
		}
		y = source.Join(y, source.Yield{Images: result.Images, Digests: result.Digests, Problems: result.Problems})
		s.Sources.Images = payload.Merge(s.Sources.Images, result.Images)
	}
}

// choose returns the images to search that are not yet in tried, and adds them to it.
func (s Search) choose(env source.Env, images []payload.Image, tried map[payload.Ref]bool) (chosen []payload.Image) {
	for _, img := range images {
		if _, excluded := payload.MatchAny(env.Options.Exclude, img.Source); excluded || tried[img.Source] || !s.selects(img) {
			continue
		}
		tried[img.Source] = true
		img.Digest = source.UpstreamDigest(img)
		if env.Pins != nil {
			img.Digest = cmp.Or(source.UpstreamDigest(env.Pins.Images[img.Source]), img.Digest)
		}
		chosen = append(chosen, img)
	}
	return chosen
}

// selects matches patterns against a component's name too, since its reference says nothing of it.
func (s Search) selects(img payload.Image) bool {
	if img.Kind == payload.KindChart || img.Kind == payload.KindCatalog || img.Kind == payload.KindRelease {
		return false
	}
	return (s.Operators && compiled.LooksLikeOperator(img)) || slices.ContainsFunc(s.Patterns, func(pattern payload.Pattern) bool {
		return pattern.Match(img.Source) || slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
			return o.Role == payload.RoleComponent && pattern.MatchText(o.Field)
		})
	})
}

func knownNames(env source.Env, images []payload.Image) (known []payload.Ref) {
	if env.Pins != nil {
		images = slices.Concat(images, env.Pins.Content.Images)
	}
	for _, img := range images {
		known = append(known, img.Source)
	}
	for _, rule := range env.Options.Substitute {
		if ref, err := payload.ParseRef(string(rule.Image)); err == nil {
			known = append(known, ref)
		}
	}
	return known
}

// unmatched refuses a pattern that selects nothing: it may be a mistyped source that --deep took for a pattern.
func (s Search) unmatched(images []payload.Image) (problems payload.Problems) {
	for _, pattern := range s.Patterns {
		if !slices.ContainsFunc(images, Search{Patterns: []payload.Pattern{pattern}}.selects) {
			problems = append(problems, report.At("--deep", payload.BadInput, report.CodeUsage, fmt.Sprintf("%s is no file, and matches no image", pattern),
				"relmirror list -o name prints the names that patterns are matched against"))
		}
	}
	if s.Operators && !slices.ContainsFunc(images, Search{Operators: true}.selects) {
		problems = append(problems, report.At("--deep", payload.Warning, report.CodeUnused, "no image looks like an operator",
			"name the images to search with --deep=PATTERN"))
	}
	return problems
}
