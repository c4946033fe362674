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
// except that an image goes on without one that cannot be had, and has a finding.

// CodeForeignLayers marks an image with a foreign layer that the mirror or the media does not hold.
const CodeForeignLayers payload.Code = "foreign-layers"

// foreignLayers are those of one job. The job's lock guards them.
type foreignLayers struct {
	// of has the layers of each manifest that has any.
	of map[digest.Digest][]ocispec.Descriptor
	// lacking has why a layer is not at the destination.
	lacking map[digest.Digest]error
}

// noteForeign records m's foreign layers, and returns all that are known of that manifest. A lock written
// by an earlier release has none, so a manifest that is read may add them.
func (j *job) noteForeign(m payload.Manifest) []ocispec.Descriptor {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(m.Foreign) > 0 && j.foreign.of == nil {
		j.foreign = foreignLayers{map[digest.Digest][]ocispec.Descriptor{}, map[digest.Digest]error{}}
	}
	if len(m.Foreign) > 0 && j.foreign.of[m.Digest] == nil {
		j.foreign.of[m.Digest] = m.Foreign
	}
	return j.foreign.of[m.Digest]
}

// withURLs returns a blob as the source is asked for it. The destination is never told a layer's URLs.
func (j *job) withURLs(blob ocispec.Descriptor) ocispec.Descriptor {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, layers := range j.foreign.of {
		if i := indexOf(layers, blob.Digest); i >= 0 {
			blob.URLs = layers[i].URLs
		}
	}
	return blob
}

func indexOf(blobs []ocispec.Descriptor, d digest.Digest) int {
	return slices.IndexFunc(blobs, func(blob ocispec.Descriptor) bool { return blob.Digest == d })
}

// holdsManifest reports whether the destination has m. Where that costs no more, in a repair and on media, it
// reads the manifest, and so learns of the foreign layers that the lock of an earlier release does not mention.
func (r *run) holdsManifest(ctx context.Context, j *job, m payload.Manifest) (bool, error) {
	if !r.opts.Repair && r.to != nil {
		return r.dst.hasManifest(ctx, j.repo, m.Digest)
	}
	body, err := r.dst.body(ctx, j.repo, m.Digest)
	if r.dst.absent(j.repo, err) || errors.Is(err, payload.ErrCorrupt) {
		return false, nil
	}
	if doc, unreadable := manifest.Parse(body); unreadable == nil {
		j.noteForeign(doc.Describe(m.Digest))
	}
	return err == nil, err
}

// admitForeign asks the scheduler for one foreign layer of j.
func (r *run) admitForeign(ctx context.Context, j *job, layer ocispec.Descriptor) {
	j.pending.Add(1)
	r.blobs.want(new(manifest.Minimal(layer)), &want{job: j, done: func(err error) {
		switch {
		case err == nil:
		case ctx.Err() != nil || (blames(err, destinationSide) && errors.Is(err, payload.ErrUnreachable)):
			j.failUnlessHalted(ctx, err)
		default:
			j.lack(layer.Digest, err)
		}
		r.release(j)
	}})
}

func (j *job) lack(layer digest.Digest, why error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.foreign.lacking[layer] = why
}

// lookForForeign is admitForeign for an image that names the mirror, and so is only checked.
func (r *run) lookForForeign(ctx context.Context, j *job) error {
	for m := range j.image.AllManifests() {
		for _, layer := range j.noteForeign(m) {
			if has, err := r.dst.hasBlob(ctx, j.repo, manifest.Minimal(layer)); err != nil {
				return err
			} else if !has {
				j.lack(layer.Digest, errors.New("the image names the mirror, which does not have it"))
			}
		}
	}
	return nil
}

// settleForeign makes the Blobs of j's manifests say which foreign layers the destination holds, and reports the others.
func (r *run) settleForeign(ctx context.Context, j *job) error {
	if j.inMirror {
		if err := r.lookForForeign(ctx, j); err != nil {
			return err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.foreign.of == nil {
		return nil
	}
	for layer, why := range j.foreign.lacking {
		j.problems = append(j.problems, lacksForeign(j.image, layer, "could not be copied: "+why.Error()))
	}
	if len(j.foreign.lacking) == 0 {
		j.problems = append(j.problems, j.image.Problem(payload.Warning, CodeForeignLayers,
			"its foreign layers are copied, but containerd asks their URLs first, and turns to the mirror only if those answer 404",
			"for offline containerd nodes, have a proxy answer 404 for the URLs in the lock, or use an image that has no foreign layer"))
	}
	j.image.Manifests, j.image.Attachments = j.foreign.describe(j.image.Manifests), slices.Clone(j.image.Attachments)
	for i, a := range j.image.Attachments {
		j.image.Attachments[i].Manifests = j.foreign.describe(a.Manifests)
	}
	return nil
}

// describe returns a copy of manifests, which other images may share, as the destination holds them.
func (f foreignLayers) describe(manifests []payload.Manifest) []payload.Manifest {
	manifests = slices.Clone(manifests)
	for i := range manifests {
		m := &manifests[i]
		m.Foreign = f.of[m.Digest]
		m.Blobs = without(m.Blobs, m.Foreign)
		for _, layer := range m.Foreign {
			if f.lacking[layer.Digest] == nil {
				m.Blobs = append(m.Blobs, manifest.Minimal(layer))
			}
		}
	}
	return manifests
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
			"if the nodes reach that URL or have the layer, waive "+string(CodeForeignLayers)+" in relmirror.yaml")
}

// explainForeignRefusal makes it a finding that a working registry does not take a manifest with foreign
// layers. distribution, for one, answers 500 to URLs that its configuration does not allow.
func (r *run) explainForeignRefusal(ctx context.Context, j *job, m payload.Manifest, err error) error {
	if len(m.Foreign) == 0 || r.to == nil || !blames(err, destinationSide) || errors.Is(err, payload.ErrDenied) {
		return err
	}
	if _, down := r.dst.hasBlob(ctx, j.repo, manifest.Minimal(m.Foreign[0])); down != nil {
		return err
	}
	return payload.Problem{
		Severity: payload.Finding, Code: codeForeignRefused, Err: err,
		Message: fmt.Sprintf("%s does not take its manifest, which has the foreign layer %s (%v)", j.repo.Host, m.Foreign[0].Digest, err),
		Hint: "manifests are copied unchanged, so allow foreign layers in the registry (distribution: validation.manifests.urls.allow), " +
			"or leave out the image's Windows variants with --platform, or all of it with --exclude",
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

// uncopiedForeign reports the foreign layers of a manifest that its description m does not promise and repo does not have.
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
