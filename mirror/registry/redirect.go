package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

const maxRedirects = 10

var errRedirectLoop = fmt.Errorf("more than %d redirects: %w", maxRedirects, payload.ErrUnreachable)

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && wire.Host(a) == wire.Host(b) }

func address(u *url.URL) netip.Addr {
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.Unmap()
}

func isLoopback(u *url.URL) bool {
	name := strings.ToLower(u.Hostname())
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || address(u).IsLoopback()
}

func (c *Client) listedPlain(u *url.URL) bool {
	return c.plain[strings.TrimSuffix(strings.ToLower(u.Host), ":80")]
}

// locate resolves a URL that a reply names, and checks that it may be followed.
func (c *Client) locate(resp *http.Response, location string) (*url.URL, error) {
	from := resp.Request.URL
	to, err := from.Parse(location)
	if err != nil || location == "" {
		return nil, errors.New(from.Host + " answered without a valid Location header")
	}
	// A registry behind a proxy that ends TLS often takes itself for a plain one.
	if from.Scheme == "https" && to.Scheme == "http" && wire.Host(to) == wire.Host(from) {
		to.Scheme, to.Host = from.Scheme, from.Host
	}
	return to, c.checkRedirect(from, to)
}

// checkRedirect refuses a redirect out of TLS, or to a local address of the machine that the client runs on.
func (c *Client) checkRedirect(from, to *url.URL) error {
	if to.Scheme != "https" && to.Scheme != "http" {
		return fmt.Errorf("%s sends its clients to a URL that is not HTTP: %w", from.Host, payload.ErrUnreachable)
	}
	local := isLoopback(to) || address(to).IsLinkLocalUnicast() || address(to).IsUnspecified()
	sameMachine := from.Hostname() == to.Hostname() || (isLoopback(from) && isLoopback(to))
	switch {
	case local && !sameMachine:
		return &failure{
			kind: payload.ErrUnreachable, message: fmt.Sprintf("%s sends its clients to the local address %s, which relmirror does not follow", from.Host, to.Host),
			hint: "configure " + from.Host + " with its external URL, and that of its storage, as its clients see them",
		}
	case to.Scheme == "http" && from.Scheme == "https" && !isLoopback(to) && !c.listedPlain(to):
		return needsPlainHTTP(from, to)
	}
	return nil
}

// checkRealm is checkRedirect for a token server, which is sent the password.
func (c *Client) checkRealm(registry, realm *url.URL) error {
	if err := c.checkRedirect(registry, realm); err != nil {
		return err
	}
	if realm.Scheme == "http" && !isLoopback(realm) && !c.listedPlain(realm) {
		return needsPlainHTTP(registry, realm)
	}
	return nil
}

func needsPlainHTTP(from, to *url.URL) error {
	return &failure{
		kind: payload.ErrUnreachable, message: fmt.Sprintf("%s sends its clients to %s without TLS", from.Host, to.Host),
		hint: "allow that with --plain-http " + to.Host,
	}
}
