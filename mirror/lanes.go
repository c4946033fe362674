package mirror

import (
	"cmp"
	"slices"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
)

const (
	// smallBlob is the size up to which a blob's transfer is nearly all waiting for replies.
	smallBlob = 64 << 10
	// smallJobs is how many such blobs move at once by default.
	smallJobs = 64
	// longBlob is the size above which a blob takes many round trips, and headStarts how many images with one go first.
	longBlob   = 16 << 20
	headStarts = 4
)

// A lane bounds the blobs that move at once.
type lane struct {
	transfers *work.Pool
	// streams bounds the open blob bodies. A mount that the destination declines becomes a transfer too.
	streams chan struct{}
}

func newLane(jobs int) lane { return lane{work.NewPool(jobs), make(chan struct{}, jobs)} }

// lanes keep configurations and signatures apart from layers. They are half of all blobs or more, and
// in one lane they would take the turns of the layers and leave a distant link idle.
type lanes struct{ small, large lane }

// newLanes takes [Options.Jobs]. A number that the caller chose bounds all transfers together.
func newLanes(jobs int) lanes {
	if jobs == 0 {
		return lanes{newLane(smallJobs), newLane(defaultJobs)}
	}
	shared := newLane(jobs)
	return lanes{shared, shared}
}

func (l lanes) of(b *blob) lane {
	if b.Size <= smallBlob {
		return l.small
	}
	return l.large
}

// longestFirst moves the few jobs with the largest blobs to the front, since one such blob alone at the end cannot fill
// a distant link. The others keep their order: sorting them all would leave only small blobs for the end, which is worse.
func longestFirst(jobs []*job) []*job {
	largest := map[*job]int64{}
	for _, j := range jobs {
		for _, m := range j.image.Manifests {
			for _, b := range m.Blobs {
				largest[j] = max(largest[j], b.Size)
			}
		}
	}
	first := lists.Filter(jobs, func(j *job) bool { return largest[j] > longBlob })
	slices.SortStableFunc(first, func(a, b *job) int { return cmp.Compare(largest[b], largest[a]) })
	first = first[:min(len(first), headStarts)]
	return slices.Concat(first, lists.Filter(jobs, func(j *job) bool { return !slices.Contains(first, j) }))
}
