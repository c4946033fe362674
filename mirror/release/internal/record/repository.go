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
	return d.Digest, IgnoreNotFound(err)
}

// putBlobs uploads an artifact's layers and its config, unless they are there.
func (r repository) putBlobs(ctx context.Context, layers ...blob) error {
	for _, b := range append(layers, emptyConfig) {
		d := b.descriptor()
		present, err := r.registry.HasBlob(ctx, r.repo, d)
		if err == nil && !present {
			err = r.registry.PutBlob(ctx, r.repo, d, func(_ context.Context, offset int64) (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(b.data[offset:])), nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r repository) put(ctx context.Context, tag string, a artifact) error {
	if err := r.registry.PutManifest(ctx, r.ref(tag), a.descriptor, a.body); err != nil {
		return fmt.Errorf("writing %s: %w", r.ref(tag), err)
	}
	return nil
}

// replace is put that also works where tags are immutable, by deleting the artifact that the tag names.
func (r repository) replace(ctx context.Context, tag string, a artifact) error {
	err := r.put(ctx, tag, a)
	if !isRefusal(ctx, err) {
		return err
	}
	if earlier, _ := r.resolve(ctx, tag); earlier == "" || r.deleteManifest(ctx, earlier) != nil {
		return err
	}
	return r.put(ctx, tag, a)
}

// deleteManifest removes a manifest with all its tags. One that is absent is no error.
func (r repository) deleteManifest(ctx context.Context, d digest.Digest) error {
	ref := payload.Ref{Repo: r.repo, Digest: d}
	if err := IgnoreNotFound(r.registry.Delete(ctx, ref)); err != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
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
		return registry.Delete(ctx, payload.Ref{Repo: tag.Repo, Digest: d.Digest})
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

// cleanUpContext gives a run that may have been interrupted a little time to remove what it has left.
func cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}
