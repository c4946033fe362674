package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/relmirror/relmirror/mirror/registry/internal/token"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// pingFailureLifetime is how long requests fail with the error of a ping before the host is pinged again.
const pingFailureLifetime = 30 * time.Second

// A host is one registry, and what has been learnt about it.
type host struct {
	client  *Client
	name    string
	uploads *semaphore.Weighted

	// chunkSize is the most that one request may carry, or 0 if no limit has been met.
	chunkSize   atomic.Int64
	servesBlobs atomic.Bool // it has sent a blob itself, where most registries redirect
	noReferrers atomic.Bool
	heads       headSupport

	mu        sync.Mutex
	ping      *ping
	challenge token.Challenge
	accounts  map[string]*account // by the credential's origin

	planning sync.Mutex
	plans    []tokenPlan
}

// A tokenPlan is a call of Prepare whose tokens are yet to be asked for.
type tokenPlan struct {
	paths []string
	write bool
}

// A ping is the first request to a host, which shows its scheme and how it authenticates.
type ping struct {
	done   chan struct{}
	base   *url.URL
	tls    *tls.ConnectionState
	err    error
	failed time.Time // guarded by the host's mutex
}

func (c *Client) host(name string) *host {
	h, _ := c.hosts.Do(name, func() (*host, error) {
		return &host{client: c, name: name, uploads: semaphore.NewWeighted(int64(c.connections)), accounts: map[string]*account{}}, nil
	})
	return h
}

// connect returns the result of the host's ping, which it starts if nobody has.
func (h *host) connect(ctx context.Context) (*ping, error) {
	h.mu.Lock()
	if h.ping == nil || (!h.ping.failed.IsZero() && time.Since(h.ping.failed) > pingFailureLifetime) {
		h.ping = &ping{done: make(chan struct{})}
		go h.runPing(h.ping)
	}
	p := h.ping
	h.mu.Unlock()
	select {
	case <-p.done:
		return p, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *host) runPing(p *ping) {
	defer close(p.done)
	p.base = &url.URL{Scheme: "https", Host: h.name, Path: "/v2/"}
	if h.name == payload.DockerHub {
		p.base.Host = "registry-1.docker.io"
	}
	if h.client.listedPlain(p.base) {
		p.base.Scheme = "http"
	}
	try := func(ctx context.Context) error { return h.tryPing(ctx, p) }
	err := h.client.wire.Retry(h.client.background, try)
	if network, ok := errors.AsType[*wire.NetError](err); ok && network.NotTLS() && isLoopback(p.base) {
		p.base.Scheme = "http"
		err = h.client.wire.Retry(h.client.background, try)
	}
	if err != nil {
		p.err = wire.Final(err)
		h.mu.Lock()
		defer h.mu.Unlock()
		p.failed = time.Now()
	}
}

// tryPing accepts any status that a retry would not change, even a redirect or a 404. Real problems show in later requests.
func (h *host) tryPing(ctx context.Context, p *ping) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.base.String(), nil)
	if err != nil {
		return err
	}
	resp, err := h.client.wire.Send(req, wire.Call{}) //nolint:bodyclose // CheckTransient or Discard closes it.
	if err != nil {
		return err
	}
	if err := wire.CheckTransient(resp); err != nil {
		return err
	}
	wire.Discard(resp)
	if resp.StatusCode == http.StatusBadRequest && h.client.listedPlain(p.base) {
		return &failure{kind: payload.ErrUnreachable, message: h.name + " refuses plain HTTP", hint: "it seems to use HTTPS: remove it from --plain-http"}
	}
	p.tls = resp.TLS
	h.noteChallenge(token.ParseChallenge(resp.Header))
	return nil
}

// noteChallenge notes how the host authenticates. A token server is never forgotten, because Harbor answers an
// expired token with a Basic challenge.
func (h *host) noteChallenge(challenge token.Challenge) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if challenge.Scheme != "" && h.challenge.Scheme != token.Bearer {
		h.challenge = challenge
	}
}

func (h *host) currentChallenge() token.Challenge {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.challenge
}

func (h *host) prepare(paths []string, write bool) {
	h.mu.Lock()
	h.plans = append(h.plans, tokenPlan{paths, write})
	h.mu.Unlock()
	go func() {
		// A failure is kept for the requests that follow.
		if _, err := h.connect(h.client.background); err == nil && h.currentChallenge().Scheme == token.Bearer {
			h.planTokens()
		}
	}()
}

// planTokens groups the repositories of earlier calls of Prepare into batches that share a token. Every request calls it
// before it asks for a token, so that none fetches a token for one repository by coming too early.
func (h *host) planTokens() {
	h.planning.Lock()
	defer h.planning.Unlock()
	h.mu.Lock()
	plans := h.plans
	h.plans = nil
	h.mu.Unlock()
	for _, p := range plans {
		paths := map[*account][]string{}
		for _, path := range p.paths {
			a, _ := h.account(h.client.background, path)
			paths[a] = append(paths[a], path)
		}
		for a, list := range paths {
			a.tokens.Plan(list, p.write)
		}
	}
}
