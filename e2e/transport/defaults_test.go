//go:build e2e

package transport

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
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

// Each of these takes about a minute, nearly all of it asleep. So they all run at once, whatever -parallel says.
func TestDefaultFlagsOutlast(t *testing.T) {
	t.Parallel()
	const away = 40 * time.Second
	survives := func(b *bed, struck *atomic.Int64) (stderr string) {
		u, args := b.user()
		began := time.Now()
		stderr = u.Want(0, args...).Stderr
		b.Logf("%d faults in %.1f s", struck.Load(), time.Since(began).Seconds())
		b.wantWhole()
		b.wantStruck(struck)
		return stderr
	}
	wantTwoLines := func(b *bed, stderr, host string) {
		if strings.Count(stderr, " "+host+" is unavailable; waiting up to 10m") != 1 || strings.Count(stderr, " "+host+" is back") != 1 || strings.Contains(stderr, "retrying") {
			b.Errorf("want one line when %s goes and one when it returns:\n%s", host, stderr)
		}
	}
	var all sync.WaitGroup
	defer all.Wait()
	for name, test := range map[string]func(*bed){
		"a mirror that is down": func(b *bed) {
			b.seed(40, 100*kib)
			wantTwoLines(b, survives(b, stopAt(b.target, commits.Every(10), away)), "mirror.test")
			b.wantAtMost(b.target.Log().Where(commits).Status(http.StatusCreated), 3+2*40) // The shared layers are still mounted.
		},
		"a mirror behind a balancer": func(b *bed) {
			b.seed(40, 100*kib)
			wantTwoLines(b, survives(b, b.target.Inject(during(commits.Every(10), away), unavailable)), "mirror.test")
		},
		"an upstream that is down": func(b *bed) {
			b.seed(40, 100*kib)
			wantTwoLines(b, survives(b, stopAt(b.up.Server, downloads.Every(30), away)), "quay.io")
		},
		"429 for a minute": func(b *bed) {
			b.seed(10, 100*kib)
			b.up.Configure(func(o *lab.RegistryOptions) { o.NoRedirect = true })
			wantTwoLines(b, survives(b, b.up.Inject(during(manifests.Every(5), time.Minute), tooMany)), "quay.io")
		},
		"an upstream that sheds load": func(b *bed) {
			b.seed(60, 100*kib)
			survives(b, b.up.Inject(above(20), unavailable))
			b.wantAtMost(b.up.Log().Status(http.StatusServiceUnavailable), len(b.up.Log())/2)
		},
		"a mirror that sheds load": func(b *bed) {
			b.seed(60, 100*kib)
			survives(b, b.target.Inject(above(20), unavailable))
			b.wantAtMost(b.target.Log().Status(http.StatusServiceUnavailable), len(b.target.Log())/2)
		},
		"a mirror that takes 1 MB/s": func(b *bed) {
			const images, size = 32, 2_000_000
			b.seed(images, size)
			survives(b, b.target.Inject(lab.Is("", lab.KindUpload), readAt(1_000_000)))
			fetched, received := b.up.Log().Where(downloads).BytesSent(), b.target.Log().BytesReceived()
			if b.Logf("fetched %d bytes and sent %d, for %d", fetched, received, images*size); max(fetched, received) > images*size*105/100 {
				b.Error("that is more than 1.05 times")
			}
		},
	} {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				b := newSerialLab(t)
				b.useDistribution(lab.MirrorOptions{})
				test(b)
			})
		})
	}
}
