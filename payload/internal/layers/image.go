// Package layers lets sources look into images: their platforms, configurations and files.
// Everything is streamed, so memory does not grow with the size of a layer.
package layers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const (
	maxConfigSize = 16 << 20
	maxIndexDepth = 8
)

// A Root is what a reference names: one image, or an index of them.
type Root struct {
	ocispec.Descriptor
	// Index is set if the root is an index.
	Index bool
	// Images holds one image for each platform, linux/amd64 first. Attestations are left out.
	Images []Image
}

// An Image is the image of one platform.
type Image struct {
	// Descriptor is what its index says of it, if it has one.
	Descriptor ocispec.Descriptor
	Manifest   ocispec.Manifest

	reader payload.Reader
	repo   payload.Repo
}

// Open reads the manifests of ref.
func Open(ctx context.Context, r payload.Reader, ref payload.Ref) (*Root, error) {
	desc, body, err := r.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	root := &Root{Descriptor: desc}
	if err := root.add(ctx, Image{Descriptor: desc, reader: r, repo: ref.Repo}, body, 0); err != nil {
		return nil, err
	}
	if len(root.Images) == 0 {
		return nil, Malformed(errors.New("its index lists no image"))
	}
	if i := slices.IndexFunc(root.Images, Image.usual); i > 0 {
		root.Images[0], root.Images[i] = root.Images[i], root.Images[0]
	}
	return root, nil
}

func (root *Root) add(ctx context.Context, img Image, body []byte, depth int) error {
	var parsed struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if err := json.Unmarshal(body, &parsed); err != nil {
		return Malformed(fmt.Errorf("manifest %s: %w", img.Descriptor.Digest, err))
	}
	if parsed.Config.Digest != "" {
		img.Manifest = parsed.Manifest
		root.Images = append(root.Images, img)
		return nil
	}
	if parsed.Manifests == nil || depth == maxIndexDepth {
		return Malformed(fmt.Errorf("manifest %s is neither an image nor an index of images", img.Descriptor.Digest))
	}
	root.Index = true
	for _, child := range parsed.Manifests {
		seen := slices.ContainsFunc(root.Images, func(have Image) bool { return have.Descriptor.Digest == child.Digest })
		if seen || (child.Platform != nil && child.Platform.OS == "unknown") {
			continue
		}
		_, childBody, err := img.reader.Manifest(ctx, payload.Ref{Repo: img.repo, Digest: child.Digest})
		if err != nil {
			return err
		}
		if err := root.add(ctx, Image{Descriptor: child, reader: img.reader, repo: img.repo}, childBody, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (img Image) usual() bool {
	p := img.Descriptor.Platform
	return p != nil && p.OS == "linux" && p.Architecture == "amd64"
}

// A Config is an image's configuration.
type Config struct {
	ocispec.Image
	Raw []byte `json:"-"`
}

// Config reads the image's configuration.
func (img Image) Config(ctx context.Context) (*Config, error) {
	desc := img.Manifest.Config
	if desc.Size > maxConfigSize {
		return nil, Malformed(fmt.Errorf("its configuration has %d bytes, and the most is %d", desc.Size, maxConfigSize))
	}
	blob, err := img.reader.Blob(ctx, img.repo, desc)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	var config Config
	if config.Raw, err = io.ReadAll(io.LimitReader(blob, maxConfigSize+1)); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(config.Raw, &config.Image); err != nil {
		return nil, Malformed(fmt.Errorf("its configuration: %w", err))
	}
	return &config, nil
}
