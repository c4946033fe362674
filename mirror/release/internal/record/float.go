package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/keeptag"
	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

const codeFloat payload.Code = "floating-tag"

func badFloat(message, hint string) payload.Problem {
	return payload.Problem{Severity: payload.BadInput, Code: codeFloat, Message: message, Hint: hint}
}

func versionAsFloat(name string) payload.Problem {
	return badFloat(fmt.Sprintf("%q is a version, and so cannot also be a floating tag", name), "give --float a tag such as latest")
}

// An imageFloat is a floating tag of an OpenShift release image.
type imageFloat struct {
	image payload.Image
	tag   payload.Ref
}

func (p *Publisher) imageFloats(images []payload.Image, float string) (floats []imageFloat) {
	for _, img := range images {
		if repo := img.Source.Repo; img.Kind == payload.KindRelease && !p.to.Holds(repo) {
			floats = append(floats, imageFloat{img, payload.Ref{Repo: p.to.Repo(repo), Tag: p.to.Tag(repo, float)}})
		}
	}
	return floats
}

// CheckTags refuses a version or a floating tag that may not be moved to this release. It writes nothing.
func (p *Publisher) CheckTags(ctx context.Context, images []payload.Image) error {
	_, err := p.checkRecordTag(ctx, p.Version)
	errs := []error{err}
	for _, float := range p.Floats {
		if float == p.Version {
			errs = append(errs, versionAsFloat(float))
			continue
		}
		_, err := p.checkRecordTag(ctx, float)
		errs = append(errs, err)
		seen := map[payload.Ref]bool{}
		for _, f := range p.imageFloats(images, float) {
			if seen[f.tag] {
				errs = append(errs, badFloat(fmt.Sprintf("the floating tag %s cannot point at several OpenShift release images", f.tag), "publish one OpenShift release at a time, or leave --float out"))
			}
			seen[f.tag] = true
			_, err := p.checkImageFloat(ctx, f)
			errs = append(errs, err)
		}
	}
	// Some registries deny access to a repository that does not exist yet.
	return errors.Join(lists.Filter(errs, func(err error) bool { return !errors.Is(err, payload.ErrDenied) })...)
}

// checkImageFloat returns the tag's present digest, if it has one. Like any tag, it may only be moved off an image
// that relmirror copied from the same source.
func (p *Publisher) checkImageFloat(ctx context.Context, f imageFloat) (digest.Digest, error) {
	there := repository{p.store.registry, f.tag.Repo}
	present, err := there.resolve(ctx, f.tag.Tag)
	if err != nil || present == "" || present == f.image.Digest || p.OverwriteTags {
		return present, err
	}
	own := p.to.KeepTag(f.image.Source.Repo, present)
	list := func(prefix string) ([]string, error) { return there.registry.UncachedTags(ctx, there.repo, prefix) }
	copied, err := keeptag.Find(ctx, own, list, func(keep payload.KeepTag) (bool, error) {
		kept, err := there.resolve(ctx, keep.String())
		return keep.Source == own.Source && kept == present, err
	})
	if copied || err != nil {
		return present, err
	}
	return present, f.image.Problem(payload.BadInput, codeFloat, fmt.Sprintf("the tag %s already points to %s, an image that relmirror did not copy from the same upstream repository", f.tag, present),
		"replace it with --overwrite-tags, or give --float another tag")
}

// moveFloats moves the floating tags to the published record of done, and to the release images among its images.
func (p *Publisher) moveFloats(ctx context.Context, images []payload.Image, done *Result) error {
	if len(p.Floats) == 0 {
		return nil
	}
	r := done.Record
	for _, float := range p.Floats {
		if err := p.moveRecordTag(ctx, r, float, done); err != nil {
			return err
		}
		for _, f := range p.imageFloats(images, float) {
			if err := p.moveImageFloat(ctx, f, done); err != nil {
				return fmt.Errorf("moving %s: %w", f.tag, err)
			}
		}
	}
	// A prune that began before an old release got its floating tag does not spare it.
	if current, err := p.store.release(ctx, r.Name, r.Version); err != nil || current != nil {
		return err
	}
	done.Record = nil
	return prunedMeanwhile(r)
}

func (p *Publisher) moveImageFloat(ctx context.Context, f imageFloat, done *Result) error {
	// Somebody may have written the tag while the images were copied.
	before, err := p.checkImageFloat(ctx, f)
	if err != nil || before == f.image.Digest {
		return err
	}
	d, body, err := p.store.registry.Manifest(ctx, payload.Ref{Repo: f.tag.Repo, Digest: f.image.Digest})
	if err == nil {
		err = p.store.registry.PutManifest(ctx, f.tag, d, body)
	}
	if err == nil && before != "" {
		done.Moves = append(done.Moves, mirror.TagMove{Tag: f.tag, From: before, To: f.image.Digest})
	}
	return err
}
