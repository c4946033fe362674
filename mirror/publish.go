package mirror

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// publish writes the manifests and new tags of an image whose blobs are all there. Readable tags come
// last, so that whoever finds one finds the image whole, kept and signed.
func (r *run) publish(ctx context.Context, j *job) error {
	if err := r.settleForeign(ctx, j); err != nil {
		return err
	}
	switch {
	case j.inMirror && r.opts.Repair:
		j.finished = true
		return r.checkBlobs(ctx, j)
	case j.inMirror:
		j.finished = true
		return nil
	}
	r.warnOfExpiry(j)
	if r.opts.Shard.Count > 0 {
		j.finished = j.inShare
		return nil
	}
	if len(j.missing) > 0 {
		j.changed.Store(true)
	}
	if err := r.putChildren(ctx, j, j.image.Manifests); err != nil {
		return err
	}
	if err := r.markFound(ctx, j); err != nil {
		return err
	}
	if err := r.putKept(ctx, j, j.image.Manifests[0]); err != nil {
		return err
	}
	if err := r.publishAttachments(ctx, j); err != nil {
		return err
	}
	if r.opts.Rehash {
		if err := r.confirmManifests(ctx, j); err != nil {
			return err
		}
	}
	for _, tag := range j.target.Tags {
		if err := r.claim(ctx, j, tag); err != nil {
			return err
		}
	}
	j.finished = true
	return nil
}

// putChildren stores what the first of manifests reaches, an index after all that it lists.
func (r *run) putChildren(ctx context.Context, j *job, manifests []payload.Manifest) error {
	stored := map[digest.Digest]bool{}
	blocked := func(m payload.Manifest) bool {
		return slices.ContainsFunc(m.Children, func(d digest.Digest) bool { return !stored[d] })
	}
	for rest := manifests[1:]; len(rest) > 0; {
		ready := slices.DeleteFunc(slices.Clone(rest), blocked)
		if len(ready) == 0 {
			return damagedLock(manifests[0].Digest) // Real digests cannot form a cycle.
		}
		if err := work.Try(ready, fanOut, func(m payload.Manifest) error { return r.putByDigest(ctx, j, m) }); err != nil {
			return err
		}
		for _, m := range ready {
			stored[m.Digest] = true
		}
		rest = slices.DeleteFunc(slices.Clone(rest), func(m payload.Manifest) bool { return stored[m.Digest] })
	}
	return nil
}

func (r *run) putByDigest(ctx context.Context, j *job, m payload.Manifest) error {
	if !j.missing[m.Digest] {
		return nil
	}
	// Planning does not ask a repository with no tags, where a killed run may have left manifests.
	if r.blobs.resumed.Load() {
		if has, err := r.dst.hasManifest(ctx, j.repo, m.Digest); has || err != nil {
			return err
		}
	}
	_, err := r.create(ctx, j, "", m)
	return err
}

// putKept stores a root under its keep tag, which saves storing it by digest first.
func (r *run) putKept(ctx context.Context, j *job, root payload.Manifest) error {
	if r.to == nil {
		return r.putByDigest(ctx, j, root)
	}
	keep := r.to.KeepTag(j.image.Source.Repo, root.Digest)
	if !j.missing[root.Digest] {
		// A keep tag that names something else is a prune's work in progress, or damage, which only a repair replaces.
		current, err := r.dst.tag(ctx, payload.Ref{Repo: j.repo, Tag: keep.String()})
		if err != nil || current == root.Digest || (current != "" && !r.opts.Repair) {
			return err
		}
	}
	_, err := r.create(ctx, j, keep.String(), root)
	return err
}

func (r *run) create(ctx context.Context, j *job, tag string, m payload.Manifest) (digest.Digest, error) {
	return r.dst.create(payload.Ref{Repo: j.repo, Tag: tag}, m.Digest, func(ref payload.Ref) error { return r.put(ctx, j, ref, m) })
}

func (r *run) put(ctx context.Context, j *job, ref payload.Ref, m payload.Manifest) error {
	body := func() ([]byte, error) { return r.body(ctx, j, m.Digest) }
	err := r.withParts(ctx, j, []payload.Manifest{m}, func() error { return r.dst.put(ctx, ref, m.Descriptor, body) })
	return r.explainForeignRefusal(ctx, j, m, err)
}

func (r *run) publishAttachments(ctx context.Context, j *job) error {
	referrers := map[digest.Digest][]payload.Manifest{}
	for _, a := range j.image.Attachments {
		err := r.putChildren(ctx, j, a.Manifests)
		switch {
		case err != nil:
		case a.Tag == "":
			referrers[a.Subject] = append(referrers[a.Subject], a.Manifests[0])
		case r.to == nil:
			err = r.putByDigest(ctx, j, a.Manifests[0])
		default:
			err = r.claimAttachmentTag(ctx, j, a)
		}
		if err != nil {
			return err
		}
	}
	// In the order of the lock, a referrer is stored before those that refer to it.
	for _, subject := range distinct(j.image.Attachments, func(a payload.Attachment) digest.Digest { return a.Subject }) {
		if err := r.putReferrers(ctx, j, subject, referrers[subject]); err != nil {
			return err
		}
	}
	return nil
}

// putReferrers makes the destination list roots for subject. Images that share a subject take turns.
func (r *run) putReferrers(ctx context.Context, j *job, subject digest.Digest, roots []payload.Manifest) error {
	if len(roots) == 0 {
		return nil
	}
	defer r.dst.lockSubject(j.repo, subject)()
	listed, err := r.dst.referrers(ctx, j.repo, subject)
	if err != nil && !r.dst.absent(j.repo, err) {
		return err
	}
	var unlisted []Referrer
	for _, root := range roots {
		if slices.Contains(listed, root.Digest) && !r.dst.lacks(j.repo, root.Digest) {
			continue
		}
		body, err := r.body(ctx, j, root.Digest)
		if err != nil {
			return err
		}
		unlisted = append(unlisted, Referrer{Descriptor: root.Descriptor, Body: body})
	}
	if len(unlisted) == 0 {
		return nil
	}
	if r.to != nil {
		j.changed.Store(true)
	}
	return r.withParts(ctx, j, roots, func() error { return r.dst.putReferrers(ctx, j.repo, subject, unlisted) })
}
