package source

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

// Pins are the digests that a lock gives to tags.
type Pins struct {
	*payload.Lock
	// Images are the lock's, by name.
	Images map[payload.Ref]payload.Image
	// Hint says what to do about a tag that the lock lacks.
	Hint string
}

// NewPins indexes a lock.
func NewPins(lock *payload.Lock) *Pins {
	return &Pins{Lock: lock, Images: ByName(lock.Content.Images), Hint: "make a new lock from these sources, or leave the image out with --exclude"}
}

// ByName indexes images by their source.
func ByName(images []payload.Image) map[payload.Ref]payload.Image {
	return lists.Index(images, func(img payload.Image) payload.Ref { return img.Source })
}

// UpstreamDigest is what an image's tag meant upstream, before any trimming or filtering.
func UpstreamDigest(img payload.Image) digest.Digest { return cmp.Or(img.UpstreamDigest, img.Digest) }

// NotLocked is the problem of an image that the lock lacks.
func (p *Pins) NotLocked(img payload.Image) payload.Problem {
	return img.Problem(payload.BadInput, payload.CodeNotLocked, "the lock has no digest for this tag", p.Hint)
}

// Reader returns upstream with its tags as the lock has them, so that a source and the copy see the same
// image. Nil pins change nothing.
func (p *Pins) Reader(upstream payload.Reader) payload.Reader {
	if p == nil {
		return upstream
	}
	return pinnedReader{upstream, p}
}

type pinnedReader struct {
	payload.Reader
	pins *Pins
}

func (r pinnedReader) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if ref.Digest == "" {
		img, ok := r.pins.Images[ref]
		if !ok {
			return ocispec.Descriptor{}, nil, r.pins.NotLocked(payload.Image{Source: ref})
		}
		ref.Digest = UpstreamDigest(img)
	}
	return r.Reader.Manifest(ctx, ref)
}

func (r pinnedReader) Tags(_ context.Context, repo payload.Repo) ([]string, error) {
	var tags []string
	for ref := range r.pins.Images {
		if ref.Repo == repo && ref.Digest == "" {
			tags = append(tags, ref.Tag)
		}
	}
	if tags == nil {
		return nil, r.pins.NotLocked(payload.Image{Source: payload.Ref{Repo: repo}})
	}
	slices.Sort(tags)
	return tags, nil
}
