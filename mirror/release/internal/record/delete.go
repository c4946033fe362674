package record

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/payload"
)

// DeleteManifest removes the manifest that ref names by digest, with all its tags. One that is absent is no error.
//
// Most registries remove the tags themselves. Artifact Registry refuses until they are gone, and some others keep them.
// tags are for those two kinds: the tags that may name the manifest, of which the last is known to.
func DeleteManifest(ctx context.Context, registry Registry, ref payload.Ref, tags ...string) error {
	r := repository{registry, ref.Repo}
	err := IgnoreNotFound(registry.Delete(ctx, ref))
	if errors.Is(err, storeerr.ErrStillTagged) {
		return r.deleteTagsFirst(ctx, ref, tags)
	}
	if err != nil || len(tags) == 0 {
		return err
	}
	if left, err := r.resolve(ctx, tags[len(tags)-1]); err != nil || left != ref.Digest {
		return err
	}
	// If the manifest is there too, a sync has put both back.
	if _, _, err := registry.Manifest(ctx, ref); !errors.Is(err, payload.ErrNotFound) {
		return err
	}
	err = r.deleteTags(ctx, ref.Digest, tags)
	if errors.Is(err, errors.ErrUnsupported) {
		return payload.Problem{
			Severity: payload.Failure, Code: payload.CodeRefused,
			Message: fmt.Sprintf("the image was deleted, but %s still lists its tags and refuses to delete them: %v", ref.Repo.Host, err),
			Hint:    "delete those tags with the registry's own tools, then run the command again",
		}
	}
	return err
}

// deleteTagsFirst lists the repository's tags only if the manifest has more than the known ones.
func (r repository) deleteTagsFirst(ctx context.Context, ref payload.Ref, known []string) error {
	untagAndDelete := func(tags []string) error {
		if err := r.deleteTags(ctx, ref.Digest, tags); err != nil {
			return err
		}
		return IgnoreNotFound(r.registry.Delete(ctx, ref))
	}
	if err := untagAndDelete(known); !errors.Is(err, storeerr.ErrStillTagged) {
		return err
	}
	listed, err := r.registry.UncachedTags(ctx, r.repo, "")
	if err != nil {
		return err
	}
	return untagAndDelete(listed)
}

// deleteTags removes those of the tags that name d.
func (r repository) deleteTags(ctx context.Context, d digest.Digest, tags []string) error {
	for _, tag := range tags {
		present, err := r.resolve(ctx, tag)
		if err == nil && present == d {
			err = IgnoreNotFound(r.registry.Delete(ctx, r.ref(tag)))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.ref(tag), err)
		}
	}
	return nil
}

// deleteManifest is [DeleteManifest] in this repository.
func (r repository) deleteManifest(ctx context.Context, d digest.Digest, tags ...string) error {
	ref := payload.Ref{Repo: r.repo, Digest: d}
	if err := DeleteManifest(ctx, r.registry, ref, tags...); err != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}

// Delete removes a record with all its tags. The staged tag goes last, so that a rerun finds what is left.
func (s *Store) Delete(ctx context.Context, r *Record) error {
	tags := []string{r.versionTag(), r.heldTag(), r.retiredTag(), r.stagedTag()}
	for _, float := range r.Floats {
		tags = slices.Insert(tags, 0, tagOf(r.Name, float))
	}
	return s.deleteManifest(ctx, r.Digest(), tags...)
}
