package lab

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

// RegistryOptions configure a fake registry. The zero value behaves like a
// large public one.
type RegistryOptions struct {
	// Auth is AuthToken by default, with tokens for anyone until
	// [Registry.RequireLogin].
	Auth Auth
	// TokenLifetime is 5 minutes by default. Tokens announce it in expires_in
	// unless HideTokenLifetime is set.
	TokenLifetime     time.Duration
	HideTokenLifetime bool
	// NoRedirect serves blobs from the registry's host instead of the CDN's.
	NoRedirect bool
	// URLLifetime is how long a CDN URL works; 10 minutes by default.
	URLLifetime time.Duration
	// NoReferrers removes the referrers API and the OCI-Subject header.
	NoReferrers bool
	// NoDelete answers 405 to deletions.
	NoDelete bool
	// PageSize limits a page of tags, referrers or repositories; 0 is no limit.
	PageSize int
}

// A Registry is a strict fake of the distribution API, for pulls and pushes.
// Each host that it answers for has repositories of its own, and a blob belongs
// only to the repositories that it was put in.
type Registry struct {
	*Server
	Inspector
	// AuthHost serves tokens and CDNHost blobs. Their requests pass through
	// the same middleware and log as the registry's.
	AuthHost, CDNHost string

	urlKey []byte

	mu      sync.Mutex
	opts    RegistryOptions
	repos   map[repoName]*repository
	content map[digest.Digest]Blob // what the CDN serves
	uploads map[string]*upload
	tokens  map[string]token
	logins  map[string]Login // by host; "" is for all
	denied  map[repoName]bool
}

type repository struct {
	blobs     map[digest.Digest]Blob
	manifests map[digest.Digest]Manifest
	tags      map[string]digest.Digest
	referrers map[digest.Digest][]digest.Digest // by subject
}

// StartRegistry starts another fake under host, with a log and middleware of
// its own: a mirror with quirks, for one.
func (l *Lab) StartRegistry(host string, opts RegistryOptions) (*Registry, error) {
	label := notInLabel.ReplaceAllString(cmp.Or(host, "upstream"), "-")
	g := &Registry{
		AuthHost: "auth." + label + ".lab.test", CDNHost: "cdn." + label + ".lab.test",
		urlKey: []byte(rand.Text()), opts: opts,
		repos: map[repoName]*repository{}, content: map[digest.Digest]Blob{}, uploads: map[string]*upload{},
		tokens: map[string]token{}, logins: map[string]Login{}, denied: map[repoName]bool{},
	}
	g.Inspector = Inspector{http.HandlerFunc(g.serveInspector)}
	var err error
	if g.Server, err = l.startServer(host, http.HandlerFunc(g.serve), serverOptions{}); err != nil {
		return nil, err
	}
	l.claim(g.AuthHost, g.Server)
	l.claim(g.CDNHost, g.Server)
	return g, nil
}

var (
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
	validPath  = regexp.MustCompile(`^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)*$`)
	validTag   = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
)

// Configure changes the options of a running registry.
func (g *Registry) Configure(change func(*RegistryOptions)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.opts)
}

// A call is one request to a fake, with the options that it began under.
type call struct {
	Request
	w    http.ResponseWriter
	r    *http.Request
	repo repoName
	opts RegistryOptions
	// mayPull reports whether the caller may read another repository.
	mayPull func(path string) bool
}

func (g *Registry) newCall(w http.ResponseWriter, r *http.Request) *call {
	g.mu.Lock()
	defer g.mu.Unlock()
	req := Classify(r)
	return &call{Request: req, w: w, r: r, repo: repoName{req.Host, req.Repository}, opts: g.opts}
}

func (g *Registry) serve(w http.ResponseWriter, r *http.Request) {
	c := g.newCall(w, r)
	switch {
	case c.Host == g.AuthHost && c.Kind == KindToken:
		g.issueToken(c)
	case c.Host == g.CDNHost && c.Kind == KindCDN:
		g.serveCDN(c)
	case c.Host == g.AuthHost || c.Host == g.CDNHost || !strings.HasPrefix(r.URL.Path, "/v2"):
		http.NotFound(w, r)
	default:
		w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
		if g.authorize(c) {
			g.dispatch(c)
		}
	}
}

func (g *Registry) serveInspector(w http.ResponseWriter, r *http.Request) {
	c := g.newCall(w, r)
	c.opts = RegistryOptions{NoRedirect: true}
	g.dispatch(c)
}

func (g *Registry) dispatch(c *call) {
	if c.Repository != "" && !validPath.MatchString(c.Repository) {
		c.fail(http.StatusBadRequest, "NAME_INVALID", "invalid repository name")
		return
	}
	switch c.Method + " " + string(c.Kind) {
	case "GET ping", "HEAD ping":
		c.replyJSON("application/json", struct{}{})
	case "GET manifest", "HEAD manifest":
		g.getManifest(c)
	case "PUT manifest":
		g.putManifest(c)
	case "GET blob", "HEAD blob":
		g.getBlob(c)
	case "DELETE manifest", "DELETE blob":
		g.delete(c)
	case "GET tags":
		g.listTags(c)
	case "GET referrers":
		g.listReferrers(c)
	case "GET catalog":
		g.listRepositories(c)
	case "POST mount":
		g.mount(c)
	case "POST upload":
		g.startUpload(c)
	case "GET upload", "PATCH upload", "PUT upload", "DELETE upload":
		g.continueUpload(c)
	default:
		if c.Kind == KindOther {
			http.NotFound(c.w, c.r)
			return
		}
		c.fail(http.StatusMethodNotAllowed, "UNSUPPORTED", "the operation is unsupported")
	}
}

// WriteError replies with an error in the distribution API's form.
func WriteError(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string][]map[string]string{"errors": {{"code": code, "message": message}}})
}

func (c *call) fail(status int, code, message string) { WriteError(c.w, status, code, message) }

func (c *call) replyJSON(contentType string, v any) {
	c.w.Header().Set("Content-Type", contentType)
	_ = json.NewEncoder(c.w).Encode(v)
}

// url returns the absolute URL of a path in the call's repository.
func (c *call) url(path string) string {
	return "https://" + c.r.Host + "/v2/" + c.Repository + "/" + path
}
