// Package registry reads and writes container registries. Start with [New]: one [Client] serves all hosts,
// as a source and as a destination.
//
// A client finds credentials, shares tokens among repositories, resumes broken downloads, retries what
// may pass, and slows down for a host that asks it to. The errors that it returns are final. They wrap
// [payload.ErrNotFound], [payload.ErrDenied], [payload.ErrUnreachable], [payload.ErrCorrupt] or
// [payload.ErrRefused] where one applies, and implement [mirror.Hinter] where the user can do something.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/keychain"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// Options configure a [Client]. The zero value works.
type Options struct {
	// AuthFiles are Docker or Podman credential files, OpenShift pull secrets, or Secret manifests that hold
	// one. The first with a credential for a repository wins. After them come $REGISTRY_AUTH_FILE and
	// Docker's and Podman's usual files.
	AuthFiles []string
	// CAFiles hold PEM certificates to trust beside the system's.
	CAFiles []string
	// CertDirs hold HOST/*.crt (authorities) and HOST/*.cert with HOST/*.key (client certificates).
	CertDirs []string
	// PlainHTTP lists the hosts, as HOST[:PORT], to reach without TLS. Loopback needs no listing.
	PlainHTTP []string
	// Proxy chooses a request's proxy. The default is [http.ProxyFromEnvironment].
	Proxy func(*http.Request) (*url.URL, error)
	// LimitRate bounds the bytes a second of all blob downloads together, and likewise of all uploads.
	// The default is no limit.
	LimitRate int64
	// Connections bounds a host's downloads, its uploads and its other requests, each. The default is
	// 32, and 128 other requests over HTTP/2.
	Connections int
	// StallTimeout is how long a host may make no progress before a request is tried again; 20 s by
	// default. A registry gets longer to store what it was sent. Total time has no limit.
	StallTimeout time.Duration
	// RetryWait is the pause before a first retry, and doubles for each further one; 125 ms by default.
	RetryWait time.Duration
	// Wait is how long to wait for a host that has answered before, and then goes away or answers only 429. The
	// default is not to wait beyond the usual retries, which take about 16 s. The command's default is 10 minutes.
	Wait time.Duration
	// Limits bounds the size of manifests.
	Limits payload.Limits
	// UserAgent is "relmirror" by default.
	UserAgent string
	// Logger gets requests and retries at debug level, and the start and end of an outage at info level. It never
	// gets a secret or a URL's query. The default discards them.
	Logger *slog.Logger
}

// A Client talks to registries. It is safe for concurrent use.
type Client struct {
	wire         *wire.Transport
	trust        *wire.Trust
	keys         *keychain.Keychain
	log          *slog.Logger
	plain        map[string]bool
	connections  int
	manifestSize int64
	down, up     *throttle
	readAhead    *readAhead

	// background is for work that several callers share, which none of them may cancel.
	background context.Context
	stop       context.CancelFunc

	hosts work.Memo[string, *host]
	// fallbackTags lets one goroutine at a time extend a list of referrers.
	fallbackTags work.Locks[payload.Ref]
}

var _ interface {
	mirror.Destination
	mirror.Mounter
	mirror.Preparer
	mirror.Deleter
} = (*Client)(nil)

// New reads the files that opts names, and makes no request. A malformed entry of a credential file is no error: see
// [Client.Warnings].
func New(opts Options) (*Client, error) {
	if opts.LimitRate < 0 || opts.Connections < 0 || opts.StallTimeout < 0 || opts.RetryWait < 0 || opts.Wait < 0 {
		return nil, errors.New("the rate limit, the number of connections and the timeouts cannot be negative")
	}
	plain, plainErr := plainHosts(opts.PlainHTTP)
	trust, trustErr := wire.LoadTrust(opts.CAFiles, opts.CertDirs)
	keys, keysErr := keychain.Load(opts.AuthFiles)
	if err := errors.Join(plainErr, trustErr, keysErr); err != nil {
		return nil, err
	}
	if opts.Proxy == nil {
		opts.Proxy = http.ProxyFromEnvironment
	}
	c := &Client{
		trust: trust, keys: keys, plain: plain,
		log:          cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		connections:  cmp.Or(opts.Connections, wire.DefaultConnections),
		manifestSize: opts.Limits.OrDefault().ManifestSize,
		down:         newThrottle(opts.LimitRate), up: newThrottle(opts.LimitRate),
	}
	// Someone who asks to be gentle does not want several connections for one blob.
	if opts.LimitRate == 0 && c.connections >= rangeWorkers {
		c.readAhead = &readAhead{}
	}
	c.wire = wire.New(wire.Config{
		Trust: trust, Proxy: opts.Proxy, Connections: opts.Connections, Logger: c.log, Wait: opts.Wait,
		Stall:     cmp.Or(opts.StallTimeout, 20*time.Second),
		RetryWait: cmp.Or(opts.RetryWait, 125*time.Millisecond),
		UserAgent: cmp.Or(opts.UserAgent, "relmirror"),
	})
	c.background, c.stop = context.WithCancel(context.Background())
	return c, nil
}

const codeBadCredential payload.Code = "bad-credential"

// Warnings describes each malformed entry of a credential file. The client works without those entries.
func (c *Client) Warnings() (warnings payload.Problems) {
	for _, err := range c.keys.Malformed() {
		warnings = append(warnings, payload.Problem{
			Severity: payload.Warning, Code: codeBadCredential, Message: err.Error(), Hint: "log in to that registry again, or remove the entry",
		})
	}
	return warnings
}

func plainHosts(names []string) (map[string]bool, error) {
	plain := map[string]bool{}
	for _, name := range names {
		u, err := url.Parse("http://" + name)
		if err != nil || name == "" || u.Host != name {
			return nil, fmt.Errorf("--plain-http: %q is not HOST[:PORT]: leave out any scheme and path", name)
		}
		plain[strings.TrimSuffix(strings.ToLower(name), ":80")] = true
	}
	return plain, nil
}

// Close ends the client's background work and closes its idle connections.
func (c *Client) Close() {
	c.stop()
	c.wire.Close()
}

// HTTPClient returns a client for servers that are not registries. It has the same proxies, authorities,
// stall timer and retries, and no credentials.
func (c *Client) HTTPClient() *http.Client {
	return &http.Client{Transport: c.wire, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errRedirectLoop
		}
		return c.checkRedirect(via[len(via)-1].URL, req.URL)
	}}
}

// An Endpoint says how a registry was reached.
type Endpoint struct {
	PlainHTTP bool
	// CA is the PEM of the authority that verified the registry, if it came from CAFiles, CertDirs or
	// SSL_CERT_FILE.
	CA []byte
}

// Endpoint reaches host, if that has not been done yet, and says how.
func (c *Client) Endpoint(ctx context.Context, host string) (Endpoint, error) {
	connect, err := c.host(host).connect(ctx)
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{PlainHTTP: connect.base.Scheme == "http", CA: c.trust.Authority(wire.Host(connect.base), connect.tls)}, nil
}

// Prepare begins to connect to the repositories' hosts and to fetch tokens for many of them at once.
// Without write it asks only to pull, which creates nothing.
func (c *Client) Prepare(_ context.Context, repos []payload.Repo, write bool) {
	paths := map[string][]string{}
	for _, repo := range repos {
		if repo.Host != payload.LocalHost {
			paths[repo.Host] = append(paths[repo.Host], repo.Path)
		}
	}
	for name, list := range paths {
		c.host(name).prepare(list, write)
	}
}
