package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrNotFound is an [Inspector]'s error for what a registry does not have.
var ErrNotFound = errors.New("not found")

// An Inspector reads a registry through the distribution API, sharing no code
// with relmirror. It goes past authentication, middleware and the log, and
// works on a stopped server. References include a host, which a [Mirror] ignores.
type Inspector struct{ handler http.Handler }

// Manifest returns the manifest that ref names, without blobs or children.
func (in Inspector) Manifest(ref string) (Manifest, error) {
	n, err := parseName(ref)
	if err != nil {
		return Manifest{}, err
	}
	return in.manifest(n.repoName, n.version())
}

// Digest returns the digest that ref names, or "" if it cannot be read.
func (in Inspector) Digest(ref string) digest.Digest {
	m, _ := in.Manifest(ref)
	return m.Digest
}

// Blob returns the content of repository@digest.
func (in Inspector) Blob(ref string) ([]byte, error) {
	n, err := parseName(ref)
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	_, err = in.get(n.repoName, "blobs/"+n.version(), &body)
	return body.Bytes(), err
}

// TopLayer returns ref's repository and its image's last layer; for an index,
// that of the first child.
func (in Inspector) TopLayer(ref string) (repository string, layer digest.Digest, err error) {
	m, err := in.Manifest(ref)
	if err != nil {
		return "", "", err
	}
	n := must(parseName(ref))
	repository = n.host + "/" + n.path
	switch l, err := parseLinks(m.Body); {
	case err != nil:
		return "", "", err
	case len(l.Manifests) > 0:
		return in.TopLayer(repository + "@" + l.Manifests[0].Digest.String())
	case len(l.Layers) == 0:
		return "", "", fmt.Errorf("%s has no layer", ref)
	default:
		return repository, l.Layers[len(l.Layers)-1].Digest, nil
	}
}

// Whole checks that an image can be pulled from its repository: it hashes the
// manifest, every child and every blob. It returns the digest that ref names;
// for name:tag@digest, the tag must name that digest too.
func (in Inspector) Whole(ref string) (digest.Digest, error) {
	return in.whole(ref, map[digest.Digest]bool{})
}

// AllWhole is [Inspector.Whole] for many images. It hashes a shared blob once,
// and asks the other repositories only whether they have it.
func (in Inspector) AllWhole(refs ...string) error {
	hashed := map[digest.Digest]bool{}
	var errs []error
	for _, ref := range refs {
		_, err := in.whole(ref, hashed)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (in Inspector) whole(ref string, hashed map[digest.Digest]bool) (digest.Digest, error) {
	n, err := parseName(ref)
	if err != nil {
		return "", err
	}
	version := n.tag
	if version == "" {
		version = n.digest.String()
	}
	d, err := in.checkManifest(n.repoName, version, hashed)
	if err == nil && n.digest != "" && d != n.digest {
		err = fmt.Errorf("the tag names %s", d)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", ref, err)
	}
	return d, nil
}

func (in Inspector) checkManifest(repo repoName, version string, hashed map[digest.Digest]bool) (digest.Digest, error) {
	m, err := in.manifest(repo, version)
	if err != nil {
		return "", err
	}
	l, err := parseLinks(m.Body)
	if err != nil {
		return "", fmt.Errorf("manifest %s: %w", version, err)
	}
	for _, child := range l.Manifests {
		if _, err := in.checkManifest(repo, child.Digest.String(), hashed); err != nil {
			return "", err
		}
	}
	for _, b := range l.blobs() {
		if err := in.checkBlob(repo, b, hashed); err != nil {
			return "", err
		}
	}
	return m.Digest, nil
}

func (in Inspector) checkBlob(repo repoName, b v1.Descriptor, hashed map[digest.Digest]bool) error {
	path := "blobs/" + b.Digest.String()
	if hashed[b.Digest] {
		_, err := in.do(newAPIRequest(http.MethodHead, repo, path, nil), io.Discard)
		return err
	}
	if err := b.Digest.Validate(); err != nil {
		return fmt.Errorf("blob %s: %w", b.Digest, err)
	}
	verifier := b.Digest.Verifier()
	if _, err := in.get(repo, path, verifier); err != nil {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("blob %s is damaged", b.Digest)
	}
	hashed[b.Digest] = true
	return nil
}

func (in Inspector) manifest(repo repoName, version string) (Manifest, error) {
	var body bytes.Buffer
	header, err := in.get(repo, "manifests/"+version, &body)
	if err != nil {
		return Manifest{}, err
	}
	m := RawManifest(header.Get("Content-Type"), body.Bytes())
	m.Digest = digest.Digest(header.Get("Docker-Content-Digest"))
	if !hasDigest(m.Body, m.Digest) || (!validTag.MatchString(version) && version != m.Digest.String()) {
		return Manifest{}, fmt.Errorf("manifest %s is damaged", version)
	}
	return m, nil
}

// Tags returns a repository's tags in order; none if it does not exist.
func (in Inspector) Tags(repository string) ([]string, error) {
	n, err := parseName(repository)
	if err != nil {
		return nil, err
	}
	var tags []string
	for path := "tags/list"; ; {
		var body bytes.Buffer
		header, err := in.get(n.repoName, path, &body)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		var page tagList
		if err == nil {
			err = json.Unmarshal(body.Bytes(), &page)
		}
		if err != nil {
			return nil, err
		}
		tags = append(tags, page.Tags...)
		if header.Get("Link") == "" {
			slices.Sort(tags)
			return tags, nil
		}
		path = "tags/list?n=100&last=" + tags[len(tags)-1]
	}
}

func newAPIRequest(method string, repo repoName, path string, body io.Reader) *http.Request {
	r := httptest.NewRequest(method, "http://"+repo.host+"/v2/"+repo.path+"/"+path, body)
	r.Header.Set("Accept", strings.Join(manifestTypes, ","))
	return r
}

func (in Inspector) get(repo repoName, path string, body io.Writer) (http.Header, error) {
	return in.do(newAPIRequest(http.MethodGet, repo, path, nil), body)
}

// do serves r and streams the reply's body to body.
func (in Inspector) do(r *http.Request, body io.Writer) (http.Header, error) {
	reply := &streamedReply{Writer: body, header: http.Header{}, status: http.StatusOK}
	in.handler.ServeHTTP(reply, r)
	switch {
	case reply.status == http.StatusNotFound:
		return nil, fmt.Errorf("%s: %w", r.URL.Path, ErrNotFound)
	case reply.status >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s %s: status %d", r.Method, r.URL.Path, reply.status)
	}
	return reply.header, nil
}

type streamedReply struct {
	io.Writer
	header http.Header
	status int
}

func (r *streamedReply) Header() http.Header    { return r.header }
func (r *streamedReply) WriteHeader(status int) { r.status = status }
