package mirror

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

func (v *verifier) verifyTags(ctx context.Context, s *checkedImage) {
	tags := s.target.Tags
	if s.target.Keep != "" {
		tags = append([]payload.Tag{{Name: s.target.Keep, Claim: payload.ClaimOwn}}, tags...)
	}
	for _, tag := range tags {
		ref := payload.Ref{Repo: s.target.Repo, Tag: tag.Name}
		current, err := v.store.head(ctx, ref)
		s.report("tag "+tag.Name, err)
		if err != nil || current.Digest == s.image.Digest || tag.Claim == payload.ClaimIfAbsent {
			continue
		}
		message := fmt.Sprintf("the tag %s points to %s instead of %s", ref, current.Digest, s.image.Digest)
		if tag.Name != s.target.Keep && v.copiedFromSameSource(ctx, s, current.Digest) {
			s.add(payload.Warning, codeTagMoved, message+": a later run moved it", "")
		} else {
			s.add(payload.Finding, codeTagMoved, message, "repeat the command that copied it, with --repair and --overwrite-tags")
		}
	}
}

func (v *verifier) copiedFromSameSource(ctx context.Context, s *checkedImage, d digest.Digest) bool {
	own := v.placement.Mirror.KeepTag(s.image.Source.Repo, d)
	// If a keep tag cannot be read, the move stays a finding.
	kept, _ := v.store.findKeepTag(ctx, s.target.Repo, own, func(keep payload.KeepTag) (bool, error) {
		held, _ := v.store.head(ctx, payload.Ref{Repo: s.target.Repo, Tag: keep.String()})
		return keep.Source == own.Source && isKeepTagOf(keep, held.Digest), nil
	})
	return kept
}

// verifyAttached checks that a client that starts from the subject finds the attachment.
func (v *verifier) verifyAttached(ctx context.Context, s *checkedImage, a payload.Attachment) {
	repo, root := s.target.Repo, a.Manifests[0].Digest
	if a.Tag == "" {
		listed, err := v.store.referrers(ctx, repo, a.Subject)
		if err == nil && !slices.Contains(listed, root) {
			err = payload.ErrNotFound
		}
		s.report(fmt.Sprintf("the entry for %s among the referrers of %s", root, a.Subject), err)
		return
	}
	current, theirs, err := v.store.manifest(ctx, payload.Ref{Repo: repo, Tag: a.Tag})
	if s.report("tag "+a.Tag, err); err != nil || current.Digest == root || !cosign.Accumulates(a.Tag) {
		return
	}
	_, ours, err := v.store.manifest(ctx, payload.Ref{Repo: repo, Digest: root})
	if err != nil {
		return // It has been reported with the attachment's manifests.
	}
	if union, err := manifest.Union(ours, theirs); err != nil || !bytes.Equal(union, theirs) {
		s.report(fmt.Sprintf("part of %s under the tag %s", root, a.Tag), payload.ErrNotFound)
	}
}
