package mirror

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

const (
	// absenceLifetime is how long a tag that was seen to be absent is taken to be so. After that, somebody
	// else may have written it.
	absenceLifetime = 30 * time.Second
	// maxHolders bounds the repositories that are remembered for one digest of an earlier run.
	maxHolders = 16
)

// A destination is the store that a copy writes to, with what the copy has learnt of its content.
type destination struct {
	*endpoint
	writer Destination
	names  naming
	// repair is set if the store's word that it has something is not enough.
	repair bool
	// earlier has the repositories where earlier runs put each manifest and blob. They may have lost it since.
	earlier map[digest.Digest][]payload.Repo

	// usedBefore is set once the store is known to hold something of an earlier run.
	usedBefore atomic.Bool
	lists      work.Table[payload.Repo, tagList]
	manifests  work.Table[payload.Ref, bool]
	firstReads work.Memo[payload.Ref, tagState]
}

// A tagList is what a repository listed before the run wrote to it. Registries cache their lists, so it
// decides only what the run asks for, how and in which order, and never whether a tag may be written.
type tagList struct {
	tags map[string]bool
	// err is set if the store did not list them.
	err error
}

// omits reports whether the store listed its tags, and tag was not among them.
func (l tagList) omits(tag string) bool { return l.err == nil && !l.tags[tag] }

// A tagState is the digest that a tag had at some time, or none if it was absent.
type tagState struct {
	digest digest.Digest
	at     time.Time
}

func newDestination(store Destination, names naming, opts Options) *destination {
	d := &destination{
		endpoint: newEndpoint(store, destinationSide, jobsOrDefault(opts.Jobs)), writer: store, names: names, repair: opts.Repair,
		earlier: map[digest.Digest][]payload.Repo{},
	}
	for _, img := range opts.Known {
		repo := names.Repo(img.Source.Repo)
		for m := range img.AllManifests() {
			for _, part := range slices.Concat(m.Blobs, []ocispec.Descriptor{m.Descriptor}) {
				if holders := d.earlier[part.Digest]; len(holders) < maxHolders && !slices.Contains(holders, repo) {
					d.earlier[part.Digest] = append(holders, repo)
				}
			}
		}
	}
	return d
}

// survey lists the tags of repos.
func (d *destination) survey(ctx context.Context, repos []payload.Repo) {
	if !d.names.isRegistry() {
		return
	}
	work.Each(repos, d.lookups, func(repo payload.Repo) {
		tags, err := d.tags(ctx, repo)
		if errors.Is(err, payload.ErrNotFound) && !errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
		list := tagList{tags: make(map[string]bool, len(tags)), err: err}
		for _, tag := range tags {
			list.tags[tag] = true
		}
		if d.lists.Set(repo, list); !d.untagged(repo) {
			d.usedBefore.Store(true)
		}
	})
}

func (d *destination) list(repo payload.Repo) tagList {
	if list, ok := d.lists.Get(repo); ok {
		return list
	}
	return tagList{err: errors.ErrUnsupported}
}

// untagged reports whether repo listed no tags, and so probably has no whole image.
func (d *destination) untagged(repo payload.Repo) bool {
	list := d.list(repo)
	return list.err == nil && len(list.tags) == 0
}

// otherHolders returns the repositories from which repo may be able to mount a blob of an earlier run.
func (d *destination) otherHolders(repo payload.Repo, blob digest.Digest) []payload.Repo {
	return lists.Filter(d.earlier[blob], func(other payload.Repo) bool { return d.mayMountFrom(other, repo) })
}

func (d *destination) mayMountFrom(other, repo payload.Repo) bool {
	return d.names.scope(other) != d.names.scope(repo) && !d.untagged(other)
}

// key is equal for the names under which the store holds one and the same manifest.
func (d *destination) key(repo payload.Repo, m digest.Digest) payload.Ref {
	return payload.Ref{Repo: d.names.scope(repo), Digest: m}
}

// absent reports whether err says that something is not in repo. Several registries deny access to a
// repository that does not exist yet. If access really is denied, the first write says so. What a full disk has left
// half-written counts as absent too, since writing it again repairs it.
func (d *destination) absent(repo payload.Repo, err error) bool {
	return errors.Is(err, payload.ErrNotFound) || errors.Is(err, storeerr.ErrEmptyFile) ||
		(errors.Is(err, payload.ErrDenied) && len(d.list(repo).tags) == 0)
}

// lacks reports whether the manifest has been asked for and was not there.
func (d *destination) lacks(repo payload.Repo, m digest.Digest) bool {
	has, asked := d.manifests.Get(d.key(repo, m))
	return asked && !has
}

// holds reports whether the manifest has been asked for and was there.
func (d *destination) holds(repo payload.Repo, m digest.Digest) bool {
	has, _ := d.manifests.Get(d.key(repo, m))
	return has
}

// noteManifest remembers what the result of a request for a manifest shows. It returns an error that shows nothing.
func (d *destination) noteManifest(repo payload.Repo, m digest.Digest, result error) error {
	if result != nil && !d.absent(repo, result) && !errors.Is(result, payload.ErrCorrupt) {
		return result
	}
	d.manifests.Set(d.key(repo, m), result == nil)
	return nil
}

func (d *destination) readManifest(ctx context.Context, repo payload.Repo, m digest.Digest) ([]byte, error) {
	_, body, err := d.manifest(ctx, payload.Ref{Repo: repo, Digest: m})
	_ = d.noteManifest(repo, m, err)
	return body, err
}

func (d *destination) hasManifest(ctx context.Context, repo payload.Repo, m digest.Digest) (bool, error) {
	if has, asked := d.manifests.Get(d.key(repo, m)); asked {
		return has, nil
	}
	_, err := d.describe(ctx, payload.Ref{Repo: repo, Digest: m}, d.repair || d.untagged(repo))
	return err == nil, d.noteManifest(repo, m, err)
}

// noteIfPresent is hasManifest for an image that the run may not need, so a failure does not count against the host.
func (d *destination) noteIfPresent(ctx context.Context, image payload.Ref) {
	if ctx.Err() != nil {
		return
	}
	if _, err := d.store.Head(ctx, image); err == nil {
		d.manifests.Set(d.key(image.Repo, image.Digest), true)
	}
}

// describe asks for a manifest with HEAD, or with GET if useGet is set. GET is better for one that is probably
// absent, since a 404 to HEAD may take a second request to confirm.
func (d *destination) describe(ctx context.Context, ref payload.Ref, useGet bool) (digest.Digest, error) {
	if useGet {
		m, _, err := d.manifest(ctx, ref)
		return m.Digest, err
	}
	m, err := d.head(ctx, ref)
	return m.Digest, err
}

// readTag returns the digest that a tag has now, or none if it is absent.
func (d *destination) readTag(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	list := d.list(ref.Repo)
	// Some registries leave cosign's tags out of their lists.
	mayBeHidden := len(list.tags) > 0 && cosign.IsTag(ref.Tag)
	m, err := d.describe(ctx, ref, list.omits(ref.Tag) && !mayBeHidden)
	if d.absent(ref.Repo, err) {
		return "", nil
	}
	return m, err
}

// tagBeforeRun reads a tag once for the whole run. The run writes a readable tag only after this.
func (d *destination) tagBeforeRun(ctx context.Context, ref payload.Ref) (tagState, error) {
	return d.firstReads.Do(ref, func() (tagState, error) {
		m, err := d.readTag(ctx, ref)
		if m != "" && !d.repair {
			d.manifests.Set(d.key(ref.Repo, m), true)
		}
		return tagState{m, time.Now()}, err
	})
}

// readIfListed is tagBeforeRun for a tag that the repository lists. For any other it makes no request.
func (d *destination) readIfListed(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	if !d.list(ref.Repo).tags[ref.Tag] {
		return "", nil
	}
	before, err := d.tagBeforeRun(ctx, ref)
	return before.digest, err
}

// recentTag is tagBeforeRun, except that it reads an absent tag again after [absenceLifetime].
func (d *destination) recentTag(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	before, err := d.tagBeforeRun(ctx, ref)
	if err == nil && before.digest == "" && time.Since(before.at) > absenceLifetime {
		return d.readTag(ctx, ref)
	}
	return before.digest, err
}

func (d *destination) hasBlob(ctx context.Context, repo payload.Repo, blob ocispec.Descriptor) (bool, error) {
	has, err := lookup(ctx, d.endpoint, repo, func() (bool, error) { return d.writer.HasBlob(ctx, repo, manifest.Minimal(blob)) })
	if d.absent(repo, err) {
		return false, nil
	}
	return has, err
}

func (d *destination) putManifest(ctx context.Context, ref payload.Ref, m ocispec.Descriptor, body []byte) error {
	err := d.smallCall(ctx, ref.Repo, func() error { return d.writer.PutManifest(ctx, ref, manifest.Minimal(m), body) })
	if err == nil {
		d.manifests.Set(d.key(ref.Repo, m.Digest), true)
	}
	return err
}

func (d *destination) putReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []Referrer) error {
	if err := d.smallCall(ctx, repo, func() error { return d.writer.PutReferrers(ctx, repo, subject, referrers) }); err != nil {
		return err
	}
	for _, referrer := range referrers {
		d.manifests.Set(d.key(repo, referrer.Descriptor.Digest), true)
	}
	return nil
}

// An existingCopy is what the destination already has of one image. It is nearer than the source, and reading
// it counts against no pull limit. A failure is only a miss: a broken destination shows when it is written to.
// The zero value, for an image that is not being copied, has nothing.
type existingCopy struct {
	dst  *destination
	repo payload.Repo
	// tag is the image's own tag there, if it gets one.
	tag string
	// pinned is set for an image with a digest, which a repository may hold without any tag.
	pinned bool
}

// likely reports whether there may be anything to read.
func (c existingCopy) likely() bool { return c.dst != nil && (c.pinned || !c.dst.untagged(c.repo)) }

// lacksTag reports whether the image gets a tag that the repository's list omits.
func (c existingCopy) lacksTag() bool { return c.tag != "" && c.dst.list(c.repo).omits(c.tag) }

func (c existingCopy) manifest(ctx context.Context, d digest.Digest) ([]byte, bool) {
	if !c.likely() || c.dst.lacks(c.repo, d) {
		return nil, false
	}
	body, err := c.dst.readManifest(ctx, c.repo, d)
	return body, err == nil
}

func (c existingCopy) blob(ctx context.Context, d ocispec.Descriptor) ([]byte, bool) {
	if !c.likely() {
		return nil, false
	}
	data, err := c.dst.readBlob(ctx, c.repo, d)
	return data, err == nil
}

// manifestElsewhere looks in the other repositories where earlier runs put the manifest.
func (c existingCopy) manifestElsewhere(ctx context.Context, d digest.Digest) ([]byte, bool) {
	if c.dst == nil {
		return nil, false
	}
	for _, repo := range c.dst.earlier[d] {
		if body, err := c.dst.readManifest(ctx, repo, d); err == nil {
			return body, true
		}
	}
	return nil, false
}
