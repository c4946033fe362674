package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// maxReadings bounds the readings of a blob that gives other wrong bytes each time.
const maxReadings = 4

// rehash reads all of a blob, and shows its first reading to seen. Only the same wrong bytes twice are
// taken for damage, since the network can flip a bit too.
func rehash(ctx context.Context, store Source, repo payload.Repo, d ocispec.Descriptor, seen io.Writer) error {
	if err := d.Digest.Validate(); err != nil {
		return fmt.Errorf("blob %q: %w", d.Digest, err)
	}
	var last digest.Digest
	for range maxReadings {
		body, err := store.BlobFrom(ctx, repo, d, 0)
		if err != nil {
			return err
		}
		got, err := d.Digest.Algorithm().FromReader(io.TeeReader(body, seen))
		body.Close()
		if err != nil || got == d.Digest {
			return err
		}
		if got == last {
			break
		}
		last, seen = got, io.Discard
	}
	return fmt.Errorf("blob %s: %w", d.Digest, payload.ErrCorrupt)
}

// mend reads b back from j's repository, and uploads it again if that fails in any way: a registry that
// caches what it holds answers for a lost file, and then breaks off.
func (s *scheduler) mend(ctx context.Context, b *blob, j *job) error {
	dst := s.run.dst
	if rehash(ctx, dst.store, j.repo, *b.Descriptor, io.Discard) == nil {
		return nil
	}
	if _, err := (&feed{scheduler: s, blob: b, job: j, from: j.repo, replace: true}).deliver(ctx); err != nil {
		return err
	}
	s.countFetched(b, j)
	err := rehash(ctx, dst.store, j.repo, *b.Descriptor, io.Discard)
	if errors.Is(err, payload.ErrCorrupt) {
		return keptDamaged(j.repo, "blob", b.Digest)
	}
	return suspect(dst.blame(j.repo, err), b.Digest)
}

// confirmManifests reads back the manifests that were written for j.
func (r *run) confirmManifests(ctx context.Context, j *job) error {
	for m := range j.image.AllManifests() {
		if !j.missing[m.Digest] {
			continue
		}
		_, err := r.dst.body(ctx, j.repo, m.Digest)
		if errors.Is(err, payload.ErrCorrupt) {
			return keptDamaged(j.repo, "manifest", m.Digest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keptDamaged is for a registry that takes an upload and keeps the file that it had for that digest, as distribution does.
func keptDamaged(repo payload.Repo, what string, d digest.Digest) error {
	return refusal(payload.CodeDamaged, fmt.Sprintf("%s keeps its damaged copy of %s %s in place of a good one", repo.Host, what, d), removalHint(d))
}

func removalHint(d digest.Digest) string {
	return fmt.Sprintf("delete it from the registry's storage (distribution: docker/registry/v2/blobs/%s/%.2s/%s/data), restart the registry, and run sync --repair",
		d.Algorithm(), d.Encoded(), d.Encoded())
}

// suspect explains an outage that may be the damage itself: distribution answers 500 for a manifest
// that it cannot parse, and breaks off a blob whose file is shorter than its cache says.
func suspect(err error, m digest.Digest) error {
	if !blames(err, destinationSide) || !errors.Is(err, payload.ErrUnreachable) {
		return err
	}
	return hinted{err, fmt.Sprintf("run the command again; if the registry serves all else, %s is damaged: %s", m, removalHint(m))}
}

// suspectIfRepairing is suspect for a run that was told to expect damage.
func (r *run) suspectIfRepairing(err error, m digest.Digest) error {
	if !r.opts.Rehash {
		return err
	}
	return suspect(err, m)
}

// checkBlobs is what repairing means for an image that only the mirror has.
func (r *run) checkBlobs(ctx context.Context, j *job) error {
	for m := range j.image.AllManifests() {
		for _, blob := range m.Blobs {
			has, err := r.dst.hasBlob(ctx, j.repo, blob)
			if err == nil && !has {
				return incomplete("blob", blob.Digest)
			}
			if err == nil && r.opts.Rehash {
				err = r.dst.blame(j.repo, rehash(ctx, r.dst.store, j.repo, blob, io.Discard))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// withParts calls write, which stores manifests of j's. If the registry refuses because it has lost some
// of their parts, those are stored again and write gets a second try. Quay keeps a blob or an untagged
// manifest for one hour unless something refers to it, and a large copy takes longer.
func (r *run) withParts(ctx context.Context, j *job, manifests []payload.Manifest, write func() error) error {
	err := write()
	if r.to == nil || !blames(err, destinationSide) || errors.Is(err, payload.ErrDenied) || errors.Is(err, payload.ErrUnreachable) {
		return err
	}
	for _, m := range manifests {
		if err := r.restoreParts(ctx, j, m); err != nil {
			return err
		}
	}
	// The repository is what counts, since another manifest may have had a shared part restored meanwhile.
	if lossy, _ := r.dst.lossy.Get(j.repo); !lossy {
		return err
	}
	return write()
}

// restoreParts stores the blobs and children of m that j's repository lacks.
func (r *run) restoreParts(ctx context.Context, j *job, m payload.Manifest) error {
	for _, d := range m.Blobs {
		has, err := r.dst.hasBlob(ctx, j.repo, d)
		if err == nil && !has {
			r.dst.lossy.Set(j.repo, true)
			err = r.blobs.restore(ctx, d, j)
		}
		if err != nil {
			return err
		}
	}
	for child := range j.image.AllManifests() {
		if !slices.Contains(m.Children, child.Digest) {
			continue
		}
		ref := payload.Ref{Repo: j.repo, Digest: child.Digest}
		_, err := r.dst.head(ctx, ref)
		if r.dst.absent(j.repo, err) {
			r.dst.lossy.Set(j.repo, true)
			err = r.put(ctx, j, ref, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restore gets a blob into j's repository again, whatever the scheduler believes of it.
func (s *scheduler) restore(ctx context.Context, d ocispec.Descriptor, j *job) error {
	s.mu.Lock()
	b := s.blob(&d)
	from := cmp.Or(b.holder, j.repo)
	s.mu.Unlock()
	return s.store(ctx, b, j, from)
}
