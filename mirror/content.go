package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// cacheBudget bounds the manifests and small blobs that wait in memory. Past it, they are read again.
const cacheBudget = 32 << 20

// A cache holds content that was made locally, or read once and is needed again.
type cache struct {
	made  map[digest.Digest][]byte
	large map[digest.Digest]io.ReaderAt
	// read is by repository, so that whether an image exists never depends on which was asked for first.
	read work.Table[payload.Ref, []byte]
	size atomic.Int64
}

func (c *cache) get(ref payload.Ref) ([]byte, bool) {
	if data, ok := c.made[ref.Digest]; ok {
		return data, true
	}
	return c.read.Get(ref)
}

func (c *cache) put(ref payload.Ref, data []byte) {
	if c.size.Add(int64(cap(data))) > cacheBudget {
		c.size.Add(-int64(cap(data)))
		return
	}
	c.read.Set(ref, data)
}

// body returns one of j's manifests from the cheapest place that has it.
func (r *run) body(ctx context.Context, j *job, d digest.Digest) ([]byte, error) {
	if body, ok := r.cache.get(j.at(d)); ok {
		return body, nil
	}
	body, err := r.fetchBody(ctx, j, d)
	if err != nil {
		return nil, err
	}
	if err := r.checkSize(d, int64(len(body))); err != nil {
		return nil, err
	}
	r.cache.put(j.at(d), body)
	return body, nil
}

func (r *run) fetchBody(ctx context.Context, j *job, d digest.Digest) ([]byte, error) {
	if !j.inMirror && r.mayHold(j) && d != j.fresh && !r.dst.lacks(j.repo, d) {
		// Whatever is wrong with the destination shows when it is written to.
		if body, err := r.dst.body(ctx, j.repo, d); err == nil {
			return body, nil
		}
	}
	_, body, err := j.from.manifest(ctx, j.at(d))
	if !errors.Is(err, payload.ErrNotFound) || !j.resolved || j.inMirror {
		return body, err
	}
	if body, ok := r.rebuildTrimmed(ctx, j, d); ok {
		return body, nil
	}
	// Media that holds only what is new leaves the rest to what an earlier import put in the mirror.
	for _, repo := range r.known.hints[d] {
		if body, err := r.dst.body(ctx, repo, d); err == nil {
			return body, nil
		}
	}
	return nil, err
}

// mayHold reports whether the destination is worth asking for j's content.
func (r *run) mayHold(j *job) bool {
	return r.dst != nil && (j.pin != "" || !r.dst.untagged(j.repo))
}

func (r *run) document(ctx context.Context, j *job, d digest.Digest) (*manifest.Document, error) {
	body, err := r.body(ctx, j, d)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(body)
}

// smallBlob returns a blob of j's that has to be understood: a configuration or a signature.
func (r *run) smallBlob(ctx context.Context, j *job, d ocispec.Descriptor) ([]byte, error) {
	if data, ok := r.cache.get(j.at(d.Digest)); ok {
		return data, nil
	}
	if err := r.checkSize(d.Digest, d.Size); err != nil {
		return nil, err
	}
	if !j.inMirror && r.mayHold(j) {
		if data, err := r.dst.readBlob(ctx, j.repo, d); err == nil {
			return data, nil
		}
	}
	data, err := j.from.readBlob(ctx, j.read.Repo, d)
	if err == nil {
		r.cache.put(j.at(d.Digest), data)
	}
	return data, err
}

func (r *run) checkSize(d digest.Digest, size int64) error {
	if size <= r.opts.Limits.ManifestSize {
		return nil
	}
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit,
		Message: fmt.Sprintf("%s is %d bytes, over the limit of %d for a manifest", d, size, r.opts.Limits.ManifestSize),
		Hint:    "raise the limit with --max-manifest-size",
	}
}

// node describes one of j's manifests, without fetching it if an earlier run did.
func (r *run) node(ctx context.Context, j *job, d digest.Digest) (payload.Manifest, error) {
	if m, ok := r.known.manifests[d]; ok {
		return m, r.checkSize(d, m.Size)
	}
	describe := func() (payload.Manifest, error) {
		doc, err := r.document(ctx, j, d)
		if err != nil {
			return payload.Manifest{}, err
		}
		return doc.Describe(d), nil
	}
	if j.inMirror {
		return describe() // The mirror changes during the run, so an earlier answer may not hold.
	}
	return r.nodes.Do(j.at(d), describe)
}

// tree returns root and all that it reaches, each once, level by level.
func (r *run) tree(ctx context.Context, j *job, root payload.Manifest) ([]payload.Manifest, error) {
	all := []payload.Manifest{root}
	seen := map[digest.Digest]bool{root.Digest: true}
	for level := all; len(level) > 0; {
		var children []digest.Digest
		for _, m := range level {
			for _, child := range m.Children {
				if !seen[child] {
					seen[child] = true
					children = append(children, child)
				}
			}
		}
		var err error
		level, err = work.Map(children, fanOut, func(d digest.Digest) (payload.Manifest, error) { return r.child(ctx, j, d) })
		if err != nil {
			return nil, err
		}
		all = append(all, level...)
	}
	return all, nil
}

// child is node for a manifest that an index lists.
func (r *run) child(ctx context.Context, j *job, d digest.Digest) (payload.Manifest, error) {
	m, err := r.node(ctx, j, d)
	if err == nil {
		return m, nil
	}
	err = fmt.Errorf("a manifest that its index lists, %s: %w", d, err)
	if errors.Is(err, payload.ErrNotFound) && !j.inMirror {
		err = hinted{err, "registries refuse an index that lacks a part: have it pushed again, or name it by tag and keep the platforms that it has with --platform"}
	}
	return m, err
}
