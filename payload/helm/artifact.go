package helm

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// The media types of a chart in a registry.
const (
	configType      = "application/vnd.cncf.helm.config.v1+json"
	layerType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyLayerType = "application/tar+gzip" // before Helm 3.7
)

// Artifact returns c in the form that "helm pull oci://" reads. The same archive gives the same digest.
// It is for charts under [payload.LocalHost]; one from a registry is copied from there.
func Artifact(c payload.Chart) (payload.Artifact, error) {
	loaded, err := unpack(c.Name, c.Archive)
	if err != nil {
		return payload.Artifact{}, err
	}
	config, err := json.Marshal(loaded.Metadata)
	if err != nil {
		return payload.Artifact{}, err
	}
	content := map[digest.Digest][]byte{}
	add := func(mediaType string, data []byte) ocispec.Descriptor {
		d := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
		content[d.Digest] = data
		return d
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    add(configType, config),
		Layers:    []ocispec.Descriptor{add(layerType, c.Archive)},
		Annotations: map[string]string{
			ocispec.AnnotationTitle:   loaded.Name(),
			ocispec.AnnotationVersion: loaded.Metadata.Version,
		},
	})
	if err != nil {
		return payload.Artifact{}, err
	}
	return payload.Artifact{Source: c.Source, Root: add(ocispec.MediaTypeImageManifest, manifest), Content: content}, nil
}
