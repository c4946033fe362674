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
	"github.com/relmirror/relmirror/payload/scan"
)

// A Search looks into some images of a release, and then into those of their images that it also selects.
type Search struct {
	// Operators selects the images that look like operators, and Patterns those that match one.
	Operators bool
	Patterns  []payload.Pattern
	// The release's images are those that a scan found InText, and those of its Sources.
	InText  []payload.Image
	Sources payload.Sources
	// Unaccounted are the resources whose images are not known. Their operators are searched too, but cautiously unless
	// Operators or Patterns select them.
	Unaccounted []scan.Unaccounted
}

// Key implements [source.Source].
func (s Search) Key() string { return fmt.Sprint(s.Operators, s.Patterns) }

// Read implements [source.Source].
func (s Search) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	tried := map[payload.Ref]bool{}
	opts := compiled.Options{Scan: env.Scan(), Jobs: env.Jobs, Resources: s.resources(env)}
	for !opts.Cautious {
		// The images that will run are searched, not those that they replace.
		images, _, _ := openshift.Substitute(s.InText, &s.Sources, env.Options.Substitute)
		chosen := choose(env, images, tried, s.selects)
		if len(chosen) == 0 {
			y.Report(s.unmatched(images)...)
			opts.Cautious = true
			chosen = choose(env, images, tried, func(img payload.Image) bool { return opts.Resources[img.Source] != nil })
		}
		if len(chosen) == 0 {
			break
		}
		remote, err := env.Connect()
		if err != nil {
			return y, err
		}
		opts.Known = knownNames(env, slices.Concat(s.InText, images))
		result, err := compiled.Find(ctx, asLocked(remote.Images, env.Pins, s.Unaccounted), chosen, opts)
		if err != nil {
			return y, err
		}
		if opts.Cautious && env.Resolves {
			result.Problems = withUnansweredAsFindings(result.Problems)
		}
		y = source.Join(y, source.Yield{Images: result.Images, Digests: result.Digests, Problems: result.Problems})
		s.Sources.Images = payload.Merge(s.Sources.Images, result.Images)
	}
	return y, nil
}

// resources returns the unaccounted resources that no source settles, by the image that runs as their operator.
func (s Search) resources(env source.Env) map[payload.Ref][]compiled.Resource {
	resources := map[payload.Ref][]compiled.Resource{}
	if len(s.Unaccounted) == 0 {
		return resources
	}
	_, substitutions, _ := openshift.Substitute(s.InText, &s.Sources, env.Options.Substitute)
	known := slices.Concat(s.InText, s.Sources.Images)
	for _, u := range s.Unaccounted {
		if u.SettledBy(known) {
			continue
		}
		for _, operator := range u.Operators {
			if i := slices.IndexFunc(substitutions, func(sub payload.Substitution) bool { return sub.Image == operator }); i >= 0 {
				operator = substitutions[i].With
			}
			resources[operator] = append(resources[operator], compiled.Resource{Kind: u.Kind, Versions: u.Versions, Repositories: u.Repositories})
		}
	}
	return resources
}

// withUnansweredAsFindings keeps a run from passing without an operand only because its registry was down.
func withUnansweredAsFindings(problems payload.Problems) payload.Problems {
	for i, p := range problems {
		if p.Code == payload.CodeUnreachable && len(p.Origins) > 0 && p.Origins[0].Role == payload.RoleCompiledIn {
			problems[i].Severity = payload.Finding
			problems[i].Hint = fmt.Sprintf("run again when the registry answers; or, if the cluster does not pull it, add to relmirror.yaml: waive: [{code: %s, image: %q}]", p.Code, p.Image)
		}
	}
	return problems
}

// choose returns the selected images that are not yet in tried, and adds them to it.
func choose(env source.Env, images []payload.Image, tried map[payload.Ref]bool, selects func(payload.Image) bool) (chosen []payload.Image) {
	for _, img := range images {
		if _, excluded := payload.MatchAny(env.Options.Exclude, img.Source); excluded || tried[img.Source] || !selects(img) {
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
			problems = append(problems, report.At("--deep", payload.BadInput, report.CodeUsage, fmt.Sprintf("%s is not a file, and matches no image", pattern),
				"to see the names that patterns are matched against, run relmirror list -o name with the same sources"))
		}
	}
	if s.Operators && !slices.ContainsFunc(images, Search{Operators: true}.selects) {
		problems = append(problems, report.At("--deep", payload.Warning, report.CodeUnused, "no image looks like an operator",
			"name the images to search with --deep=PATTERN"))
	}
	return problems
}
