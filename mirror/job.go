package mirror

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A job is one image on its way through a run. It is resolved, planned, admitted to the blob scheduler
// and published, by one goroutine at a time.
type job struct {
	image payload.Image
	// from and read are where its content is read, and repo is where it goes.
	from *endpoint
	read payload.Ref
	repo payload.Repo
	// tag is its source's tag as the mirror spells it, if there is a mirror.
	tag string
	// pin is the upstream digest, if it is known without asking for a tag.
	pin digest.Digest
	// upstream is the digest that its root was made from, if that was trimmed or made locally.
	upstream digest.Digest
	artifact *payload.Artifact
	// inMirror is set for a name that is the mirror's already: it is read there, and only checked.
	inMirror bool
	// discover is set while its attachments have yet to be looked for.
	discover bool

	// fresh is the digest of its tag, if that manifest is read from the source without trying the mirror.
	fresh digest.Digest
	// late is set if it is planned and admitted only when the others' blobs flow.
	late bool

	turn     int
	resolved bool
	dropped  bool
	// absent is set for an image of the mirror that was not there at the start. The run may yet put it there.
	absent bool
	target payload.Target
	// missing are the manifests that the destination lacks.
	missing map[digest.Digest]bool
	// pending counts the blobs and steps that publishing waits for.
	pending  atomic.Int64
	inShare  bool
	finished bool
	changed  atomic.Bool
	fetched  atomic.Int64

	mu       sync.Mutex
	problems payload.Problems
	failed   bool
	foreign  foreignLayers
}

func (r *run) newJob(img payload.Image) *job {
	j := &job{image: img, from: r.src, read: cmp.Or(img.From, img.Source), repo: img.Source.Repo, missing: map[digest.Digest]bool{}}
	if r.opts.Stored {
		j.read = img.Source
	}
	j.artifact = r.artifacts[img.Source]
	if r.to != nil {
		j.repo, j.tag = r.to.Repo(img.Source.Repo), r.to.Tag(img.Source.Repo, img.Source.Tag)
		if j.inMirror = r.to.Holds(img.Source.Repo); j.inMirror {
			j.from, j.read, j.artifact = r.dst.endpoint, img.Source, nil
		}
	}
	j.pin = cmp.Or(img.Source.Digest, img.UpstreamDigest, img.Digest, j.read.Digest)
	j.discover = len(img.Manifests) == 0 && j.artifact == nil && !r.opts.NoAttachments
	j.pending.Store(1)
	return j
}

// at names a manifest where the job's content is read.
func (j *job) at(d digest.Digest) payload.Ref { return payload.Ref{Repo: j.read.Repo, Digest: d} }

// fail records the first thing that went wrong, since later ones are mostly its consequences.
func (j *job) fail(err error) {
	if err == nil {
		return
	}
	j.mu.Lock()
	p := problemOf(j.image, err)
	j.mu.Unlock()
	j.failWith(p)
}

func (j *job) failWith(p payload.Problem) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.failed {
		j.problems = append(j.problems, p)
	}
	j.failed = true
}

// failUnlessHalted is fail for work that the run itself may have cancelled.
func (j *job) failUnlessHalted(ctx context.Context, err error) {
	if !errors.Is(context.Cause(ctx), errHalted) {
		j.fail(err)
	}
}

func (j *job) warn(code payload.Code, message, hint string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.problems = append(j.problems, j.image.Problem(payload.Warning, code, message, hint))
}

// sound reports whether the job is resolved and nothing has failed.
func (j *job) sound() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.resolved && !j.failed
}

func (j *job) outcome() Outcome {
	switch {
	case j.failed:
		return OutcomeFailed
	case j.dropped:
		return OutcomeDropped
	case !j.finished:
		return OutcomeSkipped
	case j.changed.Load():
		return OutcomeCopied
	}
	return OutcomePresent
}
