package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

// Folders of the output.
const (
	manifestsDir = "manifests/"
	renderedDir  = "rendered/"
)

// found is what a release's sources hold.
type found struct {
	inventory payload.Inventory
	// manifests is the scan of the user's files, and rendered that of Helm's and Kustomize's output.
	manifests, rendered *scan.Result
	// charts are those that rendered.
	charts []payload.Chart
}

// load reads the release that the settings name, finds its images, and pins those that a lock knows.
func (r *Run) load(ctx context.Context) (*release, error) {
	if err := r.checkDeepHasSources(); err != nil {
		return nil, err
	}
	if len(r.Media.Dirs) > 0 {
		return r.loadMedia(ctx)
	}
	if r.From != "" {
		stored, err := r.openFrom(ctx)
		if err != nil {
			return nil, err
		}
		return r.replay(ctx, stored)
	}
	rel := &release{}
	if r.Lock != "" {
		stored, err := r.open(ctx, r.Lock)
		if err != nil {
			return nil, err
		}
		if !r.hasInputs() {
			return r.replay(ctx, storedRelease{name: stored.name, lock: stored.lock, sources: stored.sources})
		}
		rel.pins = stored.lock
	}
	if err := r.gather(ctx, rel); err != nil {
		return nil, err
	}
	if err := r.find(ctx, rel); err != nil {
		return nil, err
	}
	r.pin(rel)
	return rel, nil
}

func (r *Run) scanOptions() scan.Options {
	return scan.Options{Rules: r.Rules, Vars: r.Vars, Limits: r.Limits.Effective()}
}

// find makes rel's inventory from its sources: offline, unless --deep is given.
func (r *Run) find(ctx context.Context, rel *release) (err error) {
	rendered, declared := r.render(ctx, rel)
	if rel.manifests, err = scan.Scan(ctx, rel.sources.Documents, r.scanOptions()); err != nil {
		return err
	}
	if rel.rendered, err = scan.Scan(ctx, rendered, r.scanOptions()); err != nil {
		return err
	}
	inText := payload.Merge(declared, rel.manifests.Images(), rel.rendered.Images())
	r.report(withoutSettledBases(slices.Concat(rel.manifests.Problems(), rel.rendered.Problems()), listedIn(rel.sources.Images, inText))...)
	rel.inventory = payload.Inventory{
		Releases: rel.sources.Releases,
		Catalogs: rel.sources.Catalogs,
		Options:  r.Options,
	}
	if err := r.takeImages(ctx, rel, inText); err != nil {
		return err
	}
	r.warnOfEmptySources(rel)
	r.exclude(&rel.inventory)
	r.checkForeign(rel)
	return nil
}

// render returns Kustomize's and Helm's output under renderedDir, and the images that charts declare.
func (r *Run) render(ctx context.Context, rel *release) (docs []payload.Document, declared []payload.Image) {
	docs = slices.Clone(rel.sources.Builds)
	for _, chart := range rel.sources.Charts {
		rendering, err := helm.Render(ctx, chart)
		if err != nil {
			r.reportSource("charts/"+chart.Name, err)
			continue
		}
		r.report(rendering.Problems...)
		if rendering.Problems.Worst() < payload.Failure {
			rel.charts = append(rel.charts, chart)
		}
		docs, declared = append(docs, rendering.Documents...), append(declared, rendering.Images...)
	}
	return under(renderedDir, docs), declared
}

// under moves documents into a folder, in place.
func under(dir string, docs []payload.Document) []payload.Document {
	for i := range docs {
		docs[i].Path = dir + docs[i].Path
	}
	return docs
}

func (r *Run) warnOfEmptySources(rel *release) {
	for _, chart := range rel.charts {
		if !slices.ContainsFunc(rel.inventory.Images, func(img payload.Image) bool { return fromChart(img, chart) }) {
			r.reportAt("charts/"+chart.Name, payload.Warning, codeNoImage, "the chart yields no image with these values",
				"turn its components on with --values or --set")
		}
	}
	if len(rel.inventory.Images) == 0 && !r.has(payload.Finding) {
		r.report(payload.Problem{Severity: payload.Warning, Code: codeNoImage, Message: "the sources name no image"})
	}
}

func fromChart(img payload.Image, chart payload.Chart) bool {
	return img.Kind != payload.KindChart && slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		return strings.HasPrefix(strings.TrimPrefix(o.File, renderedDir), chart.Name+"/")
	})
}

// exclude takes the excluded images out of inv, each as a waiver.
func (r *Run) exclude(inv *payload.Inventory) {
	all := slices.Clone(inv.Images)
	inv.Images = slices.DeleteFunc(inv.Images, func(img payload.Image) bool {
		pattern, excluded := payload.MatchAny(r.Exclude, img.Source)
		if excluded {
			r.waive(payload.CodeExcluded, img.Source.String(), img.Origins, excludedBy(pattern))
		}
		return excluded
	})
	for _, pattern := range r.Exclude {
		used := slices.Contains(r.usedExcludes, pattern) || slices.ContainsFunc(all, func(img payload.Image) bool { return pattern.Match(img.Source) }) ||
			slices.ContainsFunc(r.waivers, func(w payload.Waiver) bool { return pattern.MatchText(w.Image) })
		// A stored release's own patterns have done their work already.
		if !used && !r.replaying {
			r.report(payload.Problem{
				Severity: payload.Warning, Code: codeUnused, Message: fmt.Sprintf("--exclude %s matches no image", pattern),
				Hint: "relmirror list -o name prints the names that patterns are matched against",
			})
		}
	}
}
