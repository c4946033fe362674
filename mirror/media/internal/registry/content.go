package registry

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func (h *handler) serveManifest(w http.ResponseWriter, r *http.Request, repo *repository, reference string) {
	d, ok := repo.manifests[cmp.Or(repo.tags[reference], digest.Digest(reference))]
	switch {
	case ok:
		h.serveContent(w, r, d, d.MediaType)
	case strings.Contains(reference, ":") && digest.Digest(reference).Validate() != nil:
		refuse(w, http.StatusBadRequest, "DIGEST_INVALID", "not a digest")
	default:
		h.unknown(w, r, "MANIFEST_UNKNOWN", "the media has no such manifest")
	}
}

func (h *handler) serveBlob(w http.ResponseWriter, r *http.Request, repo *repository, reference string) {
	d, ok := repo.blobs[digest.Digest(reference)]
	switch {
	case ok:
		h.serveContent(w, r, d, "application/octet-stream")
	case digest.Digest(reference).Validate() != nil:
		refuse(w, http.StatusBadRequest, "DIGEST_INVALID", "not a digest")
	default:
		h.unknown(w, r, "BLOB_UNKNOWN", "the media has no such blob")
	}
}

// serveContent answers HEAD, GET, ranges and conditions. Damage found on the way cuts the response short.
func (h *handler) serveContent(w http.ResponseWriter, r *http.Request, d ocispec.Descriptor, mediaType string) {
	content, err := h.open(d)
	if err != nil {
		h.log.Error(err.Error())
		refuse(w, http.StatusInternalServerError, "UNKNOWN", "the media is damaged; the server's log names the file")
		return
	}
	defer content.Close()
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", d.Digest.String())
	w.Header().Set("Etag", `"`+d.Digest.String()+`"`)
	// Several ranges at once would be read by a goroutine that outlives the request. No client asks for them.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range")
	}
	watched := &watchedReader{ReadSeeker: content}
	http.ServeContent(w, r, "", time.Time{}, watched)
	if watched.err != nil {
		h.log.Error(watched.err.Error())
		panic(http.ErrAbortHandler)
	}
}

// A watchedReader keeps the read error that [http.ServeContent] drops.
type watchedReader struct {
	io.ReadSeeker
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.ReadSeeker.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
