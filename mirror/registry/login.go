package registry

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/relmirror/relmirror/mirror/internal/keychain"
	"github.com/relmirror/relmirror/mirror/registry/internal/token"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
)

// freshFor is the age below which a rejected token is taken to lack rights, and not to have expired.
const freshFor = time.Second

// batchRenewals is how often a request renews a token for many repositories before it tries one for its own alone.
const batchRenewals = 3

// A login authorizes one request, and learns from each rejection.
type login struct {
	host    *host
	request *request
	url     *url.URL
	need    token.Need
	began   time.Time

	// What the last round presented.
	scheme     string
	account    *account
	credential keychain.Credential
	token      *token.Token
	renewals   int
}

func newLogin(h *host, r *request, u *url.URL) *login {
	need := token.Need{Repo: r.repo.Path, Push: !r.reads() || r.call.Lane == wire.Upload}
	if r.mountFrom != need.Repo {
		need.From = r.mountFrom
	}
	return &login{host: h, request: r, url: u, began: time.Now(), need: need}
}

// authorization returns the header's value, which may be empty.
func (l *login) authorization(ctx context.Context) (_ string, err error) {
	if l.scheme = l.host.currentChallenge().Scheme; l.scheme == "" {
		return "", nil
	}
	l.account, l.credential = l.host.account(ctx, l.need.Repo)
	if err := l.account.loginError(l.credential); err != nil {
		return "", err
	}
	if l.scheme == token.Basic {
		return l.basic(), nil
	}
	l.host.planTokens()
	if l.token, err = l.account.tokens.Get(ctx, l.need); err != nil {
		return "", err
	}
	return "Bearer " + l.token.Secret, nil
}

func (l *login) basic() string {
	if l.credential.Anonymous() {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.credential.Secret.Username+":"+l.credential.Secret.Password))
}

// rejectedBy reports whether other authorization might get another answer.
func (l *login) rejectedBy(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden, http.StatusRequestHeaderFieldsTooLarge:
		return l.token != nil && l.token.Batched
	case http.StatusBadRequest:
		// This is nginx's answer to a long header. The registry's own would be JSON.
		return l.token != nil && l.token.Batched && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	}
	switch {
	case resp.StatusCode >= http.StatusBadRequest && resp.StatusCode != http.StatusNotFound:
	case l.token != nil:
		l.account.tokens.Accepted(l.need, l.token)
	case l.account != nil:
		l.account.recordLogin(l.credential, nil)
	}
	return false
}

// prepareRetry prepares another round after a rejection, and reports whether one could succeed.
func (l *login) prepareRetry(resp *http.Response) bool {
	challenge := token.ParseChallenge(resp.Header)
	l.host.noteChallenge(challenge)
	if l.token == nil {
		return l.host.currentChallenge().Scheme != l.scheme
	}
	tokens := l.account.tokens
	stale := challenge.Error == "invalid_token" ||
		(challenge.Error == "" && resp.StatusCode == http.StatusUnauthorized && time.Since(l.token.Fetched) > freshFor)
	switch {
	case stale && (l.renewals < batchRenewals || !l.token.Batched):
		tokens.Expire(l.token)
		l.renewals++
	case l.token.Batched:
		tokens.Unbatch(l.need)
	case l.addScopes(challenge.Scope):
	case l.token.Fetched.Before(l.began) || l.request.stream != nil:
		// The token is old, or it had the rights to open this upload. Either way a new one should work.
		tokens.Expire(l.token)
	case challenge.Error == "" && l.renewals == 0, tokens.HasRights(l.need) && l.renewals < batchRenewals:
		tokens.Expire(l.token)
		l.renewals++
	default:
		return false
	}
	return true
}

// addScopes adds the scopes that a challenge demands, and reports whether any is new. Registries differ in the scope for
// deleting, and some know a repository by another name. A read never asks for more than pulling.
func (l *login) addScopes(scopes string) bool {
	if l.need.Demanded != "" {
		return false
	}
	addsScope := false
	for scope := range strings.FieldsSeq(scopes) {
		if !l.need.Push && !strings.HasSuffix(scope, ":pull") {
			return false
		}
		known := strings.HasPrefix(scope, "repository:"+l.need.Repo+":") || strings.HasPrefix(scope, "repository:"+l.need.From+":")
		addsScope = addsScope || !known || l.request.method == http.MethodDelete
	}
	if addsScope {
		l.need.Demanded = scopes
	}
	return addsScope
}

// checkPassword returns an error if a rejection was down to a wrong password for basic authentication.
func (l *login) checkPassword(ctx context.Context) error {
	if l.scheme != token.Basic {
		return nil
	}
	return l.account.checkLogin(l.credential, func() error {
		root := &url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: "/v2/"}
		resp, err := l.host.client.sendOnce(ctx, &request{method: http.MethodGet}, root, l.basic()) //nolint:bodyclose // Check closes it.
		if err != nil {
			return err
		}
		return wire.Check(resp)
	})
}
