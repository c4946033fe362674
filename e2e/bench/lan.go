package main

import "github.com/relmirror/relmirror/e2e/internal/lab"

// lanRows copies the release with no shaping, so the processor is the limit.
func lanRows(l *lab.Lab, opts *options) []row {
	return []row{{
		name: "lan cold", images: newRelease(opts, releaseImages).publish(l),
		tools:   []tool{relmirror, oc, oc32, regsync, crane, skopeo},
		targets: []target{faster(1.3)},
	}}
}
