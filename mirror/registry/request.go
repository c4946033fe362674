package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/relmirror/relmirror/mirror/registry/internal/token"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

const (
	// maxLogins bounds the times that one attempt answers a challenge, and the attempts that end that way.
	maxLogins = 5
	// maxStreamLogins bounds the attempts at a streamed body, each of which can present only one token. It is higher because
	// uploads that were rejected together retry together, until the longer pauses spread them out.
	maxStreamLogins = 8
)

// A request is one call of the distribution API.
type request struct {
	method string
	repo   payload.Repo
	// path follows "/v2/<repository>/" and may have a query. It is not used if url is set.
	path   string
	url    *url.URL
	header http.Header
	// anonymous withholds credentials even from the registry's own host.
	anonymous bool
	// body can be sent again. stream, of the given length, cannot.
	body   []byte
	stream io.Reader
	length int64
	// mountFrom is another repository that the request reads.
	mountFrom string
	call      wire.Call
	// want lists the statuses of success.
	want []int
}

func (r *request) reads() bool { return r.method == http.MethodGet || r.method == http.MethodHead }

func (r *request) build(ctx context.Context, u *url.URL, authorization string) (*http.Request, error) {
	body := r.stream
	if r.body != nil {
		body = bytes.NewReader(r.body)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, u.String(), body)
	if err != nil {
		return nil, errors.New(wire.Redact(u) + " is not a valid URL")
	}
	if r.stream != nil {
		req.ContentLength = r.length
	}
	maps.Copy(req.Header, r.header)
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	return req, nil
}

// A reply is a response whose body has been read.
type reply struct {
	*http.Response
	body []byte
}

var errTooLong = errors.New("the reply is too long")

// fetch makes one attempt at a request whose reply is at most limit bytes.
func (c *Client) fetch(ctx context.Context, r request, limit int64) (reply, error) {
	resp, err := c.send(ctx, r)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	if r.method != http.MethodHead && resp.ContentLength > limit {
		return reply{}, errTooLong
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	if err == nil && int64(len(body)) == limit {
		if n, _ := io.CopyN(io.Discard, resp.Body, 1); n > 0 {
			err = errTooLong
		}
	}
	return reply{resp, body}, err
}

// sendForHeaders makes one attempt at a request whose answer is in the status and the header.
func (c *Client) sendForHeaders(ctx context.Context, r request) (reply, error) {
	resp, err := c.send(ctx, r) //nolint:bodyclose // Discard closes it.
	if err != nil {
		return reply{}, err
	}
	wire.Discard(resp)
	return reply{Response: resp}, nil
}

// send makes one attempt at a request, answering challenges and following redirects.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	h := c.host(r.repo.Host)
	connect, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	u := r.url
	if u == nil {
		if u, err = url.Parse(connect.base.String() + r.repo.Path + "/" + r.path); err != nil {
			return nil, err
		}
	}
	for range maxRedirects + 1 {
		var resp *http.Response
		if sameOrigin(u, connect.base) && !r.anonymous {
			resp, err = h.sendAuthorized(ctx, &r, u)
		} else {
			resp, err = c.sendAnonymous(ctx, &r, u)
		}
		if err != nil {
			return nil, err
		}
		if !r.follows(resp.StatusCode) {
			return resp, wire.Check(resp, r.want...)
		}
		wire.Discard(resp)
		r.call.ShareConnection = false // The next host has no open connection.
		if u, err = c.locate(resp, resp.Header.Get("Location")); err != nil {
			return nil, err
		}
	}
	return nil, errRedirectLoop
}

func (r *request) follows(status int) bool {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return r.stream == nil
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		return r.reads()
	}
	return false
}

func (c *Client) sendOnce(ctx context.Context, r *request, u *url.URL, authorization string) (*http.Response, error) {
	req, err := r.build(ctx, u, authorization)
	if err != nil {
		return nil, err
	}
	return c.wire.Send(req, r.call)
}

// sendAnonymous sends to a host that the registry pointed to. That host gets no credential, but may
// be another registry, which wants a token of anybody.
func (c *Client) sendAnonymous(ctx context.Context, r *request, u *url.URL) (*http.Response, error) {
	resp, err := c.sendOnce(ctx, r, u, "")
	if err != nil || resp.StatusCode != http.StatusUnauthorized || !r.reads() {
		return resp, err
	}
	challenge := token.ParseChallenge(resp.Header)
	if challenge.Scheme != token.Bearer {
		return resp, nil
	}
	wire.Discard(resp)
	scope := cmp.Or(challenge.Scope, "repository:"+r.repo.Path+":pull")
	secret, _, err := c.exchange(ctx, u, challenge, authn.AuthConfig{}, []string{scope})
	if err != nil {
		return nil, err
	}
	return c.sendOnce(ctx, r, u, "Bearer "+secret)
}

func (h *host) sendAuthorized(ctx context.Context, r *request, u *url.URL) (*http.Response, error) {
	l := newLogin(h, r, u)
	for round := 1; ; round++ {
		authorization, err := l.authorization(ctx)
		if err != nil {
			return nil, err
		}
		resp, err := h.client.sendOnce(ctx, r, u, authorization)
		if err != nil {
			return nil, err
		}
		if !l.rejectedBy(resp) {
			return resp, nil
		}
		rejection := wire.Check(resp)
		if !l.prepareRetry(resp) {
			return nil, cmp.Or(l.checkPassword(ctx), rejection)
		}
		if r.stream != nil {
			return nil, wire.Retryable(rejection, maxStreamLogins)
		}
		// A server that ends tokens as fast as it gives them out may do better after a pause.
		if round == maxLogins {
			return nil, wire.Retryable(rejection, maxLogins)
		}
	}
}

func statusOf(err error) *wire.StatusError {
	if status, ok := errors.AsType[*wire.StatusError](err); ok {
		return status
	}
	return &wire.StatusError{}
}

// answered is hasStatus for the registry's own answer. It is false for an answer of its token server.
func answered(err error, statuses ...int) bool {
	return wire.HasStatus(err, statuses...) && !errors.As(err, new(*tokenError))
}
