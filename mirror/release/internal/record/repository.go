package record

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/payload"
)

// A Registry holds a mirror.
type Registry interface {
	mirror.Destination
	mirror.Deleter
	// UncachedTags lists the tags that start with prefix, and tries to avoid the registry's cache.
	UncachedTags(ctx context.Context, repo payload.Repo, prefix string) ([]string, error)
}

// A repository reads and writes single tags and artifacts.
type repository struct {
	registry Registry
	repo     payload.Repo
}

func (r repository) ref(tag string) payload.Ref { return payload.Ref{Repo: r.repo, Tag: tag} }

// resolve returns a tag's digest, or none if it is absent. It uses GET, since some registries answer HEAD wrongly.
func (r repository) resolve(ctx context.Context, tag string) (digest.Digest, error) {
	d, _, err := r.registry.Manifest(ctx, r.ref(tag))
	return d.Digest, ignoreAbsent(err)
}

// putBlobs uploads an artifact's layers and its config, unless they are there.
func (r repository) putBlobs(ctx context.Context, layers ...blob) error {
	for _, b := range append(layers, emptyConfig) {
		if err := r.putBlob(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (r repository) putBlob(ctx context.Context, b blob) error {
	d := b.descriptor()
	if present, err := r.registry.HasBlob(ctx, r.repo, d); present || ignoreAbsent(err) != nil {
		return err
	}
	return r.registry.PutBlob(ctx, r.repo, d, func(_ context.Context, offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(b.data[offset:])), nil
	})
}

// create calls write to store a new artifact whose layers are there, and returns the artifact as it was stored. If the
// registry refuses it, create tries once more with the artifact encoded as an image. That is not the first choice, since
// earlier releases of relmirror cannot read it.
func (r repository) create(ctx context.Context, a artifact, write func(artifact) error) (artifact, error) {
	if err := write(a); !errors.Is(err, storeerr.ErrManifestInvalid) {
		return a, err
	}
	image, config := a.asImage()
	if err := r.putBlob(ctx, config); err != nil {
		return a, err
	}
	return image, write(image)
}

func (r repository) put(ctx context.Context, tag string, a artifact) error {
	if err := r.registry.PutManifest(ctx, r.ref(tag), a.descriptor, a.body); err != nil {
		return fmt.Errorf("writing %s: %w", r.ref(tag), err)
	}
	return nil
}

// putNew is create under one tag.
func (r repository) putNew(ctx context.Context, tag string, a artifact) (artifact, error) {
	return r.create(ctx, a, func(a artifact) error { return r.put(ctx, tag, a) })
}

// replace is putNew that also works where tags are immutable, by deleting the artifact that the tag names.
func (r repository) replace(ctx context.Context, tag string, a artifact) error {
	_, err := r.putNew(ctx, tag, a)
	if !isRefusal(ctx, err) {
		return err
	}
	if earlier, _ := r.resolve(ctx, tag); earlier == "" || r.deleteManifest(ctx, earlier, tag) != nil {
		return err
	}
	_, err = r.putNew(ctx, tag, a)
	return err
}

// placeholder is a stored format: a prune that was killed leaves it to the next, which knows it by its digest.
var placeholder = blob{mediaType: ocispec.MediaTypeImageIndex, data: []byte(
	`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[],"annotations":{"io.relmirror.placeholder":"1"}}`)}

// IsPlaceholder reports whether a tag with that digest is half-way through [Untag].
func IsPlaceholder(d digest.Digest) bool { return d == placeholder.descriptor().Digest }

// Untag removes a tag and leaves its manifest. Where a registry deletes only whole manifests, it moves the
// tag to a placeholder and deletes that. The error wraps [errors.ErrUnsupported] if the tag cannot be moved either.
func Untag(ctx context.Context, registry Registry, tag payload.Ref) error {
	deleteErr := registry.Delete(ctx, tag)
	if !errors.Is(deleteErr, errors.ErrUnsupported) {
		return deleteErr
	}
	d := placeholder.descriptor()
	switch err := registry.PutManifest(ctx, tag, d, placeholder.data); {
	case err == nil:
		return DeleteManifest(ctx, registry, payload.Ref{Repo: tag.Repo, Digest: d.Digest}, tag.Tag)
	case !isRefusal(ctx, err):
		return err
	}
	return deleteErr
}

// isRefusal reports whether the registry answered a write, and did not accept it.
func isRefusal(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, payload.ErrUnreachable)
}

// IgnoreNotFound returns nil for an error that says that something is absent.
func IgnoreNotFound(err error) error {
	if errors.Is(err, payload.ErrNotFound) {
		return nil
	}
	return err
}

// ignoreAbsent is IgnoreNotFound that also ignores what a full disk has left half-written, which writing it again repairs.
func ignoreAbsent(err error) error {
	if errors.Is(err, storeerr.ErrEmptyFile) {
		return nil
	}
	return IgnoreNotFound(err)
}

// cleanUpContext gives a run that may have been interrupted a little time to remove what it has left.
func cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}
