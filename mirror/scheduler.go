package mirror

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// maxSources is how many source repositories may fail to deliver a blob that they have, before the
// images that still wait for it fail too.
const maxSources = 3

// A scheduler decides when each blob moves. The first image to request a blob has it transferred to its own
// repository. The others wait for that, and then have it mounted. Within a lane, blobs move in the order
// of their requests.
type scheduler struct {
	uploader *uploader
	// Mounts have a pool of their own, so that they do not wait behind transfers.
	mounts *work.Pool

	mu    sync.Mutex
	blobs map[blobKey]*blob
	// present has the repositories that are known to have a blob, and mounting the requests that wait for a mount.
	present  map[blobIn]bool
	mounting map[blobIn][]blobRequest
}

// A blobKey has the size too, so that a manifest that states a wrong one fails no other image.
type blobKey struct {
	digest digest.Digest
	size   int64
}

// A blob is the state of one digest.
type blob struct {
	*ocispec.Descriptor
	// holder is the first repository known to have it. Until there is one, requests are waiting, and a
	// transfer is queued or running. The scheduler's lock guards both.
	holder  payload.Repo
	waiting []blobRequest

	// uploading is held while its bytes go up: Nexus fails one of two concurrent uploads of a digest.
	uploading sync.Mutex
	fetched   atomic.Bool
	progress  blobProgress
}

func (b *blob) held() bool { return b.holder != payload.Repo{} }

// A blobIn is a blob in a repository, or in all that share their content.
type blobIn struct {
	blob  *blob
	scope payload.Repo
}

// A blobRequest is one job's need for a blob in its repository.
type blobRequest struct {
	job *job
	// blob has URLs if the job's manifest lists it as a foreign layer.
	blob *ocispec.Descriptor
	// done is called once, and must not block.
	done func(error)
}

func newScheduler(u *uploader, jobs int) *scheduler {
	return &scheduler{
		uploader: u, mounts: work.NewPool(jobs),
		blobs: map[blobKey]*blob{}, present: map[blobIn]bool{}, mounting: map[blobIn][]blobRequest{},
	}
}

// markPresent records that repo has a blob.
func (s *scheduler) markPresent(repo payload.Repo, d *ocispec.Descriptor) {
	s.uploader.dst.usedBefore.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addHolder(s.blob(d), repo)
}

func (s *scheduler) request(ctx context.Context, r blobRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blob(r.blob)
	if b.held() {
		s.queueMount(ctx, b, r)
		return
	}
	if b.waiting = append(b.waiting, r); len(b.waiting) > 1 {
		return
	}
	if s.uploader.first.blob == nil {
		s.uploader.first = r
	}
	b.progress.expect(s.uploader.progress, b.Size)
	s.uploader.lanes.of(b).transfers.Go(func() { s.transfer(ctx, b) })
}

// restore gets a blob into a job's repository again, though the scheduler takes it to be there.
func (s *scheduler) restore(ctx context.Context, r blobRequest) error {
	s.mu.Lock()
	b := s.blob(r.blob)
	from := cmp.Or(b.holder, r.job.repo)
	s.mu.Unlock()
	return s.uploader.mountOrUpload(ctx, b, r, from)
}

// transfer gets b to the destination for the first request that it can, so that one image's broken repository,
// on either side, does not fail the images that share its layers.
func (s *scheduler) transfer(ctx context.Context, b *blob) {
	var failures transferFailures
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(b.waiting) > 0 && !b.held() {
		r := b.waiting[0]
		err := failures.expected(r.job)
		if err == nil {
			s.mu.Unlock()
			err = s.uploader.transfer(ctx, b, r)
			s.mu.Lock()
			failures.add(r.job, err)
		}
		if err == nil {
			s.addHolder(b, r.job.repo)
			break
		}
		b.waiting = b.waiting[1:]
		r.done(err)
	}
	b.progress.end(s.uploader.progress, b.Size)
	for _, r := range b.waiting {
		s.queueMount(ctx, b, r)
	}
	b.waiting = nil
}

func (s *scheduler) mount(ctx context.Context, in blobIn) {
	s.mu.Lock()
	first := s.mounting[in][0]
	s.mu.Unlock()
	err := s.uploader.mount(ctx, in.blob, first)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.present[in] = s.present[in] || err == nil
	for _, r := range s.mounting[in] {
		r.done(err)
	}
	delete(s.mounting, in)
}

// The caller of the next three methods holds the lock.

func (s *scheduler) blob(d *ocispec.Descriptor) *blob {
	key := blobKey{d.Digest, d.Size}
	if s.blobs[key] == nil {
		s.blobs[key] = &blob{Descriptor: d}
	}
	return s.blobs[key]
}

func (s *scheduler) addHolder(b *blob, repo payload.Repo) {
	if !b.held() {
		b.holder = repo
	}
	s.present[blobIn{b, s.uploader.dst.names.scope(repo)}] = true
}

// queueMount meets a request for a blob that has a holder.
func (s *scheduler) queueMount(ctx context.Context, b *blob, r blobRequest) {
	in := blobIn{b, s.uploader.dst.names.scope(r.job.repo)}
	if s.present[in] {
		r.done(nil)
	} else if s.mounting[in] = append(s.mounting[in], r); len(s.mounting[in]) == 1 {
		s.mounts.Go(func() { s.mount(ctx, in) })
	}
}

func (s *scheduler) count(stats *Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.BlobsMounted, stats.BytesMounted = int(s.uploader.blobsMounted.Load()), s.uploader.bytesMounted.Load()
	for _, b := range s.blobs {
		switch {
		case b.fetched.Load():
			stats.BlobsFetched++
			stats.BytesFetched += b.Size
		case b.held():
			stats.BlobsPresent++
			stats.BytesPresent += b.Size
		}
	}
}

// transferFailures remembers where the transfers of one blob failed, so that no repository is tried twice.
type transferFailures struct {
	sources, destinations work.Table[payload.Repo, error]
	brokenSources         int
	// final is set once no other repository is worth a try.
	final error
}

// expected returns the error that a transfer for j would end in, or nil if it may succeed.
func (f *transferFailures) expected(j *job) error {
	source, _ := f.sources.Get(j.read.Repo)
	destination, _ := f.destinations.Get(j.repo)
	return cmp.Or(source, destination, f.final)
}

func (f *transferFailures) add(j *job, err error) {
	switch {
	case blames(err, destinationSide):
		f.destinations.Set(j.repo, err)
	case !blames(err, sourceSide):
		f.final = err
	default:
		f.sources.Set(j.read.Repo, err)
		if !errors.Is(err, payload.ErrNotFound) && !errors.Is(err, payload.ErrDenied) {
			if f.brokenSources++; f.brokenSources == maxSources {
				f.final = err
			}
		}
	}
}
