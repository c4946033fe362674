package mirror

import (
	"context"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// platformsAnnotation records in a lock, not in the index itself, what a trimmed index was trimmed to.
const platformsAnnotation = "com.github.relmirror.platforms"

// mayTrim reports whether the choice of platforms applies to an item. It does not where something depends on the digest.
func (r *resolver) mayTrim(it *item) bool {
	img := it.image
	pinned := img.Source.Digest != "" || img.Kind == payload.KindRelease || img.Kind == payload.KindComponent
	return len(r.platforms) > 0 && !pinned && !it.inMirror
}

// trim returns the root that holds the chosen platforms of the manifest upstream.
func (r *resolver) trim(ctx context.Context, it *item, upstream digest.Digest) (payload.Manifest, error) {
	// A signature covers upstream's index, so where signatures are checked the trimmed one is made anew instead of taken from a lock.
	if d, ok := r.known.trims[trimKey{upstream, r.platforms.String()}]; ok && r.policy == nil {
		return r.markTrimmed(r.known.manifests[d]), nil
	}
	body, err := r.content.manifest(ctx, it, upstream)
	if err != nil {
		return payload.Manifest{}, err
	}
	doc, err := manifest.Parse(body)
	if err != nil {
		return payload.Manifest{}, err
	}
	whole := doc.Describe(upstream)
	if !doc.IsIndex() {
		return whole, r.checkPlatform(ctx, it, doc)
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
	return r.markTrimmed(trimmed), r.content.remember(it.at(trimmed.Digest), body)
}

func (r *resolver) markTrimmed(root payload.Manifest) payload.Manifest {
	root.Annotations = map[string]string{platformsAnnotation: r.platforms.String()}
	return root
}

// checkPlatform refuses an image for a single platform that was not chosen.
func (r *resolver) checkPlatform(ctx context.Context, it *item, doc *manifest.Document) error {
	platform, err := r.content.platform(ctx, it, doc)
	if name := manifest.PlatformName(platform); name != "" && !r.platforms.Matches(*platform) {
		return r.noPlatform(name)
	}
	return err
}

func (r *resolver) noPlatform(has ...string) error {
	return refusal(codeNoPlatform,
		fmt.Sprintf("has no image for %s, only for %s", strings.Join(r.platforms, " or "), strings.Join(has, ", ")),
		"add one of its platforms with --platform, or leave it out with --exclude")
}

// platform returns the platform of an image manifest, and nil for an index or any other artifact.
func (c *contentReader) platform(ctx context.Context, it *item, doc *manifest.Document) (*ocispec.Platform, error) {
	if doc.Config == nil || !manifest.IsImageConfig(*doc.Config) {
		return nil, nil
	}
	data, err := c.smallBlob(ctx, it, *doc.Config)
	if err != nil {
		return nil, err
	}
	config := manifest.ParseConfig(data)
	return &config.Platform, nil
}

// platforms names the platforms that a manifest or an index serves.
func (c *contentReader) platforms(ctx context.Context, it *item, d digest.Digest) ([]string, error) {
	doc, err := c.document(ctx, it, d)
	if err != nil {
		return nil, err
	}
	platform, err := c.platform(ctx, it, doc)
	if name := manifest.PlatformName(platform); name != "" {
		return []string{name}, nil
	}
	return doc.Platforms(), err
}
