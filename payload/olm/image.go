package olm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

const (
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerLayer    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// An imageBuilder puts the same layers on top of each platform of a catalog image.
type imageBuilder struct {
	payload.Artifact
	dir   string
	added []layer
}

func buildImage(ctx context.Context, source payload.Ref, root *layers.Root, dir string, added ...layer) (*payload.Artifact, error) {
	b := &imageBuilder{dir: dir, added: added}
	b.Artifact = payload.Artifact{Source: source, UpstreamDigest: root.Digest}
	b.Content, b.Large = map[digest.Digest][]byte{}, map[digest.Digest]io.ReaderAt{}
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

func (b *imageBuilder) put(mediaType string, data []byte) ocispec.Descriptor {
	desc := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	b.Content[desc.Digest] = data
	return desc
}

func (b *imageBuilder) addImage(ctx context.Context, img layers.Image) (ocispec.Descriptor, error) {
	config, err := img.Config(ctx)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if dir, err := catalogDir(config); err != nil || dir != b.dir {
		return ocispec.Descriptor{}, layers.Malformed(fmt.Errorf("its platform %s keeps no catalog in /%s, as the others do", config.Architecture, b.dir))
	}
	rawConfig, err := b.editConfig(config)
	if err != nil {
		return ocispec.Descriptor{}, layers.Malformed(fmt.Errorf("its configuration: %w", err))
	}
	manifest := img.Manifest
	manifest.MediaType = cmp.Or(manifest.MediaType, ocispec.MediaTypeImageManifest)
	manifest.Config = b.put(manifest.Config.MediaType, rawConfig)
	manifest.Layers = slices.Clone(manifest.Layers)
	layerType := ocispec.MediaTypeImageLayerGzip
	if manifest.MediaType == dockerManifest {
		layerType = dockerLayer
	}
	for _, l := range b.added {
		b.Large[l.digest] = l.content
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{MediaType: layerType, Digest: l.digest, Size: l.content.Size()})
	}
	body, err := json.Marshal(manifest)
	return b.put(manifest.MediaType, body), err
}

func (b *imageBuilder) editConfig(config *layers.Config) ([]byte, error) {
	var fields struct{ Config json.RawMessage }
	err := json.Unmarshal(config.Raw, &fields)
	if err != nil {
		return nil, err
	}
	for name, args := range map[string][]string{"Entrypoint": config.Config.Entrypoint, "Cmd": config.Config.Cmd} {
		if len(args) == 0 {
			continue
		}
		if fields.Config, err = setField(fields.Config, name, withoutCache(args)); err != nil {
			return nil, err
		}
	}
	raw, err := setField(config.Raw, "config", fields.Config)
	if err != nil {
		return nil, err
	}
	rootFS, history := config.RootFS, config.History
	for _, l := range b.added {
		rootFS.DiffIDs = append(rootFS.DiffIDs, l.diffID)
		history = append(history, ocispec.History{Created: config.Created, CreatedBy: "relmirror: filter the catalog"})
	}
	// A history must have an entry for every layer, or none at all.
	if len(config.History) > 0 {
		if raw, err = setField(raw, "history", history); err != nil {
			return nil, err
		}
	}
	return setField(raw, "rootfs", rootFS)
}

var cacheFlags = regexp.MustCompile(`(^|\s+)(--cache-dir[= ]+[^\s;&|]+|--cache-enforce-integrity(=\w+)?)`)

// withoutCache takes the image's cache from opm's arguments, or from a shell command. That cache is of the
// whole catalog, and opm exits when it does not match. Without one, opm builds its own as it starts.
func withoutCache(args []string) []string {
	kept := []string{}
	for i := 0; i < len(args); i++ {
		if args[i] == "--cache-dir" {
			i++
			continue
		}
		if arg := cacheFlags.ReplaceAllString(args[i], ""); arg == args[i] || strings.TrimSpace(arg) != "" {
			kept = append(kept, arg)
		}
	}
	return kept
}
