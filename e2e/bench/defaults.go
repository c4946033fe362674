package main

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// defaultRows is wan as users run it: with the search for signatures and referrers, of which this release has none.
func defaultRows(l *lab.Lab, opts *options) []row {
	first := newRelease(opts, releaseImages).publish(l)
	next := nextNightly(first).publish(l)
	both := []tool{withDefaults, regsyncAttached}
	return []row{
		{name: "default cold", network: wan, images: first, tools: []tool{withDefaults}, targets: []target{nearFloor(1.15)}},
		{name: "default unchanged", network: wan, images: first, after: first, tools: both, targets: []target{faster(3), onlyLooks}},
		{name: "default next", network: wan, images: next, after: first, tools: both, targets: []target{faster(2.5)}},
	}
}

// signedRows gives every image a signature under cosign's tag, and an SBOM as a referrer.
func signedRows(l *lab.Lab, opts *options) []row {
	images := newRelease(opts, releaseImages).publish(l)
	var signatures, sboms release
	for _, i := range images {
		signature := lab.NewImage(lab.Image{Layers: []lab.Blob{layer("signature of "+i.repository, 250)}})
		signatures = append(signatures, image{i.repository, "sha256-" + i.Digest.Encoded() + ".sig", signature})
		sbom := lab.NewArtifact("application/spdx+json", &i.Manifest, layer("SBOM of "+i.repository, opts.bytes(0.05)))
		l.Upstream.PutUntagged(upstreamHost+"/"+i.repository, sbom)
		sboms = append(sboms, image{repository: i.repository, Manifest: sbom})
	}
	signatures.publish(l)
	check := func(t *trial) error {
		for _, sbom := range sboms {
			if err := t.mirror.AllWhole(fmt.Sprint(t.mirror.Host, "/", sbom.repository, "@", sbom.Digest)); err != nil {
				return err
			}
		}
		return slices.Concat(images, signatures).check(t.mirror)
	}
	both := []tool{withDefaults, regsyncAttached}
	return []row{
		{name: "signed cold", network: wan, images: images, tools: both, check: check, targets: []target{nearFloor(1.25)}},
		{name: "signed unchanged", network: wan, images: images, after: images, tools: both, check: check, targets: []target{faster(3)}},
	}
}
