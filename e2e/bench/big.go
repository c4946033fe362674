package main

import "github.com/relmirror/relmirror/e2e/internal/lab"

// bigRows copies one large layer over a link that limits each connection. With
// a single layer, oc's limit on requests makes no difference.
func bigRows(l *lab.Lab, opts *options) []row {
	big := lab.NewImage(lab.Image{Layers: []lab.Blob{layer("big", opts.bytes(300))}})
	return []row{{
		name: "big", network: capped, images: release{{"bench/big", "v1", big}}.publish(l),
		tools:   []tool{relmirror, crane, regsync, oc, skopeo},
		targets: []target{faster(4)},
	}}
}
