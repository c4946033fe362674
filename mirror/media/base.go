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

// A Base is what the far side has already, which a delta leaves out. The zero value has nothing.
type Base struct {
	// Locks are releases that it has whole: the locks of earlier media, or of an earlier sync there.
	Locks []*payload.Lock
	// Missing is what it was found to lack. Without Locks, it has all else of that list's release.
	Missing *Missing
}

// A farSide answers for a [Base].
type farSide struct {
	Base
	holders map[digest.Digest][]payload.Ref
	lacks   map[string]bool
	// kept is the delta that is being repaired, which leaves out what it did before.
	kept *format.Release
}

func newFarSide(base Base) *farSide {
	var images []payload.Image
	for _, lock := range base.Locks {
		images = append(images, lock.Content.Images...)
	}
	far := &farSide{Base: base, holders: imagesByContent(images), lacks: map[string]bool{}}
	if base.Missing != nil {
		for _, id := range slices.Concat(base.Missing.omitted, base.Missing.carried) {
			far.lacks[id] = true
		}
	}
	return far
}

func (f *farSide) has(d digest.Digest) bool {
	if f.kept != nil {
		_, omitted := f.kept.Delta.Omitted[d]
		return omitted || f.kept.Manifests[d] != nil
	}
	return !f.lacks[shortID(d)] && (f.holders[d] != nil || f.byListAlone())
}

func (f *farSide) byListAlone() bool { return f.Missing != nil && len(f.Locks) == 0 }

// check refuses a list that was made for other content: the delta would leave out blobs that nobody has looked for.
func (f *farSide) check(images []payload.Image) error {
	if f.Missing == nil {
		return nil
	}
	if own := fingerprint(images); own != f.Missing.release {
		if !f.byListAlone() {
			return nil
		}
		return unusable("--since", fmt.Errorf("the list of missing blobs is for release %s, and these sources now give %s", f.Missing.release, own),
			"add --lock with the media that the list was printed for, and name no other source")
	}
	unknown := maps.Clone(f.lacks)
	for d := range newCatalog(images).blobs {
		delete(unknown, shortID(d))
	}
	if len(unknown) > 0 {
		return unusable("--since", errors.New("the release has no blob "+slices.Min(slices.Collect(maps.Keys(unknown)))), "check the list for a typing error")
	}
	return nil
}

// describe says what the delta builds on, and where each of the omitted blobs was.
func (f *farSide) describe(omitted []digest.Digest) format.Delta {
	delta := format.Delta{Omitted: map[digest.Digest][]payload.Repo{}}
	if f.kept != nil {
		for _, d := range omitted {
			delta.Omitted[d] = f.kept.Delta.Omitted[d]
		}
		delta.Since, delta.Elsewhere = f.kept.Delta.Since, f.kept.Delta.Elsewhere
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
