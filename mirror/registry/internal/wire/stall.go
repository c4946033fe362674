package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

var errStalled = errors.New("stalled")

const (
	// commitUnit is how much a slow registry is expected to hash and store in one stall timeout.
	commitUnit = 64 << 20
	// maxBacklog is how much of one request may lie in the buffers of sockets and proxies, sent but not yet read by the host.
	maxBacklog = 16 << 20
	// slowestRate is the rate, in bytes a second for all its uploads together, at which a slow host is expected to read them.
	slowestRate = 256 << 10
)

// stallsKey is the context key for the number of earlier attempts that stalled.
type stallsKey struct{}

// A stallTimer cancels a request whose host makes no progress. It runs only while the host is being waited for, never while
// the source of the request's body or the reader of the reply is.
//
// A host that is reading an upload out of the network's buffers shows no progress, on a slow link for minutes. So the timer
// allows for that backlog first, as long as the host answers a probe.
type stallTimer struct {
	req     *http.Request
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	commit  int64
	end     func()

	mu    sync.Mutex
	timer *time.Timer
	// period is the length of the wait under way, and deadline its end. deadline is zero while the timer is stopped.
	period   time.Duration
	deadline time.Time
	backlog  int64
	// sending counts the requests that share the link, and hostAnswers probes the host. Both are set for a request with a body.
	sending     *atomic.Int64
	hostAnswers func() bool
}

func newStallTimer(req *http.Request, stall time.Duration, commit int64, release func()) *stallTimer {
	// The timeout doubles with each stall: a cache may fetch a whole blob before it sends the first byte.
	stalls, _ := req.Context().Value(stallsKey{}).(int)
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &stallTimer{req: req, ctx: ctx, cancel: cancel, timeout: stall << stalls, commit: commit}
	w.timer = time.AfterFunc(w.timeout, w.expire)
	w.start(w.timeout, 0)
	w.end = sync.OnceFunc(func() {
		w.stop()
		cancel(nil)
		release()
	})
	return w
}

func (w *stallTimer) watchBacklog(sending *atomic.Int64, hostAnswers func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sending, w.hostAnswers = sending, hostAnswers
}

// start begins a wait for the host, which has been sent that many bytes.
func (w *stallTimer) start(period time.Duration, sent int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.period, w.deadline, w.backlog = period, time.Now().Add(period), min(sent, maxBacklog)
	w.timer.Reset(period)
}

func (w *stallTimer) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Time{}
	w.timer.Stop()
}

// expire cancels the request, unless the host may still be reading its backlog.
func (w *stallTimer) expire() {
	w.mu.Lock()
	deadline, reading := w.deadline, false
	if w.sending != nil {
		w.backlog -= int64(w.period.Seconds()*slowestRate) / max(1, w.sending.Load())
		reading = w.backlog > 0
	}
	w.mu.Unlock()
	reading = reading && w.hostAnswers()

	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case deadline.IsZero() || deadline.After(time.Now()) || !deadline.Equal(w.deadline):
		// There was progress meanwhile.
	case reading:
		w.period, w.deadline = w.timeout, time.Now().Add(w.timeout)
		w.timer.Reset(w.timeout)
	default:
		w.cancel(errStalled)
	}
}

// replyTimeout is the wait for the reply, once all of the request has been sent.
func (w *stallTimer) replyTimeout() time.Duration {
	if w.commit == 0 {
		return w.timeout
	}
	return w.timeout * time.Duration(2+w.commit/commitUnit)
}

func (w *stallTimer) explain(err error, connected bool) error {
	if cancelled := w.req.Context().Err(); cancelled != nil {
		return cancelled
	}
	if errors.Is(context.Cause(w.ctx), errStalled) {
		err = fmt.Errorf("%w for %s or more", errStalled, w.timeout)
	}
	// A reader's caller must never take a failure for the end of the content.
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &NetError{Host: Host(w.req.URL), Connected: connected, Err: err}
}

type watchedRequest struct {
	io.ReadCloser
	stallTimer *stallTimer
	sent, left int64
}

func (r *watchedRequest) Read(p []byte) (int, error) {
	r.stallTimer.stop()
	n, err := r.ReadCloser.Read(p)
	r.sent, r.left = r.sent+int64(n), r.left-int64(n)
	if r.left == 0 || err != nil {
		r.stallTimer.start(r.stallTimer.replyTimeout(), r.sent)
	} else {
		r.stallTimer.start(r.stallTimer.timeout, r.sent)
	}
	return n, err
}

type watchedReply struct {
	io.ReadCloser
	stallTimer *stallTimer
}

func (r *watchedReply) Read(p []byte) (int, error) {
	r.stallTimer.start(r.stallTimer.timeout, 0)
	n, err := r.ReadCloser.Read(p)
	r.stallTimer.stop()
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = r.stallTimer.explain(err, true)
	}
	return n, err
}

func (r *watchedReply) Close() error {
	defer r.stallTimer.end()
	return r.ReadCloser.Close()
}
