// Package wire sends HTTP requests over unreliable networks. It knows connection pools, trust, stalls,
// back-off and retries, and nothing of repositories or credentials.
package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/relmirror/relmirror/payload"
)

// A Lane is one of a host's connection pools.
type Lane int

// The lanes. HTTP/2 would put all transfers on one TCP connection, so bulk goes over HTTP/1.1.
const (
	Small Lane = iota // HTTP/2 where the host has it
	Download
	Upload
	lanes
)

// DefaultConnections is the size of a host's pool for each direction.
const DefaultConnections = 32

const (
	connectTimeout = 10 * time.Second
	// noticeablePause is the shortest Retry-After that the user is told of.
	noticeablePause = 15 * time.Second
)

// Config configures a [Transport]. Only Connections and Wait may be zero.
type Config struct {
	Trust       *Trust
	Proxy       func(*http.Request) (*url.URL, error)
	Connections int
	Stall       time.Duration
	RetryWait   time.Duration
	// Wait is how long requests wait for a host that has an outage.
	Wait      time.Duration
	UserAgent string
	Logger    *slog.Logger
}

// A Transport holds the connections to all hosts. It is safe for concurrent use.
type Transport struct {
	config Config

	mu    sync.Mutex
	peers map[string]*peer
}

// A peer is one host and port.
type peer struct {
	*rateLimiter
	pools     [lanes]*http.Transport
	downloads *semaphore.Weighted
	outage    outage
	// apiRoot is the host's URL /v2/, once a registry has answered there.
	apiRoot atomic.Pointer[url.URL]
	// routedSince is when apiRoot was seen to be back after it gave 404, in Unix nanoseconds. Until then it is notRouted.
	routedSince atomic.Int64
	// sending counts the requests with a body that have no reply yet.
	sending atomic.Int64
	// askedForCertificate is set once the host has asked for a client certificate.
	askedForCertificate atomic.Bool
}

// New returns a transport that has no connections yet.
func New(config Config) *Transport {
	return &Transport{config: config, peers: map[string]*peer{}}
}

// Close closes the connections that are idle.
func (t *Transport) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		for _, pool := range p.pools {
			pool.CloseIdleConnections()
		}
	}
}

func (t *Transport) peer(host string) *peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[host]
	if p == nil {
		connections := cmp.Or(t.config.Connections, DefaultConnections)
		p = &peer{rateLimiter: newRateLimiter(t.config.Connections, t.config.RetryWait), downloads: semaphore.NewWeighted(int64(connections))}
		config := t.config.Trust.config(host, &p.askedForCertificate)
		for lane := range lanes {
			p.pools[lane] = t.newPool(lane, config.Clone(), connections)
		}
		t.peers[host] = p
	}
	return p
}

func (t *Transport) newPool(lane Lane, config *tls.Config, connections int) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(lane == Small)
	return &http.Transport{
		Proxy:                  t.config.Proxy,
		OnProxyConnectResponse: checkTunnel,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    2 * connectTimeout,
		Protocols:              protocols,
		// Without pings, the retry of a stalled request would go down the same dead connection.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: connectTimeout, PingTimeout: connectTimeout},
		MaxIdleConnsPerHost: connections,
		IdleConnTimeout:     90 * time.Second,
		// Some servers label a gzipped layer with Content-Encoding, and unpacking it would change its digest.
		DisableCompression: true,
	}
}

// A Call says how to send a request.
type Call struct {
	Lane Lane
	// ShareConnection counts the request in Lane, but sends it over the open connection of the small requests.
	ShareConnection bool
	// Commit is the size of what the request makes the server store. The reply may take longer for it.
	Commit int64
}

// Send makes one attempt and follows no redirect. It fails with a [*NetError] when no reply comes, and
// so does reading the reply's body.
func (t *Transport) Send(req *http.Request, call Call) (*http.Response, error) {
	if strings.EqualFold(req.URL.Hostname(), payload.LocalHost) {
		return nil, fmt.Errorf("%s is relmirror's placeholder for content that comes from local files, and is not a real registry: %w", payload.LocalHost, payload.ErrNotFound)
	}
	p := t.peer(Host(req.URL))
	release, err := p.acquire(req.Context(), call.Lane)
	if err != nil {
		return nil, err
	}
	pool := call.Lane
	if call.ShareConnection {
		pool = Small
	}
	began := time.Now()
	resp, err := t.exchange(p, pool, req, call.Commit, release)
	if err == nil {
		err = t.checkRouted(p, resp, began)
	}
	log := t.config.Logger
	if network, ok := errors.AsType[*NetError](err); ok {
		network.wantsCertificate = p.askedForCertificate.Load() && !p.answeredSince(time.Time{})
	}
	if err != nil {
		log.DebugContext(req.Context(), "request", "method", req.Method, "url", Redact(req.URL), "error", err)
		return nil, err
	}
	if pause := p.observe(resp, call.Lane); pause >= noticeablePause {
		log.InfoContext(req.Context(), fmt.Sprintf("%s asks for a pause of %s; waiting", Host(req.URL), pause))
	}
	if !transient(resp.StatusCode) {
		t.noteAnswer(p, req)
	}
	log.DebugContext(req.Context(), "request", "method", req.Method, "url", Redact(req.URL),
		"status", resp.StatusCode, "took", time.Since(began).Round(time.Millisecond))
	return resp, nil
}

// acquire waits for the request's turn.
func (p *peer) acquire(ctx context.Context, lane Lane) (release func(), err error) {
	switch lane {
	case Small:
		release, err = p.acquireSmall(ctx)
	case Download:
		release, err = func() { p.downloads.Release(1) }, p.downloads.Acquire(ctx, 1)
	default:
		// The caller bounds uploads, since it must wait for a slot before it opens the source.
		release = func() {}
	}
	if err != nil {
		return nil, err
	}
	if err := p.await(ctx); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// exchange calls release once the request has failed or the reply's body is closed.
func (t *Transport) exchange(p *peer, pool Lane, req *http.Request, commit int64, release func()) (*http.Response, error) {
	w := newStallTimer(req, t.config.Stall, commit, release)
	var connected atomic.Bool
	out := req.Clone(httptrace.WithClientTrace(w.ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	if out.Header.Get("User-Agent") == "" {
		out.Header.Set("User-Agent", t.config.UserAgent)
	}
	if out.Body != nil && out.Body != http.NoBody {
		p.sending.Add(1)
		defer p.sending.Add(-1)
		w.watchBacklog(&p.sending, func() bool { return !errors.As(t.probe(w.ctx, p), new(*NetError)) })
		out.Body = &watchedRequest{ReadCloser: out.Body, stallTimer: w, left: out.ContentLength}
	} else {
		w.start(w.replyTimeout(), 0)
	}
	resp, err := p.pools[pool].RoundTrip(out)
	if err != nil {
		err = w.explain(err, connected.Load())
		w.end()
		return nil, err
	}
	w.stop()
	resp.Body, resp.Request = &watchedReply{ReadCloser: resp.Body, stallTimer: w}, req
	return resp, nil
}

// Host returns u's host in lower case, without the port if that is the scheme's own.
func Host(u *url.URL) string {
	port := ":443"
	if u.Scheme == "http" {
		port = ":80"
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), port)
}

// Redact returns u without its user and its query, which may be a signature.
func Redact(u *url.URL) string {
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
