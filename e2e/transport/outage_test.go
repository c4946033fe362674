package transport

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/payload"
)

// stopAt takes a server off the network for a while, at the first request that when matches.
func stopAt(s *lab.Server, when lab.Match, away time.Duration) *atomic.Int64 {
	return s.Inject(when.First(1), func(http.ResponseWriter, *http.Request, http.Handler) {
		s.Stop()
		time.AfterFunc(away, s.Resume)
	})
}

// during matches every request for a while, from the first that when matches.
func during(when lab.Match, length time.Duration) lab.Match {
	var end atomic.Pointer[time.Time]
	return func(r lab.Request) bool {
		if end.Load() == nil && when(r) {
			end.CompareAndSwap(nil, new(time.Now().Add(length)))
		}
		return end.Load() != nil && time.Now().Before(*end.Load())
	}
}

// above matches the requests that exceed a rate.
func above(perSecond int) lab.Match {
	limiter := rate.NewLimiter(rate.Limit(perSecond), perSecond)
	return func(lab.Request) bool { return !limiter.Allow() }
}

// readAt reads the bodies of all requests together at a rate.
func readAt(bytesPerSecond int) lab.Fault {
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), 32*kib)
	return lab.EditRequest(func(r *http.Request) { r.Body = slowBody{r.Body, limiter} })
}

type slowBody struct {
	io.ReadCloser
	limiter *rate.Limiter
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.limiter.Burst())])
	time.Sleep(b.limiter.ReserveN(time.Now(), n).Delay())
	return n, err
}

// A transcript is a log that many goroutines write to.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(line)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// waitQuickly makes the usual retries last half a second, and waits a minute for an outage.
func (b *bed) waitQuickly() *transcript {
	log := &transcript{}
	b.opts.RetryWait, b.opts.Wait, b.opts.Logger = 4*time.Millisecond, time.Minute, slog.New(slog.NewTextHandler(log, nil))
	return log
}

var tooMany = lab.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS")

// TestDefaultFlagsOutlast has these faults at their real length.
func TestOutagesAreWaitedFor(t *testing.T) {
	t.Parallel()
	const away = 3 * time.Second
	for name, inject := range map[string]func(*bed) *atomic.Int64{
		"the mirror is down": func(b *bed) *atomic.Int64 { return stopAt(b.target, commits.Every(3), away) },
		"upstream is down":   func(b *bed) *atomic.Int64 { return stopAt(b.up.Server, downloads.Every(20), away) },
		"503 for everything": func(b *bed) *atomic.Int64 { return b.target.Inject(during(commits, away), unavailable) },
		"an ingress's 404 from the mirror": func(b *bed) *atomic.Int64 {
			return b.target.Inject(during(commits, away), bareStatus(http.StatusNotFound))
		},
		"an ingress's 404 from upstream": func(b *bed) *atomic.Int64 {
			return b.up.Inject(during(func(r lab.Request) bool { return r.Kind == lab.KindManifest }, away), bareStatus(http.StatusNotFound))
		},
		"502 for all but the ping": func(b *bed) *atomic.Int64 {
			down := during(commits, away)
			return b.target.Inject(func(r lab.Request) bool { return r.Kind != lab.KindPing && r.Kind != lab.KindToken && down(r) }, bareStatus(http.StatusBadGateway))
		},
		"429 from the first request": func(b *bed) *atomic.Int64 { return b.up.Inject(during(anything, away), tooMany) },
		"429 for commits alone": func(b *bed) *atomic.Int64 {
			window := during(commits, away)
			return b.target.Inject(func(r lab.Request) bool { return commits(r) && window(r) }, tooMany)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFakeBed(t)
			b.waitQuickly()
			b.seed(12, 100*kib)
			struck := inject(b)
			b.mustMirror()
			b.wantStruck(struck)
		})
	}
}

func TestAnOutageIsLoggedWhenItBeginsAndEnds(t *testing.T) {
	b := newLab(t)
	log := b.waitQuickly()
	b.seed(1, kib)
	c := b.client()
	_, err := c.Head(t.Context(), b.ref(b.refs[0]))
	b.check(err)
	b.up.Stop()
	time.AfterFunc(2*time.Second, b.up.Resume)
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			if _, err := c.Head(t.Context(), b.ref(b.refs[0])); err != nil {
				t.Error(err)
			}
		})
	}
	requests.Wait()
	if b.wantWords(log.String(), "quay.io is unavailable", "quay.io is back"); strings.Count(log.String(), "\n") != 2 {
		t.Errorf("want two lines:\n%s", log)
	}
}

func TestWhatIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	for name, inject := range map[string]func(*bed){
		"a host that never answered":        func(b *bed) { b.up.Stop() },
		"a balancer that has no host":       func(b *bed) { b.up.Inject(anything, unavailable) },
		"one manifest that always gets 503": func(b *bed) { b.up.Inject(manifests, unavailable) },
		"one manifest that is always cut":   func(b *bed) { b.up.Inject(manifests, lab.LoseReply) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			log := b.waitQuickly()
			inject(b)
			_, _, err := b.client().Manifest(t.Context(), b.ref("quay.io/shop/app:1"))
			if !errors.Is(err, payload.ErrUnreachable) || !strings.Contains(err.Error(), "attempts") || log.String() != "" {
				t.Errorf("got %v, and the log:\n%s", err, log)
			}
		})
	}
}

func TestWaitHasALimit(t *testing.T) {
	b := newFakeBed(t)
	b.seed(12, kib)
	stopAt(b.target, commits, time.Hour)
	u, args := b.user()
	u.Write("relmirror.yaml", "wait: 1h\n")
	said := u.Want(1, append(args, "-c", "relmirror.yaml", "--wait", "1s")...).Stderr
	b.wantWords(said, "gave up after waiting 1s", "11 more images")
	if n := strings.Count(said, "error:"); n != 1 {
		t.Errorf("%d errors for one outage:\n%s", n, said)
	}
	for _, bad := range []string{"10", "-1m", "soon"} {
		b.wantWords(u.Want(2, append(args, "--wait="+bad)...).Stderr, fmt.Sprintf("%q is not a length of time", bad))
	}
}
