package main

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// At a thousandth of the size, kilobytes stand for the documented megabytes.
func TestReleaseShape(t *testing.T) {
	first := newRelease(&options{size: 0.001, count: 1}, releaseImages)
	layerBytes := func(r release) int64 {
		var layers release
		for _, i := range r {
			i.Blobs = i.Blobs[1:]
			layers = append(layers, i)
		}
		return layers.distinctBytes()
	}
	var perImage int64
	for _, i := range first {
		perImage += layerBytes(release{i})
	}
	distinct := layerBytes(first)
	added := layerBytes(append(nextNightly(first), first...)) - distinct
	if len(first) != 150 || distinct != 394_500 || perImage != 1_990_500 || added != 15_000 {
		t.Errorf("%d images, %d distinct bytes, %d counted per image, %d new the next night", len(first), distinct, perImage, added)
	}
}

func TestOnlyAFinishedPeerSetsTheTarget(t *testing.T) {
	ours := &result{tool: relmirror, elapsed: 10 * time.Second, peak: 50 * mb}
	o := &outcome{row: row{targets: []target{faster(2)}}, results: []*result{
		ours,
		{tool: oc, elapsed: time.Second, err: errors.New("refused")},
		{tool: crane, elapsed: 30 * time.Second},
		{tool: regsync, elapsed: 21 * time.Second},
	}}
	if err := printTargets(io.Discard, []*outcome{o}); err != nil {
		t.Errorf("2.1 times faster: %v", err)
	}
	ours.elapsed = 11 * time.Second
	if err := printTargets(io.Discard, []*outcome{o}); err == nil {
		t.Error("1.9 times faster passed a target of 2")
	}
}

func TestAToolThatCopiesNothingFails(t *testing.T) {
	idle := tool{"idle", "relmirror", func(context.Context, *trial) error { return nil }}
	opts := &options{size: 0.001, count: 1, dir: t.TempDir(), programs: map[string]string{"relmirror": "unused"}}
	outcomes, err := runWorkload(t.Context(), workload{rows: func(l *lab.Lab, opts *options) []row {
		images := newRelease(opts, 2).publish(l)
		return []row{
			{name: "empty mirror", images: images, tools: []tool{idle}},
			{name: "filled mirror", images: images, after: images, tools: []tool{idle}},
		}
	}}, opts)
	if err != nil {
		t.Fatal(err)
	}
	if empty, filled := outcomes[0].results[0], outcomes[1].results[0]; !errors.Is(empty.err, lab.ErrNotFound) || !filled.finished() {
		t.Errorf("into an empty mirror: %v; into a filled one: %v", empty.err, filled.err)
	}
}
