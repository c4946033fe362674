package payload

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Errors that readers and stores wrap, for errors.Is.
var (
	ErrNotFound    = errors.New("not found")
	ErrDenied      = errors.New("access denied")
	ErrUnreachable = errors.New("unreachable")
	ErrCorrupt     = errors.New("content does not match its digest")
	// ErrRefused is any other error status from a server, such as HTTP 400. An error may wrap it beside one
	// of those above, which then says more.
	ErrRefused = errors.New("refused")
)

// A Reader lets a source look into images. It is safe for concurrent use.
type Reader interface {
	// Manifest returns the manifest that ref names, by digest if it has one, with its verified bytes.
	Manifest(ctx context.Context, ref Ref) (ocispec.Descriptor, []byte, error)
	// Blob streams a blob. If the bytes do not match d, reading ends in [ErrCorrupt] instead of io.EOF.
	Blob(ctx context.Context, repo Repo, d ocispec.Descriptor) (io.ReadCloser, error)
	// Tags lists all of a repository's tags.
	Tags(ctx context.Context, repo Repo) ([]string, error)
}

// An Artifact is content that a source made, such as a packaged chart or a filtered catalog.
// It is copied like any image, under the name Source.
type Artifact struct {
	Source Ref
	// Root is its manifest or index.
	Root ocispec.Descriptor
	// Content holds the manifests and blobs that were made. Any others are read from Source's repository.
	Content map[digest.Digest][]byte
	// Large holds the blobs that were made and are too large for memory.
	Large map[digest.Digest]io.ReaderAt
	// UpstreamDigest is the image that it was made from, if any.
	UpstreamDigest digest.Digest
}
