// Package registry is the pull side of the OCI distribution specification, over a fixed set of images.
package registry

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"regexp"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// An Opener returns a manifest or blob of the images.
type Opener func(ocispec.Descriptor) (io.ReadSeekCloser, error)

type handler struct {
	names names
	open  Opener
	log   *slog.Logger
}

// New returns the registry. It passes only the images' own descriptors to open, never anything from a request.
func New(images []payload.Image, placement *payload.Placement, open Opener, log *slog.Logger) http.Handler {
	return &handler{names: newNames(images, placement), open: open, log: log}
}

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers|tags)/([^/]+)$`)

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "this registry is read-only")
		return
	}
	switch parts := route.FindStringSubmatch(r.URL.Path); {
	case r.URL.Path == "/v2/" || r.URL.Path == "/v2":
		reply(w, http.StatusOK, "application/json", struct{}{})
	case r.URL.Path == "/v2/_catalog":
		h.serveCatalog(w, r)
	case parts == nil || (parts[2] == "tags" && parts[3] != "list"):
		refuse(w, http.StatusNotFound, "UNSUPPORTED", "no such endpoint")
	default:
		h.serveRepository(w, r, parts[1], parts[2], parts[3])
	}
}

func (h *handler) serveRepository(w http.ResponseWriter, r *http.Request, name, kind, reference string) {
	repo := h.names.find(name, r.URL.Query().Get("ns"))
	switch {
	case repo == nil:
		h.unknown(w, r, "NAME_UNKNOWN", "the media has no such repository")
	case kind == "manifests":
		h.serveManifest(w, r, repo, reference)
	case kind == "blobs":
		h.serveBlob(w, r, repo, reference)
	case kind == "referrers":
		serveReferrers(w, r, repo, reference)
	default:
		serveTags(w, r, repo, name)
	}
}

func (h *handler) unknown(w http.ResponseWriter, r *http.Request, code, message string) {
	h.log.Info("not on the media", "path", r.URL.EscapedPath(), "client", r.RemoteAddr)
	refuse(w, http.StatusNotFound, code, message)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	type detail struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	reply(w, status, "application/json", map[string][]detail{"errors": {{code, message}}})
}

func reply[T any](w http.ResponseWriter, status int, mediaType string, body T) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the client has gone.
}
