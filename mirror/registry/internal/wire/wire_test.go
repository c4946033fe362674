package wire

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const stall = 20 * time.Second

func newTestWatch(t *testing.T, commit int64) *stallTimer {
	w := newStallTimer(httptest.NewRequestWithContext(t.Context(), http.MethodPut, "https://r.test/", nil), stall, commit, func() {})
	t.Cleanup(w.end)
	return w
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Hour)
	return r.Reader.Read(p)
}

func TestOnlyThePeerIsTimed(t *testing.T) {
	for name, c := range map[string]struct {
		sent   int
		commit int64
		want   time.Duration
	}{
		"in the body":        {1, 10 << 30, stall},
		"after a small blob": {2, 1, 2 * stall},
		"after 10 GiB":       {2, 10 << 30, 54 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newTestWatch(t, c.commit)
				body := &watchedRequest{ReadCloser: io.NopCloser(slowReader{strings.NewReader("ab")}), stallTimer: w, left: 2}
				if _, err := body.Read(make([]byte, c.sent)); err != nil {
					t.Fatal(err)
				}
				began := time.Now()
				<-w.ctx.Done()
				if took := time.Since(began); took != c.want || !errors.Is(w.explain(w.ctx.Err(), true), errStalled) {
					t.Errorf("cancelled after %s", took)
				}
			})
		})
	}
}

func TestARestingReaderIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newTestWatch(t, 0)
		body := &watchedReply{ReadCloser: io.NopCloser(strings.NewReader("ab")), stallTimer: w}
		if _, err := body.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if time.Sleep(time.Hour); w.ctx.Err() != nil {
			t.Error("cancelled")
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "-1": 0, "soon": 0,
		"Mon, 02 Jan 2006 15:04:35 GMT": 30 * time.Second,
		"Mon, 02 Jan 2006 15:00:00 GMT": 0,
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}, "Date": {"Mon, 02 Jan 2006 15:04:05 GMT"}}); got != want {
			t.Errorf("%q gave %s", value, got)
		}
	}
}

func TestStatusErrorsAreSafeToPrint(t *testing.T) {
	for body, want := range map[string]string{
		`{"errors": [{"code": "A", "message": "b", "detail": [{}]}]}`: "r.test answered 403 Forbidden (A: b)",
		`<Error><Signature>secret</Signature></Error>`:                "r.test answered 403 Forbidden",
		`{"errors": [{"code": "DENIED", "message": "a\n\u001bb"}]}`:   "r.test answered 403 Forbidden (DENIED: a  b)",
	} {
		err := Check(&http.Response{
			StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader(body)),
			Request: httptest.NewRequest(http.MethodGet, "https://r.test/blob?signature=secret", nil),
		})
		if err.Error() != want {
			t.Errorf("got %q", err)
		}
	}
}

func TestGateSlowsDownAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRateLimiter(0, time.Millisecond)
		reply := func(status, times int) {
			for range times {
				g.observe(&http.Response{StatusCode: status, ProtoMajor: 2, Header: http.Header{"Retry-After": {"3"}}}, Small)
			}
		}
		want := func(atOnce int64) {
			t.Helper()
			if got := g.capacity / g.weight(); got != atOnce {
				t.Errorf("%d requests at once, want %d", got, atOnce)
			}
		}
		want(firstRequests)
		reply(http.StatusOK, 1)
		want(defaultStreams)
		reply(http.StatusTooManyRequests, 50)
		want(defaultStreams / 2)
		began := time.Now()
		if err := g.await(t.Context()); err != nil || time.Since(began) != 3*time.Second {
			t.Errorf("waited %s: %v", time.Since(began), err)
		}
		reply(http.StatusOK, recovery)
		want(defaultStreams)
	})
}

func TestABacklogIsNoStallWhileTheHostAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		uploads int64
		answers bool
		want    time.Duration
	}{
		"alone":                  {1, true, 2 * stall},
		"among 32":               {32, true, 52 * stall},
		"to a host that is gone": {32, false, stall},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, sending := newTestWatch(t, 0), new(atomic.Int64)
				sending.Store(c.uploads)
				w.watchBacklog(sending, func() bool { return c.answers })
				w.start(stall, 8<<20)
				began := time.Now()
				if <-w.ctx.Done(); time.Since(began) != c.want {
					t.Errorf("cancelled after %s", time.Since(began))
				}
			})
		})
	}
}
