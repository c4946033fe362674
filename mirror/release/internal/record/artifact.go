package record

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

const (
	format    = 1
	formatKey = "io.relmirror.format"
	// typeKey holds the real type of an artifact, and of each of its layers, where it is stored as an image.
	typeKey = "io.relmirror.type"

	// maxLayerSize bounds what a registry can make us hold in memory.
	maxLayerSize = 2 << 30
)

// An artifact is an OCI manifest with its encoded form. This file alone knows how one is laid out.
type artifact struct {
	ocispec.Manifest
	descriptor ocispec.Descriptor
	body       []byte
}

// A blob is the config of an artifact, or one of its layers.
type blob struct {
	mediaType, title string
	data             []byte
}

var (
	emptyConfig = blob{mediaType: ocispec.MediaTypeEmptyJSON, data: ocispec.DescriptorEmptyJSON.Data}
	// emptyLayer is the layer of an artifact that has no files. It has a media type that records already need,
	// since some registries accept only the types on a list.
	emptyLayer = blob{mediaType: lockType, data: ocispec.DescriptorEmptyJSON.Data}
)

func (b blob) descriptor() ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: b.mediaType, Digest: digest.FromBytes(b.data), Size: int64(len(b.data))}
	if b.title != "" {
		d.Annotations = map[string]string{ocispec.AnnotationTitle: b.title}
	}
	return d
}

func newArtifact(artifactType string, annotations map[string]string, layers ...blob) artifact {
	annotations[formatKey] = strconv.Itoa(format)
	m := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		ArtifactType: artifactType, Config: emptyConfig.descriptor(), Annotations: annotations,
	}
	for _, l := range layers {
		m.Layers = append(m.Layers, l.descriptor())
	}
	return artifact{Manifest: m}.encodedAs(m)
}

func (a artifact) encodedAs(m ocispec.Manifest) artifact {
	a.body, _ = json.Marshal(m) // Strings and numbers always encode.
	a.descriptor = blob{mediaType: m.MediaType, data: a.body}.descriptor()
	return a
}

// asImage returns the same artifact encoded with an image's media types, and the config that it then needs. GitLab, and
// Quay up to 3.11, accept only types that they know. Quay also wants a valid config, with a history entry for each layer.
func (a artifact) asImage() (artifact, blob) {
	withType := func(annotations map[string]string, mediaType string) map[string]string {
		all := map[string]string{typeKey: mediaType}
		maps.Copy(all, annotations)
		return all
	}
	m := a.Manifest
	m.ArtifactType, m.Annotations, m.Layers = "", withType(a.Annotations, a.ArtifactType), nil
	image := ocispec.Image{Platform: ocispec.Platform{OS: "unknown", Architecture: "unknown"}, RootFS: ocispec.RootFS{Type: "layers"}}
	for _, d := range a.Layers {
		d.MediaType, d.Annotations = ocispec.MediaTypeImageLayer, withType(d.Annotations, d.MediaType)
		m.Layers = append(m.Layers, d)
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, d.Digest)
		image.History = append(image.History, ocispec.History{CreatedBy: "relmirror"})
	}
	config := blob{mediaType: ocispec.MediaTypeImageConfig}
	config.data, _ = json.Marshal(image)
	m.Config = config.descriptor()
	return a.encodedAs(m), config
}

// layer returns the first layer of a media type, or the zero descriptor.
func (a artifact) layer(mediaType string) ocispec.Descriptor {
	for _, d := range a.Layers {
		if d.MediaType == mediaType {
			return d
		}
	}
	return ocispec.Descriptor{}
}

// errOtherType ends the error about a manifest that is not the artifact which was expected.
var errOtherType = errors.New("written by relmirror")

// readArtifact reads an artifact of the given type. what names that type in errors.
func readArtifact(ctx context.Context, from payload.Reader, ref payload.Ref, artifactType, what string) (a artifact, err error) {
	if a.descriptor, a.body, err = from.Manifest(ctx, ref); err != nil {
		return a, err
	}
	if err := json.Unmarshal(a.body, &a.Manifest); err != nil {
		return a, err
	}
	a.ArtifactType = cmp.Or(a.Annotations[typeKey], a.ArtifactType)
	for i, d := range a.Layers {
		a.Layers[i].MediaType = cmp.Or(d.Annotations[typeKey], d.MediaType)
	}
	if a.ArtifactType != artifactType {
		return a, fmt.Errorf("not %s %w", what, errOtherType)
	}
	if version, _ := strconv.Atoi(a.Annotations[formatKey]); version != format {
		return a, fmt.Errorf("%s of format %q: %w", what, a.Annotations[formatKey], payload.ErrNewerFormat)
	}
	return a, nil
}

func readLayer(ctx context.Context, from payload.Reader, repo payload.Repo, d ocispec.Descriptor) ([]byte, error) {
	if d.Digest.Validate() != nil || d.Size < 0 || d.Size > maxLayerSize {
		return nil, fmt.Errorf("a damaged record: the layer %q has the size %d", d.Digest, d.Size)
	}
	return manifest.ReadBlob(ctx, from, repo, d)
}
