package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// An uploader gets one blob into one repository of the destination, in the cheapest way that works.
type uploader struct {
	dst      *destination
	content  *contentReader
	progress *meter
	rehash   bool
	lanes    lanes

	// first is the request whose transfer starts before all others. If its blob is there already, an earlier
	// run was killed before it wrote any tag.
	first      blobRequest
	checkFirst sync.Once

	blobsMounted, bytesMounted atomic.Int64
	// expiries has the value of [expiryLabel] in each configuration that was fetched and has it.
	expiries work.Table[digest.Digest, string]
}

func newUploader(dst *destination, content *contentReader, progress *meter, opts Options) *uploader {
	return &uploader{dst: dst, content: content, progress: progress, rehash: opts.Rehash, lanes: newLanes(opts.Jobs)}
}

// transfer gets b into the repository of a request, from the source unless the destination has it somewhere.
func (u *uploader) transfer(ctx context.Context, b *blob, r blobRequest) error {
	has, err := u.alreadyHas(ctx, b, r.job.repo)
	if err == nil && !has {
		err = u.fetch(ctx, b, r)
	}
	if err == nil && u.rehash {
		err = u.replaceIfDamaged(ctx, b, r)
	}
	return err
}

// mount gets b into the repository of a request from its holder.
func (u *uploader) mount(ctx context.Context, b *blob, r blobRequest) error {
	if has, err := u.alreadyHas(ctx, b, r.job.repo); has || err != nil {
		return err
	}
	return u.mountOrUpload(ctx, b, r, b.holder)
}

// alreadyHas asks whether repo has b. It saves the request where the destination seems never to have been used.
func (u *uploader) alreadyHas(ctx context.Context, b *blob, repo payload.Repo) (bool, error) {
	if _, mounts := u.dst.writer.(Mounter); mounts && !u.dst.repair {
		u.checkFirst.Do(func() {
			if u.dst.usedBefore.Load() {
				return
			}
			if has, err := u.dst.hasBlob(ctx, u.first.job.repo, *u.first.blob); has || err != nil {
				u.dst.usedBefore.Store(true)
			}
		})
		if !u.dst.usedBefore.Load() {
			return false, nil
		}
	}
	return u.dst.hasBlob(ctx, repo, *b.Descriptor)
}

// fetch stores a blob that has no holder yet. It always asks for a mount, if only from the repository itself: a
// registry that cannot mount the blob opens the upload instead, so asking costs no request.
func (u *uploader) fetch(ctx context.Context, b *blob, r blobRequest) error {
	j := r.job
	candidates := u.dst.otherHolders(j.repo, b.Digest)
	if source := locate(j.from.store, j.read.Repo); source.Host == j.repo.Host && u.dst.mayMountFrom(source, j.repo) {
		candidates = slices.Insert(candidates, 0, source)
	}
	err := u.mountOrUpload(ctx, b, r, append(candidates, j.repo)[0])
	if !blames(err, sourceSide) || !errors.Is(err, payload.ErrNotFound) {
		return err
	}
	for _, repo := range candidates {
		if has, _ := u.dst.hasBlob(ctx, repo, *b.Descriptor); has {
			return u.mountOrUpload(ctx, b, r, repo)
		}
	}
	return err
}

// mountOrUpload mounts b in the repository of a request from the repository from, and failing that uploads it.
func (u *uploader) mountOrUpload(ctx context.Context, b *blob, r blobRequest, from payload.Repo) error {
	j, body := r.job, &blobBody{uploader: u, blob: b, request: r, from: from}
	err := body.send(ctx, true)
	switch {
	case err != nil && body.opened.Load() && !body.fromSource.Load():
		return u.mountOrUpload(ctx, b, r, j.repo) // The copy in from may be damaged, so try the source's.
	case err != nil:
		return err
	case body.fromSource.Load():
		u.countFetched(b, j)
		body.noteExpiry()
	case from != j.repo:
		j.changed.Store(true)
		u.blobsMounted.Add(1)
		u.bytesMounted.Add(b.Size)
	}
	return nil
}

// replaceIfDamaged reads b back, and uploads it again if that fails in any way: a registry with a cache
// says that it has a file which it has lost, and then breaks off the download.
func (u *uploader) replaceIfDamaged(ctx context.Context, b *blob, r blobRequest) error {
	repo := r.job.repo
	if rehash(ctx, u.dst.store, repo, *b.Descriptor, io.Discard) == nil {
		return nil
	}
	if err := (&blobBody{uploader: u, blob: b, request: r, from: repo}).send(ctx, false); err != nil {
		return err
	}
	u.countFetched(b, r.job)
	err := rehash(ctx, u.dst.store, repo, *b.Descriptor, io.Discard)
	if errors.Is(err, payload.ErrCorrupt) {
		return keptDamaged(repo, "blob", b.Digest)
	}
	return hintAtDamage(u.dst.blame(repo, err), b.Digest)
}

func (u *uploader) countFetched(b *blob, j *job) {
	j.changed.Store(true)
	if !b.fetched.Swap(true) {
		j.bytesFetched.Add(b.Size)
	}
}

// warnOfExpiry warns if a configuration of j's that this run fetched has [expiryLabel].
func (u *uploader) warnOfExpiry(j *job) {
	for _, m := range j.image.Manifests {
		if len(m.Blobs) == 0 {
			continue
		}
		if after, expires := u.expiries.Get(m.Blobs[0].Digest); expires {
			j.warn(codeExpires, fmt.Sprintf("has the label %s=%s: if the mirror is Quay, it will delete the image after that time", expiryLabel, after),
				"clear the expiration of its tags in Quay, or build the image without the label")
		}
	}
}
