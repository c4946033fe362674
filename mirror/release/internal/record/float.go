package record

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const codeFloat payload.Code = "floating-tag"

func badFloat(message, hint string) payload.Problem {
	return payload.Problem{Severity: payload.BadInput, Code: codeFloat, Message: message, Hint: hint}
}

func versionAsFloat(label string) payload.Problem {
	return badFloat(fmt.Sprintf("%q is a version, and so cannot float", label), "give --float a tag such as latest")
}

// floatOf returns the floating tag of a release image.
func (s *Shelf) floatOf(img payload.Image, float string) payload.Ref {
	return payload.Ref{Repo: s.mirror.Repo(img.Source.Repo), Tag: s.mirror.Tag(img.Source.Repo, float)}
}

func (s *Shelf) releaseImages(images []payload.Image) []payload.Image {
	return slices.DeleteFunc(slices.Clone(images), func(img payload.Image) bool {
		return img.Kind != payload.KindRelease || s.mirror.Holds(img.Source.Repo)
	})
}

// CheckLabels returns an error for each version or floating tag of p's that is, or would become, something
// else's, or cannot be read. It writes nothing.
func (s *Shelf) CheckLabels(ctx context.Context, p Publication) (errs []error) {
	check := func(err error) {
		// Some registries deny a repository that does not exist yet.
		if err != nil && !errors.Is(err, payload.ErrDenied) {
			errs = append(errs, err)
		}
	}
	_, err := s.labelled(ctx, s.mirror.Owner, p.Version, true)
	check(err)
	for _, float := range p.Floats {
		if float == p.Version {
			check(versionAsFloat(float))
			continue
		}
		_, err := s.labelled(ctx, s.mirror.Owner, float, false)
		check(err)
		floated := map[payload.Ref]bool{}
		for _, img := range s.releaseImages(p.Images) {
			ref := s.floatOf(img, float)
			if floated[ref] {
				check(badFloat(fmt.Sprintf("%s cannot point at several release images", ref), "publish one release image at a time, or leave --float out"))
			}
			floated[ref] = true
			_, err := s.mayFloat(ctx, img, ref, p.OverwriteTags)
			check(err)
		}
	}
	return errs
}

// mayFloat applies the rule for moving any tag: what it leaves must have come from the same source.
// It returns the tag's present digest, if it has one.
func (s *Shelf) mayFloat(ctx context.Context, img payload.Image, ref payload.Ref, overwrite bool) (digest.Digest, error) {
	there := s.in(ref.Repo)
	present, err := there.digestOf(ctx, ref.Tag)
	if err != nil || present == "" || present == img.Digest || overwrite {
		return present, err
	}
	own := s.mirror.KeepTag(img.Source.Repo, present)
	// The list only suggests other owners' tags, so it does not matter if it is old or cannot be had.
	listed, _ := s.store.UncachedTags(ctx, ref.Repo, "")
	for _, tag := range append([]string{own.String()}, listed...) {
		if keep, _ := payload.ParseKeepTag(tag); keep.Hex == own.Hex && keep.Source == own.Source {
			if kept, err := there.digestOf(ctx, tag); kept == present || err != nil {
				return present, err
			}
		}
	}
	return present, img.Problem(payload.BadInput, codeFloat, fmt.Sprintf("%s exists as %s, which relmirror did not copy from there", ref, present),
		"replace it with --overwrite-tags, or float another tag")
}

// float moves the floating tags to the record that has been listed.
func (s *Shelf) float(ctx context.Context, p Publication, done *Published) error {
	listed := done.Record
	for _, float := range p.Floats {
		if err := s.label(ctx, listed, float, done); err != nil {
			return err
		}
		for _, img := range s.releaseImages(p.Images) {
			ref := s.floatOf(img, float)
			if err := s.floatImage(ctx, img, ref, p.OverwriteTags, done); err != nil {
				return fmt.Errorf("moving %s: %w", ref, err)
			}
		}
	}
	if len(p.Floats) == 0 {
		return nil
	}
	// A prune that began before an old release had its floating tag does not spare it.
	if current, err := s.Release(ctx, listed.Name, listed.Version); err != nil || current != nil {
		return err
	}
	done.Record = nil
	return prunedMeanwhile(listed)
}

func (s *Shelf) floatImage(ctx context.Context, img payload.Image, ref payload.Ref, overwrite bool, done *Published) error {
	// Somebody may have written the tag while the images were copied.
	before, err := s.mayFloat(ctx, img, ref, overwrite)
	if err != nil || before == img.Digest {
		return err
	}
	d, body, err := s.store.Manifest(ctx, payload.Ref{Repo: ref.Repo, Digest: img.Digest})
	if err == nil {
		err = s.store.PutManifest(ctx, ref, d, body)
	}
	if err == nil && before != "" {
		done.Moves = append(done.Moves, mirror.TagMove{Tag: ref, From: before, To: img.Digest})
	}
	return err
}
