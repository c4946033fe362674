package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

const importJobs = 16

// An Import is media completed by a mirror: a source that reads from the mirror what a delta left out.
type Import struct {
	*Media
	// Missing is set if the mirror lacks some of that too. Incomplete are the images that need it.
	Missing    *Missing
	Incomplete []payload.Ref

	dst   mirror.Destination
	to    payload.Mirror
	blobs map[digest.Digest]*locatedBlob
}

// A locatedBlob is a blob of the release, and where the mirror has it.
type locatedBlob struct {
	ocispec.Descriptor
	users []payload.Ref
	// from is a repository of the mirror that has the blob, and holder its source repository. Both are zero if none has it.
	holder, from payload.Repo
	// lacking are the mirror's repositories that need it and do not have it.
	lacking []payload.Repo
}

// Locate finds in a mirror each blob that images need and the media leaves out. It writes nothing.
// If nothing is missing, call [Import.Mount] and then copy from the result.
func (m *Media) Locate(ctx context.Context, dst mirror.Destination, to payload.Mirror, images []payload.Image) (*Import, error) {
	imp := &Import{Media: m, dst: dst, to: to, blobs: map[digest.Digest]*locatedBlob{}}
	users := imagesByContent(images)
	var omitted, carried []*locatedBlob
	for d, desc := range newContentIndex(images).blobs {
		b := &locatedBlob{Descriptor: desc, users: users[d]}
		if m.holder(d) == nil {
			imp.blobs[d], omitted = b, append(omitted, b)
		} else {
			carried = append(carried, b)
		}
	}
	if err := work.TryUntilError(ctx, omitted, importJobs, imp.locate); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(omitted, (*locatedBlob).absent) {
		return imp, nil
	}
	// The list also names the media's own blobs that the mirror lacks, so that media packed from it can be imported alone.
	if err := work.TryUntilError(ctx, carried, importJobs, imp.locate); err != nil {
		return nil, err
	}
	imp.listMissing(omitted, carried)
	return imp, nil
}

func (b *locatedBlob) absent() bool { return b.holder == payload.Repo{} }

func (b *locatedBlob) neededIn() []payload.Repo {
	repos := make([]payload.Repo, len(b.users))
	for i, ref := range b.users {
		repos[i] = ref.Repo
	}
	return repos
}

// locate looks for b in every repository that needs it. If none has it, it tries those that once held it, in every layout,
// since an earlier import may have used another.
func (imp *Import) locate(ctx context.Context, b *locatedBlob) error {
	delta := imp.dirs[0].release.Delta
	needed, asked := b.neededIn(), map[payload.Repo]bool{}
	for _, source := range needed {
		if repo := imp.to.Repo(source); !asked[repo] {
			asked[repo] = true
			if has, err := imp.lookIn(ctx, b, source, repo); err != nil {
				return err
			} else if !has {
				b.lacking = append(b.lacking, repo)
			}
		}
	}
	if !b.absent() {
		return nil
	}
	earlier := imp.to
	for _, earlier.Layout = range []payload.Layout{imp.to.Layout, payload.LayoutPath, payload.LayoutHost, payload.LayoutFlat} {
		for _, source := range slices.Concat(delta.Omitted[b.Digest], delta.Elsewhere, needed) {
			repo := earlier.Repo(source)
			if !b.absent() || asked[repo] || repo.Path == "" {
				continue
			}
			asked[repo] = true
			// Only an outage counts as an error: the repository may not exist, which registries report in many ways.
			if _, err := imp.lookIn(ctx, b, source, repo); errors.Is(err, payload.ErrUnreachable) || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
	}
	return nil
}

// lookIn looks for b in repo, the mirror's copy of source, and notes the first that has it.
func (imp *Import) lookIn(ctx context.Context, b *locatedBlob, source, repo payload.Repo) (bool, error) {
	has, err := imp.dst.HasBlob(ctx, repo, b.Descriptor)
	if err != nil {
		return false, fmt.Errorf("looking for blob %s in %s: %w", b.Digest, repo, err)
	}
	if has && b.absent() {
		b.holder, b.from = source, repo
	}
	return has, nil
}

func (imp *Import) listMissing(omitted, carried []*locatedBlob) {
	list := &Missing{release: fingerprint(imp.Lock().Content.Images)}
	for _, b := range slices.Concat(omitted, carried) {
		switch _, isOmitted := imp.blobs[b.Digest]; {
		case b.absent() && isOmitted:
			list.omitted = append(list.omitted, shortID(b.Digest))
			imp.Incomplete = append(imp.Incomplete, b.users...)
		case b.absent():
			list.carried = append(list.carried, shortID(b.Digest))
		case !slices.Contains(b.neededIn(), b.holder):
			list.elsewhere = append(list.elsewhere, b.holder)
		}
	}
	slices.Sort(list.omitted)
	slices.Sort(list.carried)
	list.elsewhere = sortedOnce(list.elsewhere)
	imp.Missing, imp.Incomplete = list, sortedOnce(imp.Incomplete)
}

// Mount makes each omitted blob appear in every repository that needs it.
func (imp *Import) Mount(ctx context.Context) error {
	mounter, ok := imp.dst.(mirror.Mounter)
	if !ok {
		return nil
	}
	found := slices.DeleteFunc(slices.Collect(maps.Values(imp.blobs)), (*locatedBlob).absent)
	return work.TryUntilError(ctx, found, importJobs, func(ctx context.Context, b *locatedBlob) error {
		open := func(ctx context.Context, offset int64) (io.ReadCloser, error) {
			return imp.dst.BlobFrom(ctx, b.from, b.Descriptor, offset)
		}
		for _, repo := range b.lacking {
			if _, err := mounter.MountBlob(ctx, repo, b.from, b.Descriptor, open); err != nil {
				return fmt.Errorf("mounting blob %s from %s in %s: %w", b.Digest, b.from, repo, err)
			}
		}
		return nil
	})
}

// Blob implements [mirror.Source].
func (imp *Import) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	if b := imp.blobs[d.Digest]; b != nil && !b.absent() {
		return imp.dst.Blob(ctx, b.from, d)
	}
	return imp.Media.Blob(ctx, repo, d)
}

// BlobFrom implements [mirror.Source].
func (imp *Import) BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if b := imp.blobs[d.Digest]; b != nil && !b.absent() {
		return imp.dst.BlobFrom(ctx, b.from, d, offset)
	}
	return imp.Media.BlobFrom(ctx, repo, d, offset)
}
