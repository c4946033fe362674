package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// attachmentDepth allows for the signature of an SBOM of an image, and one level more.
const attachmentDepth = 3

// An attachmentRoot is what a source says is attached to a subject. A referrer has no tag.
type attachmentRoot struct {
	tag    string
	digest digest.Digest
	// denied is set instead of digest where the source refuses to say.
	denied bool
}

// addAttachments finds the attachments of each of an item's manifests, and those of its referrers in turn.
func (r *resolver) addAttachments(ctx context.Context, it *item) error {
	if !it.findAttachments {
		return nil
	}
	var subjects []digest.Digest
	for _, m := range it.image.Manifests {
		// A trimmed index was made here, so nothing upstream is attached to it.
		if m.Digest != it.image.Digest || it.image.UpstreamDigest == "" {
			subjects = append(subjects, m.Digest)
		}
	}
	var all []payload.Attachment
	for depth := 0; depth < attachmentDepth && len(subjects) > 0; depth++ {
		found, err := work.Map(subjects, fanOut, func(d digest.Digest) ([]payload.Attachment, error) { return r.attachmentsOf(ctx, it, d) })
		if err != nil {
			return err
		}
		subjects = nil
		for _, a := range slices.Concat(found...) {
			all = append(all, a)
			if a.Tag == "" {
				subjects = append(subjects, a.Manifests[0].Digest)
			}
		}
	}
	it.image.Attachments = all
	return nil
}

func (r *resolver) attachmentsOf(ctx context.Context, it *item, subject digest.Digest) ([]payload.Attachment, error) {
	roots, err := r.attached.Do(it.at(subject), func() ([]attachmentRoot, error) { return r.lookForAttachments(ctx, it, subject) })
	if err != nil {
		return nil, fmt.Errorf("looking for its signatures (--no-attachments skips this): %w", err)
	}
	var attachments []payload.Attachment
	for _, root := range roots {
		if root.denied {
			it.warn(codeAttachment, "its registry denies access to signatures and attestations, so any that it has are left out",
				"use credentials that may read them, or pass --no-attachments")
			continue
		}
		manifests, err := r.attachmentTree(ctx, it, root)
		if errors.Is(err, payload.ErrNotFound) && root.tag == "" {
			it.warn(codeAttachment, fmt.Sprintf("its attachment %s is left out: the upstream registry lists it, but does not have it", root.digest), "")
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("its attachment %s: %w", root.digest, err)
		}
		attachments = append(attachments, payload.Attachment{Subject: subject, Tag: root.tag, Manifests: manifests})
	}
	return attachments, nil
}

// lookForAttachments asks for each of cosign's tags. A tag list would be one request, but it can run to
// millions of entries, and registry.k8s.io serves signatures that its list lacks.
func (r *resolver) lookForAttachments(ctx context.Context, it *item, subject digest.Digest) ([]attachmentRoot, error) {
	const referrers = ""
	found, err := work.Map(append(cosign.Tags(subject), referrers), fanOut, func(tag string) (roots []attachmentRoot, err error) {
		var digests []digest.Digest
		if tag == referrers {
			digests, err = it.from.referrers(ctx, it.read.Repo, subject)
		} else {
			d, headErr := it.from.head(ctx, payload.Ref{Repo: it.read.Repo, Tag: tag})
			digests, err = []digest.Digest{d.Digest}, headErr
		}
		switch {
		case errors.Is(err, payload.ErrNotFound):
			return nil, nil
		case errors.Is(err, payload.ErrDenied): // Some registries answer so for what is merely absent.
			return []attachmentRoot{{denied: true}}, nil
		}
		slices.Sort(digests)
		for _, d := range slices.Compact(digests) {
			roots = append(roots, attachmentRoot{tag: tag, digest: d})
		}
		return roots, err
	})
	return slices.Concat(found...), err
}

func (r *resolver) attachmentTree(ctx context.Context, it *item, a attachmentRoot) ([]payload.Manifest, error) {
	root, isKnown := r.known.referrers[a.digest]
	switch {
	case a.tag != "":
		var err error
		if root, err = r.describe(ctx, it, a.digest); err != nil {
			return nil, err
		}
	case !isKnown:
		// The descriptor comes from the manifest, because registries and clients list one referrer differently.
		doc, err := r.content.document(ctx, it, a.digest)
		if err != nil {
			return nil, err
		}
		root = doc.Describe(a.digest)
		root.Descriptor = doc.Listed(root.Descriptor)
	}
	return r.tree(ctx, it, root)
}
