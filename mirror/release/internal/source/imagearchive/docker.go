package imagearchive

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// dockerIndex lists the images in the output of "docker save".
const dockerIndex = "manifest.json"

// A dockerImage is an entry of dockerIndex. Config and Layers are paths in the archive.
type dockerImage struct {
	Config           string
	RepoTags, Layers []string
}

// readDockerIndex makes a manifest for each image, since the format keeps none.
func (a *Archive) readDockerIndex(ctx context.Context) error {
	var images []dockerImage
	if err := a.readJSON(dockerIndex, &images); err != nil {
		return err
	}
	for _, img := range images {
		root, err := a.makeManifest(ctx, img)
		if err != nil {
			return err
		}
		if len(img.RepoTags) == 0 {
			a.roots = append(a.roots, root)
		}
		for _, name := range img.RepoTags {
			root.Annotations = map[string]string{fullNameKey: name}
			a.roots = append(a.roots, root)
		}
	}
	return nil
}

func (a *Archive) makeManifest(ctx context.Context, img dockerImage) (ocispec.Descriptor, error) {
	data, err := a.readSmall(img.Config, a.open(img.Config))
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	var config struct{ RootFS ocispec.RootFS }
	if json.Unmarshal(data, &config) != nil || len(config.RootFS.DiffIDs) != len(img.Layers) {
		return ocispec.Descriptor{}, fmt.Errorf("%s is not the configuration of an image with %d layers", img.Config, len(img.Layers))
	}
	made := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: a.addBytes(ocispec.MediaTypeImageConfig, data), Layers: make([]ocispec.Descriptor, len(img.Layers)),
	}
	for i, name := range img.Layers {
		if err := ctx.Err(); err != nil {
			return ocispec.Descriptor{}, err
		}
		if made.Layers[i], err = a.addLayer(name, config.RootFS.DiffIDs[i]); err != nil {
			return ocispec.Descriptor{}, err
		}
	}
	data, err = json.Marshal(made)
	return a.addBytes(made.MediaType, data), err
}

func (a *Archive) addBytes(mediaType string, data []byte) ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	a.blobs[d.Digest] = io.NewSectionReader(bytes.NewReader(data), 0, d.Size)
	return d
}

// addLayer describes a layer as the archive has it. The digest of an uncompressed one is diffID, so it is not read here.
func (a *Archive) addLayer(name string, diffID digest.Digest) (d ocispec.Descriptor, err error) {
	file := a.open(name)
	if file == nil {
		return d, fmt.Errorf("%w %s", errLacks, name)
	}
	d = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID, Size: file.Size()}
	start := make([]byte, len(zstdMagic))
	_, _ = file.ReadAt(start, 0) // A shorter layer is not compressed.
	switch {
	case bytes.HasPrefix(start, gzipMagic):
		d.MediaType = ocispec.MediaTypeImageLayerGzip
		d.Digest, err = digest.FromReader(file)
	case bytes.HasPrefix(start, zstdMagic):
		d.MediaType = ocispec.MediaTypeImageLayerZstd
		d.Digest, err = digest.FromReader(file)
	}
	a.blobs[d.Digest] = file
	return d, err
}
