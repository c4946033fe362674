package wire

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/relmirror/relmirror/payload"
)

const (
	maxAttempts = 8
	// maxStalls is low because each stall doubles the wait for the next.
	maxStalls = 4
	// maxFirstContacts bounds the attempts at a host that has never answered, which is more often misspelt than restarting.
	maxFirstContacts = 3
	// maxRateLimited bounds the 429s and 503s of one request while its host serves others. Within Config.Wait, 429s
	// have no bound.
	maxRateLimited = 40
	// longestPause is the longest Retry-After that is waited for.
	longestPause = 5 * time.Minute
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks err as not worth another attempt, whatever it wraps.
func Final(err error) error { return finalError{err} }

// IsFinal reports whether err was marked by [Final], as every error is that used up its retries.
func IsFinal(err error) bool { return errors.As(err, new(finalError)) }

type retryableError struct {
	error
	attempts int
}

func (e retryableError) Unwrap() error { return e.error }

// Retryable marks err as worth the given number of attempts in all.
func Retryable(err error, attempts int) error { return retryableError{err, attempts} }

// Retry calls try until it succeeds, fails for good or has used up its attempts.
func (t *Transport) Retry(ctx context.Context, try func(context.Context) error) error {
	attempts := t.Attempts()
	for {
		err := try(attempts.Context(ctx))
		if err == nil {
			return nil
		}
		if err := attempts.Failed(ctx, err); err != nil {
			return err
		}
	}
}

// Attempts counts the failures of one piece of work.
type Attempts struct {
	transport                     *Transport
	failures, stalls, rateLimited int
	// Of the failures marked by [Retryable], corrupt counts those with wrong bytes, and other the rest.
	corrupt, other            int
	firstFailure, lastFailure time.Time
	// waited counts the failures during outages, which use up no attempt.
	waited int
}

// Attempts returns a count of none.
func (t *Transport) Attempts() *Attempts { return &Attempts{transport: t} }

// Context returns the context for the next attempt's requests.
func (a *Attempts) Context(ctx context.Context) context.Context {
	if a.stalls == 0 {
		return ctx
	}
	return context.WithValue(ctx, stallsKey{}, a.stalls)
}

// Progressed resets the count of failures, since the work has advanced. Wrong bytes still count: they show only at the end
// of a blob.
func (a *Attempts) Progressed() {
	a.failures, a.stalls, a.rateLimited, a.other, a.waited = 0, 0, 0, 0, 0
}

// Failures is the number of attempts that errors of the host or the network have used up.
func (a *Attempts) Failures() int { return a.failures }

// Failed waits and returns nil if err deserves another attempt. Otherwise it returns the error to report.
func (a *Attempts) Failed(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if IsFinal(err) {
		return err
	}
	if a.failures == 0 {
		a.firstFailure = time.Now()
	}
	if err := a.count(ctx, err); err != nil {
		return err
	}
	a.lastFailure = time.Now()
	wait := backoff(a.transport.config.RetryWait, max(0, a.failures+a.corrupt+a.other+a.waited+a.rateLimited/maxAttempts-1))
	a.transport.config.Logger.DebugContext(ctx, fmt.Sprintf("retrying in %s: %v", wait.Round(time.Millisecond), err))
	return sleep(ctx, wait)
}

func (a *Attempts) count(ctx context.Context, err error) error {
	if retryable, ok := errors.AsType[retryableError](err); ok {
		count := &a.other
		if errors.Is(err, payload.ErrCorrupt) {
			count = &a.corrupt
		}
		if *count++; *count >= retryable.attempts {
			return exhausted(err, *count)
		}
		return nil
	}
	if waits, err := a.transport.waitsOut(ctx, err, a.lastFailure); waits || err != nil {
		// The attempts that it took to notice the outage are given back. That happens once, or a request that
		// crashes its host would be repeated for ever.
		if a.waited++; a.waited == 1 {
			a.failures, a.stalls = 0, 0
		}
		return err
	}
	if status, ok := errors.AsType[*StatusError](err); ok && status.Transient() {
		return a.countStatus(err, status)
	}
	if network, ok := errors.AsType[*NetError](err); ok && !network.permanent() {
		return a.countNetwork(err, network)
	}
	return err
}

func (a *Attempts) countStatus(err error, status *StatusError) error {
	if status.lasting() {
		return Final(err)
	}
	host := a.transport.peer(status.Host)
	// A host that turns this request away while it serves others is busy, not broken.
	if HasStatus(err, http.StatusTooManyRequests, http.StatusServiceUnavailable) && a.failures > 0 && host.answeredSince(a.lastFailure) {
		a.rateLimited++
		if a.rateLimited < maxRateLimited || (status.Status == http.StatusTooManyRequests && time.Since(a.firstFailure) < a.transport.config.Wait) {
			return nil
		}
	}
	if a.failures++; a.failures < maxAttempts {
		return nil
	}
	err = exhausted(err, a.failures+a.rateLimited)
	if !host.answeredSince(a.firstFailure) {
		host.giveUp(err, false)
	}
	return err
}

func (a *Attempts) countNetwork(err error, network *NetError) error {
	host := a.transport.peer(network.Host)
	limit := maxAttempts
	if network.wantsCertificate || (!network.Connected && !host.answeredSince(time.Time{})) {
		limit = maxFirstContacts
	}
	if network.Connected && errors.Is(err, errStalled) {
		a.stalls++
	}
	if a.failures++; a.failures < limit && a.stalls < maxStalls {
		return nil
	}
	err = exhausted(err, a.failures)
	if !host.answeredSince(a.firstFailure) {
		host.giveUp(err, !network.Connected)
	}
	return err
}

func exhausted(err error, attempts int) error {
	return Final(fmt.Errorf("%w (%d attempts)", err, attempts))
}

// backoff doubles first n times, up to a bound, and spreads the result so that retries do not arrive together.
func backoff(first time.Duration, n int) time.Duration {
	wait := first << min(n, maxAttempts-2)
	return wait*3/4 + rand.N(wait/2+1)
}
