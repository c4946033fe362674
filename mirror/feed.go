package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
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

// A feed gives a destination the bytes of one blob, as often as it asks.
type feed struct {
	scheduler *scheduler
	blob      *blob
	job       *job
	// from is a repository of the destination that may have the blob, if it is not the job's own.
	from payload.Repo
	// replace is set where the destination's own copy is bad, so that a mount will not do.
	replace bool

	opened, fromSource atomic.Bool

	mu     sync.Mutex
	config []byte
}

// deliver has the destination mount the blob or take it from the feed.
func (f *feed) deliver(ctx context.Context) (mounted bool, err error) {
	defer f.release()
	dst, d, j := f.scheduler.run.dst, *f.blob.Descriptor, f.job
	err = dst.call(ctx, j.repo, func() (err error) {
		if mounter, ok := dst.writer.(Mounter); ok && !f.replace {
			mounted, err = mounter.MountBlob(ctx, j.repo, f.from, d, f.open)
		} else {
			err = dst.writer.PutBlob(ctx, j.repo, d, f.open)
		}
		// The destination does the hashing, but the bytes were the source's.
		if errors.Is(err, payload.ErrCorrupt) && f.fromSource.Load() {
			return j.from.blame(j.read.Repo, err)
		}
		return err
	})
	return mounted, err
}

// open is the [Opener]. A destination that cannot mount gets the blob back from itself, so that it still
// crosses the slow link once. Only the first attempt does, in case that copy is the trouble.
func (f *feed) open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	r, d, j := f.scheduler.run, *f.blob.Descriptor, f.job
	if !f.opened.Swap(true) {
		f.blob.uploading.Lock()
		f.scheduler.streams <- struct{}{}
		if f.from != j.repo {
			if body, err := r.dst.openBlob(ctx, f.from, d, offset); err == nil {
				return body, nil
			}
		}
	}
	f.fromSource.Store(true)
	if file, ok := r.cache.large[d.Digest]; ok {
		return &feedReader{ReadCloser: io.NopCloser(io.NewSectionReader(file, offset, d.Size-offset)), feed: f, offset: offset}, nil
	}
	if data, ok := r.cache.get(j.at(d.Digest)); ok && offset <= int64(len(data)) {
		return &feedReader{ReadCloser: io.NopCloser(bytes.NewReader(data[offset:])), feed: f, offset: offset}, nil
	}
	body, err := j.from.openBlob(ctx, j.read.Repo, j.withURLs(d), offset)
	if err != nil {
		return nil, err
	}
	return &feedReader{ReadCloser: body, feed: f, offset: offset}, nil
}

func (f *feed) release() {
	if f.opened.Load() {
		<-f.scheduler.streams
		f.blob.uploading.Unlock()
	}
}

// saw notes bytes that were read at offset. Bytes that are read again count once.
func (f *feed) saw(offset int64, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.blob
	if gain := min(offset+int64(len(data)), b.Size) - b.counted.Load(); gain > 0 && b.planned.Load() {
		b.counted.Add(gain)
		f.scheduler.run.meter.bytesDone.Add(gain)
	}
	if manifest.IsImageConfig(*b.Descriptor) && b.Size <= maxInspected && offset <= min(b.Size, int64(len(f.config))) {
		f.config = append(f.config[:offset], data...)
	}
}

// inspect looks at a configuration that has been stored.
func (f *feed) inspect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !bytes.Contains(f.config, []byte(expiryLabel)) {
		return
	}
	if after := manifest.ParseConfig(f.config).Config.Labels[expiryLabel]; after != "" {
		f.scheduler.expiries.Set(f.blob.Digest, after)
	}
}

type feedReader struct {
	io.ReadCloser
	feed   *feed
	offset int64
}

func (r *feedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.feed.saw(r.offset, p[:n])
	r.offset += int64(n)
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF itself, and a wrapped one is a failure.
		err = r.feed.job.from.blame(r.feed.job.read.Repo, err)
	}
	return n, err
}
