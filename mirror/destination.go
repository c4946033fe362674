package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// absenceLifetime is how long a tag that was seen to be absent is taken to be so. After that, somebody
// else may have written it.
const absenceLifetime = 30 * time.Second

// A destination is the store that a run writes to, with what the run has learnt of its content.
type destination struct {
	*endpoint
	writer Destination
	// named is unset for media, which has no tags and holds a digest once for all repositories.
	named          bool
	dryRun, repair bool

	lists     work.Table[payload.Repo, *tagList]
	manifests work.Table[payload.Ref, bool]
	looks     work.Memo[payload.Ref, sighting]
	puts      work.Memo[payload.Ref, digest.Digest]
	subjects  work.Memo[payload.Ref, *sync.Mutex]
	// lossy has the repositories that turned out to lack a part of a manifest.
	lossy work.Table[payload.Repo, bool]

	tagsCreated atomic.Int64
}

// A tagList is what a repository listed before the run wrote to it. Registries cache their lists, so it
// decides only what the run asks for, how and in which order, and never whether a tag may be written.
type tagList struct {
	tags map[string]bool
	// kept has the sources of its keep tags, by the digits of their digest.
	kept map[string][]string
	// err is set if the store would not list them.
	err error
}

// A sighting is the digest that a tag had at some time, or none if it was absent.
type sighting struct {
	digest digest.Digest
	at     time.Time
}

func newDestination(store Destination, named bool, opts Options) *destination {
	return &destination{
		endpoint: newEndpoint(store, destinationSide, opts.Jobs),
		writer:   store, named: named, dryRun: opts.DryRun, repair: opts.Repair,
	}
}

func (d *destination) survey(ctx context.Context, repos []payload.Repo) {
	work.Each(repos, d.lookups, func(repo payload.Repo) { d.lists.Set(repo, listTags(ctx, d.endpoint, repo)) })
}

func listTags(ctx context.Context, e *endpoint, repo payload.Repo) *tagList {
	list := &tagList{}
	tags, err := e.tags(ctx, repo)
	if !errors.Is(err, payload.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) {
		list.err = err
	}
	if len(tags) > 0 {
		list.tags, list.kept = map[string]bool{}, map[string][]string{}
	}
	for _, tag := range tags {
		list.tags[tag] = true
		if keep, ok := payload.ParseKeepTag(tag); ok {
			list.kept[keep.Hex] = append(list.kept[keep.Hex], keep.Source)
		}
	}
	return list
}

// keeps reports whether it lists a keep tag like this one, of any owner.
func (l *tagList) keeps(keep payload.KeepTag) bool {
	return slices.Contains(l.kept[keep.Hex], keep.Source)
}

// omits reports whether a tag is probably absent. Some registries leave cosign's tags out of their lists.
func (l *tagList) omits(tag string) bool {
	mayBeHidden := cosign.IsTag(tag) && len(l.tags) > 0
	return l.err == nil && !l.tags[tag] && !mayBeHidden
}

func (d *destination) list(repo payload.Repo) *tagList {
	list, _ := d.lists.Get(repo)
	return list
}

// untagged reports whether repo listed no tags, and so probably has no whole image.
func (d *destination) untagged(repo payload.Repo) bool {
	list := d.list(repo)
	return list != nil && list.err == nil && len(list.tags) == 0
}

// key returns the name under which the store files a manifest of repo.
func (d *destination) key(repo payload.Repo, m digest.Digest) payload.Ref {
	if !d.named {
		return payload.Ref{Digest: m}
	}
	return payload.Ref{Repo: repo, Digest: m}
}

// absent reports whether err says that something is not in repo. Several registries deny access to a
// repository that does not exist yet. If access really is denied, the first write says so.
func (d *destination) absent(repo payload.Repo, err error) bool {
	list := d.list(repo)
	unlisted := list == nil || len(list.tags) == 0
	return errors.Is(err, payload.ErrNotFound) || (errors.Is(err, payload.ErrDenied) && unlisted)
}

// lacks reports whether the manifest has been asked for and was not there.
func (d *destination) lacks(repo payload.Repo, m digest.Digest) bool {
	has, asked := d.manifests.Get(d.key(repo, m))
	return asked && !has
}

func (d *destination) body(ctx context.Context, repo payload.Repo, m digest.Digest) ([]byte, error) {
	_, body, err := d.manifest(ctx, payload.Ref{Repo: repo, Digest: m})
	if err == nil || d.absent(repo, err) || errors.Is(err, payload.ErrCorrupt) {
		d.manifests.Set(d.key(repo, m), err == nil)
	}
	return body, err
}

func (d *destination) hasManifest(ctx context.Context, repo payload.Repo, m digest.Digest) (bool, error) {
	if has, asked := d.manifests.Get(d.key(repo, m)); asked {
		return has, nil
	}
	var err error
	// Where the answer is probably no, GET takes one request, and HEAD may take a second to confirm it.
	if d.repair || d.untagged(repo) {
		_, err = d.body(ctx, repo, m)
	} else {
		_, err = d.head(ctx, payload.Ref{Repo: repo, Digest: m})
	}
	if err != nil && !d.absent(repo, err) && !errors.Is(err, payload.ErrCorrupt) {
		return false, err
	}
	d.manifests.Set(d.key(repo, m), err == nil)
	return err == nil, nil
}

// firstLook reads a tag once for the whole run. The run writes a readable tag only after this.
func (d *destination) firstLook(ctx context.Context, ref payload.Ref) (sighting, error) {
	return d.looks.Do(ref, func() (sighting, error) {
		m, err := d.tagNow(ctx, ref)
		if m != "" && !d.repair {
			d.manifests.Set(d.key(ref.Repo, m), true)
		}
		return sighting{m, time.Now()}, err
	})
}

// tag returns the digest that a tag had before the run, or none if it was absent a moment ago.
func (d *destination) tag(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	seen, err := d.firstLook(ctx, ref)
	if err == nil && seen.digest == "" && time.Since(seen.at) > absenceLifetime {
		return d.tagNow(ctx, ref)
	}
	return seen.digest, err
}

// tagNow reads a tag. For one that is probably absent it uses GET, since a 404 to HEAD would have to be confirmed.
func (d *destination) tagNow(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	var m ocispec.Descriptor
	var err error
	if d.list(ref.Repo).omits(ref.Tag) {
		m, _, err = d.manifest(ctx, ref)
	} else {
		m, err = d.head(ctx, ref)
	}
	if d.absent(ref.Repo, err) {
		return "", nil
	}
	return m.Digest, err
}

func (d *destination) hasBlob(ctx context.Context, repo payload.Repo, blob ocispec.Descriptor) (has bool, err error) {
	err = d.lookup(ctx, repo, func() error {
		has, err = d.writer.HasBlob(ctx, repo, blob)
		return err
	})
	if d.absent(repo, err) {
		return false, nil
	}
	return has, err
}

// create has put store a manifest under ref's tag, or by digest. Of the images that create one name only the
// first writes, and all learn which digest that was.
func (d *destination) create(ref payload.Ref, m digest.Digest, put func(payload.Ref) error) (digest.Digest, error) {
	key := ref
	if ref.Tag == "" {
		ref.Digest = m
		key = d.key(ref.Repo, m)
	}
	return d.puts.Do(key, func() (digest.Digest, error) {
		if err := put(ref); err != nil {
			return "", err
		}
		if ref.Tag != "" {
			d.tagsCreated.Add(1)
		}
		return m, nil
	})
}

func (d *destination) put(ctx context.Context, ref payload.Ref, m ocispec.Descriptor, body func() ([]byte, error)) error {
	if d.dryRun {
		return nil
	}
	data, err := body()
	if err != nil {
		return err
	}
	err = d.lookup(ctx, ref.Repo, func() error { return d.writer.PutManifest(ctx, ref, manifest.Minimal(m), data) })
	if err == nil {
		d.manifests.Set(d.key(ref.Repo, m.Digest), true)
	}
	return err
}

func (d *destination) lockSubject(repo payload.Repo, subject digest.Digest) (unlock func()) {
	mu, _ := d.subjects.Do(d.key(repo, subject), func() (*sync.Mutex, error) { return new(sync.Mutex), nil })
	mu.Lock()
	return mu.Unlock
}

func (d *destination) putReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []Referrer) error {
	if d.dryRun {
		return nil
	}
	if err := d.lookup(ctx, repo, func() error { return d.writer.PutReferrers(ctx, repo, subject, referrers) }); err != nil {
		return err
	}
	for _, referrer := range referrers {
		d.manifests.Set(d.key(repo, referrer.Descriptor.Digest), true)
	}
	return nil
}
