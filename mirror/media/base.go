package media

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/payload"
)

// A Base is what the receiving side of the air gap has already, which a delta leaves out. The zero value has nothing.
type Base struct {
	// Locks are releases that it holds completely: the locks of earlier media, or of an earlier sync there.
	Locks []*payload.Lock
	// Missing lists the blobs that its mirror lacks. Without Locks, it is taken to have all other blobs of that release.
	Missing *Missing
}

// A baseIndex looks up which manifests and blobs a [Base] has.
type baseIndex struct {
	Base
	holders map[digest.Digest][]payload.Ref
	lacks   map[string]bool
	// repairing is set while a delta is repaired. It must leave out the same blobs as before.
	repairing *format.Release
}

func newBaseIndex(base Base) *baseIndex {
	var images []payload.Image
	for _, lock := range base.Locks {
		images = append(images, lock.Content.Images...)
	}
	since := &baseIndex{Base: base, holders: imagesByContent(images), lacks: map[string]bool{}}
	if base.Missing != nil {
		for _, id := range slices.Concat(base.Missing.omitted, base.Missing.carried) {
			since.lacks[id] = true
		}
	}
	return since
}

func (f *baseIndex) has(d digest.Digest) bool {
	if f.repairing != nil {
		_, omitted := f.repairing.Delta.Omitted[d]
		return omitted || f.repairing.Manifests[d] != nil
	}
	return !f.lacks[shortID(d)] && (f.holders[d] != nil || f.byListAlone())
}

func (f *baseIndex) byListAlone() bool { return f.Missing != nil && len(f.Locks) == 0 }

// check refuses a list of missing blobs that was made for another release. The delta would leave out blobs that nobody has
// looked for in the mirror.
func (f *baseIndex) check(images []payload.Image) error {
	if f.Missing == nil {
		return nil
	}
	if own := fingerprint(images); own != f.Missing.release {
		if !f.byListAlone() {
			return nil
		}
		return unusable("--since", fmt.Errorf("the list of missing blobs was made for another set of images: it is for release %s, and these sources now give %s", f.Missing.release, own),
			"add --lock DIR, where DIR is the media that sync --media was reading when it printed the list, and name no other source")
	}
	unknown := maps.Clone(f.lacks)
	for d := range newContentIndex(images).blobs {
		delete(unknown, shortID(d))
	}
	if len(unknown) > 0 {
		return unusable("--since", errors.New("the release has no blob "+slices.Min(slices.Collect(maps.Keys(unknown)))), "check that entry in the list of missing blobs for a typing error")
	}
	return nil
}

// describe says what the delta builds on, and where each of the omitted blobs was.
func (f *baseIndex) describe(omitted []digest.Digest) format.Delta {
	delta := format.Delta{Omitted: map[digest.Digest][]payload.Repo{}}
	if f.repairing != nil {
		for _, d := range omitted {
			delta.Omitted[d] = f.repairing.Delta.Omitted[d]
		}
		delta.Since, delta.Elsewhere = f.repairing.Delta.Since, f.repairing.Delta.Elsewhere
		return delta
	}
	for _, d := range omitted {
		repos := []payload.Repo{}
		for _, ref := range f.holders[d] {
			repos = append(repos, ref.Repo)
		}
		delta.Omitted[d] = sortedOnce(repos)
	}
	for _, lock := range f.Locks {
		delta.Since = append(delta.Since, fingerprint(lock.Content.Images))
	}
	if f.Missing != nil {
		delta.Elsewhere = f.Missing.elsewhere
	}
	return delta
}
