package imagearchive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// Named yields the one image of the layout at Path as Image, whatever name it carries there.
type Named struct {
	Path  string
	Image payload.Image
}

// Key implements [source.Source].
func (n Named) Key() string { return files.RealPath(n.Path) + " as " + n.Image.Source.String() }

// Read implements [source.Source].
func (n Named) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	archive, err := Open(ctx, n.Path, env.Limits)
	if err != nil {
		return source.Yield{}, report.UnreadableAt(n.Path, files.Cause(err))
	}
	env.CloseLater(archive)
	artifact, err := archive.Only(n.Image.Source)
	if err != nil {
		return source.Yield{}, report.UnreadableAt(n.Path, err)
	}
	n.Image.Digest = artifact.Root.Digest
	r := &reader{path: n.Path, pins: env.Pins, Yield: source.Yield{Images: []payload.Image{n.Image}, Artifacts: []payload.Artifact{artifact}}}
	r.checkPin(n.Image.Source, n.Image.Digest)
	return r.Yield, nil
}

// Only returns the archive's one image. Like oc-mirror, it takes an entry for each platform as one image.
func (a *Archive) Only(name payload.Ref) (payload.Artifact, error) {
	if len(a.roots) == 1 {
		return a.Artifact(name, a.roots[0])
	}
	if len(a.roots) == 0 || slices.ContainsFunc(a.roots, func(root ocispec.Descriptor) bool { return root.Platform == nil }) {
		return payload.Artifact{}, fmt.Errorf("it holds %d images; copy the one that you want into a new directory", len(a.roots))
	}
	body, err := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: a.roots})
	image := newArtifact(name, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: digest.FromBytes(body), Size: int64(len(body))})
	image.Content[image.Root.Digest] = body
	for _, root := range a.roots {
		err = errors.Join(err, a.collect(&image, root.Digest))
	}
	return image, err
}
