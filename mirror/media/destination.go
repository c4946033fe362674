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

var _ mirror.Destination = (*Writer)(nil)

func (w *Writer) stored(d ocispec.Descriptor) bool {
	return w.store != nil && d.Digest.Validate() == nil && w.store.Has(d)
}

func (w *Writer) bundledBody(d digest.Digest) ([]byte, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	body, ok := w.bundled[d]
	return body, ok
}

func (w *Writer) hasManifest(d ocispec.Descriptor) bool {
	_, bundled := w.bundledBody(d.Digest)
	return bundled || w.stored(d)
}

func (w *Writer) hasBlob(d ocispec.Descriptor) bool {
	return w.stored(d) || (d.Digest.Validate() == nil && w.since.has(d.Digest))
}

// Head implements [mirror.Destination]. It knows the earlier release's manifests that are still there. Unlike a registry,
// media may hold a manifest without its blobs.
func (w *Writer) Head(_ context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	d, err := w.earlier.head(ref)
	if err == nil && !w.hasManifest(d) {
		return ocispec.Descriptor{}, notOnMedia(ref)
	}
	return d, err
}

// Manifest implements [mirror.Destination], for the manifests that Head knows.
func (w *Writer) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	d, err := w.Head(ctx, ref)
	if err != nil {
		return d, nil, err
	}
	if body, ok := w.bundledBody(d.Digest); ok {
		return d, body, nil
	}
	if d.Size > w.opts.Limits.ManifestSize {
		return d, nil, notOnMedia(ref)
	}
	body, err := readAll(store.NewReader(w.store, d, w.dir.path))
	return d, body, err
}

// Blob implements [mirror.Destination].
func (w *Writer) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	return w.BlobFrom(ctx, repo, d, 0)
}

// BlobFrom implements [mirror.Destination].
func (w *Writer) BlobFrom(_ context.Context, _ payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if !w.stored(d) {
		return nil, notOnMedia(d.Digest)
	}
	r, err := store.NewReader(w.store, d, w.dir.path)
	if err != nil {
		return nil, err
	}
	return seek(r, offset)
}

// Tags implements [mirror.Destination], for the earlier release.
func (w *Writer) Tags(_ context.Context, repo payload.Repo) ([]string, error) {
	return w.earlier.tagsOf(repo)
}

// Referrers implements [mirror.Destination], for the manifests that Head knows.
func (w *Writer) Referrers(_ context.Context, _ payload.Repo, d digest.Digest) ([]ocispec.Descriptor, error) {
	return slices.DeleteFunc(slices.Clone(w.earlier.referrers[d]), func(r ocispec.Descriptor) bool { return !w.hasManifest(r) }), nil
}

// HasBlob implements [mirror.Destination]. A blob that a delta leaves out counts as present, so that it is not fetched.
func (w *Writer) HasBlob(_ context.Context, _ payload.Repo, d ocispec.Descriptor) (bool, error) {
	return w.hasBlob(d), nil
}

// PutBlob implements [mirror.Destination]. It continues after the bytes that an earlier run wrote.
func (w *Writer) PutBlob(ctx context.Context, _ payload.Repo, d ocispec.Descriptor, open mirror.Opener) error {
	if w.hasBlob(d) {
		return nil
	}
	return w.put(ctx, d, open)
}

// PutManifest implements [mirror.Destination]. Tags come from the lock that is committed.
func (w *Writer) PutManifest(ctx context.Context, _ payload.Ref, d ocispec.Descriptor, body []byte) error {
	if d.Digest.Validate() != nil || d.Digest.Algorithm().FromBytes(body) != d.Digest || d.Size != int64(len(body)) {
		return fmt.Errorf("manifest %s: %w", d.Digest, payload.ErrCorrupt)
	}
	if w.since.has(d.Digest) && !w.stored(d) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bundled[d.Digest] = bytes.Clone(body)
		return nil
	}
	return w.put(ctx, d, func(_ context.Context, offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(body[offset:])), nil
	})
}

// PutReferrers implements [mirror.Destination]. What refers to what comes from the lock that is committed.
func (w *Writer) PutReferrers(ctx context.Context, repo payload.Repo, _ digest.Digest, referrers []mirror.Referrer) error {
	for _, r := range referrers {
		if err := w.PutManifest(ctx, payload.Ref{Repo: repo, Digest: r.Descriptor.Digest}, r.Descriptor, r.Body); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) put(ctx context.Context, d ocispec.Descriptor, open mirror.Opener) error {
	if d.Digest.Validate() != nil || d.Size < 0 {
		return fmt.Errorf("%q with size %d is not a valid descriptor", d.Digest, d.Size)
	}
	defer w.writing.Lock(d.Digest)()
	if w.stored(d) {
		return nil
	}
	err := w.Err()
	if err == nil {
		err = w.begin()
	}
	if err == nil {
		err = store.Put(ctx, w.store, d, open)
	}
	return w.fail(err)
}

// fail returns err with its explanation. After an error that concerns the whole disk, later writes fail at once.
func (w *Writer) fail(err error) error {
	p, fatal := explainWrite(w.dir.path, err)
	if !fatal {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fatal == nil {
		w.fatal = p
	}
	return w.fatal
}

// Err returns the error that has stopped all writing, such as a full disk, or nil.
// It is the one cause behind the many images that a copy then reports.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fatal
}
