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

// A watch cancels a request whose peer makes no progress. Its timer runs only while the peer is
// awaited, never while the request's source or the reply's reader is.
type watch struct {
	req      *http.Request
	ctx      context.Context
	timer    *time.Timer
	patience time.Duration
	commit   int64
	end      func()
}

func newWatch(req *http.Request, stall time.Duration, commit int64, release func()) *watch {
	// Patience doubles with each stall: a cache may fetch a whole blob before it sends the first byte.
	stalls, _ := req.Context().Value(stallsKey{}).(int)
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &watch{req: req, ctx: ctx, patience: stall << stalls, commit: commit}
	w.timer = time.AfterFunc(w.patience, func() { cancel(errStalled) })
	w.end = sync.OnceFunc(func() {
		w.timer.Stop()
		cancel(nil)
		release()
	})
	return w
}

func (w *watch) awaitReply() {
	wait := w.patience
	if w.commit > 0 {
		wait *= time.Duration(2 + w.commit/commitUnit)
	}
	w.timer.Reset(wait)
}

func (w *watch) explain(err error, connected bool) error {
	if cancelled := w.req.Context().Err(); cancelled != nil {
		return cancelled
	}
	if errors.Is(context.Cause(w.ctx), errStalled) {
		err = fmt.Errorf("%w for %s or more", errStalled, w.patience)
	}
	// A reader's caller must never take a failure for the end of the content.
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &NetError{Host: Host(w.req.URL), Connected: connected, Err: err}
}

type watchedRequest struct {
	io.ReadCloser
	watch *watch
	left  int64
}

func (r *watchedRequest) Read(p []byte) (int, error) {
	r.watch.timer.Stop()
	n, err := r.ReadCloser.Read(p)
	if r.left -= int64(n); r.left == 0 || err != nil {
		r.watch.awaitReply()
	} else {
		r.watch.timer.Reset(r.watch.patience)
	}
	return n, err
}

type watchedReply struct {
	io.ReadCloser
	watch *watch
}

func (r *watchedReply) Read(p []byte) (int, error) {
	r.watch.timer.Reset(r.watch.patience)
	n, err := r.ReadCloser.Read(p)
	r.watch.timer.Stop()
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = r.watch.explain(err, true)
	}
	return n, err
}

func (r *watchedReply) Close() error {
	defer r.watch.end()
	return r.ReadCloser.Close()
}
