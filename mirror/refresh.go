package mirror

import (
	"context"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A mirror's keep tags tell what it holds, and so spare a refresh most of its questions. Where they
// mislead, the registry refuses the manifest, and [run.withParts] stores what was lost.

// isNew reports whether the mirror's keep tags show that d, which j's tag names upstream, is new to it:
// it keeps other images of that source, and not this one.
func (r *run) isNew(ctx context.Context, j *job, d digest.Digest) bool {
	if r.to == nil || j.inMirror {
		return false
	}
	list, keep := r.dst.list(j.repo), r.to.KeepTag(j.image.Source.Repo, d)
	if len(list.kept[keep.Hex]) > 0 || !list.sources[keep.Source] {
		return false
	}
	// Another tool may have put it under the tag. Planning asks again, and reports the error.
	current, err := r.dst.tag(ctx, payload.Ref{Repo: j.repo, Tag: j.tag})
	return err == nil && current != d
}

// inherited returns the blobs that j's repository holds for earlier images of j's source. A keep tag
// vouches for all that its image reaches, but not for attachments, which are stored after it.
func (r *run) inherited(j *job) map[blobKey]bool {
	source := j.image.Source.Repo
	blobs, _ := r.inheritance.Do(source, func() (blobs map[blobKey]bool, _ error) {
		for _, img := range r.known.images[source] {
			if len(img.manifests) == 0 || !r.dst.list(j.repo).keeps(r.to.KeepTag(source, img.root)) {
				continue
			}
			if blobs == nil {
				blobs = map[blobKey]bool{}
			}
			for _, m := range img.manifests {
				for _, blob := range m.Blobs {
					blobs[blobKey{blob.Digest, blob.Size}] = true
				}
			}
		}
		return blobs, nil
	})
	return blobs
}

// isRetagged reports whether j's image has a keep tag in the mirror, and only lacks its readable tag.
// Writing that tag stores the root again, so it need not be looked for first.
func (r *run) isRetagged(j *job) bool {
	if r.to == nil || j.inMirror || j.pin != "" || r.opts.Repair {
		return false
	}
	list := r.dst.list(j.repo)
	return j.tag != "" && list.rulesOut(j.tag) && list.keeps(r.to.KeepTag(j.image.Source.Repo, j.image.Digest))
}
