package transport

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

var unavailable = lab.Refuse(http.StatusServiceUnavailable, "UNAVAILABLE")

// someLayers matches the first download of one layer in eight.
func (b *bed) someLayers() lab.Match {
	var digests []string
	for i := 0; i < len(b.layers); i += 8 {
		digests = append(digests, b.layers[i].Digest.String())
	}
	return downloads.About(digests...).OnceEach()
}

func expireTokens(g *lab.Registry) lab.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		g.ExpireTokens()
		next.ServeHTTP(w, r)
	}
}

func TestOneRunSurvives(t *testing.T) {
	t.Parallel()
	for name, inject := range map[string]func(*bed) *atomic.Int64{
		"cut layers": func(b *bed) *atomic.Int64 { return b.up.Inject(b.someLayers(), lab.CutReply(50*kib)) },
		"stalled layers": func(b *bed) *atomic.Int64 {
			b.opts.StallTimeout = 2 * time.Second
			return b.up.Inject(b.someLayers(), lab.StallReply(50*kib))
		},
		"flipped bits in layers": func(b *bed) *atomic.Int64 { return b.up.Inject(b.someLayers(), lab.FlipBit) },
		"cut manifests": func(b *bed) *atomic.Int64 {
			return b.up.Inject(lab.Is("GET", lab.KindManifest).OnceEach(), lab.CutReply(10))
		},
		"flipped bits in manifests": func(b *bed) *atomic.Int64 {
			return b.up.Inject(lab.Is("GET", lab.KindManifest).OnceEach(), lab.FlipBit)
		},
		"flipped bits in lists": func(b *bed) *atomic.Int64 {
			return b.up.Inject(lab.Is("GET", lab.KindReferrers).OnceEach(), lab.FlipBit)
		},
		"429 upstream": func(b *bed) *atomic.Int64 {
			return b.up.Inject(anything.Every(30), lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "1"))
		},
		"429 at the mirror": func(b *bed) *atomic.Int64 {
			return b.target.Inject(anything.Every(20), lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS"))
		},
		"503 upstream":   func(b *bed) *atomic.Int64 { return b.up.Inject(anything.Every(20), unavailable) },
		"503 for writes": func(b *bed) *atomic.Int64 { return b.target.Inject(writes.Every(25), unavailable) },
		"503 for every first": func(b *bed) *atomic.Int64 {
			b.opts.RetryWait = 10 * time.Millisecond
			return b.up.Inject(anything.OnceEach(), unavailable)
		},
		"tokens ended early": func(b *bed) *atomic.Int64 {
			return b.up.Inject(lab.Is("", lab.KindManifest, lab.KindBlob).Every(20), expireTokens(b.up))
		},
		"tokens ended during uploads": func(b *bed) *atomic.Int64 {
			fake := b.useFake(lab.RegistryOptions{})
			return fake.Inject(commits.Every(7), expireTokens(fake))
		},
		"cut uploads": func(b *bed) *atomic.Int64 {
			b.useDistribution(lab.MirrorOptions{})
			return b.target.Inject(commits.Every(3), lab.CutRequest(100))
		},
		"lost replies": func(b *bed) *atomic.Int64 {
			b.useDistribution(lab.MirrorOptions{})
			return b.target.Inject(writes.Every(5), lab.LoseReply)
		},
		"sessions that vanish": func(b *bed) *atomic.Int64 {
			return b.target.Inject(commits.Every(4).First(3), lab.Refuse(http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN"))
		},
		"requests that hang": func(b *bed) *atomic.Int64 {
			b.opts.StallTimeout = time.Second
			b.up.Inject(lab.Is("", lab.KindToken).First(1), lab.Hang)
			return b.target.Inject(commits.First(2), lab.Hang)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFakeBed(t)
			b.seed(9, 100*kib)
			struck := inject(b)
			b.mustMirror()
			b.wantStruck(struck)
		})
	}
}

func TestDownloadResumesThroughTheRegistry(t *testing.T) {
	b := newLab(t)
	b.hurry()
	b.seed(1, 1200*kib)
	// More cuts than there are attempts: progress earns new ones.
	b.up.Inject(downloads, lab.CutReply(100*kib))
	b.check(b.download(b.client(), b.layers[0]))
	b.wantRequests(b.up.Log().Kind(lab.KindBlob), 12)
	if sent := b.up.Log().Kind(lab.KindCDN).BytesSent(); sent != b.layers[0].Size {
		t.Errorf("fetched %d bytes of a blob of %d", sent, b.layers[0].Size)
	}
}

func TestSlowIsNotStalled(t *testing.T) {
	b := newLab(t)
	b.seed(1, 100*kib)
	b.opts.StallTimeout = 2 * time.Second
	b.up.Inject(downloads, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for body := b.layers[0].Open(); ; time.Sleep(100 * time.Millisecond) {
			if _, err := io.CopyN(w, body, 4*kib); err != nil {
				return
			}
			_ = http.NewResponseController(w).Flush()
		}
	})
	b.check(b.download(b.client(), b.layers[0]))
	b.wantRequests(b.up.Log().Kind(lab.KindCDN), 1)
}

func TestPatienceGrowsForASlowFirstByte(t *testing.T) {
	b := newLab(t)
	b.seed(1, 100*kib)
	b.opts.StallTimeout = 400 * time.Millisecond
	b.up.Inject(downloads, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(600 * time.Millisecond)
		next.ServeHTTP(w, r)
	})
	b.check(b.download(b.client(), b.layers[0]))
}

func TestCorruptSourceStoresNothing(t *testing.T) {
	b := newBed(t)
	b.hurry()
	b.seed(1, 200*kib)
	bad := b.layers[0]
	b.up.Inject(downloads.About(bad.Digest.String()), lab.FlipBit)
	if problems := b.mustFail(bad.Digest.String(), "does not match"); !errors.Is(problems[0], payload.ErrCorrupt) {
		t.Errorf("not ErrCorrupt: %v", problems)
	}
	b.wantRequests(b.up.Log().Where(downloads.About(bad.Digest.String())), 4)
	b.wantRequests(b.target.Log().Where(func(r lab.Request) bool { return r.Received >= bad.Size }), 0)
	if _, err := b.stored.Blob("mirror.test/shop/app0@" + bad.Digest.String()); err == nil || b.stored.Digest(inMirror(b.refs[0])) != "" {
		t.Error("the mirror has the blob or the tag")
	}
	b.wantError(b.download(b.client(), bad), payload.ErrCorrupt)
}

func TestBlobThatIsReadIsFetchedAgain(t *testing.T) {
	b := newLab(t)
	b.seed(1, kib)
	b.seed(1, 2*mib)
	b.up.PutBlob("quay.io/shop/app0", b.layers[1])
	b.up.Inject(downloads.OnceEach(), lab.FlipBit)
	for _, layer := range b.layers {
		b.check(b.download(b.client(), layer))
	}
	b.wantRequests(b.up.Log().Kind(lab.KindCDN), 4)
}

func TestBlobIsStreamedWithoutATemporaryFolder(t *testing.T) {
	l := lab.New(t)
	b := &bed{T: t, Lab: l, up: l.Upstream, opts: registry.Options{Proxy: l.ProxyFunc, CAFiles: []string{l.CAFile}}}
	b.seed(1, 2*mib)
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	b.check(b.download(b.client(), b.layers[0]))
}

func TestLostRepliesRepeatNothing(t *testing.T) {
	b := newBed(t)
	b.seed(1, 100*kib)
	lost := b.target.Inject(lab.Is("PUT"), lab.LoseReply)
	b.mustMirror()
	b.wantStruck(lost)
	b.wantRequests(b.target.Log().Where(commits), 3)
	b.wantRequests(b.target.Log().Kind(lab.KindManifest).Method("PUT"), 2) // The tag and the keep tag.
}

func TestRetriesAreBounded(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]struct {
		requests int
		kind     error
	}{
		404: {1, payload.ErrNotFound}, 403: {1, payload.ErrDenied}, 412: {1, payload.ErrDenied},
		429: {8, payload.ErrUnreachable}, 500: {8, payload.ErrUnreachable}, 503: {8, payload.ErrUnreachable},
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			b := newLab(t)
			b.hurry()
			b.up.Inject(lab.Is("", lab.KindManifest), lab.Refuse(status, "UNKNOWN"))
			_, _, err := b.client().Manifest(t.Context(), b.ref("quay.io/shop/app:1"))
			b.wantError(err, want.kind, "quay.io", fmt.Sprint(status))
			b.wantRequests(b.up.Log().Kind(lab.KindManifest), want.requests)
		})
	}
}

func TestTokensThatKeepFailing(t *testing.T) {
	b := newLab(t)
	b.hurry()
	b.seed(1, kib)
	b.up.Inject(manifests.First(12), expireTokens(b.up))
	_, err := b.client().Head(t.Context(), b.ref(b.refs[0]))
	b.check(err)

	b.up.Inject(manifests, expireTokens(b.up))
	b.up.ResetLog()
	_, err = b.client().Head(t.Context(), b.ref(b.refs[0]))
	b.wantError(err, payload.ErrDenied)
	b.wantRequests(b.up.Log().Where(manifests), 25)
}

func TestUploadOutlastsTokensThatKeepEnding(t *testing.T) {
	b := newLab(t)
	b.hurry()
	fake := b.useFake(lab.RegistryOptions{})
	b.seed(2, kib)
	c := b.client()
	fake.Inject(commits.First(7), expireTokens(fake))
	b.upload(c, b.layers[0])

	fake.Inject(commits, expireTokens(fake))
	fake.ResetLog()
	_, err := b.put(c, b.layers[1])
	b.wantError(err, payload.ErrDenied)
	b.wantRequests(fake.Log().Where(commits), 8)
}

func TestRetryAfterHoldsBackTheWholeHost(t *testing.T) {
	b := newLab(t)
	b.seed(2, kib)
	manifests := lab.Is("", lab.KindManifest)
	b.up.Inject(manifests.First(1), lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "1"))
	// The refused request gives up, so only the host's pause can delay the next.
	ctx, cancel := context.WithCancel(t.Context())
	b.opts.Logger = slog.New(slog.NewTextHandler(onRetry(cancel), &slog.HandlerOptions{Level: slog.LevelDebug}))
	c, began := b.client(), time.Now()
	_, err := c.Head(ctx, b.ref(b.refs[0]))
	b.wantError(err, context.Canceled)
	_, err = c.Head(t.Context(), b.ref(b.refs[1]))
	b.check(err)
	if took := time.Since(began); took < time.Second {
		t.Errorf("asked again after %s", took)
	}
}

// An onRetry is a log that calls itself for each retry.
type onRetry func()

func (f onRetry) Write(b []byte) (int, error) {
	if strings.Contains(string(b), "retrying") {
		f()
	}
	return len(b), nil
}

func TestBusyHostGetsFewerRequests(t *testing.T) {
	b := newFakeBed(t)
	b.opts.RetryWait = 10 * time.Millisecond
	b.seed(30, kib)
	var active atomic.Int64
	b.up.Inject(lab.Is("", lab.KindManifest), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer active.Add(-1)
		if active.Add(1) > 2 {
			lab.WriteError(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "two at a time")
			return
		}
		time.Sleep(5 * time.Millisecond)
		next.ServeHTTP(w, r)
	})
	b.mustMirror()
	if len(b.up.Log().Status(http.StatusTooManyRequests)) == 0 {
		t.Error("the limit was never met")
	}
}

func TestSpentQuotaIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	for name, header := range map[string][]string{
		"Docker Hub":  {"Ratelimit-Remaining", "0;w=21600"},
		"Retry-After": {"Retry-After", "3600"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			b.up.Seed("nginx:1")
			b.up.Inject(lab.Is("GET", lab.KindManifest), lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", header...))
			c := b.client()
			_, _, err := c.Manifest(t.Context(), b.ref("nginx:1"))
			b.wantError(err, payload.ErrUnreachable, "rate limit", "credentials for docker.io")
			_, err = c.Head(t.Context(), b.ref("nginx:1"))
			b.check(err)
			b.wantRequests(b.up.Log().Kind(lab.KindManifest), 2)
		})
	}
}

func TestDeadHostFailsFast(t *testing.T) {
	t.Parallel()
	heads := func(b *bed, c mirror.Source) {
		for n := range 200 {
			_, err := c.Head(b.Context(), b.ref(fmt.Sprintf("quay.io/shop/app0:%d", n)))
			b.wantError(err, payload.ErrUnreachable, "quay.io")
		}
	}
	t.Run("from the start", func(t *testing.T) {
		b := newLab(t)
		b.up.Stop()
		heads(b, b.client())
		if n := b.up.Connections(); n != 3 {
			t.Errorf("%d connections, want 3", n)
		}
	})
	t.Run("later", func(t *testing.T) {
		b := newLab(t)
		b.hurry()
		b.seed(1, kib)
		c := b.client()
		b.check(b.download(c, b.layers[0]))
		b.up.Stop()
		b.up.ResetLog()
		heads(b, c)
		if n := b.up.Connections(); n > 10 {
			t.Errorf("%d connections", n)
		}
	})
	t.Run("behind a balancer", func(t *testing.T) {
		b := newLab(t)
		b.hurry()
		b.up.Inject(lab.Is("", lab.KindManifest), unavailable)
		heads(b, b.client())
		b.wantRequests(b.up.Log().Kind(lab.KindManifest), 3*8)
	})
}

func TestMirrorRestarts(t *testing.T) {
	b := newBed(t)
	b.seed(4, 100*kib)
	stopped := b.target.Inject(commits.Every(3).First(1), func(http.ResponseWriter, *http.Request, http.Handler) {
		b.target.Stop()
		time.AfterFunc(time.Second, b.target.Resume)
	})
	b.mustMirror()
	b.wantStruck(stopped)
}

func TestWebDocumentsAreFetchedAgain(t *testing.T) {
	b := newLab(t)
	index := strings.Repeat("entry\n", 1000)
	charts, err := b.Serve("charts.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, index) }))
	b.check(err)
	b.login(map[string]lab.Login{"charts.test": lab.DefaultLogin})
	cut, refused := charts.Inject(anything.First(1), lab.CutReply(100)), charts.Inject(anything.First(1), unavailable)
	resp, err := b.client().HTTPClient().Get("https://charts.test/index.yaml")
	b.check(err)
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); err != nil || string(got) != index {
		t.Errorf("got %d bytes: %v", len(got), err)
	}
	b.wantStruck(cut, refused)
	b.wantRequests(charts.Log().Where(authorized), 0)
}

func TestRetriesAreNotNested(t *testing.T) {
	t.Parallel()
	const attempts = 8
	t.Run("a document", func(t *testing.T) {
		b := newFakeBed(t)
		b.hurry()
		b.up.Inject(anything, unavailable)
		_, err := openshift.Nightly{Stream: "4.18.0-0.nightly", Controller: "https://quay.io"}.Latest(b.Context(), b.client().HTTPClient())
		b.wantError(err, payload.ErrUnreachable, "503")
		b.wantRequests(b.up.Log(), attempts)
	})
	// After a failed write the client looks whether it arrived, and that lookup has retries of its own.
	t.Run("a manifest", func(t *testing.T) {
		b := newFakeBed(t)
		b.hurry()
		b.target.Inject(lab.Is("", lab.KindManifest), unavailable)
		m := lab.Sample("a")
		b.wantError(b.client().PutManifest(b.Context(), b.ref("mirror.test/up:1"), m.Descriptor, m.Body), payload.ErrUnreachable, "503")
		b.wantAtMost(b.target.Log().Kind(lab.KindManifest), 1+attempts)
	})
	t.Run("a blob", func(t *testing.T) {
		b := newFakeBed(t)
		b.hurry()
		b.target.Inject(commits, lab.LoseReply)
		b.target.Inject(lab.Is("HEAD", lab.KindBlob), unavailable)
		_, err := b.put(b.client(), lab.RandomLayer("a", kib))
		b.wantError(err, payload.ErrUnreachable, "503")
		b.wantAtMost(b.target.Log().Kind(lab.KindBlob), attempts)
	})
}

var soakSeeds = flag.Uint64("soak-seeds", 2, "how many seeds the soak runs")

func TestSoak(t *testing.T) {
	t.Parallel()
	for seed := range *soakSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b := newBed(t)
			b.opts.StallTimeout, b.opts.RetryWait = 2*time.Second, 10*time.Millisecond
			b.seed(16, 150*kib)
			b.add("quay.io/shop/multi:1", lab.Sample("multi", "linux/amd64", "linux/arm64"))
			struck, draw := int64(0), seed*100
			sometimes := func(s *lab.Server, when lab.Match, fault lab.Fault) {
				draw++
				count := s.Inject(when.Chance(0.03, draw), fault)
				t.Cleanup(func() { struck += count.Load() })
			}
			t.Cleanup(func() {
				if struck < 20 {
					t.Errorf("only %d faults struck", struck)
				}
			})
			for _, s := range []*lab.Server{b.up.Server, b.target} {
				sometimes(s, anything, unavailable)
				sometimes(s, anything, lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS"))
				sometimes(s, anything, lab.LoseReply)
				sometimes(s, lab.Is("GET"), lab.CutReply(20))
			}
			sometimes(b.up.Server, downloads, lab.StallReply(20*kib))
			sometimes(b.up.Server, lab.Is("GET", lab.KindCDN, lab.KindManifest), lab.FlipBit)
			sometimes(b.up.Server, lab.Is("", lab.KindBlob), expireTokens(b.up))
			sometimes(b.target, writes, lab.CutRequest(100))
			b.mustMirror()
		})
	}
}
