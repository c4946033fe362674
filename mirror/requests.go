package mirror

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/shard"
	"github.com/relmirror/relmirror/payload"
)

// blobRequests asks the scheduler for the blobs of planned jobs, and passes each job to ready when it has them all.
type blobRequests struct {
	blobs *scheduler
	share share
	// trustsManifests is as in [planner].
	trustsManifests bool
	// ready has room for every job.
	ready chan<- *job
}

// markPresent tells the scheduler of the blobs that j's repository has, because it has the manifests that list them.
func (r blobRequests) markPresent(j *job, manifests []payload.Manifest) {
	for _, m := range manifests {
		for i, blob := range m.Blobs {
			if r.trustsManifests && !j.missing[m.Digest] && r.share(blob.Digest) && indexOf(m.Foreign, blob.Digest) < 0 {
				r.blobs.markPresent(j.repo, &m.Blobs[i])
			}
		}
	}
}

// add requests the blobs of some of j's manifests. Those that were marked as present cost nothing.
func (r blobRequests) add(ctx context.Context, j *job, manifests []payload.Manifest) {
	request := func(blob *ocispec.Descriptor, failed func(error)) {
		j.pending.Add(1)
		r.blobs.request(ctx, blobRequest{job: j, blob: blob, done: func(err error) {
			if err != nil {
				failed(err)
			}
			r.done(j)
		}})
	}
	for _, m := range manifests {
		for _, layer := range m.Foreign {
			if r.share(layer.Digest) {
				request(&layer, func(err error) { foreignLayerFailed(ctx, j, layer.Digest, err) })
			}
		}
		blobs := without(m.Blobs, m.Foreign)
		for i := range blobs {
			if r.share(blobs[i].Digest) {
				request(&blobs[i], j.fail)
			}
		}
	}
}

// done ends one of the things that j waits for.
func (r blobRequests) done(j *job) {
	if j.pending.Add(-1) == 0 {
		r.ready <- j
	}
}

// A share reports whether a blob is this run's to copy.
type share func(digest.Digest) bool

func shareOf(s Shard, jobs []*job) share {
	if s.Count == 0 {
		return func(digest.Digest) bool { return true }
	}
	plan := shard.Divide(imagesOf(jobs), s.Count)
	return func(d digest.Digest) bool { return plan.Owner(d) == s.Index }
}

func (s share) hasPartOf(img payload.Image) bool {
	for m := range img.AllManifests() {
		if slices.ContainsFunc(slices.Concat(m.Blobs, m.Foreign), func(b ocispec.Descriptor) bool { return s(b.Digest) }) {
			return true
		}
	}
	return false
}
