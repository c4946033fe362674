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
	tools := []tool{withDefaults}
	var rows []row
	for _, size := range []struct {
		images  release
		targets []target
	}{{images[:few], nil}, {images, []target{growsInStep}}} {
		name := fmt.Sprint("scale ", len(size.images))
		rows = append(rows,
			row{name: name + " cold", images: size.images, tools: tools, targets: size.targets},
			row{name: name + " unchanged", images: size.images, after: size.images, tools: tools, targets: size.targets})
	}
	return rows
}

// growsInStep compares processor time with that of the same job for a tenth of the images, two rows earlier.
var growsInStep = target{"at most 11 × the processor time of a tenth of the images", func(o *outcome, ours *result) (string, bool) {
	tenth := o.previous.previous.result(relmirror.name)
	if !tenth.finished() {
		return "", false
	}
	got := ratio(ours.cpu, tenth.cpu)
	return fmt.Sprintf("%.2f ×", got), got <= 11
}}
