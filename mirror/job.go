package mirror

import (
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A job is an item that is being copied, with its place at the destination and the work that it needs there.
type job struct {
	*item
	// repo is the repository that it goes to, and target its names there.
	repo   payload.Repo
	target payload.Target
	// missing are its manifests that the destination lacks.
	missing map[digest.Digest]bool
	// pending counts what must end before it is published: each blob, and the search for its attachments.
	pending atomic.Int64
	// uncopied has the reason for each foreign layer that the destination does not get.
	uncopied work.Table[digest.Digest, error]
	// deferred are the writes to existing tags that it leaves to the commit.
	deferred deferredWrites

	changed      atomic.Bool
	bytesFetched atomic.Int64
}

// named returns the name of a tag in the job's repository at the destination.
func (j *job) named(tag string) payload.Ref { return payload.Ref{Repo: j.repo, Tag: tag} }

func (j *job) destinationRepo() payload.Repo { return j.repo }

// finish records that the destination has all that this run was to give it of the image.
func (j *job) finish() {
	if j.outcome = OutcomePresent; j.changed.Load() {
		j.outcome = OutcomeCopied
	}
}

func imagesOf(jobs []*job) []payload.Image {
	images := make([]payload.Image, len(jobs))
	for i, j := range jobs {
		images[i] = j.image
	}
	return images
}
