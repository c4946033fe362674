package mirror

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A manifestWriter stores the manifests of images whose blobs are at the destination.
type manifestWriter struct {
	dst     *destination
	content *contentReader
	blobs   *scheduler

	// created has each tag and digest that was written, with the digest that it got.
	created work.Memo[payload.Ref, digest.Digest]
	// subjects has a lock for each manifest that gets referrers.
	subjects work.Locks[payload.Ref]
	// lostParts has the repositories that turned out to have lost a blob or a manifest during the run.
	lostParts   work.Table[payload.Repo, bool]
	tagsCreated atomic.Int64
	// checked has the manifests that checkKept has read back.
	checked work.Memo[payload.Ref, bool]
}

// putChildren stores the manifests below the first one, an index after all that it lists.
func (w *manifestWriter) putChildren(ctx context.Context, j *job, manifests []payload.Manifest) error {
	stored := map[digest.Digest]bool{}
	for rest := manifests[1:]; len(rest) > 0; {
		ready := lists.Filter(rest, func(m payload.Manifest) bool {
			return !slices.ContainsFunc(m.Children, func(d digest.Digest) bool { return !stored[d] })
		})
		if len(ready) == 0 {
			return damagedLock(manifests[0].Digest) // Real digests cannot form a cycle.
		}
		if err := work.Try(ready, fanOut, func(m payload.Manifest) error { return w.putByDigest(ctx, j, m) }); err != nil {
			return err
		}
		for _, m := range ready {
			stored[m.Digest] = true
		}
		rest = lists.Filter(rest, func(m payload.Manifest) bool { return !stored[m.Digest] })
	}
	return nil
}

// putByDigest stores a manifest without a tag, if it is missing.
func (w *manifestWriter) putByDigest(ctx context.Context, j *job, m payload.Manifest) error {
	if !j.missing[m.Digest] {
		return nil
	}
	// Planning does not ask a repository that has no tags, but a killed run may have left manifests there.
	if w.dst.usedBefore.Load() {
		if has, err := w.dst.hasManifest(ctx, j.repo, m.Digest); has || err != nil {
			return err
		}
	}
	_, err := w.created.Do(w.dst.key(j.repo, m.Digest), func() (digest.Digest, error) {
		return m.Digest, w.put(ctx, j, payload.Ref{Repo: j.repo, Digest: m.Digest}, m)
	})
	return err
}

// createTag stores a manifest under a new tag. If several jobs create one tag, only the first writes, and
// all get the digest that it wrote.
func (w *manifestWriter) createTag(ctx context.Context, j *job, tag string, m payload.Manifest) (digest.Digest, error) {
	return w.created.Do(j.named(tag), func() (digest.Digest, error) {
		if err := w.put(ctx, j, j.named(tag), m); err != nil {
			return "", err
		}
		w.tagsCreated.Add(1)
		return m.Digest, nil
	})
}

func (w *manifestWriter) put(ctx context.Context, j *job, ref payload.Ref, m payload.Manifest) error {
	body, err := w.content.manifest(ctx, j.item, m.Digest)
	if err != nil {
		return err
	}
	err = w.restoringParts(ctx, j, []payload.Manifest{m}, func() error { return w.dst.putManifest(ctx, ref, m.Descriptor, body) })
	if err != nil {
		return explainForeignRefusal(ctx, w.dst, j.repo, m, err)
	}
	return w.checkKept(ctx, j, m)
}

// checkKept reads back manifests that an earlier run may have tried to store, which shows in that their image needed no
// blob from the source. If the disk was full then, distribution keeps the empty file and reports success.
func (w *manifestWriter) checkKept(ctx context.Context, j *job, manifests ...payload.Manifest) error {
	if _, dry := w.dst.writer.(*dryRun); dry || !w.dst.names.isRegistry() || j.bytesFetched.Load() > 0 {
		return nil
	}
	for _, m := range lists.Filter(manifests, func(m payload.Manifest) bool { return j.missing[m.Digest] }) {
		ref := payload.Ref{Repo: j.repo, Digest: m.Digest}
		empty, _ := w.checked.Do(ref, func() (bool, error) {
			_, err := w.dst.head(ctx, ref)
			return errors.Is(err, storeerr.ErrEmptyFile), nil
		})
		if empty {
			return keptDamaged(j.repo, "manifest", m.Digest)
		}
	}
	return nil
}

// putReferrers makes the destination list roots as referrers of subject. Images that share a subject take turns.
func (w *manifestWriter) putReferrers(ctx context.Context, j *job, subject digest.Digest, roots []payload.Manifest) error {
	if len(roots) == 0 {
		return nil
	}
	defer w.subjects.Lock(w.dst.key(j.repo, subject))()
	listed, err := w.dst.referrers(ctx, j.repo, subject)
	if err != nil && !w.dst.absent(j.repo, err) {
		return err
	}
	var unlisted []Referrer
	for _, root := range roots {
		if slices.Contains(listed, root.Digest) && !w.dst.lacks(j.repo, root.Digest) {
			continue
		}
		body, err := w.content.manifest(ctx, j.item, root.Digest)
		if err != nil {
			return err
		}
		unlisted = append(unlisted, Referrer{Descriptor: root.Descriptor, Body: body})
	}
	if len(unlisted) == 0 {
		return nil
	}
	j.changed.Store(true)
	if err := w.restoringParts(ctx, j, roots, func() error { return w.dst.putReferrers(ctx, j.repo, subject, unlisted) }); err != nil {
		return err
	}
	return w.checkKept(ctx, j, roots...)
}

// restoringParts calls write, which stores manifests. If the destination refuses them because it has lost some of
// their blobs or children, it stores those again and repeats the write. Quay keeps a blob or an untagged manifest
// for only one hour unless something refers to it, and a large copy takes longer.
func (w *manifestWriter) restoringParts(ctx context.Context, j *job, manifests []payload.Manifest, write func() error) error {
	err := write()
	if !blames(err, destinationSide) || errors.Is(err, payload.ErrDenied) || errors.Is(err, payload.ErrUnreachable) {
		return err
	}
	for _, m := range manifests {
		if err := w.restoreParts(ctx, j, m); err != nil {
			return err
		}
	}
	// This asks about the whole repository, because another job may have restored a shared part meanwhile.
	if lost, _ := w.lostParts.Get(j.repo); !lost {
		return err
	}
	return write()
}

// restoreParts stores the blobs and children of m that j's repository lacks.
func (w *manifestWriter) restoreParts(ctx context.Context, j *job, m payload.Manifest) error {
	for _, d := range m.Blobs {
		has, err := w.dst.hasBlob(ctx, j.repo, d)
		if err == nil && !has {
			w.lostParts.Set(j.repo, true)
			if i := indexOf(m.Foreign, d.Digest); i >= 0 {
				d = m.Foreign[i]
			}
			err = w.blobs.restore(ctx, blobRequest{job: j, blob: &d})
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
		_, err := w.dst.head(ctx, ref)
		if w.dst.absent(j.repo, err) {
			w.lostParts.Set(j.repo, true)
			err = w.put(ctx, j, ref, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readBack checks that the destination returns the manifests that were written for j undamaged.
func (w *manifestWriter) readBack(ctx context.Context, j *job) error {
	for m := range j.image.AllManifests() {
		if !j.missing[m.Digest] {
			continue
		}
		_, err := w.dst.readManifest(ctx, j.repo, m.Digest)
		if errors.Is(err, payload.ErrCorrupt) {
			return keptDamaged(j.repo, "manifest", m.Digest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
