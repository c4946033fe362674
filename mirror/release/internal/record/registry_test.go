package record_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// quirks are the ways in which real registries differ.
type quirks struct {
	immutableTags, noDelete, noTagDelete bool
	// cacheFor is how long a repository's tag list is served again, whatever is written or deleted.
	cacheFor time.Duration
}

// A memRegistry is a registry in memory. It lists referrers under the fallback tag, as distribution does.
type memRegistry struct {
	quirks

	mu        sync.Mutex
	blobs     map[payload.Ref][]byte
	manifests map[payload.Ref][]byte
	tags      map[payload.Ref]digest.Digest
	cache     map[payload.Repo]cachedList
}

type cachedList struct {
	tags  []string
	until time.Time
}

func newRegistry(q quirks) *memRegistry {
	return &memRegistry{
		quirks: q, blobs: map[payload.Ref][]byte{}, manifests: map[payload.Ref][]byte{},
		tags: map[payload.Ref]digest.Digest{}, cache: map[payload.Repo]cachedList{},
	}
}

func (r *memRegistry) client() *client { return &client{registry: r} }

func (r *memRegistry) tagsOf(repo payload.Repo) (tags []string) {
	for ref := range r.tags {
		if ref.Repo == repo {
			tags = append(tags, ref.Tag)
		}
	}
	slices.Sort(tags)
	return tags
}

func at(repo payload.Repo, d digest.Digest) payload.Ref { return payload.Ref{Repo: repo, Digest: d} }

// parts returns what a manifest refers to.
func parts(body []byte) (children, blobs []ocispec.Descriptor) {
	var m struct {
		Manifests, Layers []ocispec.Descriptor
		Config            *ocispec.Descriptor
	}
	if err := json.Unmarshal(body, &m); err != nil {
		panic(err)
	}
	if m.Config != nil {
		m.Layers = append(m.Layers, *m.Config)
	}
	return m.Manifests, m.Layers
}

// collectGarbage removes the manifests that no tag leads to. Nothing else may use the registry meanwhile.
func (r *memRegistry) collectGarbage() {
	reached := map[payload.Ref]bool{}
	var visit func(payload.Ref)
	visit = func(ref payload.Ref) {
		if body := r.manifests[ref]; body != nil && !reached[ref] {
			reached[ref] = true
			children, _ := parts(body)
			for _, child := range children {
				visit(at(ref.Repo, child.Digest))
			}
		}
	}
	for tag, d := range r.tags {
		visit(at(tag.Repo, d))
	}
	maps.DeleteFunc(r.manifests, func(ref payload.Ref, _ []byte) bool { return !reached[ref] })
}

// A request is a method, such as PUT or LIST, and what it is for.
type request struct {
	method string
	ref    payload.Ref
}

// A client is one run's connection to the registry.
type client struct {
	registry *memRegistry
	// noCache gets current tag lists, as no real client can.
	noCache bool
	// intercept, if set, is given each request. It may delay it, fail it, or call serve and then fail.
	intercept func(r request, serve func() error) error
}

func (c *client) do(ctx context.Context, method string, ref payload.Ref, handle func(*memRegistry) error) error {
	serve := func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.registry.mu.Lock()
		defer c.registry.mu.Unlock()
		return handle(c.registry)
	}
	if c.intercept != nil {
		return c.intercept(request{method, ref}, serve)
	}
	return serve()
}

func notFound(ref payload.Ref) error { return fmt.Errorf("%s: %w", ref, payload.ErrNotFound) }

func (c *client) Manifest(ctx context.Context, ref payload.Ref) (d ocispec.Descriptor, body []byte, err error) {
	err = c.do(ctx, "GET", ref, func(r *memRegistry) error {
		if ref.Digest == "" {
			ref.Digest = r.tags[ref]
		}
		if body = r.manifests[at(ref.Repo, ref.Digest)]; body == nil {
			return notFound(ref)
		}
		return nil
	})
	if err != nil {
		return d, nil, err
	}
	return describe(body), body, nil
}

func describe(manifest []byte) ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.FromBytes(manifest), Size: int64(len(manifest))}
	if bytes.Contains(manifest, []byte(ocispec.MediaTypeImageIndex)) {
		d.MediaType = ocispec.MediaTypeImageIndex
	}
	return d
}

func (c *client) Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	d, _, err := c.Manifest(ctx, ref)
	return d, err
}

func (c *client) PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	return c.do(ctx, "PUT", ref, func(r *memRegistry) error {
		children, blobs := parts(body)
		if slices.ContainsFunc(children, func(m ocispec.Descriptor) bool { return r.manifests[at(ref.Repo, m.Digest)] == nil }) ||
			slices.ContainsFunc(blobs, func(b ocispec.Descriptor) bool { return r.blobs[at(ref.Repo, b.Digest)] == nil }) {
			return fmt.Errorf("%s refers to something that is absent: %w", ref, payload.ErrRefused)
		}
		tag := payload.Ref{Repo: ref.Repo, Tag: ref.Tag}
		if present := r.tags[tag]; r.immutableTags && present != "" && present != d.Digest {
			return fmt.Errorf("%s is immutable: %w", ref, payload.ErrDenied)
		}
		if r.manifests[at(ref.Repo, d.Digest)] = body; ref.Tag != "" {
			r.tags[tag] = d.Digest
		}
		return nil
	})
}

func (c *client) Delete(ctx context.Context, ref payload.Ref) error {
	return c.do(ctx, "DELETE", ref, func(r *memRegistry) error {
		switch {
		case r.noDelete || (r.noTagDelete && ref.Tag != ""):
			return errors.ErrUnsupported
		case r.tags[ref] == "" && r.manifests[ref] == nil:
			return notFound(ref)
		}
		delete(r.manifests, ref)
		maps.DeleteFunc(r.tags, func(tag payload.Ref, d digest.Digest) bool { return tag == ref || at(tag.Repo, d) == ref })
		return nil
	})
}

func (c *client) Tags(ctx context.Context, repo payload.Repo) (tags []string, err error) {
	err = c.do(ctx, "LIST", payload.Ref{Repo: repo}, func(r *memRegistry) error {
		if tags = r.tagsOf(repo); c.noCache {
			return nil
		}
		if !time.Now().Before(r.cache[repo].until) {
			r.cache[repo] = cachedList{tags, time.Now().Add(r.cacheFor)}
		}
		if tags = slices.Clone(r.cache[repo].tags); len(tags) == 0 {
			return notFound(payload.Ref{Repo: repo})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tags, nil
}

// UncachedTags does not get past the cache, as behind a proxy that ignores the query.
func (c *client) UncachedTags(ctx context.Context, repo payload.Repo, _ string) ([]string, error) {
	return c.Tags(ctx, repo)
}

func (c *client) BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (body io.ReadCloser, err error) {
	err = c.do(ctx, "GET", at(repo, d.Digest), func(r *memRegistry) error {
		data := r.blobs[at(repo, d.Digest)]
		if data == nil {
			return notFound(at(repo, d.Digest))
		}
		body = io.NopCloser(bytes.NewReader(data[offset:]))
		return nil
	})
	return body, err
}

func (c *client) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	return c.BlobFrom(ctx, repo, d, 0)
}

func (c *client) HasBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (bool, error) {
	_, err := c.Blob(ctx, repo, d)
	if errors.Is(err, payload.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *client) PutBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, open mirror.Opener) error {
	body, err := open(ctx, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return c.do(ctx, "UPLOAD", at(repo, d.Digest), func(r *memRegistry) error {
		r.blobs[at(repo, digest.FromBytes(data))] = data
		return nil
	})
}

func referrersTag(repo payload.Repo, subject digest.Digest) payload.Ref {
	return payload.Ref{Repo: repo, Tag: "sha256-" + subject.Encoded()}
}

func (c *client) Referrers(ctx context.Context, repo payload.Repo, subject digest.Digest) ([]ocispec.Descriptor, error) {
	_, body, err := c.Manifest(ctx, referrersTag(repo, subject))
	if errors.Is(err, payload.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	referrers, _ := parts(body)
	return referrers, nil
}

func (c *client) PutReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []mirror.Referrer) error {
	listed, err := c.Referrers(ctx, repo, subject)
	if err != nil {
		return err
	}
	for _, r := range referrers {
		if err := c.PutManifest(ctx, at(repo, r.Descriptor.Digest), r.Descriptor, r.Body); err != nil {
			return err
		}
		listed = append(slices.DeleteFunc(listed, func(d ocispec.Descriptor) bool { return d.Digest == r.Descriptor.Digest }), r.Descriptor)
	}
	index := indexOf(listed...)
	return c.PutManifest(ctx, referrersTag(repo, subject), describe(index), index)
}

// A fault is what goes wrong with one of a run's requests.
type fault string

const (
	noFault     fault = ""
	killed      fault = "killed"      // this request and all later ones are never sent
	interrupted fault = "interrupted" // the run's context is cancelled
	unreachable fault = "unreachable" // this request alone is lost
	replyLost   fault = "reply lost"  // it is served, and the run gets an error
	refused     fault = "refused"     // it gets an error status
)

// A link is the network between a run and the registry. Use it in a synctest bubble, where delays cost no time.
type link struct {
	// latency is the usual delay of a request at most. Now and then one takes far longer.
	latency time.Duration
	// fault strikes once the link has carried that many requests, or that many deletions if onDeletion is set.
	fault      fault
	after      int
	onDeletion bool
	cancel     func()

	mu     sync.Mutex
	random *rand.Rand
	sent   int
}

func (l *link) delay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	delay := time.Duration(l.random.Int64N(int64(l.latency)))
	if l.random.IntN(8) == 0 {
		delay *= 50
	}
	return delay
}

// slow is an intercept function with delays and the fault.
func (l *link) slow(r request, serve func() error) error {
	time.Sleep(l.delay())
	return l.instant(r, serve)
}

// instant is an intercept function with the fault alone.
func (l *link) instant(r request, serve func() error) error {
	l.mu.Lock()
	n, counts := l.sent, !l.onDeletion || r.method == "DELETE"
	if counts {
		l.sent++
	}
	l.mu.Unlock()
	strikes := counts && n == l.after
	switch {
	case l.fault == killed && (strikes || n > l.after):
		return payload.ErrUnreachable
	case !strikes:
	case l.fault == interrupted:
		l.cancel()
	case l.fault == unreachable:
		return payload.ErrUnreachable
	case l.fault == replyLost:
		_ = serve()
		return payload.ErrUnreachable
	case l.fault == refused:
		return payload.ErrRefused
	}
	return serve()
}
