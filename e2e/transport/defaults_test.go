//go:build e2e

package transport

import (
	"flag"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

var fullSize = flag.Bool("full-size", false, "give the fault runs the benchmark's layers, and not a fiftieth of them, and its time limit")

// seedRelease adds 48 images of the benchmark's release, behind its link.
func (b *bed) seedRelease() {
	megabyte := 20_000.0
	if *fullSize {
		megabyte = 1e6
	}
	layer := func(kind string, n int, size float64) lab.Blob {
		return lab.RandomLayer(fmt.Sprint(kind, n), int64(size*megabyte))
	}
	for n := range 48 {
		size := 0.25 * float64(int(1)<<(n%5))
		if n == 0 {
			size = 40
		}
		own := layer("own", n, size)
		b.add(fmt.Sprintf("quay.io/shop/app%d:1", n), lab.NewImage(lab.Image{Layers: []lab.Blob{layer("base", n%3, 8), layer("runtime", n%10, 3), own}}))
		b.layers = append(b.layers, own)
	}
	b.Proxy.Shape(b.up.Server, lab.Link{RTT: 40 * time.Millisecond, Rate: 50 * megabyte})
	b.Proxy.Shape(b.target, lab.Link{RTT: 4 * time.Millisecond})
}

// These run the binary with no flags, and so sit through its real waits.
func TestDefaultFlagsSurvive(t *testing.T) {
	t.Parallel()
	for name, inject := range map[string]func(*bed) *atomic.Int64{
		"cut layers":     func(b *bed) *atomic.Int64 { return b.up.Inject(b.someLayers(), lab.CutReply(4*kib)) },
		"stalled layers": func(b *bed) *atomic.Int64 { return b.up.Inject(b.someLayers(), lab.StallReply(4*kib)) },
		"flipped bits":   func(b *bed) *atomic.Int64 { return b.up.Inject(b.someLayers(), lab.FlipBit) },
		"429 upstream": func(b *bed) *atomic.Int64 {
			return b.up.Inject(anything.Every(30), lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "1"))
		},
		"503 upstream": func(b *bed) *atomic.Int64 { return b.up.Inject(anything.Every(20), unavailable) },
		"tokens of 2 s": func(b *bed) *atomic.Int64 {
			b.up.Configure(func(o *lab.RegistryOptions) { o.TokenLifetime, o.HideTokenLifetime = 2*time.Second, true })
			// Two batches cover the release, so any further token replaces one that expired.
			var tokens atomic.Int64
			return b.up.Inject(func(r lab.Request) bool { return r.Kind == lab.KindToken && tokens.Add(1) > 2 }, lab.EditRequest(func(*http.Request) {}))
		},
		"503 for writes": func(b *bed) *atomic.Int64 { return b.target.Inject(writes.Every(25), unavailable) },
		"cut uploads":    func(b *bed) *atomic.Int64 { return b.target.Inject(commits.Every(15), lab.CutRequest(100)) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.seedRelease()
			struck := inject(b)
			u, args := b.user()
			began := time.Now()
			u.Want(0, args...)
			took := time.Since(began)
			t.Logf("%d faults in %.1f s", struck.Load(), took.Seconds())
			if *fullSize && took > 2*time.Minute {
				t.Error("the benchmark allows 120 s")
			}
			b.wantWhole()
			b.wantStruck(struck)
		})
	}
}
