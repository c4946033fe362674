package lab

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Auth is the way a registry authenticates its clients.
type Auth int

// The zero Auth is a server's default: tokens for a fake, none for a mirror.
const (
	AuthNone Auth = iota + 1
	AuthBasic
	AuthToken
)

// A Login is a user name and a password.
type Login struct{ User, Password string }

// requestLogin reads basic authentication, or the form of an OAuth2 password
// grant. It returns the zero Login for an anonymous request.
func requestLogin(r *http.Request) Login {
	if user, password, ok := r.BasicAuth(); ok {
		return Login{user, password}
	}
	if r.URL.Path != tokenPath {
		return Login{}
	}
	return Login{r.PostFormValue("username"), r.PostFormValue("password")}
}

// A scope asks for actions on a resource, as in repository:calico/cni:pull.
type scope struct {
	Type    string   `json:"type"`
	Name    string   `json:"name"`
	Actions []string `json:"actions"`
}

func (s scope) String() string { return s.Type + ":" + s.Name + ":" + strings.Join(s.Actions, ",") }

func requestedScopes(r *http.Request) []scope {
	_ = r.ParseForm()
	var scopes []scope
	for field := range strings.FieldsSeq(strings.Join(r.Form["scope"], " ")) {
		if parts := strings.Split(field, ":"); len(parts) == 3 {
			scopes = append(scopes, scope{parts[0], parts[1], strings.Split(parts[2], ",")})
		}
	}
	return scopes
}

type token struct {
	host    string
	scopes  []scope
	expires time.Time
}

// allows reports whether the token grants the last of need's actions. Any
// before it are only suggested in the challenge.
func (t token) allows(need scope) bool {
	action := need.Actions[len(need.Actions)-1]
	return slices.ContainsFunc(t.scopes, func(s scope) bool {
		return s.Type == need.Type && s.Name == need.Name && (slices.Contains(s.Actions, action) || slices.Contains(s.Actions, "*"))
	})
}

// RequireLogin closes host, or every host if it is "", to all but login.
func (g *Registry) RequireLogin(host string, login Login) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.logins[canonicalHost(host)] = login
}

// Deny refuses all access to a repository, whether or not it exists: 401 with
// tokens, as Docker Hub and Quay answer, and 403 without. The returned function
// allows it again.
func (g *Registry) Deny(repository string) (allow func()) {
	n := must(parseName(repository))
	set := func(denied bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.denied[n.repoName] = denied
	}
	set(true)
	return func() { set(false) }
}

// ExpireTokens ends every token issued so far.
func (g *Registry) ExpireTokens() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.tokens)
}

func (g *Registry) isDenied(name repoName) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.denied[name]
}

func (g *Registry) admits(host string, login Login) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	want := cmp.Or(g.logins[host], g.logins[""])
	return want == Login{} || want == login
}

// issueToken refuses a wrong password, but gives an anonymous client of a
// closed host a token that grants nothing, as public registries do.
func (g *Registry) issueToken(c *call) {
	lifetime := cmp.Or(c.opts.TokenLifetime, 5*time.Minute)
	t := token{host: canonicalHost(c.r.FormValue("service")), expires: time.Now().Add(lifetime)}
	switch login := requestLogin(c.r); {
	case t.host == "":
		c.fail(http.StatusBadRequest, "UNSUPPORTED", "the service parameter is missing")
		return
	case g.admits(t.host, login):
		t.scopes = requestedScopes(c.r)
	case login != Login{}:
		c.fail(http.StatusUnauthorized, "UNAUTHORIZED", "incorrect username or password")
		return
	}
	secret := "lab-token-" + rand.Text()
	g.mu.Lock()
	g.tokens[secret] = t
	g.mu.Unlock()

	reply := tokenReply{Token: secret, AccessToken: secret}
	if !c.opts.HideTokenLifetime {
		reply.ExpiresIn = max(1, int(lifetime.Seconds()))
	}
	c.replyJSON("application/json", reply)
}

type tokenReply struct {
	Token       string `json:"token"`
	AccessToken string `json:"access_token"`
	ExpiresIn   int    `json:"expires_in,omitempty"`
}

// authorize reports whether the call may go on. If not, it has replied.
func (g *Registry) authorize(c *call) bool {
	if c.opts.Auth == 0 || c.opts.Auth == AuthToken {
		return g.authorizeToken(c)
	}
	if login := requestLogin(c.r); c.opts.Auth == AuthBasic && (login == Login{} || !g.admits(c.Host, login)) {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		c.fail(http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
		return false
	}
	c.mayPull = func(path string) bool { return !g.isDenied(repoName{c.Host, path}) }
	if !c.mayPull(c.Repository) {
		c.fail(http.StatusForbidden, "DENIED", "requested access to the resource is denied")
		return false
	}
	return true
}

func (g *Registry) authorizeToken(c *call) bool {
	secret, presented := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer ")
	g.mu.Lock()
	t := g.tokens[secret]
	g.mu.Unlock()
	allows := func(need scope) bool { return t.allows(need) && !g.isDenied(repoName{c.Host, need.Name}) }
	c.mayPull = func(path string) bool { return allows(scope{"repository", path, []string{"pull"}}) }

	challenge := fmt.Sprintf(`Bearer realm="https://%s%s",service=%q`, g.AuthHost, tokenPath, c.Host)
	need, scoped := c.neededScope()
	if scoped {
		challenge += fmt.Sprintf(",scope=%q", need)
	}
	switch {
	case !presented:
	case t.host != c.Host || time.Now().After(t.expires):
		challenge += `,error="invalid_token"`
	case scoped && !allows(need):
		challenge += `,error="insufficient_scope"`
	default:
		return true
	}
	c.w.Header().Set("WWW-Authenticate", challenge)
	c.fail(http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	return false
}

func (c *call) neededScope() (need scope, scoped bool) {
	switch {
	case c.Kind == KindCatalog:
		return scope{"registry", "catalog", []string{"*"}}, true
	case c.Repository == "":
		return scope{}, false
	case c.Method == http.MethodDelete && c.Kind != KindUpload:
		return scope{"repository", c.Repository, []string{"delete"}}, true
	case c.IsWrite() || c.Kind == KindUpload:
		return scope{"repository", c.Repository, []string{"pull", "push"}}, true
	}
	return scope{"repository", c.Repository, []string{"pull"}}, true
}
