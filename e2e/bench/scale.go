package main

import (
	"fmt"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// scaleRows shows whether ten times the images cost about ten times as much.
// The images are tiny and the link is not shaped, so that only the cost of an
// image counts.
func scaleRows(l *lab.Lab, opts *options) []row {
	few := opts.images(1000)
	base := layer("base", 1000)
	var images release
	for n := range 10 * few {
		layers := []lab.Blob{base, layer(fmt.Sprint("own ", n), 1000)}
		images = append(images, image{fmt.Sprint("bench/app-", n), "v1", lab.NewImage(lab.Image{Layers: layers})})
	}
	images.publish(l)
	linear := takesAtMost(11, "at most 11 × as long as a tenth of the images", func(o *outcome) (this, that *result) {
		return o.result(relmirror.name), o.previous.result(relmirror.name)
	})
	tools := []tool{relmirror}
	return []row{
		{name: fmt.Sprintf("scale %d", few), images: images[:few], tools: tools},
		{name: fmt.Sprintf("scale %d", len(images)), images: images, tools: tools, targets: []target{linear}},
	}
}
