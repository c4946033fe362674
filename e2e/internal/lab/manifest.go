package lab

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Docker's media types.
const (
	DockerManifest     = "application/vnd.docker.distribution.manifest.v2+json"
	DockerManifestList = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerConfig       = "application/vnd.docker.container.image.v1+json"
	DockerLayer        = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// A Manifest is an image, an index or an artifact, with all that it refers to.
// Equal input gives equal digests. Its descriptor is what an index says of it.
type Manifest struct {
	v1.Descriptor
	Body     []byte
	Blobs    []Blob // the configuration, then the layers
	Children []Manifest
}

// RawManifest returns a manifest that holds body as it is, valid or not.
func RawManifest(mediaType string, body []byte, blobs ...Blob) Manifest {
	return Manifest{
		Descriptor: v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(body), Size: int64(len(body))},
		Body:       body, Blobs: blobs,
	}
}

// Image describes an image for [NewImage].
type Image struct {
	Layers []Blob
	// Files, if any, make one more layer on top, as [FileLayer] does.
	Files map[string]string
	// Platform is os/architecture[/variant]; the default is linux/amd64.
	Platform             string
	Labels, Annotations  map[string]string
	Entrypoint, Cmd, Env []string
	// Docker chooses Docker's media types over OCI's.
	Docker bool
}

// NewImage builds an image.
func NewImage(spec Image) Manifest {
	layers := append([]Blob(nil), spec.Layers...)
	if len(spec.Files) > 0 {
		layers = append(layers, FileLayer(spec.Files))
	}
	platform := parsePlatform(cmp.Or(spec.Platform, "linux/amd64"))
	config := v1.Image{
		Platform: platform,
		Config:   v1.ImageConfig{Labels: spec.Labels, Entrypoint: spec.Entrypoint, Cmd: spec.Cmd, Env: spec.Env},
		RootFS:   v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{}},
	}
	for i, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.diffID)
		config.History = append(config.History, v1.History{CreatedBy: "lab"})
		if spec.Docker && layer.MediaType == v1.MediaTypeImageLayerGzip {
			layers[i].MediaType = DockerLayer
		}
	}
	manifestType, configType := v1.MediaTypeImageManifest, v1.MediaTypeImageConfig
	if spec.Docker {
		manifestType, configType = DockerManifest, DockerConfig
	}
	head := v1.Manifest{MediaType: manifestType, Annotations: spec.Annotations}
	m := assemble(head, NewBlob(configType, must(json.Marshal(config))), layers)
	m.Platform = &platform
	return m
}

// NewArtifact builds an OCI artifact with an empty configuration. With a
// subject, it is a referrer of that manifest.
func NewArtifact(artifactType string, subject *Manifest, layers ...Blob) Manifest {
	head := v1.Manifest{MediaType: v1.MediaTypeImageManifest, ArtifactType: artifactType}
	if subject != nil {
		head.Subject = &v1.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size}
	}
	m := assemble(head, NewBlob(v1.MediaTypeEmptyJSON, []byte("{}")), layers)
	m.ArtifactType = artifactType
	return m
}

func assemble(head v1.Manifest, config Blob, layers []Blob) Manifest {
	head.SchemaVersion, head.Config, head.Layers = 2, config.Descriptor, []v1.Descriptor{}
	for _, layer := range layers {
		head.Layers = append(head.Layers, layer.Descriptor)
	}
	return RawManifest(head.MediaType, indented(head), append([]Blob{config}, layers...)...)
}

// NewIndex builds an index: Docker's manifest list if the first child is a
// Docker image, else OCI's.
func NewIndex(children ...Manifest) Manifest {
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: []v1.Descriptor{}}
	if len(children) > 0 && children[0].MediaType == DockerManifest {
		index.MediaType = DockerManifestList
	}
	for _, child := range children {
		index.Manifests = append(index.Manifests, child.Descriptor)
	}
	m := RawManifest(index.MediaType, indented(index))
	m.Children = children
	return m
}

// Sample builds a small image that depends on seed alone, or an index of them
// if platforms are given. Samples of one platform share their base layer.
func Sample(seed string, platforms ...string) Manifest {
	if len(platforms) == 0 {
		return sampleImage(seed, "linux/amd64")
	}
	var children []Manifest
	for _, platform := range platforms {
		children = append(children, sampleImage(seed, platform))
	}
	return NewIndex(children...)
}

func sampleImage(seed, platform string) Manifest {
	return NewImage(Image{
		Platform: platform,
		Layers:   []Blob{FileLayer(map[string]string{"base": platform})},
		Files:    map[string]string{"sample": seed + " " + platform},
	})
}

// indented uses a layout that no encoder defaults to, so that a copier which
// encodes a manifest again changes its digest.
func indented(v any) []byte { return must(json.MarshalIndent(v, "", "     ")) }

func parsePlatform(s string) v1.Platform {
	os, rest, _ := strings.Cut(s, "/")
	arch, variant, _ := strings.Cut(rest, "/")
	return v1.Platform{OS: os, Architecture: arch, Variant: variant}
}

// links holds what a manifest or an index of any format refers to.
type links struct {
	MediaType    string            `json:"mediaType"`
	ArtifactType string            `json:"artifactType"`
	Config       *v1.Descriptor    `json:"config"`
	Layers       []v1.Descriptor   `json:"layers"`
	Manifests    []v1.Descriptor   `json:"manifests"`
	Subject      *v1.Descriptor    `json:"subject"`
	Annotations  map[string]string `json:"annotations"`
}

func parseLinks(body []byte) (links, error) {
	var l links
	err := json.Unmarshal(body, &l)
	return l, err
}

// blobs leaves out foreign layers, which a registry does not hold.
func (l links) blobs() []v1.Descriptor {
	var blobs []v1.Descriptor
	if l.Config != nil {
		blobs = append(blobs, *l.Config)
	}
	for _, layer := range l.Layers {
		if len(layer.URLs) == 0 {
			blobs = append(blobs, layer)
		}
	}
	return blobs
}
