package inventory

import (
	"context"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

// explainAssumedTags adds the cause to the problem of each image that does not exist, if a chart made its tag from the
// Kubernetes version and none was given.
func (rel Release) explainAssumedTags(ctx context.Context, problems payload.Problems) payload.Problems {
	problems = slices.Clone(problems)
	for _, chart := range rel.Charts {
		var otherwise []payload.Image
		for i, p := range problems {
			ref, err := payload.ParseRef(p.Image)
			if p.Code != payload.CodeNotFound || err != nil || chart.KubeVersion != "" || !fromChart(payload.Image{Origins: p.Origins}, chart) {
				continue
			}
			if otherwise == nil {
				otherwise = rel.imagesForAnotherVersion(ctx, chart)
			}
			_, stays := source.ByName(otherwise)[ref]
			if !stays && slices.ContainsFunc(otherwise, func(img payload.Image) bool { return img.Source.Repo == ref.Repo }) {
				problems[i].Message += fmt.Sprintf("; the chart takes this tag from the Kubernetes version, which is assumed to be %s", helm.DefaultKubeVersion)
				problems[i].Hint = "give the cluster's version, which `kubectl version` prints, with --kube-version"
			}
		}
	}
	return problems
}

// imagesForAnotherVersion renders a chart for the minor version before the assumed one or, if it refuses that, the one
// after. It returns nothing if neither works, since it serves only to explain another problem.
func (rel Release) imagesForAnotherVersion(ctx context.Context, chart payload.Chart) []payload.Image {
	assumed := semver.MustParse(helm.DefaultKubeVersion)
	for _, minor := range []uint64{assumed.Minor() - 1, assumed.Minor() + 1} {
		chart.KubeVersion = fmt.Sprintf("%d.%d.0", assumed.Major(), minor)
		rendering, err := helm.RenderWithin(ctx, chart, rel.ScanOptions.Limits)
		if err != nil {
			continue
		}
		if found, err := scan.Scan(ctx, rendering.Documents, rel.ScanOptions); err == nil {
			return found.Images()
		}
	}
	return nil
}
