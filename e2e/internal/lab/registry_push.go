package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
)

type upload struct {
	repo repoName

	mu   sync.Mutex
	data bytes.Buffer
}

func (g *Registry) mount(c *call) {
	from := c.r.URL.Query().Get("from")
	b, ok := g.findBlob(repoName{c.Host, from}, digest.Digest(c.Reference))
	if !ok || !c.mayPull(from) {
		g.startUpload(c)
		return
	}
	g.commitBlob(c, b)
}

func (g *Registry) commitBlob(c *call, b Blob) {
	g.mu.Lock()
	g.storeBlob(c.repo, b)
	g.mu.Unlock()
	c.created("blobs", b.Digest)
}

func (c *call) created(collection string, d digest.Digest) {
	c.w.Header().Set("Location", c.url(collection+"/"+d.String()))
	c.w.Header().Set("Docker-Content-Digest", d.String())
	c.w.WriteHeader(http.StatusCreated)
}

// startUpload also takes a whole blob in one POST, as Quay and zot do.
func (g *Registry) startUpload(c *call) {
	id, u := rand.Text(), &upload{repo: c.repo}
	if c.r.URL.Query().Has("digest") {
		if c.receive(u) {
			g.finishUpload(c, u)
		}
		return
	}
	g.mu.Lock()
	g.uploads[id] = u
	g.mu.Unlock()
	c.uploadStatus(http.StatusAccepted, id, u)
}

// uploadStatus puts the offset in the Location's query, so that a client which
// drops the query or keeps an old Location is caught.
func (c *call) uploadStatus(status int, id string, u *upload) {
	c.w.Header().Set("Location", c.url(fmt.Sprintf("blobs/uploads/%s?_state=%d", id, u.data.Len())))
	c.w.Header().Set("Range", fmt.Sprintf("0-%d", max(0, u.data.Len()-1)))
	c.w.Header().Set("Docker-Upload-UUID", id)
	c.w.WriteHeader(status)
}

func (g *Registry) continueUpload(c *call) {
	id := c.Reference
	g.mu.Lock()
	u := g.uploads[id]
	g.mu.Unlock()
	if u == nil || u.repo != c.repo {
		c.fail(http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN", "blob upload unknown to registry")
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case c.Method == http.MethodGet:
		c.uploadStatus(http.StatusNoContent, id, u)
	case c.Method == http.MethodDelete:
		g.forgetUpload(id)
		c.w.WriteHeader(http.StatusNoContent)
	case !c.continuesAt(u.data.Len()):
		c.fail(http.StatusRequestedRangeNotSatisfiable, "BLOB_UPLOAD_INVALID", fmt.Sprintf("the upload is at offset %d", u.data.Len()))
	case !c.receive(u):
	case c.Method == http.MethodPatch:
		c.uploadStatus(http.StatusAccepted, id, u)
	default:
		g.forgetUpload(id)
		g.finishUpload(c, u)
	}
}

func (c *call) continuesAt(offset int) bool {
	want := strconv.Itoa(offset)
	first, _, ranged := strings.Cut(c.Header.Get("Content-Range"), "-")
	return c.r.URL.Query().Get("_state") == want && (!ranged || first == want)
}

// receive appends the body to the upload. What arrived before a cut stays.
func (c *call) receive(u *upload) bool {
	_, err := u.data.ReadFrom(c.r.Body)
	if err != nil {
		c.fail(http.StatusBadRequest, "BLOB_UPLOAD_INVALID", err.Error())
	}
	return err == nil
}

func (g *Registry) forgetUpload(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.uploads, id)
}

func (g *Registry) finishUpload(c *call, u *upload) {
	b := NewBlob("application/octet-stream", u.data.Bytes())
	b.Digest = digest.Digest(c.r.URL.Query().Get("digest"))
	if !hasDigest(u.data.Bytes(), b.Digest) {
		c.fail(http.StatusBadRequest, "DIGEST_INVALID", "provided digest did not match uploaded content")
		return
	}
	g.commitBlob(c, b)
}

func hasDigest(data []byte, d digest.Digest) bool {
	return d.Validate() == nil && d.Algorithm().FromBytes(data) == d
}

func (g *Registry) putManifest(c *call) {
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		c.fail(http.StatusBadRequest, "MANIFEST_INVALID", err.Error())
		return
	}
	m := RawManifest(c.Header.Get("Content-Type"), body)
	tagged := validTag.MatchString(c.Reference)
	if !tagged {
		m.Digest = digest.Digest(c.Reference)
	}
	l, err := parseLinks(body)
	switch {
	case !hasDigest(body, m.Digest):
		c.fail(http.StatusBadRequest, "DIGEST_INVALID", "the reference is neither a tag nor the manifest's digest")
		return
	case err != nil || m.MediaType == "" || (l.MediaType != "" && l.MediaType != m.MediaType):
		c.fail(http.StatusBadRequest, "MANIFEST_INVALID", "the manifest is not JSON of the type in Content-Type")
		return
	}
	if absent := g.firstAbsent(c.repo, l); absent != "" {
		c.fail(http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN", "blob unknown to registry: "+absent.String())
		return
	}
	g.mu.Lock()
	g.store(c.repo, m)
	if tagged {
		g.repos[c.repo].tags[c.Reference] = m.Digest
	}
	g.mu.Unlock()
	if l.Subject != nil && !c.opts.NoReferrers {
		c.w.Header().Set("OCI-Subject", l.Subject.Digest.String())
	}
	c.created("manifests", m.Digest)
}

// firstAbsent returns a blob or child of a manifest that the repository lacks.
func (g *Registry) firstAbsent(name repoName, l links) digest.Digest {
	for _, b := range l.blobs() {
		if _, ok := g.findBlob(name, b.Digest); !ok {
			return b.Digest
		}
	}
	for _, child := range l.Manifests {
		var ok bool
		g.read(name, func(repo *repository) { _, ok = repo.manifests[child.Digest] })
		if !ok {
			return child.Digest
		}
	}
	return ""
}

func (g *Registry) delete(c *call) {
	switch {
	case c.opts.NoDelete:
		c.fail(http.StatusMethodNotAllowed, "UNSUPPORTED", "the operation is unsupported")
	case c.Kind == KindManifest && !g.removeManifest(c.repo, c.Reference):
		c.fail(http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
	case c.Kind == KindBlob && !g.removeBlob(c.repo, digest.Digest(c.Reference)):
		c.fail(http.StatusNotFound, "BLOB_UNKNOWN", "blob unknown to registry")
	default:
		c.w.WriteHeader(http.StatusAccepted)
	}
}
