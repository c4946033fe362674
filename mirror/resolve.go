package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// Resolve pins each image to a digest and describes its content, without copying.
//
// An image with no Digest is looked up by its name. One with a Digest and no Manifests is pinned to that
// upstream digest, and its tag is never asked for. One with Manifests is taken as it is.
func Resolve(ctx context.Context, src Source, images []payload.Image, opts Options) (*Result, error) {
	r, err := newResolver(src, opts)
	if err != nil {
		return nil, err
	}
	var progress meter
	defer progress.report(images, opts.Progress)()
	items := make([]*item, len(images))
	for i, img := range images {
		items[i] = r.newItem(img)
	}
	r.src.prepare(ctx, distinct(lists.Filter(items, func(it *item) bool { return len(it.image.Manifests) == 0 && it.artifact == nil }), (*item).sourceRepo), false)
	eachByHost(items, r.src.lookups, func(it *item) {
		if it.fail(r.resolve(ctx, it)); it.ok() {
			it.fail(r.addAttachments(ctx, it))
		}
		progress.resolved.Add(1)
		progress.done.Add(1)
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result := &Result{Images: make([]payload.Image, 0, len(items))}
	for _, it := range items {
		result.add(it, 0)
	}
	result.Problems = result.Problems.Sorted()
	return result, nil
}

// A resolver turns the names of images into digests and descriptions of their manifests. It writes nothing.
type resolver struct {
	src       *endpoint
	content   *contentReader
	known     *known
	artifacts map[payload.Ref]*payload.Artifact
	platforms manifest.Selection
	// policy is nil if no signature is checked.
	policy func(payload.Image) (*Signers, error)
	// stored and noAttachments are as in [Options].
	stored, noAttachments bool

	// attached remembers what the source lists for each subject.
	attached work.Memo[payload.Ref, []attachmentRoot]
}

func newResolver(src Source, opts Options) (*resolver, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	platforms, err := manifest.Select(opts.Platforms)
	if err != nil {
		return nil, badOption(err.Error(), "write --platform OS/ARCH[/VARIANT], such as linux/amd64")
	}
	r := &resolver{
		src:     newEndpoint(src, sourceSide, jobsOrDefault(opts.Jobs)),
		content: newContentReader(opts.Artifacts, opts.Limits.OrDefault().ManifestSize),
		known:   newKnown(opts.Known), artifacts: map[payload.Ref]*payload.Artifact{},
		platforms: platforms, policy: opts.policy(), stored: opts.Stored, noAttachments: opts.NoAttachments,
	}
	for _, a := range opts.Artifacts {
		r.artifacts[a.Source] = &a
	}
	return r, nil
}

func (r *resolver) newItem(img payload.Image) *item {
	it := &item{image: img, from: r.src, read: cmp.Or(img.From, img.Source), artifact: r.artifacts[img.Source], outcome: OutcomeSkipped}
	if r.stored {
		it.read = img.Source
	}
	it.pin = cmp.Or(img.Source.Digest, img.UpstreamDigest, img.Digest, it.read.Digest)
	it.findAttachments = len(img.Manifests) == 0 && it.artifact == nil && !r.noAttachments
	return it
}

// resolve gives an item's image its digest and manifests, unless it has them, and checks its signature.
func (r *resolver) resolve(ctx context.Context, it *item) error {
	if len(it.image.Manifests) == 0 {
		root, upstream, err := r.root(ctx, it)
		if err != nil {
			return lookupError{err}
		}
		manifests, err := r.tree(ctx, it, root)
		if err != nil {
			return err
		}
		it.image.Digest, it.image.Manifests, it.image.UpstreamDigest = root.Digest, manifests, ""
		if upstream != root.Digest {
			it.image.UpstreamDigest = upstream
		}
	}
	it.resolved = true
	return r.checkSignature(ctx, it)
}

// root returns the manifest that an item's name stands for, and the digest that it was made from or has upstream.
func (r *resolver) root(ctx context.Context, it *item) (root payload.Manifest, upstream digest.Digest, err error) {
	if it.artifact != nil {
		root, err = r.describe(ctx, it, it.artifact.Root.Digest)
		return root, it.artifact.UpstreamDigest, err
	}
	switch upstream, err = r.upstreamDigest(ctx, it); {
	case err != nil:
	case r.mayTrim(it):
		root, err = r.trim(ctx, it, upstream)
	default:
		root, err = r.describe(ctx, it, upstream)
	}
	return root, upstream, err
}

func (r *resolver) upstreamDigest(ctx context.Context, it *item) (digest.Digest, error) {
	if it.pin != "" {
		return it.pin, r.confirmPin(ctx, it)
	}
	ref := payload.Ref{Repo: it.read.Repo, Tag: it.read.Tag}
	if r.headMaySuffice(it) {
		d, err := it.from.head(ctx, ref)
		return d.Digest, err
	}
	d, body, err := it.from.manifest(ctx, ref)
	if err != nil {
		return "", err
	}
	return d.Digest, r.content.remember(it.at(d.Digest), body)
}

// headMaySuffice reports whether to ask for a tag's digest before its manifest, which may then not be needed. A new tag
// mostly has a new manifest, so there HEAD would only add a round trip. Docker Hub still gets the HEAD, since it counts
// each GET against a pull limit.
func (r *resolver) headMaySuffice(it *item) bool {
	source := it.image.Source
	isNew := it.existing.lacksTag() && !r.known.names[source]
	onDockerHub := source.Repo.Host == payload.DockerHub || locate(it.from.store, it.read.Repo).Host == payload.DockerHub
	if isNew && !onDockerHub {
		return false
	}
	return it.existing.likely() || r.known.repos[source.Repo]
}

// confirmPin checks that a guess or a name in the mirror exists. A digest that an earlier run described
// would otherwise resolve without a request, in any repository.
func (r *resolver) confirmPin(ctx context.Context, it *item) error {
	if _, isKnown := r.known.manifests[it.pin]; !isKnown || (!it.image.Guess() && !it.inMirror) {
		return nil
	}
	if _, copied := it.existing.manifest(ctx, it.pin); copied {
		return nil
	}
	_, err := it.from.head(ctx, it.at(it.pin))
	return err
}

// describe returns what a lock records of a manifest, without fetching it if an earlier run did.
func (r *resolver) describe(ctx context.Context, it *item, d digest.Digest) (payload.Manifest, error) {
	if m, ok := r.known.manifests[d]; ok {
		return m, r.content.checkSize(d, m.Size)
	}
	doc, err := r.content.document(ctx, it, d)
	if err != nil {
		return payload.Manifest{}, err
	}
	return doc.Describe(d), nil
}

// tree returns root and all the manifests below it, each once, level by level.
func (r *resolver) tree(ctx context.Context, it *item, root payload.Manifest) ([]payload.Manifest, error) {
	return walkTree(root, func(d digest.Digest) (payload.Manifest, error) {
		m, err := r.describe(ctx, it, d)
		if err == nil {
			return m, nil
		}
		err = fmt.Errorf("a manifest that its index lists, %s: %w", d, err)
		if errors.Is(err, payload.ErrNotFound) && !it.inMirror {
			err = hinted{err, "upstream lacks one of this image's platforms, and registries refuse an incomplete index: ask its publisher to push it again, or name the image by tag and choose the platforms that exist with --platform"}
		}
		return m, err
	})
}

// walkTree lists root and its descendants. It calls describe concurrently for the manifests of one level.
func walkTree(root payload.Manifest, describe func(digest.Digest) (payload.Manifest, error)) ([]payload.Manifest, error) {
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
		if level, err = work.Map(children, fanOut, describe); err != nil {
			return nil, err
		}
		all = append(all, level...)
	}
	return all, nil
}
