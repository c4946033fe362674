package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/relmirror/relmirror/mirror/internal/keychain"
	"github.com/relmirror/relmirror/mirror/registry/internal/token"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// An account is one credential at one registry, with its tokens.
type account struct {
	host   *host
	path   string // a repository that the credential is found by
	tokens *token.Cache

	login sync.Mutex // held while the credential is tested

	mu          sync.Mutex
	loginResult map[authn.AuthConfig]error // nil for a secret that is known to be good
}

func (h *host) account(ctx context.Context, path string) (*account, keychain.Credential) {
	credential := h.client.keys.Find(ctx, payload.Repo{Host: h.name, Path: path})
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.accounts[credential.Origin]
	if a == nil {
		a = &account{host: h, path: path, loginResult: map[authn.AuthConfig]error{}}
		a.tokens = token.NewCache(h.client.background, a.fetchToken)
		h.accounts[credential.Origin] = a
	}
	return a, credential
}

// loginError returns an error if the secret is known to be wrong. Sending it again for every image would
// be slow, and could lock the account.
func (a *account) loginError(credential keychain.Credential) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loginResult[credential.Secret]
}

func (a *account) recordLogin(credential keychain.Credential, loginResult error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.loginResult[credential.Secret] = loginResult
}

// checkLogin tells a wrong password from a lack of rights to one repository. It calls login, which must name no repository,
// once for each credential.
func (a *account) checkLogin(credential keychain.Credential, login func() error) error {
	a.login.Lock()
	defer a.login.Unlock()
	a.mu.Lock()
	loginResult, known := a.loginResult[credential.Secret]
	a.mu.Unlock()
	if known || credential.Anonymous() {
		return loginResult
	}
	if err := login(); wire.HasStatus(err, http.StatusUnauthorized) {
		loginResult = wire.Final(&failure{
			kind: payload.ErrDenied, cause: err, message: "the credentials were refused",
			hint: fmt.Sprintf("%s is wrong or has expired: log in to %s again, or give another file with --authfile", credential.Origin, a.host.name),
		})
	}
	a.recordLogin(credential, loginResult)
	return loginResult
}

func (a *account) fetchToken(ctx context.Context, scopes []string) (string, time.Duration, error) {
	c := a.host.client
	credential := c.keys.Find(ctx, payload.Repo{Host: a.host.name, Path: a.path})
	if credential.Secret.RegistryToken != "" {
		return credential.Secret.RegistryToken, 0, nil
	}
	if err := a.loginError(credential); err != nil {
		return "", 0, err
	}
	connect, err := a.host.connect(ctx)
	if err != nil {
		return "", 0, err
	}
	challenge := a.host.currentChallenge()
	secret, life, err := c.exchange(ctx, connect.base, challenge, credential.Secret, scopes)
	if wire.HasStatus(err, http.StatusUnauthorized) {
		err = cmp.Or(a.checkLogin(credential, func() error {
			_, _, err := c.exchange(ctx, connect.base, challenge, credential.Secret, nil)
			return err
		}), err)
	}
	return secret, life, err
}

// exchange gets a token from the server that a registry's challenge names.
func (c *Client) exchange(ctx context.Context, registry *url.URL, challenge token.Challenge, secret authn.AuthConfig, scopes []string) (string, time.Duration, error) {
	realm, err := url.Parse(challenge.Realm)
	if err != nil {
		return "", 0, fmt.Errorf("%s names a token server that is not a URL", registry.Host)
	}
	if err := c.checkRealm(registry, realm); err != nil {
		return "", 0, err
	}
	// transport.Exchange refuses a token server at a private address unless it is the registry's own host. An on-premises
	// token server often is not, and checkRealm has allowed it, so pass it as the registry.
	tokenHost, err := name.NewRegistry(realm.Host)
	if err != nil {
		return "", 0, err
	}
	asked := &transport.Challenge{
		Scheme: token.Bearer, Insecure: realm.Scheme == "http",
		Parameters: map[string]string{"realm": challenge.Realm, "service": challenge.Service},
	}
	var reply *transport.Token
	err = c.wire.Retry(ctx, func(ctx context.Context) (err error) {
		trip := &tokenTransport{wire: c.wire, realm: realm}
		reply, err = transport.Exchange(ctx, tokenHost, authn.FromConfig(secret), trip, scopes, asked)
		return trip.explain(err)
	})
	if err != nil {
		return "", 0, &tokenError{err}
	}
	return cmp.Or(reply.Token, reply.AccessToken), time.Duration(reply.ExpiresIn) * time.Second, nil
}

// A tokenError comes from the token server, so its status says nothing about the content that was wanted.
type tokenError struct{ err error }

func (e *tokenError) Error() string { return "getting a token: " + e.err.Error() }
func (e *tokenError) Unwrap() error { return e.err }

// A tokenTransport carries the requests of one exchange.
type tokenTransport struct {
	wire  *wire.Transport
	realm *url.URL
	err   error
}

func (t *tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !sameOrigin(req.URL, t.realm) {
		// The form of a POST holds the identity token.
		if req.Method != http.MethodGet {
			t.err = fmt.Errorf("%s redirects the login to %s, and relmirror does not send credentials to another host", t.realm.Host, req.URL.Host)
			return nil, t.err
		}
		req = req.Clone(req.Context())
		req.Header.Del("Authorization")
	}
	resp, err := t.wire.Send(req, wire.Call{})
	// Exchange answers a 404 to its POST with a GET.
	if err == nil && resp.StatusCode >= http.StatusBadRequest && (req.Method == http.MethodGet || resp.StatusCode != http.StatusNotFound) {
		resp, err = nil, wire.Check(resp)
	}
	t.err = err
	return resp, err
}

// explain replaces Exchange's own errors, which quote the reply and so perhaps a secret.
func (t *tokenTransport) explain(err error) error {
	switch {
	case err == nil || errors.As(err, new(*wire.NetError)) && t.err == nil:
		return err
	case t.err != nil:
		return t.err
	}
	return fmt.Errorf("the reply of %s holds no token", t.realm.Host)
}
