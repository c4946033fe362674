package record

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// maxLayerSize bounds what a registry can make us hold in memory.
const maxLayerSize = 2 << 30

// An artifact is an OCI manifest with the bytes that it was read from.
type artifact struct {
	ocispec.Manifest
	descriptor ocispec.Descriptor
	body       []byte
}

// A layer is one file of an artifact.
type layer struct {
	mediaType, title string
	data             []byte
}

// emptyLayer is the layer of an artifact that has no files. It has a media type that records already need,
// since some registries take only those on a list.
var emptyLayer = layer{mediaType: lockType, data: ocispec.DescriptorEmptyJSON.Data}

func (l layer) descriptor() ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: l.mediaType, Digest: digest.FromBytes(l.data), Size: int64(len(l.data))}
	if l.title != "" {
		d.Annotations = map[string]string{ocispec.AnnotationTitle: l.title}
	}
	return d
}

// upload stores an artifact's blobs and returns its manifest, which it does not store.
func (s *Shelf) upload(ctx context.Context, artifactType string, annotations map[string]string, layers ...layer) (artifact, error) {
	config := layer{mediaType: ocispec.MediaTypeEmptyJSON, data: ocispec.DescriptorEmptyJSON.Data}
	annotations[formatKey] = strconv.Itoa(format)
	a := artifact{Manifest: ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		ArtifactType: artifactType, Config: config.descriptor(), Annotations: annotations,
	}}
	for _, l := range layers {
		a.Layers = append(a.Layers, l.descriptor())
	}
	for _, l := range append(layers, config) {
		if err := s.putBlob(ctx, l); err != nil {
			return a, err
		}
	}
	err := a.encode()
	return a, err
}

// encode sets the bytes and the descriptor from the manifest.
func (a *artifact) encode() (err error) {
	a.body, err = json.Marshal(a.Manifest)
	a.descriptor = layer{mediaType: a.MediaType, data: a.body}.descriptor()
	return err
}

func (s *Shelf) putBlob(ctx context.Context, l layer) error {
	d := l.descriptor()
	if present, err := s.store.HasBlob(ctx, s.repo, d); present || err != nil {
		return err
	}
	return s.store.PutBlob(ctx, s.repo, d, func(_ context.Context, offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(l.data[offset:])), nil
	})
}

func readArtifact(ctx context.Context, from payload.Reader, ref payload.Ref) (artifact, error) {
	var a artifact
	var err error
	if a.descriptor, a.body, err = from.Manifest(ctx, ref); err != nil {
		return a, err
	}
	return a, json.Unmarshal(a.body, &a.Manifest)
}

func readLayer(ctx context.Context, from payload.Reader, repo payload.Repo, d ocispec.Descriptor) ([]byte, error) {
	if d.Digest.Validate() != nil || d.Size < 0 || d.Size > maxLayerSize {
		return nil, fmt.Errorf("a damaged record: the layer %q has the size %d", d.Digest, d.Size)
	}
	body, err := from.Blob(ctx, repo, d)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
