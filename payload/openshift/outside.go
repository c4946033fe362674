package openshift

import (
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

// officialPath is the repository of Red Hat's releases, on quay.io and in a mirror that keeps paths.
const officialPath = "openshift-release-dev/ocp-release"

// isVendorRelease reports whether the release is a vendor's, whose content the user cannot change. Nightlies are signed too, but
// do not count: whoever mirrors one can get it corrected.
func isVendorRelease(r payload.Release) bool {
	official := strings.HasSuffix("/"+r.Source.Repo.Path, "/"+officialPath)
	return !isNightly(r.Version) && (official || len(r.Signatures) > 0)
}

func isNightly(version string) bool {
	return strings.Contains(version, ".nightly") || strings.Contains(version, ".ci-") || strings.Contains(version, ".ci.")
}

// findForeign scans the manifests for images that the payload does not hold.
func (rel *release) findForeign(ctx context.Context, platforms []platform) error {
	for _, v := range platforms {
		if err := rel.findForeignIn(ctx, v); err != nil {
			return err
		}
	}
	r := &rel.Release
	r.Foreign = payload.Merge(r.Foreign)
	r.Unapplied = slices.DeleteFunc(payload.Merge(r.Unapplied), sourcesOf(r.Foreign).hasImage)
	return nil
}

func (rel *release) findForeignIn(ctx context.Context, v platform) error {
	manifests := slices.DeleteFunc(slices.Clone(v.files), func(f payload.Document) bool { return !isManifest(f.Path) })
	opts := rel.opts.Scan
	opts.LastKeyWins = true
	found, err := scan.Scan(ctx, manifests, opts)
	if err != nil {
		return err
	}
	applied, problems := appliedIn(rel.Release.Version, manifests), found.Problems()
	for i, p := range problems {
		if !slices.ContainsFunc(p.Origins, applied) {
			problems[i].Severity = payload.Note
		}
	}
	rel.Problems = append(rel.Problems, layers.Advisory(rel.image.Source, problems)...)
	own := releaseImages([]payload.Release{rel.Release})
	for _, img := range found.Images() {
		if own.has(img.Source) || slices.Contains(rel.aliases, img.Source) {
			continue
		}
		list := &rel.Release.Unapplied
		if slices.ContainsFunc(img.Origins, applied) {
			list = &rel.Release.Foreign
			img.Origins = slices.DeleteFunc(slices.Clone(img.Origins), func(o payload.Origin) bool { return !applied(o) })
		}
		img.Origins = layers.Within(rel.image.Source, img.Origins)
		*list = append(*list, img)
	}
	return nil
}
