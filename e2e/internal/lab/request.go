package lab

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// A Kind is what a request is for.
type Kind string

// The kinds of request.
const (
	KindPing      Kind = "ping"
	KindToken     Kind = "token"
	KindManifest  Kind = "manifest"
	KindBlob      Kind = "blob"   // asked of the registry, which may redirect
	KindCDN       Kind = "cdn"    // asked of the host that blobs are redirected to
	KindUpload    Kind = "upload" // any step of an upload
	KindMount     Kind = "mount"  // a POST that asks for a mount, granted or not
	KindTags      Kind = "tags"
	KindReferrers Kind = "referrers"
	KindCatalog   Kind = "catalog"
	KindOther     Kind = "other"
)

// A Request is an entry of a server's log.
type Request struct {
	Method string
	// Host has no :443, and is docker.io for all of Docker Hub's names.
	Host string
	// URI is the path and query.
	URI  string
	Kind Kind
	// Repository has no host. Reference is a tag, a digest or an upload's id.
	Repository, Reference string
	// Proto is HTTP/1.1 or HTTP/2.0.
	Proto  string
	Header http.Header

	// Status is 0 until the reply has begun.
	Status int
	// Sent and Received count the bytes of the reply's and the request's body.
	Sent, Received int64
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s%s %d", r.Method, r.Host, r.URI, r.Status)
}

// IsWrite reports whether the request asks a registry to change.
func (r Request) IsWrite() bool {
	return r.Kind != KindToken && r.Method != http.MethodGet && r.Method != http.MethodHead
}

var (
	apiPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs/uploads|blobs|tags|referrers)/([^/]*)$`)
	apiKind = map[string]Kind{
		"manifests": KindManifest, "blobs/uploads": KindUpload, "blobs": KindBlob,
		"tags": KindTags, "referrers": KindReferrers,
	}
)

const (
	tokenPath = "/token"
	cdnPath   = "/cdn/"
)

// Classify says what r is for.
func Classify(r *http.Request) Request {
	req := Request{
		Method: r.Method, Host: canonicalHost(r.Host), URI: r.URL.RequestURI(),
		Kind: KindOther, Proto: r.Proto, Header: r.Header,
	}
	switch path := r.URL.Path; {
	case path == "/v2/" || path == "/v2":
		req.Kind = KindPing
	case path == "/v2/_catalog":
		req.Kind = KindCatalog
	case path == tokenPath:
		req.Kind = KindToken
	case strings.HasPrefix(path, cdnPath):
		req.Kind, req.Reference = KindCDN, strings.TrimPrefix(path, cdnPath)
	default:
		if m := apiPath.FindStringSubmatch(path); m != nil {
			req.Repository, req.Kind, req.Reference = m[1], apiKind[m[2]], m[3]
		}
	}
	if req.Kind == KindUpload && r.Method == http.MethodPost && r.URL.Query().Has("mount") {
		req.Kind, req.Reference = KindMount, r.URL.Query().Get("mount")
	}
	return req
}
