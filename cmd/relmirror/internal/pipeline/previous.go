package pipeline

import (
	"os"
	"slices"
	"sync"

	"github.com/relmirror/relmirror/payload"
)

// recallOutput begins to read the last run's images from the output folder, which takes about as long
// as scanning the sources. A lock that cannot be read is as good as none.
func (r *Run) recallOutput() {
	path := r.out().Join(lockName)
	r.lastOutput = sync.OnceValue(func() []payload.Image {
		if data, err := os.ReadFile(path); err == nil {
			if lock, err := payload.DecodeLock(data); err == nil {
				return lock.Content.Images
			}
		}
		return nil
	})
	go r.lastOutput()
}

// previous returns the images of the last runs to the same place, as far as they are known.
func (r *Run) previous() []payload.Image {
	if r.lastOutput == nil {
		return r.lastRelease
	}
	return slices.Concat(r.lastOutput(), r.lastRelease)
}
