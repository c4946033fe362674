package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// floatOf returns the floating tag of a release image.
func (s *syncRun) floatOf(img payload.Image, float string) payload.Ref {
	return payload.Ref{Repo: s.to.Repo(img.Source.Repo), Tag: s.to.Tag(img.Source.Repo, float)}
}

func (s *syncRun) releaseImages(images []payload.Image) []payload.Image {
	return slices.DeleteFunc(slices.Clone(images), func(img payload.Image) bool {
		return img.Kind != payload.KindRelease || s.to.Holds(img.Source.Repo)
	})
}

// checkFloats refuses a floating tag that is, or would become, something else's.
func (s *syncRun) checkFloats(ctx context.Context) {
	refuse := func(message, hint string) {
		s.report(payload.Problem{Severity: payload.BadInput, Code: codeFloat, Message: message, Hint: hint})
	}
	for _, r := range s.releases {
		if slices.Contains(r.Floats, s.Publish) {
			refuse(fmt.Sprintf("%q is a floating tag of %s, and so cannot be a version", s.Publish, r), "publish under another version")
		}
	}
	for _, float := range s.Float {
		if float == s.Publish || s.published(float) != nil {
			refuse(fmt.Sprintf("%q is a version, and so cannot float", float), "give --float a tag such as latest")
		}
		floated := map[payload.Ref]bool{}
		for _, img := range s.releaseImages(s.inventory.Images) {
			ref := s.floatOf(img, float)
			if floated[ref] {
				refuse(fmt.Sprintf("%s cannot point at several release images", ref), "publish one release image at a time, or leave --float out")
			}
			floated[ref] = true
			if err := s.mayFloat(ctx, img, ref); err != nil {
				s.report(unreadable(err)...)
			}
		}
	}
}

// mayFloat applies the rule for moving any tag: what it leaves must have come from the same source.
func (s *syncRun) mayFloat(ctx context.Context, img payload.Image, ref payload.Ref) error {
	if s.OverwriteTags {
		return nil
	}
	present, err := s.client.Head(ctx, ref)
	// Some registries deny a repository that does not exist yet.
	if errors.Is(err, payload.ErrNotFound) || errors.Is(err, payload.ErrDenied) {
		return nil
	}
	if err != nil {
		return err
	}
	tags, err := s.client.Tags(ctx, ref.Repo)
	want := s.to.KeepTag(img.Source.Repo, present.Digest)
	kept := slices.ContainsFunc(tags, func(tag string) bool {
		keep, _ := payload.ParseKeepTag(tag)
		return keep.Hex == want.Hex && keep.Source == want.Source
	})
	if err != nil || kept {
		return err
	}
	return img.Problem(payload.BadInput, codeFloat, fmt.Sprintf("%s exists as %s, which relmirror did not copy from there", ref, present.Digest),
		"replace it with --overwrite-tags, or float another tag")
}

func (s *syncRun) floatReleaseImages(ctx context.Context, lock *payload.Lock, float string) error {
	for _, img := range s.releaseImages(lock.Content.Images) {
		ref := s.floatOf(img, float)
		if present, err := s.client.Head(ctx, ref); err == nil && present.Digest == img.Digest {
			continue
		}
		d, body, err := s.client.Manifest(ctx, payload.Ref{Repo: ref.Repo, Digest: img.Digest})
		if err == nil {
			err = s.client.PutManifest(ctx, ref, d, body)
		}
		if err != nil {
			return fmt.Errorf("moving %s: %w", ref, err)
		}
	}
	return nil
}
