package e2e

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// holdDownloads keeps upstream's blobs back until release is called. arrived is closed at the first.
func holdDownloads(l *lab.Lab) (arrived <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(first) })
	l.Upstream.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if lab.Classify(r).Kind == lab.KindCDN {
				announce()
				select {
				case <-released:
				case <-r.Context().Done():
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	})
	return first, sync.OnceFunc(func() { close(released) })
}

func closed(c <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-c:
			return true
		default:
			return false
		}
	}
}

var syncWeb = []string{"sync", "--image", "quay.io/shop/web:1", "--to", "mirror.test"}

func TestSignalStopsCleanly(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
			old := l.Upstream.Seed("quay.io/shop/web:1")
			user.Want(0, syncWeb...)
			lock := user.Read("relmirror-out/lock.json")
			moved := l.Upstream.Put("quay.io/shop/web:1", lab.Sample("moved"))
			arrived, release := holdDownloads(l)

			run := user.Start(syncWeb...)
			run.Until(closed(arrived))
			run.Signal(signal)
			if stderr := run.Want(130).Stderr; !strings.Contains(stderr, "interrupted") || strings.Contains(stderr, "error:") {
				t.Errorf("it said:\n%s", stderr)
			}
			if mirror.Digest("mirror.test/shop/web:1") != old.Digest || user.Read("relmirror-out/lock.json") != lock {
				t.Error("the interrupted run moved the tag or replaced the output")
			}

			release()
			user.Want(0, syncWeb...)
			if got, err := mirror.Whole("mirror.test/shop/web:1"); err != nil || got != moved.Digest {
				t.Errorf("after the rerun the mirror has %s, %v", got, err)
			}
		})
	}
}

func TestOverlappingRunsTakeTurns(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Want(0, syncWeb...)
	l.Upstream.Put("quay.io/shop/web:1", lab.Sample("second"))
	arrived, release := holdDownloads(l)

	earlier := user.Start(syncWeb...)
	earlier.Until(closed(arrived))
	newest := l.Upstream.Put("quay.io/shop/web:1", lab.Sample("third"))
	later := user.Start(syncWeb...)
	later.Until(func() bool { return strings.Contains(later.Output(), "waiting for another run") })
	release()
	earlier.Want(0)
	later.Want(0)
	if mirror.Digest("mirror.test/shop/web:1") != newest.Digest || !strings.Contains(user.Read("relmirror-out/lock.json"), newest.Digest.String()) {
		t.Error("the tag and the lock do not both have the newest image")
	}
}

func TestSignalWhileTagsMoveLetsThemFinish(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Want(0, syncWeb...)
	moved := l.Upstream.Put("quay.io/shop/web:1", lab.Sample("moved"))
	released := make(chan struct{})
	movesTag := func(r lab.Request) bool { return r.Method == http.MethodPut && r.Reference == "1" }
	held := mirror.Inject(movesTag, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-released:
			next.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})

	run := user.Start(append([]string{syncWeb[0], "--publish", "1"}, syncWeb[1:]...)...)
	run.Until(func() bool { return held.Load() > 0 })
	run.Signal(os.Interrupt)
	run.Until(func() bool { return strings.Contains(run.Output(), "interrupt again") })
	close(released)
	run.Want(0)
	if mirror.Digest(records+":default_1") == "" {
		t.Error("the tag moved and the release is not listed")
	}
	if mirror.Digest("mirror.test/shop/web:1") != moved.Digest || !strings.Contains(user.Read("relmirror-out/lock.json"), moved.Digest.String()) {
		t.Error("the tag and the lock do not both have the new image")
	}
}
