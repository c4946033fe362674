package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

func bySource(images []payload.Image) map[payload.Ref]payload.Image {
	index := make(map[payload.Ref]payload.Image, len(images))
	for _, img := range images {
		index[img.Source] = img
	}
	return index
}

// upstreamDigest is what a locked image's tag meant upstream.
func upstreamDigest(img payload.Image) digest.Digest { return cmp.Or(img.UpstreamDigest, img.Digest) }

// pin gives each tag the digest that --lock has for it.
func (r *Run) pin(rel *release) {
	if rel.pins == nil {
		return
	}
	locked := bySource(rel.pins.Content.Images)
	var pinned []payload.Image
	for _, img := range rel.inventory.Images {
		earlier, ok := locked[img.Source]
		switch {
		case img.Source.Digest != "" || img.Source.Repo.Host == payload.LocalHost:
		case ok:
			img.Digest = upstreamDigest(earlier)
		case r.leftOutBefore(rel, rel.pins, img):
			continue
		case r.inMirror(img):
		default:
			r.report(notLocked(img.Source, img.Origins))
			continue
		}
		pinned = append(pinned, img)
	}
	rel.inventory.Images = pinned
}

func (r *Run) inMirror(img payload.Image) bool {
	m, err := r.Mirror()
	return err == nil && m.Holds(img.Source.Repo)
}

func notLocked(ref payload.Ref, origins []payload.Origin) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotLocked, Image: ref.String(), Origins: origins,
		Message: "the lock has no digest for this tag", Hint: "make a new lock from these sources, or leave the image out with --exclude",
	}
}

// leftOutBefore reports whether the run that wrote lock dropped or waived img, and if so does the same.
func (r *Run) leftOutBefore(rel *release, lock *payload.Lock, img payload.Image) bool {
	if img.Guess() && slices.ContainsFunc(lock.Content.Dropped, func(d payload.Image) bool { return d.Source == img.Source }) {
		rel.inventory.Dropped = append(rel.inventory.Dropped, img)
		return true
	}
	name := img.Source.String()
	i := slices.IndexFunc(lock.Content.Waivers, func(w payload.Waiver) bool { return w.Image == name && leavesOut(w) })
	if i >= 0 {
		w := lock.Content.Waivers[i]
		r.waive(w.Code, name, img.Origins, w.Reason)
	}
	return i >= 0
}

// leavesOut reports whether a waiver's image is not in the mirror.
func leavesOut(w payload.Waiver) bool {
	return w.Code == payload.CodeExcluded || w.Code == payload.CodeDenied || w.Code == payload.CodeUnreachable
}

// reader returns what remote sources read images through.
func (r *Run) reader(rel *release) (payload.Reader, error) {
	upstream, err := r.upstream()
	if err != nil || rel.pins == nil {
		return upstream, err
	}
	return pinnedReader{upstream, bySource(rel.pins.Content.Images)}, nil
}

// A pinnedReader reads tags as a lock has them, so that a source and the copy see the same image.
type pinnedReader struct {
	payload.Reader
	locked map[payload.Ref]payload.Image
}

func (p pinnedReader) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if ref.Digest == "" {
		img, ok := p.locked[ref]
		if !ok {
			return ocispec.Descriptor{}, nil, notLocked(ref, nil)
		}
		ref.Digest = upstreamDigest(img)
	}
	return p.Reader.Manifest(ctx, ref)
}

func (p pinnedReader) Tags(_ context.Context, repo payload.Repo) ([]string, error) {
	var tags []string
	for ref := range p.locked {
		if ref.Repo == repo && ref.Digest == "" {
			tags = append(tags, ref.Tag)
		}
	}
	slices.Sort(tags)
	return tags, nil
}
