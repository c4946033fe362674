package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// VerifyOptions adjust [Verify]. The zero value works.
type VerifyOptions struct {
	// Rehash reads every byte of every blob. Without it, blobs are only looked for. Manifests are always hashed.
	Rehash bool
	// Jobs and Progress are as in [Options].
	Jobs     int
	Progress func(Progress)
}

// Verify checks that store holds resolved images whole, under the names of placement. With a nil
// placement it looks under their source names, and for no tags.
//
// Each missing or damaged piece is a finding for each image that needs it. What could not be checked is a failure.
func Verify(ctx context.Context, store Source, images []payload.Image, placement *payload.Placement, opts VerifyOptions) (payload.Problems, error) {
	checks, err := checksOf(images, placement)
	if err != nil {
		return nil, err
	}
	jobs := jobsOrDefault(opts.Jobs)
	v := &verifier{store: newEndpoint(store, destinationSide, jobs), placement: placement, rehash: opts.Rehash, streams: make(chan struct{}, jobs)}
	v.meter.resolved.Store(int64(len(images)))
	if opts.Rehash {
		v.meter.bytes.Store(blobBytes(images))
	}
	defer v.meter.report(images, opts.Progress)()
	v.store.prepare(ctx, distinct(checks, func(s *checkedImage) payload.Repo { return s.target.Repo }), false)
	work.Each(checks, jobs*2, func(s *checkedImage) {
		v.verify(ctx, s)
		v.meter.done.Add(1)
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var problems payload.Problems
	for _, s := range checks {
		problems = append(problems, s.problems...)
	}
	return problems.Sorted(), nil
}

type verifier struct {
	store     *endpoint
	placement *payload.Placement
	rehash    bool
	streams   chan struct{}
	meter     meter

	found  work.Memo[payload.Ref, struct{}]
	hashed work.Memo[digest.Digest, payload.Repo]
}

// A checkedImage is one image under verification.
type checkedImage struct {
	image    payload.Image
	target   payload.Target
	problems payload.Problems
}

func checksOf(images []payload.Image, placement *payload.Placement) ([]*checkedImage, error) {
	targets := map[payload.Ref]payload.Target{}
	if placement != nil {
		for _, t := range placement.Targets {
			targets[t.Source] = t
		}
	}
	checks := make([]*checkedImage, len(images))
	for i, img := range images {
		target, placed := targets[img.Source]
		switch {
		case len(img.Manifests) == 0:
			return nil, fmt.Errorf("%s cannot be verified: it is not resolved", img.Source)
		case placement == nil:
			target.Repo = img.Source.Repo
		case !placed:
			return nil, fmt.Errorf("%s cannot be verified: the placement lacks it", img.Source)
		}
		checks[i] = &checkedImage{image: img, target: target}
	}
	return checks, nil
}

func blobBytes(images []payload.Image) (total int64) {
	seen := map[digest.Digest]bool{}
	for _, img := range images {
		for m := range img.AllManifests() {
			for _, b := range m.Blobs {
				if !seen[b.Digest] {
					total += b.Size
				}
				seen[b.Digest] = true
			}
		}
	}
	return total
}

// report records what err says about a piece of the image.
func (s *checkedImage) report(piece string, err error) {
	const hint = "repeat the command that copied it, with --repair"
	switch {
	case err == nil:
	case errors.Is(err, payload.ErrNotFound):
		s.add(payload.Finding, payload.CodeMissing, fmt.Sprintf("%s is missing from %s", piece, s.target.Repo), hint)
	case errors.Is(err, payload.ErrCorrupt):
		s.add(payload.Finding, payload.CodeDamaged, fmt.Sprintf("%s is damaged in %s", piece, s.target.Repo), hint)
	case s.problems.Worst() < payload.Failure:
		s.problems = append(s.problems, problemOf(s.image, fmt.Errorf("%s could not be checked: %w", piece, err)))
	}
}

func (s *checkedImage) add(severity payload.Severity, code payload.Code, message, hint string) {
	s.problems = append(s.problems, s.image.Problem(severity, code, message, hint))
}

func (v *verifier) verify(ctx context.Context, s *checkedImage) {
	v.verifyTree(ctx, s, "", s.image.Manifests)
	for _, a := range s.image.Attachments {
		v.verifyTree(ctx, s, "attachment ", a.Manifests)
	}
	if v.placement != nil {
		v.verifyTags(ctx, s)
		for _, a := range s.image.Attachments {
			v.verifyAttached(ctx, s, a)
		}
	}
}

func (v *verifier) verifyTree(ctx context.Context, s *checkedImage, kind string, manifests []payload.Manifest) {
	repo := s.target.Repo
	for _, m := range manifests {
		_, body, err := v.store.manifest(ctx, payload.Ref{Repo: repo, Digest: m.Digest})
		s.problems = append(s.problems, uncopiedForeign(ctx, v.store.store, s.image, repo, m, body)...)
		s.report(kind+"manifest "+m.Digest.String(), hintAtDamage(err, m.Digest))
		errs, _ := work.Map(m.Blobs, fanOut, func(b ocispec.Descriptor) (error, error) { return v.verifyBlob(ctx, repo, b), nil })
		for i, b := range m.Blobs {
			s.report(kind+"blob "+b.Digest.String(), hintAtDamage(errs[i], b.Digest))
		}
	}
}

// verifyBlob looks for a blob in each repository, and reads it from one: a store keeps a digest's bytes once.
func (v *verifier) verifyBlob(ctx context.Context, repo payload.Repo, b ocispec.Descriptor) error {
	_, err := v.found.Do(payload.Ref{Repo: repo, Digest: b.Digest}, func() (struct{}, error) {
		return struct{}{}, v.store.smallCall(ctx, repo, func() error {
			has, err := hasBlob(ctx, v.store.store, repo, b)
			if err == nil && !has {
				return payload.ErrNotFound
			}
			return err
		})
	})
	if err != nil || !v.rehash {
		return err
	}
	_, err = v.hashed.Do(b.Digest, func() (payload.Repo, error) {
		v.streams <- struct{}{}
		defer func() { <-v.streams }()
		return repo, v.store.call(ctx, repo, func() error { return rehash(ctx, v.store.store, repo, b, meterWriter{&v.meter}) })
	})
	return err
}

type meterWriter struct{ *meter }

func (w meterWriter) Write(p []byte) (int, error) {
	w.bytesDone.Add(int64(len(p)))
	return len(p), nil
}

// hasBlob asks a store that can say, and tries to open the blob in one that cannot.
func hasBlob(ctx context.Context, store Source, repo payload.Repo, d ocispec.Descriptor) (bool, error) {
	if s, ok := store.(interface {
		HasBlob(context.Context, payload.Repo, ocispec.Descriptor) (bool, error)
	}); ok {
		return s.HasBlob(ctx, repo, d)
	}
	body, err := store.BlobFrom(ctx, repo, d, 0)
	if errors.Is(err, payload.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, body.Close()
}
