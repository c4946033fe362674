package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

var errStalled = errors.New("stalled")

// commitUnit is how much a slow registry is expected to hash and store in one stall timeout.
const commitUnit = 64 << 20

// stallsKey is the context key for the number of earlier attempts that stalled.
type stallsKey struct{}

// A stallTimer cancels a request whose host makes no progress. It runs only while the host is being waited for, never while
// the source of the request's body or the reader of the reply is.
type stallTimer struct {
	req     *http.Request
	ctx     context.Context
	timer   *time.Timer
	timeout time.Duration
	commit  int64
	end     func()
}

func newStallTimer(req *http.Request, stall time.Duration, commit int64, release func()) *stallTimer {
	// The timeout doubles with each stall: a cache may fetch a whole blob before it sends the first byte.
	stalls, _ := req.Context().Value(stallsKey{}).(int)
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &stallTimer{req: req, ctx: ctx, timeout: stall << stalls, commit: commit}
	w.timer = time.AfterFunc(w.timeout, func() { cancel(errStalled) })
	w.end = sync.OnceFunc(func() {
		w.timer.Stop()
		cancel(nil)
		release()
	})
	return w
}

func (w *stallTimer) awaitReply() {
	wait := w.timeout
	if w.commit > 0 {
		wait *= time.Duration(2 + w.commit/commitUnit)
	}
	w.timer.Reset(wait)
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
	left       int64
}

func (r *watchedRequest) Read(p []byte) (int, error) {
	r.stallTimer.timer.Stop()
	n, err := r.ReadCloser.Read(p)
	if r.left -= int64(n); r.left == 0 || err != nil {
		r.stallTimer.awaitReply()
	} else {
		r.stallTimer.timer.Reset(r.stallTimer.timeout)
	}
	return n, err
}

type watchedReply struct {
	io.ReadCloser
	stallTimer *stallTimer
}

func (r *watchedReply) Read(p []byte) (int, error) {
	r.stallTimer.timer.Reset(r.stallTimer.timeout)
	n, err := r.ReadCloser.Read(p)
	r.stallTimer.timer.Stop()
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = r.stallTimer.explain(err, true)
	}
	return n, err
}

func (r *watchedReply) Close() error {
	defer r.stallTimer.end()
	return r.ReadCloser.Close()
}
