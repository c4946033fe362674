package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// plan finds which of the manifests of j's image the destination lacks.
func (r *run) plan(ctx context.Context, j *job) error {
	tag := j.tag
	if r.to != nil && !r.dst.list(j.repo).tags[tag] {
		tag = r.to.KeepTag(j.image.Source.Repo, j.image.Digest).String()
	}
	return r.planTree(ctx, j, tag, j.image.Manifests)
}

// lookAtListedTags reads the jobs' tags that the destination lists, and the keep tags of what those name,
// without waiting for the source. The destination remembers each answer, and its user reports a failure.
func (r *run) lookAtListedTags(ctx context.Context, jobs []*job) {
	work.Each(jobs, r.dst.lookups, func(j *job) {
		listed := r.dst.list(j.repo).tags
		if !listed[j.tag] {
			return
		}
		seen, _ := r.dst.firstLook(ctx, payload.Ref{Repo: j.repo, Tag: j.tag})
		if seen.digest == "" {
			return
		}
		if keep := r.to.KeepTag(j.image.Source.Repo, seen.digest); listed[keep.String()] {
			_, _ = r.dst.hasKeepTag(ctx, j.repo, keep)
		}
	})
}

// lookAtWantedTags reads tags that publishing will want to write, so that this happens while blobs move.
func (r *run) lookAtWantedTags(ctx context.Context, repo payload.Repo, tags []string) {
	if r.to != nil && r.opts.Shard.Count == 0 {
		work.Each(tags, fanOut, func(tag string) { _, _ = r.dst.firstLook(ctx, payload.Ref{Repo: repo, Tag: tag}) })
	}
}

func (r *run) planTree(ctx context.Context, j *job, tag string, manifests []payload.Manifest) error {
	if r.to != nil && tag != "" && r.dst.list(j.repo).tags[tag] {
		// The tag has to be looked at anyway, and mostly answers for the root too.
		if _, err := r.dst.firstLook(ctx, payload.Ref{Repo: j.repo, Tag: tag}); err != nil {
			return r.suspectIfRepairing(err, manifests[0].Digest)
		}
	}
	if err := checkClosed(manifests); err != nil {
		return err
	}
	present, err := work.Map(manifests, fanOut, func(m payload.Manifest) (bool, error) { return r.planManifest(ctx, j, m) })
	for i, m := range manifests {
		if !present[i] {
			j.missing[m.Digest] = true
		}
	}
	return err
}

func (r *run) planManifest(ctx context.Context, j *job, m payload.Manifest) (present bool, err error) {
	if r.mayHold(j) || j.inMirror {
		if present, err = r.holdsManifest(ctx, j, m); present || err != nil {
			return present, r.suspectIfRepairing(err, m.Digest)
		}
	}
	switch {
	case j.inMirror:
		return false, incomplete("manifest", m.Digest)
	case r.opts.Shard.Count > 0:
		return false, nil
	}
	// Read now, the manifest is at hand when its blobs are there, and is seen to be what the lock says.
	doc, err := r.document(ctx, j, m.Digest)
	if err != nil {
		return false, err
	}
	described := doc.Describe(m.Digest)
	if !sameContent(described, m) {
		return false, damagedLock(m.Digest)
	}
	j.noteForeign(described)
	return false, nil
}

// sameContent compares a manifest as it is with what a lock says, which may leave foreign layers out.
func sameContent(a, b payload.Manifest) bool {
	same := func(a, b ocispec.Descriptor) bool { return a.Digest == b.Digest && a.Size == b.Size }
	members := func(m payload.Manifest) map[digest.Digest]int64 {
		sizes := map[digest.Digest]int64{}
		for _, child := range m.Children {
			sizes[child] = -1
		}
		for _, blob := range without(m.Blobs, a.Foreign) {
			sizes[blob.Digest] = blob.Size
		}
		return sizes
	}
	return same(a.Descriptor, b.Descriptor) && maps.Equal(members(a), members(b))
}

// checkClosed refuses a list of manifests that lacks a child of one of them.
func checkClosed(manifests []payload.Manifest) error {
	listed := byDigest(manifests)
	for _, m := range manifests {
		if slices.ContainsFunc(m.Children, func(d digest.Digest) bool { return listed[d].Digest == "" }) {
			return damagedLock(m.Digest)
		}
	}
	return nil
}

func byDigest(manifests []payload.Manifest) map[digest.Digest]payload.Manifest {
	index := make(map[digest.Digest]payload.Manifest, len(manifests))
	for _, m := range manifests {
		index[m.Digest] = m
	}
	return index
}

func damagedLock(d digest.Digest) error {
	return refusal(payload.CodeDamaged, fmt.Sprintf("the lock does not describe the manifest %s as it is", d),
		"the lock was edited or damaged: make it again, and remove the lock.json in --out")
}

func incomplete(what string, d digest.Digest) error {
	return payload.Problem{
		Severity: payload.Failure, Code: payload.CodeMissing, Err: errIncomplete,
		Message: fmt.Sprintf("names the mirror, which lacks its %s %s", what, d),
		Hint:    "push the image there again, or name it by its upstream so that it is copied",
	}
}

// admit asks the scheduler for the blobs that the given manifests of j need.
func (r *run) admit(ctx context.Context, j *job, manifests []payload.Manifest) {
	if !j.sound() || j.inMirror {
		return
	}
	// A registry takes a manifest only with its blobs. Media that holds only what is new takes one without.
	trusted := r.to != nil && !r.opts.Repair
	done := func(err error) {
		j.failUnlessHalted(ctx, err)
		r.release(j)
	}
	for _, m := range manifests {
		foreign := j.noteForeign(m)
		for _, layer := range foreign {
			if r.takes(j, layer.Digest) {
				r.admitForeign(ctx, j, layer)
			}
		}
		blobs := without(m.Blobs, foreign)
		for i := range blobs {
			blob := &blobs[i]
			if !r.takes(j, blob.Digest) {
				continue
			}
			if trusted && !j.missing[m.Digest] {
				r.blobs.hold(j.repo, blob)
				continue
			}
			j.pending.Add(1)
			r.blobs.want(blob, &want{job: j, done: done})
		}
	}
}

// takes reports whether a blob of j's is in this run's share, and then marks j as having one there.
func (r *run) takes(j *job, blob digest.Digest) bool {
	if shard := r.opts.Shard; shard.Count > 0 && r.share.Owner(blob) != shard.Index {
		return false
	}
	j.inShare = true
	return true
}

// admitAttachments finds, plans and admits j's attachments.
func (r *run) admitAttachments(ctx context.Context, j *job) error {
	if j.discover {
		if err := r.attach(ctx, j); err != nil {
			return err
		}
	}
	var tags []string
	for _, a := range j.image.Attachments {
		if err := r.planTree(ctx, j, a.Tag, a.Manifests); err != nil {
			return err
		}
		r.admit(ctx, j, a.Manifests)
		if a.Tag != "" && !j.inMirror {
			tags = append(tags, a.Tag)
		}
	}
	r.lookAtWantedTags(ctx, j.repo, tags)
	return nil
}

// warnOfExpiry uses what the scheduler saw of j's configurations on their way through.
func (r *run) warnOfExpiry(j *job) {
	for _, m := range j.image.Manifests {
		if len(m.Blobs) == 0 || !manifest.IsImageConfig(m.Blobs[0]) {
			continue
		}
		if after, expires := r.blobs.expiries.Get(m.Blobs[0].Digest); expires {
			j.warn(codeExpires, fmt.Sprintf("has the label %s=%s: if the mirror is Quay, it will delete the image after that time", expiryLabel, after),
				"clear the expiration of its tags in Quay, or build the image without the label")
		}
	}
}
