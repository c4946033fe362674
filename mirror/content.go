package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/singleflight"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// cacheBudget bounds the manifests and small blobs that are kept in memory. Past it, they are read again.
const cacheBudget = 32 << 20

// A contentReader reads the bytes of images from the cheapest place that has them: memory, the destination or the source.
type contentReader struct {
	// limit is the size of the largest manifest, and of the largest blob that is read into memory.
	limit int64
	// made and madeLarge hold the content of artifacts.
	made      map[digest.Digest][]byte
	madeLarge map[digest.Digest]io.ReaderAt

	// cache is by repository, so that whether an image exists never depends on which one was asked for first.
	cache     work.Table[payload.Ref, []byte]
	cacheSize atomic.Int64
	downloads singleflight.Group
}

func newContentReader(artifacts []payload.Artifact, limit int64) *contentReader {
	c := &contentReader{limit: limit, made: map[digest.Digest][]byte{}, madeLarge: map[digest.Digest]io.ReaderAt{}}
	for _, a := range artifacts {
		maps.Copy(c.made, a.Content)
		maps.Copy(c.madeLarge, a.Large)
	}
	return c
}

func (c *contentReader) cached(ref payload.Ref) ([]byte, bool) {
	if data, ok := c.made[ref.Digest]; ok {
		return data, true
	}
	return c.cache.Get(ref)
}

// remember caches data if there is room, and fails if it is over the limit.
func (c *contentReader) remember(ref payload.Ref, data []byte) error {
	if err := c.checkSize(ref.Digest, int64(len(data))); err != nil {
		return err
	}
	if c.cacheSize.Add(int64(cap(data))) <= cacheBudget {
		c.cache.Set(ref, data)
	}
	return nil
}

func (c *contentReader) checkSize(d digest.Digest, size int64) error {
	if size <= c.limit {
		return nil
	}
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit,
		Message: fmt.Sprintf("%s is %d bytes, over the limit of %d for a manifest", d, size, c.limit),
		Hint:    "raise the limit with --max-manifest-size",
	}
}

// manifest returns the bytes of one of an item's manifests.
func (c *contentReader) manifest(ctx context.Context, it *item, d digest.Digest) ([]byte, error) {
	if body, ok := c.cached(it.at(d)); ok {
		return body, nil
	}
	body, found := it.existing.manifest(ctx, d)
	if !found {
		var err error
		if body, err = c.download(ctx, it, d); !errors.Is(err, payload.ErrNotFound) || !it.resolved {
			return body, err
		}
		if body, found = c.rebuildTrimmed(ctx, it, d); !found {
			// Delta media leaves out what an earlier import put in the mirror.
			body, found = it.existing.manifestElsewhere(ctx, d)
		}
		if !found {
			return nil, err
		}
	}
	return body, c.remember(it.at(d), body)
}

// download gets a manifest from the source, once for all the images that want it at the time.
func (c *contentReader) download(ctx context.Context, it *item, d digest.Digest) ([]byte, error) {
	body, err, _ := c.downloads.Do(it.at(d).String(), func() (any, error) {
		_, body, err := it.from.manifest(ctx, it.at(d))
		if err != nil {
			return body, err
		}
		return body, c.remember(it.at(d), body)
	})
	return body.([]byte), err
}

// rebuildTrimmed makes d again from upstream's index, if d is the item's trimmed index, which no source has.
func (c *contentReader) rebuildTrimmed(ctx context.Context, it *item, d digest.Digest) ([]byte, bool) {
	if d != it.image.Digest || it.image.UpstreamDigest == "" || it.image.UpstreamDigest == d {
		return nil, false
	}
	whole, err := c.manifest(ctx, it, it.image.UpstreamDigest)
	if err != nil {
		return nil, false
	}
	body, err := manifest.Trim(whole, it.image.Manifests[0].Children)
	return body, err == nil && digest.FromBytes(body) == d
}

func (c *contentReader) document(ctx context.Context, it *item, d digest.Digest) (*manifest.Document, error) {
	body, err := c.manifest(ctx, it, d)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(body)
}

// smallBlob returns a blob that has to be parsed: a configuration or a signature.
func (c *contentReader) smallBlob(ctx context.Context, it *item, d ocispec.Descriptor) ([]byte, error) {
	if data, ok := c.cached(it.at(d.Digest)); ok {
		return data, nil
	}
	if err := c.checkSize(d.Digest, d.Size); err != nil {
		return nil, err
	}
	if data, ok := it.existing.blob(ctx, d); ok {
		return data, nil
	}
	data, err := it.from.readBlob(ctx, it.read.Repo, d)
	if err != nil {
		return nil, err
	}
	return data, c.remember(it.at(d.Digest), data)
}

// openBlob streams a blob from offset on, out of memory, an artifact or the source.
func (c *contentReader) openBlob(ctx context.Context, it *item, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if file, ok := c.madeLarge[d.Digest]; ok {
		return io.NopCloser(io.NewSectionReader(file, offset, d.Size-offset)), nil
	}
	if data, ok := c.cached(it.at(d.Digest)); ok && offset <= int64(len(data)) {
		return io.NopCloser(bytes.NewReader(data[offset:])), nil
	}
	return it.from.openBlob(ctx, it.read.Repo, d, offset)
}
