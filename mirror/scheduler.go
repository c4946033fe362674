package mirror

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// maxSources is how many source repositories may fail to deliver a blob that they have, before the
// images still waiting for it fail too.
const maxSources = 3

// A scheduler gets blobs into repositories. The first image to want a blob has it transferred to its own
// repository, the blob's home. The others wait, and then have it mounted.
type scheduler struct {
	run       *run
	transfers *work.Queue[*blob]
	mounts    *work.Queue[mount]
	// streams bounds the open blob bodies: a mount that the store refuses becomes a transfer too.
	streams chan struct{}
	started sync.Once
	workers sync.WaitGroup

	// resumed is set if the destination is known to hold something of an earlier run.
	resumed                    atomic.Bool
	mountsWork, mountsRefused  atomic.Bool
	blobsMounted, bytesMounted atomic.Int64
	expiries                   work.Table[digest.Digest, string]

	mu    sync.Mutex
	blobs map[blobKey]*blob
	// canary is the first blob wanted, with its home. It is transferred before all others, so its
	// presence gives away an earlier run that was killed before it wrote any tag.
	canary     mount
	canaryOnce sync.Once
}

// A blobKey has the size too, so that a manifest that states a wrong one fails no other image.
type blobKey struct {
	digest digest.Digest
	size   int64
}

// A blob is the state of one digest. The scheduler's lock guards the fields above uploading.
type blob struct {
	*ocispec.Descriptor
	// holder is the first repository known to have it, and others the rest. Most blobs have no others.
	holder payload.Repo
	others map[payload.Repo]bool
	// waiting want it while there is no holder. A transfer is queued or running as long as any do.
	waiting  []*want
	mounting map[payload.Repo][]*want
	failures int

	// uploading is held while its bytes go up: Nexus fails one of two concurrent uploads of a digest.
	uploading sync.Mutex
	// planned says whether the meter expects its bytes, and counted how many of them it has had.
	planned, fetched atomic.Bool
	counted          atomic.Int64
}

// A want is one image's need for a blob in its repository. done is called once, and must not block.
type want struct {
	job  *job
	done func(error)
}

type mount struct {
	blob *blob
	job  *job
}

func newScheduler(r *run) *scheduler {
	return &scheduler{
		run: r, transfers: work.NewQueue[*blob](), mounts: work.NewQueue[mount](),
		streams: make(chan struct{}, r.opts.Jobs), blobs: map[blobKey]*blob{},
	}
}

// start sets the workers going, if they are not already. Most take the largest blob, so that none is left
// to finish alone. A quarter take the smallest: small blobs cost round trips and no bandwidth, and would
// leave the link idle if they all came last.
func (s *scheduler) start(ctx context.Context) {
	s.started.Do(func() {
		for i := range s.run.opts.Jobs {
			end := work.Largest
			if i%4 == 3 {
				end = work.Smallest
			}
			s.workers.Go(func() { s.transfers.Serve(end, func(b *blob) { s.serveTransfer(ctx, b) }) })
			s.workers.Go(func() { s.mounts.Serve(work.Largest, func(m mount) { s.serveMount(ctx, m) }) })
		}
	})
}

// stop returns when all workers have.
func (s *scheduler) stop() {
	s.transfers.Close()
	s.mounts.Close()
	s.workers.Wait()
}

func (s *scheduler) blob(d *ocispec.Descriptor) *blob {
	key := blobKey{d.Digest, d.Size}
	if s.blobs[key] == nil {
		s.blobs[key] = &blob{Descriptor: d}
	}
	return s.blobs[key]
}

// hold records that repo has a blob.
func (s *scheduler) hold(repo payload.Repo, d *ocispec.Descriptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdLocked(repo, s.blob(d))
}

func (s *scheduler) holdLocked(repo payload.Repo, b *blob) {
	switch {
	case !b.held():
		b.holder = repo
	case s.has(repo, b):
	case b.others == nil:
		b.others = map[payload.Repo]bool{repo: true}
	default:
		b.others[repo] = true
	}
}

func (b *blob) held() bool { return b.holder != payload.Repo{} }

func (s *scheduler) has(repo payload.Repo, b *blob) bool {
	return b.held() && (!s.run.dst.named || repo == b.holder || b.others[repo])
}

func (s *scheduler) want(d *ocispec.Descriptor, w *want) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blob(d)
	if b.held() {
		s.share(b, w)
		return
	}
	if b.waiting = append(b.waiting, w); len(b.waiting) > 1 {
		return
	}
	s.expect(b)
	priority := b.Size
	if s.canary.blob == nil {
		s.canary, priority = mount{b, w.job}, math.MaxInt64
	}
	s.transfers.Push(b, priority)
}

// share meets a want of a blob that has a holder.
func (s *scheduler) share(b *blob, w *want) {
	repo := w.job.repo
	if s.has(repo, b) {
		w.done(nil)
		return
	}
	if b.mounting == nil {
		b.mounting = map[payload.Repo][]*want{}
	}
	if b.mounting[repo] = append(b.mounting[repo], w); len(b.mounting[repo]) == 1 {
		s.mounts.Push(mount{b, w.job}, 0)
	}
}

func (s *scheduler) serveTransfer(ctx context.Context, b *blob) {
	s.mu.Lock()
	first, held := b.waiting[0].job, b.held()
	s.mu.Unlock()
	var err error
	if !held {
		err = s.transfer(ctx, b, first)
	}
	if err == nil && s.run.opts.Rehash {
		err = s.mend(ctx, b, first)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		if s.failWaiting(b, first, err); len(b.waiting) > 0 {
			s.transfers.Push(b, b.Size)
			return
		}
	} else if !held {
		s.holdLocked(first.repo, b)
	}
	s.settle(b)
	for _, w := range b.waiting {
		s.share(b, w)
	}
	b.waiting = nil
}

// failWaiting fails the wants that would meet the same error as first's. The others get their own try,
// so that one image's broken repository, on either side, does not fail those that share its layers.
func (s *scheduler) failWaiting(b *blob, first *job, err error) {
	atSource := blames(err, sourceSide)
	if atSource && !errors.Is(err, payload.ErrNotFound) && !errors.Is(err, payload.ErrDenied) {
		b.failures++
	}
	hopeless := b.failures >= maxSources || (!atSource && !blames(err, destinationSide))
	b.waiting = slices.DeleteFunc(b.waiting, func(w *want) bool {
		same := w.job.repo == first.repo
		if atSource {
			same = w.job.read.Repo == first.read.Repo
		}
		if same || hopeless {
			w.done(err)
		}
		return same || hopeless
	})
}

func (s *scheduler) serveMount(ctx context.Context, m mount) {
	err := s.mount(ctx, m.blob, m.job)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.holdLocked(m.job.repo, m.blob)
	}
	for _, w := range m.blob.mounting[m.job.repo] {
		w.done(err)
	}
	delete(m.blob.mounting, m.job.repo)
}

// expect adds b to the bytes that the meter expects.
func (s *scheduler) expect(b *blob) {
	if !b.planned.Swap(true) {
		s.run.meter.bytes.Add(b.Size - b.counted.Load())
	}
}

// settle takes what was not transferred of b off the bytes that the meter expects.
func (s *scheduler) settle(b *blob) {
	if b.planned.Swap(false) {
		s.run.meter.bytes.Add(b.counted.Load() - b.Size)
	}
}

func (s *scheduler) count(stats *Stats) {
	stats.BlobsMounted, stats.BytesMounted = int(s.blobsMounted.Load()), s.bytesMounted.Load()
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
