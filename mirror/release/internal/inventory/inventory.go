// Package inventory turns what was gathered into the images that a release needs. Start with [Scan], then [Select].
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
	"github.com/relmirror/relmirror/payload/scan"
)

// A Release is what a verb works on, however it was loaded. Its methods return a new one.
type Release struct {
	payload.Inventory
	Scanned
	// Sources are what media and records store.
	Sources *payload.Sources
	// Gathered is all that was read, and Env what it was read with. They serve to rewrite and prove a repository.
	Gathered source.Yield
	Env      source.Env
	// Charts are those that rendered.
	Charts []payload.Chart
	// Paths are the local paths that were named as sources.
	Paths []string
	// Pins is the lock that gave tags their digests, if there is one.
	Pins *source.Pins
	// Partial is set when some of the release is unknown or out of reach, so that nothing may be copied.
	Partial bool

	// unconfirmed are findings about guessed references from outside the allowed sources. They are reported once it
	// is known whether each is an image at all.
	unconfirmed payload.Problems
}

// Scanned is the text of a release, with the places that name images.
type Scanned struct {
	// Manifests is the scan of the user's files, and Rendered that of Helm's and Kustomize's output.
	Manifests, Rendered *scan.Result
	// InText are the images of both, and those that charts declare.
	InText      []payload.Image
	ScanOptions scan.Options
	// Unaccounted are the resources whose images the text does not give. [Select] reports those that no source settles.
	Unaccounted []scan.Unaccounted
}

// Scan finds the images that the gathered files and renderings name.
func Scan(ctx context.Context, gathered source.Yield, opts scan.Options, rep *report.Report) (s Scanned, err error) {
	s.ScanOptions = opts
	results, unaccounted, err := scan.Release(ctx, opts, source.Documents(gathered.Files), gathered.Rendered())
	if err != nil {
		return s, err
	}
	s.Manifests, s.Rendered = results[0], results[1]
	s.Unaccounted = slices.DeleteFunc(unaccounted, func(u scan.Unaccounted) bool {
		return len(gathered.CountedProblems(payload.Problems{u.Problem})) == 0
	})
	patches := findUnusedPatches(gathered)
	var declared []payload.Image
	for _, chart := range gathered.Charts {
		declared = append(declared, chart.Rendering.Images...)
	}
	s.InText = payload.Merge(declared, gathered.Installed, gathered.CountedImages(patches.images(s.Manifests.Images())), gathered.CountedImages(s.Rendered.Images()))
	s.InText = withOverriddenAsOptional(s.InText)
	rep.Add(assumedDefaults(gathered, s.InText, opts.Vars)...)
	problems := gathered.CountedProblems(slices.Concat(patches.problems(s.Manifests.Problems()), s.Rendered.Problems()))
	rep.Add(WithoutUntagged(problems, hasKnownTags(slices.Concat(gathered.Images, s.InText)))...)
	return s, nil
}

// WithoutUntagged drops the scanner's problems about a name without a tag, if the tags of its repository are
// known from elsewhere, as when the user has listed one.
func WithoutUntagged(problems payload.Problems, known func(payload.Repo) bool) payload.Problems {
	return slices.DeleteFunc(problems, func(p payload.Problem) bool {
		if p.Code != payload.CodeUnresolved && p.Code != scan.CodeNotScanned {
			return false
		}
		repo, err := payload.ParseRepo(p.Image)
		return err == nil && known(repo)
	})
}

// Select applies the user's substitutions and exclusions to all the images that were found.
func Select(gathered source.Yield, scanned Scanned, env source.Env, rep *report.Report) Release {
	rel := Release{
		Inventory: payload.Inventory{Releases: gathered.Releases, Catalogs: gathered.Catalogs, Fetched: gathered.Pinned(), Options: env.Options},
		Scanned:   scanned, Sources: gathered.Stored(), Paths: gathered.Paths, Pins: env.Pins, Partial: gathered.Partial,
		Gathered: gathered, Env: env,
	}
	for _, chart := range gathered.Charts {
		if chart.Rendering.Problems.Worst() < payload.Failure {
			rel.Charts = append(rel.Charts, chart.Chart)
		}
	}
	var problems payload.Problems
	rel.Images, rel.Substitutions, problems = openshift.Substitute(scanned.InText, rel.Sources, env.Options.Substitute)
	// A payload that could not be read would be blamed on every rule that names one of its components.
	if !rel.Partial {
		rep.Add(problems...)
		rep.Add(impliedImages(rel)...)
	}
	for _, s := range rel.Substitutions {
		rep.Add(payload.Image{Source: s.Image, Origins: s.Origins}.Problem(payload.Note, openshift.CodeSubstitution, "replaced by "+s.With.String(), ""))
	}
	for i, img := range rel.Images {
		rel.Images[i].Digest = cmp.Or(img.Digest, gathered.Digests[img.Source])
	}
	warnIfEmpty(rel, rep)
	rel.Images = slices.DeleteFunc(rel.Images, func(img payload.Image) bool { return rep.Excludes(img.Source, img.Origins...) })
	rep.Add(checkLeftOut(&rel.Inventory)...)
	// The images in the mirror have passed this check before.
	upstream := slices.DeleteFunc(slices.Clone(rel.Images), func(img payload.Image) bool { return env.InMirror(img.Source.Repo) })
	for _, p := range openshift.CheckForeign(upstream, rel.Releases, env.Options.AllowedSources) {
		if _, waived := rep.Waives(p); !waived && (payload.Image{Origins: p.Origins}).Guess() {
			rel.unconfirmed = append(rel.unconfirmed, p)
		} else {
			rep.Add(p)
		}
	}
	return rel
}

func warnIfEmpty(rel Release, rep *report.Report) {
	for _, chart := range rel.Charts {
		// A repository has many charts of CRDs and settings alone.
		expected := slices.ContainsFunc(rel.Gathered.Charts, func(c source.Chart) bool { return c.Name == chart.Name && (c.Followed() || needsNoImage(c)) })
		if !expected && !slices.ContainsFunc(rel.Images, func(img payload.Image) bool { return fromChart(img, chart) }) {
			rep.Add(report.At("charts/"+chart.Name, payload.Warning, report.CodeNoImage, "the chart renders no image with these values",
				"turn its components on with --values or --set"))
		}
	}
	if len(rel.Images) == 0 && !rep.Blocks() {
		rep.Add(payload.Problem{Severity: payload.Warning, Code: report.CodeNoImage, Message: "the sources name no image"})
	}
}

// installed matches a definition, and a container whose image an injector fills in.
// It also matches the holders in an app of apps.
var installed = regexp.MustCompile(`(?m)^kind: "?(CustomResourceDefinition|Application|HelmRelease|HelmChart)|^[ -]+image: "?auto"?$`)

// needsNoImage reports whether a chart's templates install something useful that has no image.
func needsNoImage(c source.Chart) bool {
	return slices.ContainsFunc(c.Rendering.Documents, func(doc payload.Document) bool {
		return strings.Contains(doc.Path, "/templates/") && installed.Match(doc.Data)
	})
}

func fromChart(img payload.Image, chart payload.Chart) bool {
	return img.Kind != payload.KindChart && slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		return strings.HasPrefix(strings.TrimPrefix(o.File, source.RenderedDir), chart.Name+"/")
	})
}

// WarnOfUnusedRules reports the rules that select nothing, since a typo in one lets an upstream image through.
// excluded are the images that the sources themselves left out.
func WarnOfUnusedRules(rel Release, excluded []payload.Ref, rep *report.Report) {
	const hint = "to see the names that patterns are matched against, run relmirror list -o name with the same sources"
	found, waivers := slices.Concat(rel.InText, rel.Sources.Images), rep.Waivers()
	matches := func(pattern payload.Pattern) bool {
		return slices.ContainsFunc(found, func(img payload.Image) bool { return pattern.Match(img.Source) })
	}
	for _, rule := range rel.Options.Substitute {
		if !rel.Partial && !matches(rule.Image) {
			rep.Add(report.Unused(fmt.Sprintf("the substitute rule for %s matches no image", rule.Image), hint+"; an image that only an operator's binary names is found only with --deep"))
		}
	}
	for _, pattern := range rel.Options.Exclude {
		if !matches(pattern) && !slices.ContainsFunc(excluded, pattern.Match) &&
			!slices.ContainsFunc(waivers, func(w payload.Waiver) bool { return pattern.MatchText(w.Image) }) {
			rep.Add(report.Unused(fmt.Sprintf("--exclude %s matches no image", pattern), hint))
		}
	}
}
