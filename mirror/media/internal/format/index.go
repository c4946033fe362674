package format

import (
	"encoding/json"
	"maps"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// containerdName is the annotation from which "ctr images import" takes a name.
const containerdName = "io.containerd.image.name"

// Layout returns the files that make a folder of blobs an OCI image layout. The index lists the
// images and attachments whose root manifest is stored.
func Layout(images []payload.Image, stored func(ocispec.Descriptor) bool) ([]Piece, error) {
	list := indexList{stored: stored, seen: map[string]bool{}, entries: []ocispec.Descriptor{}}
	for _, img := range images {
		list.addNamed(img.Manifests[0].Descriptor, img.Source)
		for _, a := range img.Attachments {
			if root := a.Manifests[0].Descriptor; a.Tag != "" {
				list.addNamed(root, payload.Ref{Repo: img.Source.Repo, Tag: a.Tag})
			} else {
				list.add(root, root.Digest.String(), withoutNames(root.Annotations))
			}
		}
	}
	index, err := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: list.entries})
	if err != nil {
		return nil, err
	}
	marker, err := json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	return []Piece{{ocispec.ImageLayoutFile, marker}, {ocispec.ImageIndexFile, index}}, err
}

type indexList struct {
	stored  func(ocispec.Descriptor) bool
	seen    map[string]bool
	entries []ocispec.Descriptor
}

// addNamed lists an image under its whole name, and under a plain tag for the tools, oras among them,
// that take whatever follows the last colon for the name.
func (l *indexList) addNamed(root ocispec.Descriptor, name payload.Ref) {
	l.add(root, name.String(), map[string]string{ocispec.AnnotationRefName: name.String(), containerdName: name.String()})
	if name.Digest == "" {
		tag := payload.Mirror{Layout: payload.LayoutFlat}.Tag(name.Repo, name.Tag)
		l.add(root, tag, map[string]string{ocispec.AnnotationRefName: tag})
	}
}

func (l *indexList) add(root ocispec.Descriptor, key string, annotations map[string]string) {
	if l.seen[key] || !l.stored(root) {
		return
	}
	l.seen[key] = true
	l.entries = append(l.entries, ocispec.Descriptor{
		MediaType: root.MediaType, Digest: root.Digest, Size: root.Size, ArtifactType: root.ArtifactType, Annotations: annotations,
	})
}

// withoutNames keeps a referrer from claiming an image's name through its own annotations.
func withoutNames(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	delete(annotations, ocispec.AnnotationRefName)
	delete(annotations, containerdName)
	return annotations
}

// BlobPath is where a layout keeps the content of d, which must be valid.
func BlobPath(d digest.Digest) string {
	return ocispec.ImageBlobsDir + "/" + d.Algorithm().String() + "/" + d.Encoded()
}
