package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// platformsAnnotation records in a lock, not in the index itself, what a trimmed index was trimmed to.
const platformsAnnotation = "com.github.relmirror.platforms"

// trims reports whether the choice of platforms applies to j: nothing may pin its digest.
func (r *run) trims(j *job) bool {
	img := j.image
	pinned := img.Source.Digest != "" || img.Kind == payload.KindRelease || img.Kind == payload.KindComponent
	return len(r.platforms) > 0 && !pinned && !j.inMirror
}

// trim returns the root that holds the chosen platforms of the manifest upstream.
func (r *run) trim(ctx context.Context, j *job, upstream digest.Digest) (payload.Manifest, error) {
	j.upstream = upstream
	// A signature vouches for upstream's index, and not for what an earlier lock says was made of it.
	if d, ok := r.known.trims[trimKey{upstream, r.platforms.String()}]; ok && len(r.opts.Keys) == 0 {
		return r.markTrimmed(r.known.manifests[d]), nil
	}
	body, err := r.body(ctx, j, upstream)
	if err != nil {
		return payload.Manifest{}, err
	}
	doc, err := manifest.Parse(body)
	if err != nil {
		return payload.Manifest{}, err
	}
	whole := doc.Describe(upstream)
	if !doc.IsIndex() {
		return whole, r.checkPlatform(ctx, j, doc)
	}
	kept, ok := r.platforms.Keep(doc)
	if !ok {
		return whole, r.noPlatform(doc.Platforms()...)
	}
	if len(kept) == len(whole.Children) {
		return whole, nil
	}
	if body, err = manifest.Trim(body, kept); err != nil {
		return whole, err
	}
	trimmed := payload.Manifest{Children: kept}
	trimmed.Descriptor = ocispec.Descriptor{MediaType: whole.MediaType, Digest: digest.FromBytes(body), Size: int64(len(body))}
	r.cache.put(j.at(trimmed.Digest), body)
	return r.markTrimmed(trimmed), nil
}

func (r *run) markTrimmed(root payload.Manifest) payload.Manifest {
	root.Annotations = map[string]string{platformsAnnotation: r.platforms.String()}
	return root
}

// checkPlatform refuses an image for a single platform that was not chosen.
func (r *run) checkPlatform(ctx context.Context, j *job, doc *manifest.Document) error {
	platform, err := platformOf(doc, func(d ocispec.Descriptor) ([]byte, error) { return r.smallBlob(ctx, j, d) })
	if name := manifest.PlatformName(platform); name != "" && !r.platforms.Matches(*platform) {
		return r.noPlatform(name)
	}
	return err
}

func (r *run) noPlatform(has ...string) error {
	return refusal(codeNoPlatform,
		fmt.Sprintf("has no image for %s, only for %s", strings.Join(r.platforms, " or "), strings.Join(has, ", ")),
		"add one of its platforms with --platform, or leave it out with --exclude")
}

// rebuildTrimmed makes d again, if it is j's trimmed index: no upstream has ever had that.
func (r *run) rebuildTrimmed(ctx context.Context, j *job, d digest.Digest) ([]byte, bool) {
	if d != j.image.Digest || j.image.UpstreamDigest == "" || j.image.UpstreamDigest == d {
		return nil, false
	}
	whole, err := r.body(ctx, j, j.image.UpstreamDigest)
	if err != nil {
		return nil, false
	}
	body, err := manifest.Trim(whole, j.image.Manifests[0].Children)
	return body, err == nil && digest.FromBytes(body) == d
}

type blobReader func(ocispec.Descriptor) ([]byte, error)

// platformOf returns the platform of an image manifest, and nil for any other artifact.
func platformOf(doc *manifest.Document, read blobReader) (*ocispec.Platform, error) {
	if doc.Config == nil || !manifest.IsImageConfig(*doc.Config) {
		return nil, nil
	}
	data, err := read(*doc.Config)
	if err != nil {
		return nil, err
	}
	config := manifest.ParseConfig(data)
	return &config.Platform, nil
}

// platformsOf names the platforms that a manifest or an index serves.
func platformsOf(body []byte, read blobReader) ([]string, error) {
	doc, err := manifest.Parse(body)
	if err != nil {
		return nil, err
	}
	platform, err := platformOf(doc, read)
	if name := manifest.PlatformName(platform); name != "" {
		return []string{name}, nil
	}
	return doc.Platforms(), err
}

// lostPlatforms names the platforms that the mirror's manifest old serves and j's image does not.
func (r *run) lostPlatforms(ctx context.Context, j *job, old digest.Digest) ([]string, error) {
	body, err := r.dst.body(ctx, j.repo, old)
	if err != nil {
		return nil, err
	}
	before, err := platformsOf(body, func(d ocispec.Descriptor) ([]byte, error) {
		if err := r.checkSize(d.Digest, d.Size); err != nil {
			return nil, err
		}
		return r.dst.readBlob(ctx, j.repo, d)
	})
	if err != nil || len(before) == 0 {
		return nil, err
	}
	if body, err = r.body(ctx, j, j.image.Digest); err != nil {
		return nil, err
	}
	after, err := platformsOf(body, func(d ocispec.Descriptor) ([]byte, error) { return r.smallBlob(ctx, j, d) })
	return slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }), err
}
