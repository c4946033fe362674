package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

const (
	// expiryLabel makes Quay delete an image's tags after the time that it gives.
	expiryLabel = "quay.expires-after"
	// maxInspected is the size of the largest configuration that is searched for it.
	maxInspected = 1 << 20
)

// A blobBody gives the destination the bytes of one blob, as often as it asks for them.
type blobBody struct {
	uploader *uploader
	blob     *blob
	request  blobRequest
	// from is the repository of the destination to mount from. It may be the job's own.
	from payload.Repo

	opened, fromSource atomic.Bool

	mu sync.Mutex
	// config holds the bytes so far, if the blob is an image's configuration.
	config []byte
}

// send has the destination store the blob, by a mount if that is allowed and it can.
func (b *blobBody) send(ctx context.Context, mayMount bool) error {
	dst, j := b.uploader.dst, b.request.job
	d := manifest.Minimal(*b.blob.Descriptor) // The destination is never told a foreign layer's URLs.
	defer func() {
		if b.opened.Load() {
			<-b.uploader.lanes.of(b.blob).streams
			b.blob.uploading.Unlock()
		}
	}()
	return dst.call(ctx, j.repo, func() (err error) {
		if mounter, ok := dst.writer.(Mounter); ok && mayMount {
			_, err = mounter.MountBlob(ctx, j.repo, b.from, d, b.open)
		} else {
			err = dst.writer.PutBlob(ctx, j.repo, d, b.open)
		}
		// The destination does the hashing, but the bytes were the source's.
		if errors.Is(err, payload.ErrCorrupt) && b.fromSource.Load() {
			return j.from.blame(j.read.Repo, err)
		}
		return err
	})
}

// open is the [Opener]. A destination that cannot mount gets the blob back from itself, so that it still
// crosses the slow link only once. Later attempts read the source, in case that copy is damaged.
func (b *blobBody) open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	u, j, atEnd := b.uploader, b.request.job, offset == b.blob.Size
	if !b.opened.Swap(true) {
		b.blob.uploading.Lock()
		u.lanes.of(b.blob).streams <- struct{}{}
		if b.from != j.repo && !atEnd {
			if body, err := u.dst.openBlob(ctx, b.from, manifest.Minimal(*b.blob.Descriptor), offset); err == nil {
				return body, nil
			}
		}
	}
	b.fromSource.Store(true)
	if atEnd {
		return http.NoBody, nil
	}
	body, err := u.content.openBlob(ctx, j.item, *b.request.blob, offset)
	if err != nil {
		return nil, err
	}
	return &sourceReader{ReadCloser: body, body: b, offset: offset}, nil
}

// noteExpiry looks for [expiryLabel] in a configuration that has been stored.
func (b *blobBody) noteExpiry() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !bytes.Contains(b.config, []byte(expiryLabel)) {
		return
	}
	if after := manifest.ParseConfig(b.config).Config.Labels[expiryLabel]; after != "" {
		b.uploader.expiries.Set(b.blob.Digest, after)
	}
}

// A sourceReader reads a blob from the source, counts its bytes, and marks its errors as the source's.
type sourceReader struct {
	io.ReadCloser
	body   *blobBody
	offset int64
}

func (r *sourceReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	body, blob, j := r.body, r.body.blob, r.body.request.job
	body.mu.Lock()
	defer body.mu.Unlock()
	if manifest.IsImageConfig(*blob.Descriptor) && blob.Size <= maxInspected && r.offset <= min(blob.Size, int64(len(body.config))) {
		body.config = append(body.config[:r.offset], p[:n]...)
	}
	r.offset += int64(n)
	blob.progress.reached(body.uploader.progress, min(r.offset, blob.Size))
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF itself, and a wrapped one is a failure.
		err = j.from.blame(j.read.Repo, err)
	}
	return n, err
}
