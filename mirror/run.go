package mirror

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/shard"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A run is the state of one call of Resolve or Copy.
type run struct {
	opts      Options
	platforms manifest.Selection
	artifacts map[payload.Ref]*payload.Artifact
	known     *known
	jobs      []*job
	meter     meter

	src      *endpoint
	cache    cache
	nodes    work.Memo[payload.Ref, payload.Manifest]
	attached work.Memo[payload.Ref, []attachmentRoot]

	// The rest is for Copy alone, and to is nil where that has no mirror.
	dst       *destination
	to        *payload.Mirror
	blobs     *scheduler
	share     shard.Plan
	ready     *work.Queue[*job]
	placement *payload.Placement
	// wanted has the readable tags that each image is to have, by its repository and digest in the mirror.
	wanted map[payload.Ref][]string
	// contested are the tags that an image would claim, had it resolved.
	contested map[payload.Ref]bool
	deferred  deferred
	problems  payload.Problems
}

func newRun(dst Destination, src Source, images []payload.Image, to *payload.Mirror, opts Options) (*run, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	platforms, err := manifest.Select(opts.Platforms)
	if err != nil {
		return nil, badOption(err.Error(), "write --platform OS/ARCH[/VARIANT], such as linux/amd64")
	}
	opts.Jobs, opts.Limits = jobsOrDefault(opts.Jobs), opts.Limits.OrDefault()
	opts.Repair, opts.Rehash = opts.Repair || opts.Rehash, opts.Rehash && !opts.DryRun
	r := &run{opts: opts, platforms: platforms, to: to, src: newEndpoint(src, sourceSide, opts.Jobs), known: newKnown(opts.Known, to)}
	r.artifacts, r.cache.made = map[payload.Ref]*payload.Artifact{}, map[digest.Digest][]byte{}
	r.cache.large = map[digest.Digest]io.ReaderAt{}
	for _, a := range opts.Artifacts {
		maps.Copy(r.cache.large, a.Large)
		r.artifacts[a.Source] = &a
		for d, data := range a.Content {
			r.cache.made[d] = data
		}
	}
	if dst != nil {
		r.dst = newDestination(dst, to != nil, opts)
	}
	for _, img := range images {
		r.jobs = append(r.jobs, r.newJob(img))
	}
	return r, nil
}

// eachByHost calls fn for each job, starting them in order. Each source host has its own workers, so
// that a slow one holds up no other.
func (r *run) eachByHost(jobs []*job, fn func(*job)) {
	byHost := map[string][]*job{}
	for _, j := range jobs {
		byHost[j.read.Repo.Host] = append(byHost[j.read.Repo.Host], j)
	}
	var hosts sync.WaitGroup
	for _, group := range byHost {
		hosts.Go(func() { work.Each(group, r.src.lookups, fn) })
	}
	hosts.Wait()
}

// prepareSource announces the repositories of the jobs that are read from the source.
func (r *run) prepareSource(ctx context.Context, jobs []*job) {
	remote := where(jobs, func(j *job) bool { return !j.inMirror && j.read.Repo.Host != payload.LocalHost })
	r.src.prepare(ctx, distinct(remote, func(j *job) payload.Repo { return j.read.Repo }), false)
}

func where(jobs []*job, keep func(*job) bool) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !keep(j) })
}

func imagesOf(jobs []*job) []payload.Image {
	images := make([]payload.Image, len(jobs))
	for i, j := range jobs {
		images[i] = j.image
	}
	return images
}
