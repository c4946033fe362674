// Package manifest reads image manifests and indexes, and makes the only two that a copy ever makes:
// an index trimmed to some platforms, and the union of two lists of cosign signatures.
package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unique"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const dockerConfig = "application/vnd.docker.container.image.v1+json"

// ErrSchema1 marks a manifest in Docker's first format.
var ErrSchema1 = errors.New("the manifest is Docker schema 1, which current runtimes and registries refuse")

// A Document is a parsed manifest or index.
type Document struct {
	SchemaVersion int                  `json:"schemaVersion"`
	MediaType     string               `json:"mediaType"`
	ArtifactType  string               `json:"artifactType"`
	Config        *ocispec.Descriptor  `json:"config"`
	Layers        []ocispec.Descriptor `json:"layers"`
	Manifests     []ocispec.Descriptor `json:"manifests"`
	// Blobs are the layers of the artifact manifest that drafts of OCI 1.1 had.
	Blobs       []ocispec.Descriptor `json:"blobs"`
	Annotations map[string]string    `json:"annotations"`

	size int64
}

// Parse reads a manifest or an index. Every digest in the result is valid.
func Parse(body []byte) (*Document, error) {
	doc := &Document{size: int64(len(body))}
	if err := json.Unmarshal(body, doc); err != nil {
		return nil, fmt.Errorf("the manifest is not valid: %w", err)
	}
	switch {
	case doc.SchemaVersion == 1:
		return nil, ErrSchema1
	case doc.IsIndex() && len(doc.blobs()) > 0:
		return nil, errors.New("the manifest is not valid: it is both an index and an image")
	case !doc.IsIndex() && len(doc.blobs()) == 0:
		return nil, errors.New("the manifest is not valid: it is neither an index nor an image")
	}
	for _, d := range slices.Concat(doc.Manifests, doc.blobs()) {
		if d.Digest.Validate() != nil || d.Size < 0 {
			return nil, fmt.Errorf("the manifest is not valid: it names %q with size %d", d.Digest, d.Size)
		}
	}
	return doc, nil
}

// IsIndex reports whether the document lists other manifests.
func (doc *Document) IsIndex() bool {
	return doc.Manifests != nil || doc.MediaType == ocispec.MediaTypeImageIndex
}

func (doc *Document) blobs() []ocispec.Descriptor {
	if doc.Config == nil {
		return slices.Concat(doc.Layers, doc.Blobs)
	}
	return slices.Concat([]ocispec.Descriptor{*doc.Config}, doc.Layers)
}

// Describe returns what a lock records of the document, whose digest is d. It depends on the bytes
// alone, never on what a store said about them.
func (doc *Document) Describe(d digest.Digest) payload.Manifest {
	implied := ocispec.MediaTypeImageManifest
	if doc.IsIndex() {
		implied = ocispec.MediaTypeImageIndex
	}
	m := payload.Manifest{Descriptor: ocispec.Descriptor{MediaType: cmp.Or(doc.MediaType, implied), Digest: d, Size: doc.size}}
	seen := map[digest.Digest]bool{}
	for _, child := range doc.Manifests {
		if !seen[child.Digest] {
			m.Children = append(m.Children, child.Digest)
		}
		seen[child.Digest] = true
	}
	for _, blob := range doc.blobs() {
		blob.MediaType = unique.Make(blob.MediaType).Value() // A run holds many thousands of the same few.
		switch isConfig := doc.Config != nil && blob.Digest == doc.Config.Digest; {
		case seen[blob.Digest]:
		case len(blob.URLs) > 0 && !isConfig:
			m.Foreign = append(m.Foreign, ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size, URLs: blob.URLs})
		default:
			m.Blobs = append(m.Blobs, Minimal(blob))
		}
		seen[blob.Digest] = true
	}
	for _, layer := range m.Foreign {
		m.Blobs = append(m.Blobs, Minimal(layer))
	}
	m.Blobs = slices.Clone(m.Blobs) // Without the spare room.
	return m
}

// Listed returns d as a list of referrers has it.
func (doc *Document) Listed(d ocispec.Descriptor) ocispec.Descriptor {
	d.ArtifactType, d.Annotations = doc.ArtifactType, doc.Annotations
	if d.ArtifactType == "" && doc.Config != nil {
		d.ArtifactType = doc.Config.MediaType
	}
	return d
}

// Minimal returns d with its media type, digest and size alone.
func Minimal(d ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}

// IsImageConfig reports whether d is the configuration of a container image, not of some other artifact.
func IsImageConfig(d ocispec.Descriptor) bool {
	return d.MediaType == ocispec.MediaTypeImageConfig || d.MediaType == dockerConfig
}

// A Config is the part of an image's configuration that a copy looks at.
type Config struct {
	ocispec.Platform
	Config struct{ Labels map[string]string } `json:"config"`
}

// ParseConfig reads an image's configuration. Blobs are opaque, so one that does not parse is merely empty.
func ParseConfig(data []byte) Config {
	var config Config
	if json.Unmarshal(data, &config) != nil {
		return Config{}
	}
	return config
}

// ReadBlob returns a whole blob. The caller checks that its size fits in memory.
func ReadBlob(ctx context.Context, from payload.Reader, repo payload.Repo, d ocispec.Descriptor) ([]byte, error) {
	body, err := from.Blob(ctx, repo, d)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
