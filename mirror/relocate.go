package mirror

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

// Relocate returns a source that reads each repository from where it really is in src, such as a
// pull-through cache or an earlier mirror. Images keep their own names. Tags are not renamed.
func Relocate(src Source, where func(payload.Repo) payload.Repo) Source {
	return &relocated{src, where}
}

type relocated struct {
	src   Source
	where func(payload.Repo) payload.Repo
}

// locate returns the repository that src really reads for repo.
func locate(src Source, repo payload.Repo) payload.Repo {
	if r, ok := src.(*relocated); ok {
		return locate(r.src, r.where(repo))
	}
	return repo
}

func (r *relocated) Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	ref.Repo = r.where(ref.Repo)
	return r.src.Head(ctx, ref)
}

func (r *relocated) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	ref.Repo = r.where(ref.Repo)
	return r.src.Manifest(ctx, ref)
}

func (r *relocated) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	return r.src.Blob(ctx, r.where(repo), d)
}

func (r *relocated) BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	return r.src.BlobFrom(ctx, r.where(repo), d, offset)
}

func (r *relocated) HasBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (bool, error) {
	return hasBlob(ctx, r.src, r.where(repo), d)
}

func (r *relocated) Tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	return r.src.Tags(ctx, r.where(repo))
}

func (r *relocated) Referrers(ctx context.Context, repo payload.Repo, d digest.Digest) ([]ocispec.Descriptor, error) {
	return r.src.Referrers(ctx, r.where(repo), d)
}

func (r *relocated) Prepare(ctx context.Context, repos []payload.Repo, write bool) {
	if p, ok := r.src.(Preparer); ok {
		p.Prepare(ctx, distinct(repos, r.where), write)
	}
}

// distinct returns the keys of items, each once, in order.
func distinct[T any, K comparable](items []T, key func(T) K) []K {
	var keys []K
	for _, item := range lists.Distinct(items, key) {
		keys = append(keys, key(item))
	}
	return keys
}
