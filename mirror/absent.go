package mirror

import (
	"cmp"
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// errIncomplete marks an image of the mirror that lacks a piece.
var errIncomplete = errors.New("the mirror lacks a piece of it")

// planOrPostpone plans j. An image of the mirror that is not there yet is left for [run.recheckAbsent].
func (r *run) planOrPostpone(ctx context.Context, j *job) {
	err := r.plan(ctx, j)
	if j.absent = errors.Is(err, errIncomplete); !j.absent {
		j.fail(err)
	}
}

// recheckAbsent looks again for the mirror's own names that were not there: a release may name one image
// both by its upstream and by its place in the mirror.
func (r *run) recheckAbsent(ctx context.Context) {
	absent := where(r.jobs, func(j *job) bool { return j.absent })
	if len(absent) == 0 {
		return
	}
	makers := r.makers()
	r.eachByHost(absent, func(j *job) {
		if maker := makers.of(j); maker != nil {
			j.adopt(maker)
		} else {
			r.lookAgain(ctx, j)
		}
		j.finished = j.sound()
	})
	r.place()
}

func (r *run) lookAgain(ctx context.Context, j *job) {
	clear(j.missing)
	if r.resolve(ctx, j); j.sound() {
		j.fail(r.plan(ctx, j))
	}
	if j.sound() {
		j.fail(r.admitAttachments(ctx, j))
	}
	if j.sound() {
		j.fail(r.settleForeign(ctx, j))
	}
}

// makers are the jobs by the names that they give their images in the mirror, each a tag or a digest.
// The mirror need not show such a name yet: a dry run and a shard write none, and some wait for the commit.
type makers map[payload.Ref]*job

func (r *run) makers() makers {
	made := makers{}
	for _, j := range where(r.jobs, func(j *job) bool { return !j.inMirror && j.sound() }) {
		made[payload.Ref{Repo: j.repo, Tag: j.target.Keep}] = j
		for _, tag := range j.target.Tags {
			if ref := (payload.Ref{Repo: j.repo, Tag: tag.Name}); !r.contested[ref] {
				made[ref] = j
			}
		}
		for _, m := range j.image.Manifests {
			made[payload.Ref{Repo: j.repo, Digest: m.Digest}] = j
		}
	}
	return made
}

// of returns the job that makes what j names, if any.
func (m makers) of(j *job) *job {
	if len(j.image.Manifests) > 0 {
		return m[payload.Ref{Repo: j.repo, Digest: j.image.Digest}]
	}
	if j.pin != "" {
		return m[payload.Ref{Repo: j.repo, Digest: j.pin}]
	}
	return m[payload.Ref{Repo: j.repo, Tag: j.read.Tag}]
}

// adopt resolves j to the image of maker, or to the part of it that j's digest names.
func (j *job) adopt(maker *job) {
	j.resolved = true
	if len(j.image.Manifests) > 0 {
		return
	}
	all := byDigest(maker.image.Manifests)
	root := cmp.Or(j.pin, maker.image.Digest)
	reached := map[digest.Digest]bool{root: true}
	manifests := []payload.Manifest{all[root]}
	for i := 0; i < len(manifests); i++ {
		for _, child := range manifests[i].Children {
			if !reached[child] {
				reached[child] = true
				manifests = append(manifests, all[child])
			}
		}
	}
	j.image.Digest, j.image.Manifests, j.image.UpstreamDigest = root, manifests, ""
	// An attachment comes after the one that it is attached to.
	for _, a := range maker.image.Attachments {
		if reached[a.Subject] {
			reached[a.Manifests[0].Digest] = true
			j.image.Attachments = append(j.image.Attachments, a)
		}
	}
}
