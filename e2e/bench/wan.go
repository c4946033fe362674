package main

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// wanRows copies the release, each image in its own repository; then again
// with nothing changed; then the next nightly.
func wanRows(l *lab.Lab, opts *options) []row {
	first := newRelease(opts, releaseImages).publish(l)
	next := nextNightly(first).publish(l)
	attachmentsAreCheap := takesAtMost(1.1, "at most 1.1 × as long with attachments on", func(o *outcome) (this, that *result) {
		return o.result(withAttachments.name), o.result(relmirror.name)
	})
	return []row{
		{
			name: "wan cold", network: wan, images: first,
			tools:   []tool{relmirror, withAttachments, oc32, oc, crane, regsync, skopeo},
			targets: []target{faster(2.5), nearFloor(1.15), fetchesAtMost(opts.bytes(404)), attachmentsAreCheap},
		},
		{
			name: "wan unchanged", network: wan, images: first, after: first,
			tools:   []tool{relmirror, regsync, crane, oc32, oc, skopeo},
			targets: []target{faster(2), onlyLooks},
		},
		{
			name: "wan next", network: wan, images: next, after: first,
			tools:   []tool{relmirror, regsync, crane, oc32, oc, skopeo},
			targets: []target{faster(2)},
		},
	}
}

// nextNightly gives every image a new tag, and one in ten a new layer of its
// own: those whose layer is 1 MB.
func nextNightly(previous release) release {
	next := slices.Clone(previous)
	for n := range next {
		next[n].tag = "v2"
		if n%10 == 2 {
			layers := slices.Clone(next[n].Blobs[1:])
			own := &layers[len(layers)-1]
			*own = layer(fmt.Sprint("next ", n), own.Size)
			next[n].Manifest = lab.NewImage(lab.Image{Layers: layers})
		}
	}
	return next
}
