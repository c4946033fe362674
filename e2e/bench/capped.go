package main

import "github.com/relmirror/relmirror/e2e/internal/lab"

// cappedRows copies the release over a link that limits each connection.
func cappedRows(l *lab.Lab, opts *options) []row {
	return []row{{
		name: "capped", network: capped, images: newRelease(opts, releaseImages).publish(l),
		tools:   []tool{relmirror, crane, oc32, oc, regsync, skopeo},
		targets: []target{faster(4)},
	}}
}
