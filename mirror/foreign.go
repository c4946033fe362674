package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// A foreign layer is one that a manifest gives URLs for, as the base layers of older Windows images are.
// A registry takes a manifest without it, so it is never assumed to be there. It is copied like any blob,
// except that an image whose foreign layer cannot be fetched is still published, with a finding.

// CodeForeignLayers marks an image with a foreign layer that the mirror or the media does not hold.
const CodeForeignLayers payload.Code = "foreign-layers"

// foreignLayerFailed records why a layer was not copied. An outage of the destination fails the image as usual.
func foreignLayerFailed(ctx context.Context, j *job, layer digest.Digest, err error) {
	if ctx.Err() != nil || (blames(err, destinationSide) && errors.Is(err, payload.ErrUnreachable)) {
		j.fail(err)
	} else {
		j.uncopied.Set(layer, err)
	}
}

// lookForForeignLayers notes which foreign layers of an image that names the mirror are not there.
func lookForForeignLayers(ctx context.Context, dst *destination, j *job) error {
	for m := range j.image.AllManifests() {
		for _, layer := range m.Foreign {
			if has, err := dst.hasBlob(ctx, j.repo, layer); err != nil {
				return err
			} else if !has {
				j.uncopied.Set(layer.Digest, errors.New("the image's name already points to the mirror, and the mirror does not have this layer"))
			}
		}
	}
	return nil
}

// recordForeignLayers lists under Blobs exactly those of j's foreign layers that the destination holds, and reports the others.
func recordForeignLayers(j *job) {
	var copied, uncopied bool
	record := func(manifests []payload.Manifest) []payload.Manifest {
		for i, m := range manifests {
			if len(m.Foreign) == 0 {
				continue
			}
			blobs := without(m.Blobs, m.Foreign)
			for _, layer := range m.Foreign {
				if why, failed := j.uncopied.Get(layer.Digest); failed {
					uncopied = true
					j.report(lacksForeign(j.image, layer.Digest, "could not be copied: "+why.Error()))
				} else {
					copied, blobs = true, append(blobs, manifest.Minimal(layer))
				}
			}
			manifests = slices.Clone(manifests) // The list may be the caller's.
			manifests[i].Blobs = blobs
		}
		return manifests
	}
	j.image.Manifests = record(j.image.Manifests)
	for i, a := range j.image.Attachments {
		j.image.Attachments[i].Manifests = record(a.Manifests)
	}
	if copied && !uncopied {
		j.warn(CodeForeignLayers, "its foreign layers (layers that are downloaded from a URL, as in Windows images) are copied, but containerd tries their URLs first, and uses the mirror only if those answer 404",
			"for offline containerd nodes, have a proxy answer 404 for the URLs in the lock, or use an image that has no foreign layer")
	}
}

func indexOf(blobs []ocispec.Descriptor, d digest.Digest) int {
	return slices.IndexFunc(blobs, func(blob ocispec.Descriptor) bool { return blob.Digest == d })
}

func without(blobs, foreign []ocispec.Descriptor) []ocispec.Descriptor {
	if len(foreign) == 0 {
		return blobs
	}
	return slices.DeleteFunc(slices.Clone(blobs), func(blob ocispec.Descriptor) bool { return indexOf(foreign, blob.Digest) >= 0 })
}

func lacksForeign(img payload.Image, layer digest.Digest, why string) payload.Problem {
	return img.Problem(payload.Finding, CodeForeignLayers, fmt.Sprintf("offline nodes cannot pull it, since its foreign layer %s %s", layer, why),
		"copy the image on a machine that reaches the layer's URL, or leave out its Windows variants with --platform; "+
			fmt.Sprintf("if the nodes reach that URL or have the layer, add to relmirror.yaml: waive: [{code: %s, image: %q}]", CodeForeignLayers, img.Source.Repo))
}

// explainForeignRefusal makes it a finding that a working registry does not take a manifest with foreign
// layers. distribution, for one, answers 500 to URLs that its configuration does not allow.
func explainForeignRefusal(ctx context.Context, dst *destination, repo payload.Repo, m payload.Manifest, err error) error {
	if len(m.Foreign) == 0 || !dst.names.isRegistry() || !blames(err, destinationSide) || errors.Is(err, payload.ErrDenied) {
		return err
	}
	if _, down := dst.hasBlob(ctx, repo, m.Foreign[0]); down != nil {
		return err
	}
	return payload.Problem{
		Severity: payload.Finding, Code: codeForeignRefused, Err: err,
		Message: fmt.Sprintf("%s refuses its manifest, which has the foreign layer %s (%v)", repo.Host, m.Foreign[0].Digest, err),
		Hint: "manifests are copied unchanged, so allow foreign layers in the registry (distribution: validation.manifests.urls.allow), " +
			"or leave out the image's Windows variants with --platform, or the whole image with --exclude",
	}
}

// CheckForeignLayers returns a finding for each foreign layer that images lack in store, which holds them
// under their source names, as media does. It passes over a manifest that cannot be read.
func CheckForeignLayers(ctx context.Context, store Source, images []payload.Image) (problems payload.Problems) {
	for _, img := range images {
		for m := range img.AllManifests() {
			if _, body, err := store.Manifest(ctx, payload.Ref{Repo: img.Source.Repo, Digest: m.Digest}); err == nil {
				problems = append(problems, uncopiedForeign(ctx, store, img, img.Source.Repo, m, body)...)
			}
		}
	}
	return problems
}

// uncopiedForeign reports the foreign layers in the manifest body that repo lacks. It skips those in m.Blobs, which are checked as blobs.
func uncopiedForeign(ctx context.Context, store Source, img payload.Image, repo payload.Repo, m payload.Manifest, body []byte) (problems payload.Problems) {
	doc, err := manifest.Parse(body)
	if err != nil {
		return nil //nolint:nilerr // The check of the manifest itself reports that.
	}
	for _, layer := range without(doc.Describe(m.Digest).Foreign, m.Blobs) {
		if has, _ := hasBlob(ctx, store, repo, manifest.Minimal(layer)); !has {
			problems = append(problems, lacksForeign(img, layer.Digest, "was not copied"))
		}
	}
	return problems
}
