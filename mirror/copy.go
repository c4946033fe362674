package mirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/relmirror/relmirror/mirror/internal/shard"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// patience is how long an image that is slow to resolve may hold up the blobs of those after it.
const patience = 3 * time.Second

// errHalted cancels the transfers of a run that must write no manifest.
var errHalted = errors.New("the run was refused")

// Copy resolves images as [Resolve] does and copies them to dst, under the names that to gives them.
// Each blob is downloaded once and uploaded once, and mounted in the other repositories that need it.
// New tags are created. Tags that exist, and those of a release image, are left to [Result.Commit].
//
// If two images would own one name, or a signature check fails, no manifest is written at all.
//
// With a nil to, dst is taken to hold each digest once for all repositories, as media does: images
// keep their source names, and no tag is written.
func Copy(ctx context.Context, dst Destination, src Source, images []payload.Image, to *payload.Mirror, opts Options) (*Result, error) {
	if dst == nil {
		return nil, errors.New("mirror.Copy needs a destination")
	}
	r, err := newRun(dst, src, images, to, opts)
	if err != nil {
		return nil, err
	}
	defer r.meter.report(len(images), opts.Progress)()
	if err := cmp.Or(r.copy(ctx), ctx.Err()); err != nil {
		return nil, err
	}
	return r.result(), nil
}

func (r *run) copy(ctx context.Context) error {
	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	r.blobs, r.ready = newScheduler(r), work.NewQueue[*job]()
	defer r.blobs.stop()

	order, warm := r.survey(ctx)
	var ahead sync.WaitGroup
	defer ahead.Wait()
	ahead.Go(func() { r.lookAtListedTags(ctx, order[:warm]) })
	stream := r.opts.Shard.Count == 0 && !r.mayCollide()
	lastStranger := -1
	for _, j := range order[:warm] {
		if !r.known.repos[j.image.Source.Repo] {
			lastStranger = j.turn
		}
	}
	r.resolveAll(ctx, order, stream, func(j *job) {
		if !stream {
			return
		}
		if !j.late {
			r.admit(ctx, j, j.image.Manifests)
		}
		// The images that the mirror may have come first, since their blobs need only be mounted.
		// Transfers wait for those of them whose blobs no earlier run has told of.
		if j.turn >= lastStranger {
			r.blobs.start(ctx)
		}
	})
	r.nodes = work.Memo[payload.Ref, payload.Manifest]{} // The images hold their own descriptors now.
	r.place()
	if err := r.announce(); err != nil || r.refused() {
		halt(errHalted)
		r.blobs.start(ctx)
		return err
	}
	if !stream {
		r.admitAll(ctx, order)
	}
	r.blobs.start(ctx)
	r.wanted = wantedTags(where(r.jobs, func(j *job) bool { return j.sound() && !j.inMirror }))
	ahead.Go(func() {
		work.Each(slices.Collect(maps.Keys(r.wanted)), r.dst.lookups, func(image payload.Ref) { r.lookAtWantedTags(ctx, image.Repo, r.wanted[image]) })
	})
	r.publishAll(ctx, order)
	r.recheckAbsent(ctx)
	return nil
}

// announce shows the caller what has resolved.
func (r *run) announce() error {
	if r.opts.Resolved == nil {
		return nil
	}
	return r.opts.Resolved(imagesOf(where(r.jobs, func(j *job) bool { return j.resolved })))
}

// survey looks at the destination, and returns the jobs in the order of their admission. The first
// warm of them go to repositories that hold something.
func (r *run) survey(ctx context.Context) (order []*job, warm int) {
	repoOf := func(j *job) payload.Repo { return j.repo }
	// Asking Quay for leave to write creates the repository, which must not happen for what is no image.
	writes := func(j *job) bool { return !r.opts.DryRun && !j.inMirror && !j.image.Guess() }
	r.dst.prepare(ctx, distinct(where(r.jobs, writes), repoOf), true)
	r.dst.prepare(ctx, distinct(where(r.jobs, func(j *job) bool { return !writes(j) }), repoOf), false)
	// A pinned image that the mirror has needs nothing from upstream, not even a token.
	mayBeLocal := func(j *job) bool { return j.pin != "" && !j.discover }
	r.prepareSource(ctx, where(r.jobs, func(j *job) bool { return !mayBeLocal(j) }))
	if r.to != nil {
		r.dst.survey(ctx, distinct(r.jobs, repoOf))
	}
	r.prepareSource(ctx, where(r.jobs, func(j *job) bool { return mayBeLocal(j) && r.seemsMissing(ctx, j) }))

	if r.to != nil {
		order = where(r.jobs, func(j *job) bool { return !r.dst.untagged(j.repo) })
	}
	warm = len(order)
	order = append(order, where(r.jobs, func(j *job) bool { return r.to == nil || r.dst.untagged(j.repo) })...)
	for turn, j := range order {
		j.turn = turn
	}
	r.blobs.resumed.Store(warm > 0)
	return order, warm
}

// seemsMissing guesses, without a request to any registry, whether the destination lacks a pinned image.
func (r *run) seemsMissing(ctx context.Context, j *job) bool {
	d := j.pin
	if len(j.image.Manifests) > 0 {
		d = j.image.Digest
	}
	if r.to == nil {
		has, _ := r.dst.hasManifest(ctx, j.repo, d) // Planning asks again, and reports the error.
		return !has
	}
	return !r.dst.list(j.repo).keeps(r.to.KeepTag(j.image.Source.Repo, d))
}

// mayCollide reports whether names could turn out to collide. That is bad input, for which not even a blob is written.
func (r *run) mayCollide() bool {
	if r.to == nil {
		return false
	}
	_, problems := payload.Place(imagesOf(r.jobs), *r.to)
	return len(problems) > 0
}

// resolveAll resolves and plans the jobs concurrently, and hands them to next in order. The order makes
// the same repository receive a shared blob in every run, so a rerun finds what a killed run left there.
func (r *run) resolveAll(ctx context.Context, order []*job, stream bool, next func(*job)) {
	arrivals := make(chan int, len(order))
	go func() {
		defer close(arrivals)
		r.eachByHost(order, func(j *job) {
			if r.resolve(ctx, j); j.sound() {
				if j.late = stream && r.seemsRetagged(j); !j.late {
					r.planOrPostpone(ctx, j)
				}
			}
			r.meter.resolved.Add(1)
			arrivals <- j.turn
		})
	}()
	work.InOrder(arrivals, patience, func(turn int) { next(order[turn]) })
}

func (r *run) admitAll(ctx context.Context, order []*job) {
	if count := r.opts.Shard.Count; count > 0 {
		r.share = shard.Divide(imagesOf(r.jobs), count)
	}
	for _, j := range order {
		r.admit(ctx, j, j.image.Manifests)
	}
}

// place names the resolved images in the mirror.
func (r *run) place() {
	if r.to == nil {
		return
	}
	resolved := where(r.jobs, func(j *job) bool { return j.resolved })
	r.placement, r.problems = payload.Place(imagesOf(resolved), *r.to)
	for i, j := range resolved {
		j.target = r.placement.Targets[i]
	}
	r.contested = map[payload.Ref]bool{}
	unplaced, _ := payload.Place(imagesOf(where(r.jobs, func(j *job) bool { return !j.resolved && !j.dropped && !j.image.Guess() })), *r.to)
	for _, target := range unplaced.Targets {
		for _, tag := range target.Tags {
			r.contested[payload.Ref{Repo: target.Repo, Tag: tag.Name}] = true
		}
	}
}

// refused reports whether something was found that forbids writing any manifest.
func (r *run) refused() bool {
	return len(r.problems) > 0 || slices.ContainsFunc(r.jobs, func(j *job) bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return j.problems.Worst() == payload.BadInput || errors.Is(j.problems, errUnverified)
	})
}

// publishAll plans the late jobs and looks for attachments while the blobs flow, and publishes each
// image when it has all its blobs.
func (r *run) publishAll(ctx context.Context, order []*job) {
	var unpublished, publishers sync.WaitGroup
	unpublished.Add(len(order))
	for range r.opts.Jobs * 2 {
		publishers.Go(func() {
			r.ready.Serve(work.Largest, func(j *job) {
				defer unpublished.Done()
				if j.sound() && !j.absent {
					j.fail(r.publish(ctx, j))
				}
				r.meter.done.Add(1)
			})
		})
	}
	r.eachByHost(order, func(j *job) {
		if j.late {
			j.fail(r.plan(ctx, j))
			r.admit(ctx, j, j.image.Manifests)
		}
		if j.sound() && !j.absent {
			j.fail(r.admitAttachments(ctx, j))
		}
		r.release(j)
	})
	unpublished.Wait()
	r.ready.Close()
	publishers.Wait()
}

// release ends one of the things that j's publishing waits for.
func (r *run) release(j *job) {
	if j.pending.Add(-1) == 0 {
		r.ready.Push(j, 0)
	}
}
