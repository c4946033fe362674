package lab

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// read calls f with the named repository locked, and reports whether it exists.
func (g *Registry) read(name repoName, f func(*repository)) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	repo, ok := g.repos[name]
	if ok {
		f(repo)
	}
	return ok
}

func (c *call) failUnknownRepository() {
	c.fail(http.StatusNotFound, "NAME_UNKNOWN", "repository name not known to registry")
}

func (g *Registry) getManifest(c *call) {
	var m Manifest
	known := g.read(c.repo, func(repo *repository) {
		m = repo.manifests[cmp.Or(repo.tags[c.Reference], digest.Digest(c.Reference))]
	})
	switch {
	case !known:
		c.failUnknownRepository()
	case m.Digest == "":
		c.fail(http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
	case !accepts(c.Header, m.MediaType):
		c.fail(http.StatusNotFound, "MANIFEST_UNKNOWN", "the Accept header does not include "+m.MediaType)
	default:
		c.w.Header().Set("Content-Type", m.MediaType)
		c.w.Header().Set("Content-Length", strconv.Itoa(len(m.Body)))
		c.w.Header().Set("Docker-Content-Digest", m.Digest.String())
		_, _ = c.w.Write(m.Body)
	}
}

// accepts applies distribution's rule: the four current formats go only to a
// client that asks for them, and older ones to anyone.
func accepts(header http.Header, mediaType string) bool {
	accept := strings.Join(header.Values("Accept"), ",")
	return !slices.Contains(manifestTypes, mediaType) || strings.Contains(accept, mediaType) || strings.Contains(accept, "*/*")
}

var manifestTypes = []string{v1.MediaTypeImageManifest, v1.MediaTypeImageIndex, DockerManifest, DockerManifestList}

func (g *Registry) findBlob(name repoName, d digest.Digest) (b Blob, ok bool) {
	g.read(name, func(repo *repository) { b, ok = repo.blobs[d] })
	return b, ok
}

func (g *Registry) getBlob(c *call) {
	b, ok := g.findBlob(c.repo, digest.Digest(c.Reference))
	if !ok {
		c.fail(http.StatusNotFound, "BLOB_UNKNOWN", "blob unknown to registry")
		return
	}
	c.w.Header().Set("Docker-Content-Digest", c.Reference)
	if c.opts.NoRedirect || c.Method == http.MethodHead {
		c.serveBlob(b)
		return
	}
	expires := time.Now().Add(cmp.Or(c.opts.URLLifetime, 10*time.Minute)).UnixMilli()
	c.w.Header().Set("Location", fmt.Sprintf("https://%s%s%s?expires=%d&signature=%s",
		g.CDNHost, cdnPath, c.Reference, expires, g.sign(c.Reference, expires)))
	c.w.WriteHeader(http.StatusTemporaryRedirect)
}

func (g *Registry) sign(blob string, expires int64) string {
	mac := hmac.New(sha256.New, g.urlKey)
	fmt.Fprint(mac, blob, " ", expires)
	return hex.EncodeToString(mac.Sum(nil))
}

// serveCDN behaves like S3, which refuses credentials beside a signed URL.
func (g *Registry) serveCDN(c *call) {
	query := c.r.URL.Query()
	expires, _ := strconv.ParseInt(query.Get("expires"), 10, 64)
	switch {
	case c.Header.Get("Authorization") != "":
		http.Error(c.w, "only one auth mechanism allowed", http.StatusBadRequest)
	case query.Get("signature") != g.sign(c.Reference, expires):
		http.Error(c.w, "signature does not match", http.StatusForbidden)
	case time.Now().UnixMilli() > expires:
		http.Error(c.w, "request has expired", http.StatusForbidden)
	default:
		g.mu.Lock()
		b := g.content[digest.Digest(c.Reference)]
		g.mu.Unlock()
		c.serveBlob(b)
	}
}

func (c *call) serveBlob(b Blob) {
	c.w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(c.w, c.r, "", time.Time{}, b.Open())
}

func (g *Registry) listTags(c *call) {
	var tags []string
	if !g.read(c.repo, func(repo *repository) { tags = slices.Collect(maps.Keys(repo.tags)) }) {
		c.failUnknownRepository()
		return
	}
	c.replyJSON("application/json", tagList{c.Repository, c.page(tags)})
}

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type catalog struct {
	Repositories []string `json:"repositories"`
}

func (g *Registry) listRepositories(c *call) {
	var paths []string
	g.mu.Lock()
	for name := range g.repos {
		if name.host == c.Host {
			paths = append(paths, name.path)
		}
	}
	g.mu.Unlock()
	c.replyJSON("application/json", catalog{c.page(paths)})
}

func (g *Registry) listReferrers(c *call) {
	if c.opts.NoReferrers {
		http.NotFound(c.w, c.r)
		return
	}
	found := map[string]v1.Descriptor{}
	g.read(c.repo, func(repo *repository) {
		for _, d := range repo.referrers[digest.Digest(c.Reference)] {
			if m, ok := repo.manifests[d]; ok {
				found[d.String()] = describeReferrer(m)
			}
		}
	})
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: []v1.Descriptor{}}
	for _, d := range c.page(slices.Collect(maps.Keys(found))) {
		index.Manifests = append(index.Manifests, found[d])
	}
	c.replyJSON(v1.MediaTypeImageIndex, index)
}

func describeReferrer(m Manifest) v1.Descriptor {
	l := must(parseLinks(m.Body))
	if l.ArtifactType == "" && l.Config != nil {
		l.ArtifactType = l.Config.MediaType
	}
	return v1.Descriptor{MediaType: m.MediaType, Digest: m.Digest, Size: m.Size, ArtifactType: l.ArtifactType, Annotations: l.Annotations}
}

// page returns the names that the call's n and last ask for, and sets the Link
// header if more follow.
func (c *call) page(names []string) []string {
	query := c.r.URL.Query()
	last := query.Get("last")
	names = slices.DeleteFunc(names, func(name string) bool { return name <= last })
	slices.Sort(names)
	size := cmp.Or(c.opts.PageSize, len(names))
	if n, err := strconv.Atoi(query.Get("n")); err == nil && n > 0 {
		size = min(size, n)
	}
	if size >= len(names) {
		return append([]string{}, names...)
	}
	query.Set("last", names[size-1])
	c.w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, c.r.URL.Path, query.Encode()))
	return names[:size]
}
