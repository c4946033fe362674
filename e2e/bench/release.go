package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const upstreamHost = "registry.upstream.test"

// The usual links: a distant upstream, and a mirror in the same building.
var (
	wan    = network{upstream: lab.Link{RTT: 40 * time.Millisecond, Rate: 50 * mb}, mirror: lab.Link{RTT: 4 * time.Millisecond}}
	capped = network{upstream: lab.Link{RTT: wan.upstream.RTT, Rate: wan.upstream.Rate, ConnRate: 10 * mb}, mirror: wan.mirror}
)

// An image has the same repository and tag upstream and in the mirror.
type image struct {
	repository, tag string
	lab.Manifest
}

func (i image) on(host string) string { return host + "/" + i.repository + ":" + i.tag }

// A release is the images of one job.
type release []image

// newRelease has the shape of an OpenShift payload at a thirtieth of its size.
// Each image has one of 3 bases, one of 10 runtimes and a layer of its own.
func newRelease(opts *options, count int) release { return releaseOf(layer, opts, count) }

// releaseOf is newRelease with another maker of layers.
func releaseOf(newLayer func(seed string, size int64) lab.Blob, opts *options, count int) release {
	var bases, runtimes []lab.Blob
	for n := range 3 {
		bases = append(bases, newLayer(fmt.Sprint("base ", n), opts.bytes(8)))
	}
	for n := range 10 {
		runtimes = append(runtimes, newLayer(fmt.Sprint("runtime ", n), opts.bytes(3)))
	}
	var r release
	for n := range opts.images(count) {
		own := newLayer(fmt.Sprint("own ", n), opts.bytes(ownMegabytes(n)))
		layers := []lab.Blob{bases[n%len(bases)], runtimes[n%len(runtimes)], own}
		r = append(r, image{fmt.Sprint("bench/app-", n), "v1", lab.NewImage(lab.Image{Layers: layers})})
	}
	return r
}

const releaseImages = 150

func ownMegabytes(n int) float64 {
	if n%50 == 49 {
		return 40
	}
	return 0.25 * float64(int(1)<<(n%5))
}

// layer is incompressible, and held in memory so that serving it is cheap.
func layer(seed string, size int64) lab.Blob {
	random, data := lab.RandomLayer(seed, size), make([]byte, size)
	if _, err := io.ReadFull(random.Open(), data); err != nil {
		panic(err)
	}
	return lab.NewBlob(random.MediaType, data)
}

// publish puts the release upstream.
func (r release) publish(l *lab.Lab) release {
	for _, i := range r {
		l.Upstream.Put(i.on(upstreamHost), i.Manifest)
	}
	return r
}

// fill puts the release in a mirror.
func (r release) fill(m *lab.Mirror) error {
	for _, i := range r {
		if err := m.Put(i.on(m.Host), i.Manifest); err != nil {
			return err
		}
	}
	return nil
}

// check wants every image whole in the mirror, under its tag and its digest.
func (r release) check(m *lab.Mirror) error {
	var refs []string
	for _, i := range r {
		refs = append(refs, i.on(m.Host)+"@"+i.Digest.String())
	}
	if err := m.AllWhole(refs...); err != nil {
		return fmt.Errorf("the mirror is not whole: %w", err)
	}
	return nil
}

// distinctBytes counts each blob once.
func (r release) distinctBytes() (total int64) {
	seen := map[digest.Digest]bool{}
	for _, i := range r {
		for _, b := range i.Blobs {
			if !seen[b.Digest] {
				seen[b.Digest] = true
				total += b.Size
			}
		}
	}
	return total
}

// lines makes a file with a line for each image.
func (r release) lines(line func(image) string) []byte {
	var b strings.Builder
	for _, i := range r {
		b.WriteString(line(i) + "\n")
	}
	return []byte(b.String())
}
