package mirror

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// Copy resolves images as [Resolve] does and copies them to dst, under the names that to gives them.
// Each blob is downloaded once and uploaded once, and mounted in the other repositories that need it.
// New tags are created. Tags that exist, and those of a release image, are left to [Result.Commit].
//
// If two images would own one name, or a signature check fails, nothing is written at all.
//
// With a nil to, dst is taken to hold each digest once for all repositories, as media does: images
// keep their source names, and no tag is written.
func Copy(ctx context.Context, dst Destination, src Source, images []payload.Image, to *payload.Mirror, opts Options) (*Result, error) {
	if dst == nil {
		return nil, errors.New("mirror.Copy needs a destination")
	}
	var names naming = mediaNames{}
	if to != nil {
		names = mirrorNames{*to}
	}
	opts.Repair = opts.Repair || opts.Rehash
	if opts.DryRun {
		dst, opts.Rehash = &dryRun{Destination: dst}, false
	}
	c, err := newCopier(dst, src, names, opts)
	if err != nil {
		return nil, err
	}
	defer c.progress.report(images, opts.Progress)()
	jobs := c.newJobs(images)

	c.survey(ctx, jobs)
	c.resolveAndPlan(ctx, jobs)
	if opts.Resolved != nil {
		if err := opts.Resolved(imagesOf(lists.Filter(jobs, isResolved))); err != nil {
			return nil, err
		}
	}
	result := &Result{Images: make([]payload.Image, 0, len(jobs))}
	result.Placement, result.Problems = place(names, jobs)
	if len(result.Problems) == 0 && !slices.ContainsFunc(jobs, stopsTheRun) {
		tags := newTagger(c.writer, jobs, opts)
		c.transfer(ctx, jobs, tags)
		if dropped := dropFailedSamples(jobs); c.checkNamesInMirror(ctx, jobs, tags.contested) || dropped {
			result.Placement, result.Problems = place(names, jobs)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.summarize(result, jobs, opts)
	return result, nil
}

// A copier puts the steps of one call of [Copy] in order.
type copier struct {
	dst      *destination
	resolver *resolver
	planner  *planner
	blobs    *scheduler
	writer   *manifestWriter
	progress *meter

	publishers     int
	shard          Shard
	repair, rehash bool
}

func newCopier(store Destination, src Source, names naming, opts Options) (*copier, error) {
	r, err := newResolver(src, opts)
	if err != nil {
		return nil, err
	}
	dst, progress := newDestination(store, names, opts), &meter{}
	blobs := newScheduler(newUploader(dst, r.content, progress, opts), jobsOrDefault(opts.Jobs))
	return &copier{
		dst: dst, resolver: r, planner: newPlanner(dst, r.content, opts), blobs: blobs, progress: progress,
		writer:     &manifestWriter{dst: dst, content: r.content, blobs: blobs},
		publishers: 2 * jobsOrDefault(opts.Jobs), shard: opts.Shard, repair: opts.Repair, rehash: opts.Rehash,
	}, nil
}

func (c *copier) newJobs(images []payload.Image) []*job {
	jobs := make([]*job, len(images))
	for i, img := range images {
		j := &job{item: c.resolver.newItem(img), repo: c.dst.names.Repo(img.Source.Repo), missing: map[digest.Digest]bool{}}
		if j.inMirror = c.dst.names.Holds(img.Source.Repo); j.inMirror {
			j.from, j.read, j.artifact = c.dst.endpoint, img.Source, nil
		} else {
			j.existing = existingCopy{dst: c.dst, repo: j.repo, tag: c.planner.ownTag(j), pinned: j.pin != ""}
		}
		jobs[i] = j
	}
	return jobs
}

func isResolved(j *job) bool { return j.resolved }

// survey lists the destination's tags, and tells both stores which repositories they are about to be asked for.
func (c *copier) survey(ctx context.Context, jobs []*job) {
	// Asking Quay for the right to push creates the repository, which must not happen for a guess.
	writes := func(j *job) bool { return !j.inMirror && !j.image.Guess() }
	c.dst.prepare(ctx, distinct(lists.Filter(jobs, writes), (*job).destinationRepo), true)
	c.dst.prepare(ctx, distinct(lists.Filter(jobs, func(j *job) bool { return !writes(j) }), (*job).destinationRepo), false)

	// A pinned image that the destination has needs nothing from the source, not even a token.
	pinned := func(j *job) bool { return j.pin != "" && !j.findAttachments }
	prepareSource := func(jobs []*job) {
		fromUpstream := lists.Filter(jobs, func(j *job) bool { return j.artifact == nil })
		c.resolver.src.prepare(ctx, distinct(fromUpstream, (*job).sourceRepo), false)
	}
	prepareSource(lists.Filter(jobs, func(j *job) bool { return !j.inMirror && !pinned(j) }))
	c.dst.survey(ctx, distinct(jobs, (*job).destinationRepo))
	prepareSource(c.planner.seemMissing(ctx, lists.Filter(jobs, func(j *job) bool { return !j.inMirror && pinned(j) })))
}

// resolveAndPlan resolves every image, and finds which of its manifests the destination lacks.
func (c *copier) resolveAndPlan(ctx context.Context, jobs []*job) {
	var readAhead sync.WaitGroup
	defer readAhead.Wait()
	readAhead.Go(func() { c.planner.readListedTags(ctx, jobs) })
	untilPlanned, planned := context.WithCancel(ctx)
	defer planned()
	readAhead.Go(func() { c.planner.lookForEarlierImages(untilPlanned, jobs) })
	eachByHost(jobs, c.resolver.src.lookups, func(j *job) {
		defer c.progress.resolved.Add(1)
		err := c.resolver.resolve(ctx, j.item)
		switch {
		case err == nil && !j.inMirror:
			j.fail(c.planner.planImage(ctx, j))
		case j.inMirror && errors.As(err, new(lookupError)) && errors.Is(err, payload.ErrNotFound):
			// This run may yet create the name, so checkNamesInMirror looks again.
		default:
			j.fail(err)
		}
	})
}

// place gives the resolved jobs their targets.
func place(names naming, jobs []*job) (*payload.Placement, payload.Problems) {
	resolved := lists.Filter(jobs, isResolved)
	placement, collisions := names.place(imagesOf(resolved))
	for i, target := range targetsOf(placement) {
		resolved[i].target = target
	}
	return placement, collisions
}

func targetsOf(placement *payload.Placement) []payload.Target {
	return cmp.Or(placement, &payload.Placement{}).Targets
}

// dropFailedSamples drops the samples that were found, but of which the source then refused a part, and reports whether
// there was one.
func dropFailedSamples(jobs []*job) (dropped bool) {
	for _, j := range jobs {
		if !j.inMirror && isSample(j.image) && blames(j.err, sourceSide) && problemOf(j.image, j.err).Code != payload.CodeDamaged {
			j.dropSample(j.err)
			j.err, j.resolved, dropped = nil, false, true
		}
	}
	return dropped
}

// stopsTheRun reports whether a job has failed in a way that forbids writing anything, for any image.
func stopsTheRun(j *job) bool {
	return j.err != nil && (errors.Is(j.err, errUnverified) || problemOf(j.image, j.err).Severity == payload.BadInput)
}

// transfer moves the blobs, looks for attachments meanwhile, and publishes each image as soon as it has all its blobs.
func (c *copier) transfer(ctx context.Context, all []*job, tags *tagger) {
	jobs := longestFirst(lists.Filter(all, func(j *job) bool { return j.ok() && !j.inMirror }))
	c.progress.done.Add(int64(len(all) - len(jobs)))
	ready := make(chan *job, len(jobs))
	requests := blobRequests{blobs: c.blobs, share: shareOf(c.shard, all), trustsManifests: c.planner.trustsManifests, ready: ready}
	for _, j := range jobs {
		requests.markPresent(j, j.image.Manifests)
	}
	// A shared blob goes to the first repository that wants it, so those that may have it already come first.
	// Otherwise the order is the same in every run, so that a rerun finds the blobs where a killed run left them.
	isEmpty := func(j *job) bool { return c.dst.untagged(j.repo) }
	for _, j := range append(lists.Filter(jobs, func(j *job) bool { return !isEmpty(j) }), lists.Filter(jobs, isEmpty)...) {
		j.pending.Store(1)
		requests.add(ctx, j, j.image.Manifests)
	}

	var search sync.WaitGroup
	defer search.Wait()
	search.Go(func() {
		eachByHost(jobs, c.resolver.src.lookups, func(j *job) {
			if j.fail(c.planAttachments(ctx, j)); j.ok() {
				for _, a := range j.image.Attachments {
					requests.markPresent(j, a.Manifests)
					requests.add(ctx, j, a.Manifests)
				}
			}
			requests.done(j)
		})
	})
	work.Each(jobs, c.publishers, func(*job) {
		if j := <-ready; j.ok() {
			j.fail(c.publish(ctx, j, tags, requests.share))
		}
		c.progress.done.Add(1)
	})
}

func (c *copier) planAttachments(ctx context.Context, j *job) error {
	if err := c.resolver.addAttachments(ctx, j.item); err != nil {
		return err
	}
	return c.planner.planAttachments(ctx, j)
}

// publish writes the manifests and new tags of an image whose blobs are all there. Readable tags come
// last, so that whoever finds one finds the image whole, with its keep tag and its signatures.
func (c *copier) publish(ctx context.Context, j *job, tags *tagger, share share) error {
	recordForeignLayers(j)
	c.blobs.uploader.warnOfExpiry(j)
	if c.shard.Count > 0 {
		if share.hasPartOf(j.image) {
			j.finish()
		}
		return nil
	}
	if len(j.missing) > 0 {
		j.changed.Store(true)
	}
	steps := []func(context.Context, *job) error{tags.putImage, tags.putAttachments}
	if c.rehash {
		steps = append(steps, c.writer.readBack)
	}
	for _, step := range append(steps, tags.putTags) {
		if err := step(ctx, j); err != nil {
			return err
		}
	}
	j.finish()
	return nil
}

func (c *copier) summarize(result *Result, jobs []*job, opts Options) {
	for _, j := range jobs {
		result.add(j.item, j.bytesFetched.Load())
	}
	c.blobs.count(&result.Stats)
	commit := newCommit(c.dst, c.resolver.content, jobs, opts)
	result.Stats.TagsCreated, result.Stats.TagsToMove = int(c.writer.tagsCreated.Load()), commit.size()
	if opts.DryRun {
		result.Moves = commit.planned()
		result.Problems = append(result.Problems, warnOfDenied(c.dst, jobs)...)
	} else if commit.size() > 0 {
		result.commit = commit
	}
	result.Problems = result.Problems.Sorted()
}
