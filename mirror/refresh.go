package mirror

import "github.com/opencontainers/go-digest"

// The last lock and the mirror's tag lists suggest which images of a refresh have changed. That decides
// only where and when a run asks, so that the changed ones start sooner: nothing goes unchecked for it.

// seemsNew reports whether d, which j's tag names upstream, is too unlikely to be in the mirror for
// reading it there to be worth a try.
func (r *run) seemsNew(j *job, d digest.Digest) bool {
	return r.getsNewTag(j) && !r.known.hinted(j.repo, d) && len(r.dst.list(j.repo).kept[r.to.KeepTag(j.image.Source.Repo, d).Hex]) == 0
}

// seemsRetagged reports whether j's image seems to lack only its tag. Planning it can then wait until the
// blobs flow, since the last lock tells other images where to mount its blobs from.
func (r *run) seemsRetagged(j *job) bool {
	d := j.image.Digest
	return r.getsNewTag(j) && r.known.hinted(j.repo, d) && r.dst.list(j.repo).keeps(r.to.KeepTag(j.image.Source.Repo, d))
}

// getsNewTag reports whether j is named by a tag that the mirror does not list, of a source that it had before.
func (r *run) getsNewTag(j *job) bool {
	return r.to != nil && !j.inMirror && j.pin == "" && r.known.repos[j.image.Source.Repo] && r.dst.list(j.repo).omits(j.tag)
}
