package lab

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// A Quirk is a lasting way in which some real registry differs from the fake.
type Quirk struct {
	When Match
	Does Fault
}

// Adopt gives the server a quirk. The result counts the requests that met it.
func (s *Server) Adopt(q Quirk) *atomic.Int64 { return s.Inject(q.When, q.Does) }

// WithoutHeader drops a field from replies, as proxies do with Docker-Content-Digest.
func WithoutHeader(name string, kinds ...Kind) Quirk {
	return Quirk{Is("", kinds...), EditReply(func(reply *httptest.ResponseRecorder) { reply.Header().Del(name) })}
}

// NoRange sends whole blobs whatever is asked for.
func NoRange() Quirk {
	return Quirk{
		func(r Request) bool { return r.Header.Get("Range") != "" },
		EditRequest(func(r *http.Request) { r.Header.Del("Range") }),
	}
}

// NoMount opens an upload in place of any mount, as Artifactory does.
func NoMount() Quirk {
	return Quirk{Is("", KindMount), EditRequest(func(r *http.Request) { r.URL.RawQuery = "" })}
}

// Locations rewrites each Location, to a relative one for instance.
func Locations(rewrite func(*url.URL), kinds ...Kind) Quirk {
	return Quirk{Is("", kinds...), EditReply(func(reply *httptest.ResponseRecorder) {
		if location := reply.Header().Get("Location"); location != "" {
			u := must(url.Parse(location))
			rewrite(u)
			reply.Header().Set("Location", u.String())
		}
	})}
}

// Redirects sends what is asked of one host to the same path of another, as
// registry.k8s.io does. It answers its ping itself, with no challenge.
func Redirects(from, to string) Quirk {
	return Quirk{
		func(r Request) bool { return r.Host == canonicalHost(from) },
		func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if Classify(r).Kind != KindPing {
				http.Redirect(w, r, "https://"+to+r.URL.RequestURI(), http.StatusTemporaryRedirect)
			}
		},
	}
}

// OneScope makes the token server read only the first scope.
func OneScope() Quirk {
	return Quirk{Is("", KindToken), EditRequest(func(r *http.Request) {
		query := r.URL.Query()
		query["scope"] = query["scope"][:min(1, len(query["scope"]))]
		r.URL.RawQuery = query.Encode()
	})}
}

// RefusesBatches makes the token server turn down several scopes at once.
func RefusesBatches(status int) Quirk {
	return Quirk{
		func(r Request) bool { return r.Kind == KindToken && strings.Count(r.URI, "scope=") > 1 },
		Refuse(status, "DENIED"),
	}
}

// BasicOnBadToken answers a rejected token with a Basic challenge, as Harbor does.
func BasicOnBadToken() Quirk {
	return Quirk{
		func(r Request) bool { return strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") },
		EditReply(func(reply *httptest.ResponseRecorder) {
			if reply.Code == http.StatusUnauthorized {
				reply.Header().Set("WWW-Authenticate", `Basic realm="harbor"`)
			}
		}),
	}
}

// Status changes one status to another: ECR's 201 for a chunk, Artifactory's 403 for what is absent.
func Status(when Match, from, to int) Quirk {
	return Quirk{when, EditReply(func(reply *httptest.ResponseRecorder) {
		if reply.Code == from {
			reply.Code = to
		}
	})}
}

// BodyLimit refuses steps of an upload that carry more than limit bytes: with 416
// at GHCR, with 413 behind nginx.
func BodyLimit(limit int64, status int) Quirk {
	return Quirk{Is("", KindUpload), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.ContentLength > limit {
			WriteError(w, status, "SIZE_INVALID", "the request is too large")
			return
		}
		next.ServeHTTP(w, r)
	}}
}

// ImmutableTags refuses every PUT to a tag but the first, even of the same
// manifest: with 412 at Harbor, with 400 at Nexus.
func ImmutableTags(status int, code string) Quirk {
	var written sync.Map
	return Quirk{
		func(r Request) bool { return Is(http.MethodPut, KindManifest)(r) && validTag.MatchString(r.Reference) },
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if _, again := written.LoadOrStore(r.URL.Path, true); again {
				WriteError(w, status, code, "the tag is immutable")
				return
			}
			next.ServeHTTP(w, r)
		},
	}
}

// OCIOnly refuses Docker's media types, as zot does by default.
func OCIOnly() Quirk {
	return Quirk{
		func(r Request) bool {
			return Is(http.MethodPut, KindManifest)(r) && strings.Contains(r.Header.Get("Content-Type"), "vnd.docker.")
		},
		Refuse(http.StatusUnsupportedMediaType, "MANIFEST_INVALID"),
	}
}

// MaxDepth refuses repositories whose path has more parts.
func MaxDepth(parts int) Quirk {
	return Quirk{
		func(r Request) bool { return strings.Count(r.Repository, "/") >= parts },
		Refuse(http.StatusBadRequest, "NAME_INVALID"),
	}
}

// HeadFindsNothing answers 404 to every HEAD of a manifest, as Nexus can.
func HeadFindsNothing() Quirk {
	return Quirk{Is(http.MethodHead, KindManifest), Refuse(http.StatusNotFound, "MANIFEST_UNKNOWN")}
}

// DeniesDepth answers 401 for repositories whose path has more parts, as GitLab does.
func DeniesDepth(parts int) Quirk {
	return Quirk{MaxDepth(parts).When, Refuse(http.StatusUnauthorized, "UNAUTHORIZED")}
}

// KnownTypesOnly refuses a manifest whose artifact type, config or layers have a media type that is not an image's,
// as GitLab and Quay up to 3.11 do.
func KnownTypesOnly() Quirk {
	return Quirk{Is(http.MethodPut, KindManifest), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body := must(io.ReadAll(r.Body))
		l := must(parseLinks(body))
		unknown := func(d v1.Descriptor) bool { return !strings.HasPrefix(d.MediaType, "application/vnd.oci.image.") }
		if l.ArtifactType != "" || slices.ContainsFunc(l.blobs(), unknown) {
			WriteError(w, http.StatusBadRequest, "MANIFEST_INVALID", "unknown media type")
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	}}
}

var digestAsTag = regexp.MustCompile(`/manifests/sha256-([0-9a-f]{64})$`)

// TagsAsDigests reads the tag sha256-HEX as the digest sha256:HEX, as GitLab does.
func TagsAsDigests() Quirk {
	return Quirk{
		func(r Request) bool { return digestAsTag.MatchString(r.URI) },
		EditRequest(func(r *http.Request) {
			r.URL.Path = digestAsTag.ReplaceAllString(r.URL.Path, "/manifests/sha256:$1")
			r.RequestURI = r.URL.Path
		}),
	}
}

// KeepsTaggedManifests refuses to delete a manifest of registry that has a tag, as Artifact Registry does.
func KeepsTaggedManifests(registry Inspector) Quirk {
	return Quirk{
		func(r Request) bool {
			if !Is(http.MethodDelete, KindManifest)(r) {
				return false
			}
			repo := r.Host + "/" + r.Repository
			return slices.ContainsFunc(must(registry.Tags(repo)), func(tag string) bool { return registry.Digest(repo+":"+tag).String() == r.Reference })
		},
		Refuse(http.StatusBadRequest, "GOOGLE_MANIFEST_DANGLING_TAG"),
	}
}

// Crane serves go-containerregistry's registry, the one of `crane registry serve`, as mirror.test. It keeps the tags of a
// manifest that is deleted.
func (l *Lab) Crane() (*Server, Inspector) {
	handler := registry.New(registry.Logger(silent))
	return must(l.Serve("mirror.test", handler)), Inspector{handler}
}
