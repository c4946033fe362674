package main

import (
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// fullSizeRows copies the release with layers ten times the size, over a gigabit link. The layers are too large to hold in memory.
func fullSizeRows(l *lab.Lab, opts *options) []row {
	tenfold := func(seed string, size int64) lab.Blob { return lab.RandomLayer(seed, 10*size) }
	gigabit := wan
	gigabit.upstream.Rate = 125 * mb
	return []row{{
		name: "full-size", network: gigabit, images: releaseOf(tenfold, opts, releaseImages).publish(l),
		tools: []tool{withDefaults}, targets: []target{nearFloor(1.05)},
	}}
}

// farRows copies the release from another continent.
func farRows(l *lab.Lab, opts *options) []row {
	far := wan
	far.upstream.RTT = 300 * time.Millisecond
	return []row{{
		name: "far", network: far, images: newRelease(opts, releaseImages).publish(l),
		tools: []tool{withDefaults}, targets: []target{nearFloor(1.55)},
	}}
}

// slowMirrorRows copies the last 20 images of the release, which include one of its largest layers, into a slow mirror.
func slowMirrorRows(l *lab.Lab, opts *options) []row {
	slow := wan
	slow.mirror.UploadRate = 1 * mb
	images := newRelease(opts, releaseImages)
	return []row{{
		name: "slow-mirror", network: slow, images: images[len(images)-opts.images(20):].publish(l),
		tools: []tool{withDefaults}, targets: []target{sendsAtMost(1.05), nearFloor(1.1)},
	}}
}
