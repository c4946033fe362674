package media

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

var _ mirror.Source = (*Media)(nil)

// Head implements [mirror.Source].
func (m *Media) Head(_ context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	return m.contentIndex.head(ref)
}

// Manifest implements [mirror.Source].
func (m *Media) Manifest(_ context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	d, err := m.contentIndex.head(ref)
	if err != nil {
		return d, nil, err
	}
	if d.Size > m.limits.ManifestSize {
		return d, nil, problem(m.Dir(), payload.BadInput, payload.CodeLimit,
			fmt.Errorf("manifest %s is larger than %d bytes", d.Digest, m.limits.ManifestSize), "raise --max-manifest-size")
	}
	body, err := readAll(m.open(d))
	return d, body, err
}

// Blob implements [mirror.Source].
func (m *Media) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	return m.BlobFrom(ctx, repo, d, 0)
}

// BlobFrom implements [mirror.Source]. Read from its start, a blob is verified, and damage names its file.
func (m *Media) BlobFrom(_ context.Context, _ payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if listed, ok := m.contentIndex.blobs[d.Digest]; !ok || listed.Size != d.Size {
		return nil, notOnMedia(d.Digest)
	}
	r, err := m.open(d)
	if err != nil {
		return nil, err
	}
	return seek(r, offset)
}

// Tags implements [mirror.Source].
func (m *Media) Tags(_ context.Context, repo payload.Repo) ([]string, error) {
	return m.contentIndex.tagsOf(repo)
}

// Referrers implements [mirror.Source].
func (m *Media) Referrers(_ context.Context, _ payload.Repo, d digest.Digest) ([]ocispec.Descriptor, error) {
	return slices.Clone(m.contentIndex.referrers[d]), nil
}

// open returns content that the content index lists.
func (m *Media) open(d ocispec.Descriptor) (io.ReadSeekCloser, error) {
	if body, ok := m.dirs[0].release.Manifests[d.Digest]; ok {
		return inMemory{bytes.NewReader(body)}, nil
	}
	dir := m.holder(d.Digest)
	if dir == nil {
		return nil, fmt.Errorf("blob %s was left out of the delta in %s: %w", d.Digest, m.Dir(), payload.ErrNotFound)
	}
	return store.NewReader(dir.store, d, dir.path)
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

func readAll(r io.ReadSeekCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func seek(r io.ReadSeekCloser, offset int64) (io.ReadCloser, error) {
	if _, err := r.Seek(offset, io.SeekStart); err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}
