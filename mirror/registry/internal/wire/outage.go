package wire

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// outageAfter is how long a host must fail every request before that counts as an outage, in units of
	// Config.RetryWait: 2 s by default. A load balancer that sheds requests lets some through sooner.
	outageAfter = 16
	// manyRequests is how many different requests must get a gateway error for that to count as an outage even though
	// the host answers a probe. Harbor answers /v2/ while the registry behind it restarts.
	manyRequests = 4
)

// An outage tracks the time in which one host fails every request, so that they all wait for it together.
type outage struct {
	mu sync.Mutex
	// answered is the first URL that the host answered, without its query. A probe asks for it again.
	answered *url.URL
	// began is the time of the first failure since the last good reply, and failed counts the requests that failed since.
	began  time.Time
	failed int
	// announced is set once the user has been told that the run is waiting.
	announced bool

	probing  sync.Mutex
	probed   time.Time
	probeErr error
}

// noteAnswer ends the host's outage, if it has one.
func (t *Transport) noteAnswer(p *peer, req *http.Request) {
	o := &p.outage
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.answered == nil {
		o.answered = &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
	}
	if o.announced {
		t.config.Logger.InfoContext(req.Context(), fmt.Sprintf("%s is back after %s; continuing", Host(req.URL), time.Since(o.began).Round(time.Second)))
	}
	o.began, o.failed, o.announced = time.Time{}, 0, false
}

// failedHost returns the host that err comes from, if an outage of that host could be the cause.
func failedHost(err error) (host string, ok bool) {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Host, status.Transient() && !status.lasting()
	}
	if network, ok := errors.AsType[*NetError](err); ok {
		return network.Host, !network.permanent()
	}
	return "", false
}

const notRouted = math.MaxInt64

var errNotRouted = errors.New("it answers 404 Not Found even for /v2/, as an ingress does while the registry behind it is down")

// checkRouted closes resp and returns an error if it is a 404 from a proxy that has lost its registry, and so says nothing about what
// the registry holds. That is certain only if the registry's header is absent, and /v2/, where the registry did answer, is gone too
// or was gone when the request was sent.
func (t *Transport) checkRouted(p *peer, resp *http.Response, sent time.Time) error {
	req := resp.Request
	if resp.Header.Get("Docker-Distribution-Api-Version") != "" {
		if req.URL.Path == "/v2/" && (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusUnauthorized) {
			p.apiRoot.Store(req.URL)
		}
		return nil
	}
	root := p.apiRoot.Load()
	if root == nil || resp.StatusCode != http.StatusNotFound {
		return nil
	}
	probe := &http.Request{Method: http.MethodGet, URL: root, Header: http.Header{}}
	reply, err := t.exchange(p, Download, probe.WithContext(req.Context()), 0, func() {})
	if err == nil {
		Discard(reply)
		if reply.StatusCode == http.StatusNotFound {
			p.routedSince.Store(notRouted)
		} else {
			p.routedSince.CompareAndSwap(notRouted, time.Now().UnixNano())
		}
		if sent.UnixNano() > p.routedSince.Load() {
			return nil
		}
		err = &NetError{Host: Host(req.URL), Err: errNotRouted}
	}
	Discard(resp)
	return err
}

// HasStatus reports whether err is a reply with one of these HTTP statuses.
func HasStatus(err error, statuses ...int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(statuses, status.Status)
}

// waitsOut reports whether err is part of an outage that the request should wait out. previous is when the request last
// failed. If the outage has lasted longer than Config.Wait, it returns the error to report.
func (t *Transport) waitsOut(ctx context.Context, err error, previous time.Time) (bool, error) {
	host, ok := failedHost(err)
	if !ok || t.config.Wait == 0 {
		return false, nil
	}
	p := t.peer(host)
	if !t.isAway(ctx, p, err, previous) {
		return false, nil
	}
	o := &p.outage
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.began.IsZero(): // It has just come back.
	case time.Since(o.began) >= t.config.Wait:
		err = Final(fmt.Errorf("%w (gave up after waiting %s; --wait sets how long)", err, t.config.Wait))
		p.giveUp(err, true)
		return false, err
	case !o.announced:
		o.announced = true
		t.config.Logger.InfoContext(ctx, fmt.Sprintf("%s is unavailable; waiting up to %s for it (--wait): %v", host, t.config.Wait, err))
	}
	return true, nil
}

// isAway notes a failure, and reports whether the whole host has been failing for a while, and not just this request.
func (t *Transport) isAway(ctx context.Context, p *peer, err error, previous time.Time) bool {
	o := &p.outage
	o.mu.Lock()
	if o.began.IsZero() {
		o.began = time.Now()
	}
	if previous.Before(o.began) {
		o.failed++
	}
	brief := time.Since(o.began) < outageAfter*t.config.RetryWait
	known, announced, many := o.answered != nil, o.announced, o.failed >= manyRequests
	o.mu.Unlock()

	network, isNetwork := errors.AsType[*NetError](err)
	switch {
	case brief:
		return false
	case HasStatus(err, http.StatusTooManyRequests):
		return true
	case !known:
		return false // A host that has never answered is more often misspelt than restarting.
	case announced, isNetwork && !network.Connected:
		return true
	case many && HasStatus(err, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout):
		return true
	}
	return t.probe(ctx, p) != nil
}

// probe asks a host for a URL that it has answered before, without credentials. It returns nil for any reply that a
// retry would not change. Callers that come at about the same time share one request.
func (t *Transport) probe(ctx context.Context, p *peer) error {
	o := &p.outage
	o.mu.Lock()
	target := o.answered
	o.mu.Unlock()
	if target == nil {
		return nil
	}
	o.probing.Lock()
	defer o.probing.Unlock()
	if time.Since(o.probed) < outageAfter*t.config.RetryWait {
		return o.probeErr
	}
	req := &http.Request{Method: http.MethodHead, URL: target, Header: http.Header{}}
	resp, err := t.exchange(p, Download, req.WithContext(ctx), 0, func() {})
	if err == nil {
		err = CheckTransient(resp)
		resp.Body.Close()
	}
	if ctx.Err() == nil {
		o.probed, o.probeErr = time.Now(), err
	}
	return err
}
