package mirror

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// claim creates a readable tag of j's, or leaves it to the commit, or leaves it alone.
func (r *run) claim(ctx context.Context, j *job, tag payload.Tag) error {
	ref := payload.Ref{Repo: j.repo, Tag: tag.Name}
	current, err := r.dst.tag(ctx, ref)
	switch {
	case err != nil:
		return err
	case current == j.image.Digest, r.contested[ref], current != "" && tag.Claim == payload.ClaimIfAbsent:
		return nil
	case current == "" && tag.Claim != payload.ClaimLast:
		_, err := r.create(ctx, j, tag.Name, j.image.Manifests[0])
		return err
	case current != "" && !r.opts.OverwriteTags:
		if err := r.mayMove(ctx, j, ref, current); err != nil {
			return err
		}
	}
	r.deferred.move(move{job: j, ref: ref, from: current, last: tag.Claim == payload.ClaimLast})
	return nil
}

// markFound gives an image that another tool had put under one of its tags a keep tag of
// [payload.FoundOwner], so that pruning spares it. That must come before the run's own keep tag, which
// would hide who was first.
func (r *run) markFound(ctx context.Context, j *job) error {
	for _, tag := range r.wanted[payload.Ref{Repo: j.repo, Digest: j.image.Digest}] {
		seen, err := r.dst.firstLook(ctx, payload.Ref{Repo: j.repo, Tag: tag})
		if err != nil {
			return err
		}
		if seen.digest != j.image.Digest {
			continue
		}
		keep := r.to.KeepTag(j.image.Source.Repo, j.image.Digest)
		kept, err := r.dst.findKeepTag(ctx, j.repo, keep, func(k payload.KeepTag) (bool, error) { return r.dst.hasKeepTag(ctx, j.repo, k) })
		if err == nil && !kept {
			keep.Owner = payload.FoundOwner
			_, err = r.create(ctx, j, keep.String(), j.image.Manifests[0])
		}
		return err
	}
	return nil
}

// wantedTags gathers the readable tags of the jobs' images. Several jobs may have one image.
func wantedTags(jobs []*job) map[payload.Ref][]string {
	wanted := map[payload.Ref][]string{}
	for _, j := range jobs {
		image := payload.Ref{Repo: j.repo, Digest: j.image.Digest}
		for _, tag := range j.target.Tags {
			wanted[image] = append(wanted[image], tag.Name)
		}
	}
	return wanted
}

// mayMove returns nil if moving the tag ref from current to j's image takes nothing from anybody.
func (r *run) mayMove(ctx context.Context, j *job, ref payload.Ref, current digest.Digest) error {
	source := j.image.Source.Repo
	ours, err := r.dst.keptFromSource(ctx, j.repo, r.to.KeepTag(source, current))
	if err != nil {
		return err
	}
	if !ours {
		return refusal(codeTagConflict, fmt.Sprintf("%s exists as %s, which relmirror did not copy from %s", ref, current, source),
			"replace it with --overwrite-tags, or give the image another place with --layout host or a map rule")
	}
	lost, err := r.lostPlatforms(ctx, j, current)
	if err != nil {
		return fmt.Errorf("comparing its platforms with those of %s (--overwrite-tags does not): %w", ref, err)
	}
	if len(lost) > 0 {
		return refusal(codeTagConflict, fmt.Sprintf("moving %s would take %s from it", ref, strings.Join(lost, ", ")),
			"if no node needs that, pass --overwrite-tags; if --platform left it out, add it")
	}
	return nil
}

// claimAttachmentTag creates one of cosign's tags. If that exists with other content, the attachment
// is stored under a keep tag, and the commit brings cosign's tag up to date.
func (r *run) claimAttachmentTag(ctx context.Context, j *job, a payload.Attachment) error {
	ref, root := payload.Ref{Repo: j.repo, Tag: a.Tag}, a.Manifests[0]
	current, err := r.dst.tag(ctx, ref)
	if err == nil && (current == "" || (current == root.Digest && r.dst.lacks(j.repo, current))) {
		j.changed.Store(true)
		current, err = r.create(ctx, j, a.Tag, root)
	}
	if err != nil || current == root.Digest {
		return err
	}
	if err := r.putKept(ctx, j, root); err != nil {
		return err
	}
	// A dry run cannot read what it would have created for another image.
	theirs, wanted, err := r.refreshed(ctx, j, a, current)
	if err != nil && !r.opts.DryRun {
		return err
	}
	if err != nil || !bytes.Equal(theirs, wanted) {
		r.deferred.refresh(ref, refresh{j, a})
	}
	return nil
}

// refreshed returns what one of cosign's tags holds now, and what it should hold to include a.
func (r *run) refreshed(ctx context.Context, j *job, a payload.Attachment, current digest.Digest) (theirs, wanted []byte, err error) {
	if theirs, err = r.dst.body(ctx, j.repo, current); err != nil {
		return nil, nil, err
	}
	if wanted, err = r.body(ctx, j, a.Manifests[0].Digest); err == nil && cosign.Accumulates(a.Tag) {
		wanted, err = manifest.Union(wanted, theirs)
	}
	return theirs, wanted, err
}
