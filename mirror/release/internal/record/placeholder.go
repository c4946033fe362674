package record

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// placeholder is a stored format: a prune that was killed leaves it to the next, which knows it by its digest.
var placeholder = layer{mediaType: ocispec.MediaTypeImageIndex, data: []byte(
	`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[],"annotations":{"io.relmirror.placeholder":"1"}}`)}

// IsPlaceholder reports whether a tag with that digest is half-way through [Untag].
func IsPlaceholder(d digest.Digest) bool { return d == placeholder.descriptor().Digest }

// Untag removes a tag and leaves its manifest. Where a registry deletes only whole manifests, it moves the
// tag to a placeholder and deletes that. The error wraps [errors.ErrUnsupported] if the tag cannot be moved either.
func Untag(ctx context.Context, store Store, tag payload.Ref) error {
	unsupported := store.Delete(ctx, tag)
	if !errors.Is(unsupported, errors.ErrUnsupported) {
		return unsupported
	}
	d := placeholder.descriptor()
	switch err := store.PutManifest(ctx, tag, d, placeholder.data); {
	case err == nil:
		return store.Delete(ctx, payload.Ref{Repo: tag.Repo, Digest: d.Digest})
	case !isRefusal(ctx, err):
		return err
	}
	return unsupported
}
