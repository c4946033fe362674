package mirror

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A Source holds content in repositories. It is safe for concurrent use. Its errors wrap
// [payload.ErrNotFound], [payload.ErrDenied], [payload.ErrUnreachable], [payload.ErrCorrupt] or
// [payload.ErrRefused] where one applies, and are final: a store has already retried what is worth retrying.
type Source interface {
	payload.Reader
	// Head describes the manifest that ref names, by digest if it has one, without fetching it where it can.
	Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error)
	// BlobFrom streams a blob from offset to its end, unverified. Resuming and ranges are the store's business.
	BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error)
	// Referrers lists the manifests whose subject is d. None is not an error.
	Referrers(ctx context.Context, repo payload.Repo, d digest.Digest) ([]ocispec.Descriptor, error)
}

// An Opener streams a blob from offset to its end. A destination calls it once for each attempt, and
// with an offset above zero only when it already holds the bytes before it.
type Opener func(ctx context.Context, offset int64) (io.ReadCloser, error)

// A Destination is a store that takes content.
type Destination interface {
	Source
	// HasBlob reports whether repo holds the blob.
	HasBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (bool, error)
	// PutBlob stores a blob, hashing it on the way. It keeps nothing under d's digest unless the bytes
	// match, and opens the blob again, a bounded number of times, if they do not.
	PutBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, open Opener) error
	// PutManifest stores a manifest under ref's tag, or by digest if ref has no tag.
	PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error
	// PutReferrers stores manifests whose subject is the given one and makes Referrers list them,
	// beside any that it listed before.
	PutReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []Referrer) error
}

// A Referrer is a manifest with the descriptor that lists it: artifact type and annotations included.
type Referrer struct {
	Descriptor ocispec.Descriptor
	Body       []byte
}

// A Mounter is a destination whose repositories each hold their own blobs, and can share them.
type Mounter interface {
	// MountBlob makes a blob of the repository from appear in repo. Where that cannot be done it stores
	// the blob as PutBlob does, and reports false.
	MountBlob(ctx context.Context, repo, from payload.Repo, d ocispec.Descriptor, open Opener) (mounted bool, err error)
}

// A Preparer is a store that works faster when it knows all the repositories of a run beforehand.
type Preparer interface {
	// Prepare returns at once. With write set, the repositories are about to be written to.
	Prepare(ctx context.Context, repos []payload.Repo, write bool)
}

// A Deleter is a destination from which content can be removed.
type Deleter interface {
	// Delete removes ref's tag alone if it has one; otherwise the manifest, with every tag that names it.
	// It wraps [errors.ErrUnsupported] where the store does not allow that.
	Delete(ctx context.Context, ref payload.Ref) error
}

// A Hinter is an error that knows what the user can do about it.
type Hinter interface {
	error
	Hint() string
}
