package layers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const (
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerLayer    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// A Layer is a gzipped tar archive that was made here. DiffID is the digest of the archive before compression.
type Layer struct {
	Content        *io.SectionReader
	Digest, DiffID digest.Digest
}

// An Addition is what [Append] does to each platform of an image.
type Addition struct {
	Layers []Layer
	// CreatedBy describes the layers in the image's history.
	CreatedBy string
	// Commands returns the new values of a platform's "Entrypoint" and "Cmd". One that it leaves out stays.
	Commands func(*Config) (map[string][]string, error)
}

// Append returns the image root with an addition, under the name source. Equal input gives an equal digest.
func Append(ctx context.Context, source payload.Ref, root *Root, add Addition) (*payload.Artifact, error) {
	b := &builder{Addition: add}
	b.Artifact = payload.Artifact{Source: source, Content: map[digest.Digest][]byte{}, Large: map[digest.Digest]io.ReaderAt{}}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: root.MediaType}
	for _, img := range root.Images {
		desc, err := b.addImage(ctx, img)
		if err != nil {
			return nil, err
		}
		b.Root = desc
		desc.Platform = img.Descriptor.Platform
		index.Manifests = append(index.Manifests, desc)
	}
	if root.Index {
		body, err := json.Marshal(index)
		if err != nil {
			return nil, err
		}
		b.Root = b.put(index.MediaType, body)
	}
	return &b.Artifact, nil
}

type builder struct {
	Addition
	payload.Artifact
}

func (b *builder) put(mediaType string, data []byte) ocispec.Descriptor {
	desc := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	b.Content[desc.Digest] = data
	return desc
}

func (b *builder) addImage(ctx context.Context, img Image) (ocispec.Descriptor, error) {
	config, err := img.Config(ctx)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	commands, err := b.Commands(config)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	rawConfig, err := b.editConfig(config, commands)
	if err != nil {
		return ocispec.Descriptor{}, Malformed(fmt.Errorf("its configuration: %w", err))
	}
	manifest := img.Manifest
	manifest.MediaType = cmp.Or(manifest.MediaType, ocispec.MediaTypeImageManifest)
	manifest.Config = b.put(manifest.Config.MediaType, rawConfig)
	manifest.Layers = slices.Clone(manifest.Layers)
	layerType := ocispec.MediaTypeImageLayerGzip
	if manifest.MediaType == dockerManifest {
		layerType = dockerLayer
	}
	for _, l := range b.Layers {
		b.Large[l.Digest] = l.Content
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{MediaType: layerType, Digest: l.Digest, Size: l.Content.Size()})
	}
	body, err := json.Marshal(manifest)
	return b.put(manifest.MediaType, body), err
}

func (b *builder) editConfig(config *Config, commands map[string][]string) ([]byte, error) {
	fields := struct{ Config json.RawMessage }{json.RawMessage("{}")}
	err := json.Unmarshal(config.Raw, &fields)
	if err != nil {
		return nil, err
	}
	for name, args := range commands {
		if fields.Config, err = SetField(fields.Config, name, args); err != nil {
			return nil, err
		}
	}
	raw, err := SetField(config.Raw, "config", fields.Config)
	if err != nil {
		return nil, err
	}
	rootFS, history := config.RootFS, config.History
	for _, l := range b.Layers {
		rootFS.DiffIDs = append(rootFS.DiffIDs, l.DiffID)
		history = append(history, ocispec.History{Created: config.Created, CreatedBy: b.CreatedBy})
	}
	// A history must have an entry for every layer, or none at all.
	if len(config.History) > 0 {
		if raw, err = SetField(raw, "history", history); err != nil {
			return nil, err
		}
	}
	return SetField(raw, "rootfs", rootFS)
}

// SetField returns a JSON object with one field replaced, and all others, known or not, kept.
func SetField[T any](raw []byte, name string, value T) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	fields[name] = encoded
	return json.Marshal(fields)
}
