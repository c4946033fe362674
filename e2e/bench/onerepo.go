package main

import (
	"fmt"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// oneRepoRows has the release in one repository, as OpenShift publishes it.
func oneRepoRows(l *lab.Lab, opts *options) []row {
	images := newRelease(opts, releaseImages)
	for n := range images {
		images[n].repository, images[n].tag = "bench/release", fmt.Sprint("v1-app-", n)
	}
	images.publish(l)
	tools := []tool{relmirror, regsync, crane, oc32, oc, skopeo}
	return []row{
		{name: "one-repo cold", network: wan, images: images, tools: tools, targets: []target{faster(1.15), nearFloor(1.2)}},
		{name: "one-repo unchanged", network: wan, images: images, after: images, tools: tools, targets: []target{faster(1)}},
	}
}
