package inventory

import (
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/catalog"
	"github.com/relmirror/relmirror/payload"
)

// Resolved returns the release with its images as a copy or a lookup found them. An image that could not be had
// stays unresolved, unless that was waived, so that the proof does not report it a second time.
func (rel Release) Resolved(ctx context.Context, result *mirror.Result, rep *report.Report) Release {
	rep.Add(catalog.ExplainMissing(rel.explainAssumedTags(ctx, result.Problems), rel.Images)...)
	resolved, gone := source.ByName(result.Images), map[string]bool{}
	for _, img := range result.Dropped {
		gone[img.Source.String()] = true
	}
	for _, w := range rep.Waivers() {
		gone[w.Image] = gone[w.Image] || omitsImage(w)
	}
	var images []payload.Image
	for _, img := range rel.Images {
		done, ok := resolved[img.Source]
		switch {
		case ok:
			images = append(images, done)
		case !gone[img.Source.String()]:
			images = append(images, img)
		}
		if platforms := rel.Options.Platforms; len(platforms) > 0 && done.UpstreamDigest != "" && done.Kind != payload.KindCatalog {
			rep.AddWaivers(payload.Waiver{Code: payload.CodeTrimmed, Image: img.Source.String(), Reason: "--platform " + strings.Join(platforms, ",")})
		}
	}
	rel.Images, rel.Dropped = images, payload.Merge(rel.Dropped, result.Dropped)
	return rel.Final(rep)
}

// Final reports the unconfirmed findings and sets the waivers. Call it when no more images will be resolved.
// A finding about a guess that turned out to be no image is only a warning.
func (rel Release) Final(rep *report.Report) Release {
	for _, p := range rel.unconfirmed {
		if slices.ContainsFunc(rel.Dropped, func(img payload.Image) bool { return img.Source.String() == p.Image }) {
			p.Severity = payload.Warning
		}
		rep.Add(p)
	}
	rel.unconfirmed, rel.Waivers = nil, rep.Waivers()
	return rel
}
