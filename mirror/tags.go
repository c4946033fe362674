package mirror

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A tagger stores images under their tags. It only creates tags: a write to one that exists is left to the [commit].
type tagger struct {
	dst    *destination
	writer *manifestWriter
	// overwrite and stored are OverwriteTags and Stored of [Options].
	overwrite, stored bool
	// wanted has the readable tags that each image is to have, by its repository and digest at the destination.
	wanted map[payload.Ref][]string
	// contested are the tags that an image would have claimed if it had resolved. No other image gets them.
	contested map[payload.Ref]bool
	// wasTagged remembers whether an image had one of its wanted tags before the run.
	wasTagged work.Memo[payload.Ref, bool]
}

func newTagger(writer *manifestWriter, jobs []*job, opts Options) *tagger {
	t := &tagger{dst: writer.dst, writer: writer, overwrite: opts.OverwriteTags, stored: opts.Stored}
	t.wanted, t.contested = map[payload.Ref][]string{}, map[payload.Ref]bool{}
	for _, j := range lists.Filter(jobs, (*job).ok) {
		image := payload.Ref{Repo: j.repo, Digest: j.image.Digest}
		for _, tag := range j.target.Tags {
			t.wanted[image] = append(t.wanted[image], tag.Name)
		}
	}
	unresolved, _ := t.dst.names.place(imagesOf(lists.Filter(jobs, func(j *job) bool { return !j.resolved && !j.image.Guess() })))
	for _, target := range targetsOf(unresolved) {
		for _, tag := range target.Tags {
			t.contested[payload.Ref{Repo: target.Repo, Tag: tag.Name}] = true
		}
	}
	return t
}

// putImage stores the manifests of j's image, the root under its keep tag.
func (t *tagger) putImage(ctx context.Context, j *job) error {
	if err := t.writer.putChildren(ctx, j, j.image.Manifests); err != nil {
		return err
	}
	if err := t.markIfOthersPushed(ctx, j); err != nil {
		return err
	}
	return t.putUnderKeepTag(ctx, j, j.target.Keep, j.image.Manifests[0])
}

// markIfOthersPushed gives an image that another tool had put under one of its tags a keep tag of
// [payload.FoundOwner], so that pruning spares it. That must come before the run's own keep tag, which
// would hide who was first.
func (t *tagger) markIfOthersPushed(ctx context.Context, j *job) error {
	image := payload.Ref{Repo: j.repo, Digest: j.image.Digest}
	tagged, err := t.wasTagged.Do(image, func() (bool, error) {
		for _, tag := range t.wanted[image] {
			if before, err := t.dst.tagBeforeRun(ctx, j.named(tag)); err != nil || before.digest == image.Digest {
				return err == nil, err
			}
		}
		return false, nil
	})
	if !tagged {
		return err
	}
	keep := t.dst.names.KeepTag(j.image.Source.Repo, image.Digest)
	kept, err := t.dst.findKeepTag(ctx, j.repo, keep, func(k payload.KeepTag) (bool, error) { return t.dst.hadKeepTag(ctx, j.repo, k) })
	if err == nil && !kept {
		keep.Owner = payload.FoundOwner
		_, err = t.writer.createTag(ctx, j, keep.String(), j.image.Manifests[0])
	}
	return err
}

// putUnderKeepTag stores a root manifest under the tag keep, or by digest if keep is empty.
func (t *tagger) putUnderKeepTag(ctx context.Context, j *job, keep string, root payload.Manifest) error {
	if keep == "" {
		return t.writer.putByDigest(ctx, j, root)
	}
	if !j.missing[root.Digest] {
		// A keep tag that names something else is a prune's work in progress, or damage, which only a repair replaces.
		current, err := t.dst.recentTag(ctx, j.named(keep))
		if err != nil || current == root.Digest || (current != "" && !t.dst.repair) {
			return err
		}
	}
	_, err := t.writer.createTag(ctx, j, keep, root)
	return err
}

// putAttachments stores j's attachments so that a client which starts from their subject finds them.
func (t *tagger) putAttachments(ctx context.Context, j *job) error {
	referrers := map[digest.Digest][]payload.Manifest{}
	for _, a := range j.image.Attachments {
		err := t.writer.putChildren(ctx, j, a.Manifests)
		switch {
		case err != nil:
		case a.Tag == "":
			referrers[a.Subject] = append(referrers[a.Subject], a.Manifests[0])
		case t.dst.names.Tag(j.repo, a.Tag) == "":
			err = t.writer.putByDigest(ctx, j, a.Manifests[0])
		default:
			err = t.putCosignTag(ctx, j, a)
		}
		if err != nil {
			return err
		}
	}
	// In the order of the lock, a referrer is stored before those that refer to it.
	for _, subject := range distinct(j.image.Attachments, func(a payload.Attachment) digest.Digest { return a.Subject }) {
		if err := t.writer.putReferrers(ctx, j, subject, referrers[subject]); err != nil {
			return err
		}
	}
	return nil
}

// putCosignTag creates one of cosign's tags. If that exists with other content, the attachment
// is stored under a keep tag, and the commit merges it into cosign's tag.
func (t *tagger) putCosignTag(ctx context.Context, j *job, a payload.Attachment) error {
	root := a.Manifests[0]
	current, err := t.dst.recentTag(ctx, j.named(a.Tag))
	if err == nil && (current == "" || (current == root.Digest && t.dst.lacks(j.repo, current))) {
		j.changed.Store(true)
		current, err = t.writer.createTag(ctx, j, a.Tag, root)
	}
	if err != nil || current == root.Digest {
		return err
	}
	if err := t.putUnderKeepTag(ctx, j, t.dst.names.KeepTag(j.image.Source.Repo, root.Digest).String(), root); err != nil {
		return err
	}
	m := merge{j, a}
	before, after, err := m.compute(ctx, t.dst, t.writer.content, current)
	if err == nil && !bytes.Equal(before, after) {
		j.deferred.merges = append(j.deferred.merges, m)
	}
	return err
}

// putTags creates each of j's readable tags, or leaves it to the commit, or leaves it alone.
func (t *tagger) putTags(ctx context.Context, j *job) error {
	for _, tag := range j.target.Tags {
		if err := t.putTag(ctx, j, tag); err != nil {
			return err
		}
	}
	return nil
}

func (t *tagger) putTag(ctx context.Context, j *job, tag payload.Tag) error {
	ref := j.named(tag.Name)
	current, err := t.dst.recentTag(ctx, ref)
	// oc-mirror's "sha256-<hex>" is also the tag under which this run may just have listed the image's referrers.
	if err == nil && current == "" && len(j.image.Attachments) > 0 && strings.HasPrefix(tag.Name, j.image.Digest.Algorithm().String()+"-") {
		current, err = t.dst.readTag(ctx, ref)
	}
	switch {
	case err != nil:
		return err
	case current == j.image.Digest, t.contested[ref], current != "" && tag.Claim == payload.ClaimIfAbsent:
		return nil
	case current == "" && tag.Claim != payload.ClaimLast:
		_, err := t.writer.createTag(ctx, j, tag.Name, j.image.Manifests[0])
		return err
	case current != "" && !t.overwrite:
		if err := t.checkMove(ctx, j, ref, current); err != nil {
			return err
		}
	}
	j.deferred.moves = append(j.deferred.moves, &move{job: j, ref: ref, from: current, last: tag.Claim == payload.ClaimLast})
	return nil
}

// checkMove refuses to move the tag ref from current to j's image if another source's image or a platform would be lost.
func (t *tagger) checkMove(ctx context.Context, j *job, ref payload.Ref, current digest.Digest) error {
	source := j.image.Source.Repo
	ours, err := t.dst.keptFromSource(ctx, j.repo, t.dst.names.KeepTag(source, current))
	adopted := false
	if err == nil && !ours && t.dst.names.adopts() {
		adopted, err = t.copiedByOtherTool(ctx, j, current)
	}
	if err != nil {
		return err
	}
	if !ours && !adopted {
		hint := "replace it with --overwrite-tags, or copy the image to another repository, with --layout host or a map rule in relmirror.yaml"
		if !t.dst.names.adopts() {
			hint += "; if oc-mirror copied it, use --layout oc-mirror"
		}
		return refusal(codeTagConflict, fmt.Sprintf("the tag %s already points to %s, which relmirror did not copy from %s", ref, current, source), hint)
	}
	lost, err := t.lostPlatforms(ctx, j, current)
	if err != nil {
		return fmt.Errorf("comparing its platforms with those of %s (--overwrite-tags skips this): %w", ref, err)
	}
	if len(lost) > 0 {
		return refusal(codeTagConflict, fmt.Sprintf("moving the tag %s would lose %s: the image that it points to now has those platforms, and the new image does not", ref, strings.Join(lost, ", ")),
			"if no node needs them, pass --overwrite-tags; if your --platform flags left them out, add a --platform for each")
	}
	if adopted {
		return t.keepFound(ctx, j, current)
	}
	return nil
}

// inMirror returns an item that reads from j's repository at the destination.
func (t *tagger) inMirror(j *job) *item {
	return &item{from: t.dst.endpoint, read: payload.Ref{Repo: j.repo}}
}

// lostPlatforms names the platforms that the destination's manifest old serves and j's image does not.
func (t *tagger) lostPlatforms(ctx context.Context, j *job, old digest.Digest) ([]string, error) {
	before, err := t.writer.content.platforms(ctx, t.inMirror(j), old)
	if err != nil || len(before) == 0 {
		return nil, err
	}
	after, err := t.writer.content.platforms(ctx, j.item, j.image.Digest)
	return slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }), err
}
