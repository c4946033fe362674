// Package imagearchive reads the images in an OCI layout, as a folder or a tar, and in the output of "docker save".
package imagearchive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// An Archive is an open layout or tar. Its artifacts can be read until it is closed.
type Archive struct {
	contents
	manifestLimit int64
	roots         []ocispec.Descriptor
	// blobs are those that "docker save" keeps under other names than their digests, and the manifests made for them.
	blobs map[digest.Digest]*io.SectionReader
}

// Open reads the index of a folder or a tar. A tar may be compressed with gzip or zstd.
func Open(ctx context.Context, name string, limits payload.Limits) (*Archive, error) {
	a := &Archive{contents: folder(name), manifestLimit: limits.OrDefault().ManifestSize, blobs: map[digest.Digest]*io.SectionReader{}}
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() {
		a.contents, err = openTar(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	if err := a.readIndex(ctx); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Roots returns the entries of the archive's index. Their annotations hold their names.
func (a *Archive) Roots() []ocispec.Descriptor { return a.roots }

// readIndex prefers a layout's index, where an archive has both: only that keeps the digests that the images had.
func (a *Archive) readIndex(ctx context.Context) error {
	var index ocispec.Index
	isLayout := a.open(ocispec.ImageIndexFile) != nil
	if isLayout {
		if err := a.readJSON(ocispec.ImageIndexFile, &index); err != nil {
			return err
		}
	}
	switch a.roots = index.Manifests; {
	case len(a.roots) == 0 && a.open(dockerIndex) != nil:
		return a.readDockerIndex(ctx)
	case !isLayout:
		return fmt.Errorf("it has neither %s nor %s, so it is incomplete or holds no images", ocispec.ImageIndexFile, dockerIndex)
	}
	return nil
}

func (a *Archive) readJSON(name string, into any) error {
	data, err := a.readSmall(name, a.open(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is not valid: %w", name, err)
	}
	return nil
}

// errLacks marks content that the archive refers to and does not hold.
var errLacks = errors.New("the archive lacks")

func (a *Archive) readSmall(name string, file *io.SectionReader) ([]byte, error) {
	switch {
	case file == nil:
		return nil, fmt.Errorf("%w %s", errLacks, name)
	case file.Size() > a.manifestLimit:
		return nil, report.OverLimit(fmt.Sprintf("%s is %d bytes, over the limit of %d for a manifest", name, file.Size(), a.manifestLimit),
			"raise the limit with --max-manifest-size")
	}
	return io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
}

// blob returns nil if the archive lacks the blob.
func (a *Archive) blob(d digest.Digest) *io.SectionReader {
	if a.blobs[d] != nil || d.Validate() != nil {
		return a.blobs[d]
	}
	return a.open(path.Join(ocispec.ImageBlobsDir, d.Algorithm().String(), d.Encoded()))
}

func (a *Archive) readBlob(d digest.Digest) ([]byte, error) {
	data, err := a.readSmall(d.String(), a.blob(d))
	if err == nil && d.Algorithm().FromBytes(data) != d {
		return nil, fmt.Errorf("%s: %w", d, payload.ErrCorrupt)
	}
	return data, err
}

func (a *Archive) document(d digest.Digest) (*manifest.Document, []byte, error) {
	data, err := a.readBlob(d)
	if err != nil {
		return nil, nil, err
	}
	doc, err := manifest.Parse(data)
	return doc, data, err
}

// Artifact returns one of the roots with all that it refers to, to be copied under the given name.
func (a *Archive) Artifact(name payload.Ref, root ocispec.Descriptor) (payload.Artifact, error) {
	artifact := newArtifact(name, root)
	return artifact, a.collect(&artifact, root.Digest)
}

func newArtifact(name payload.Ref, root ocispec.Descriptor) payload.Artifact {
	return payload.Artifact{
		Source: name, Root: manifest.Minimal(root), UpstreamDigest: root.Digest,
		Content: map[digest.Digest][]byte{}, Large: map[digest.Digest]io.ReaderAt{},
	}
}

// collect adds a manifest and everything below it to an artifact.
func (a *Archive) collect(to *payload.Artifact, d digest.Digest) error {
	if to.Content[d] != nil {
		return nil
	}
	doc, data, err := a.document(d)
	if err != nil {
		return err
	}
	to.Content[d] = data
	for _, child := range doc.Manifests {
		if err := a.collect(to, child.Digest); err != nil {
			return err
		}
	}
	for _, blob := range doc.Describe(d).Blobs {
		if err := a.collectBlob(to, doc, blob); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) collectBlob(to *payload.Artifact, doc *manifest.Document, blob ocispec.Descriptor) (err error) {
	hasURLs := func(layer ocispec.Descriptor) bool { return layer.Digest == blob.Digest && len(layer.URLs) > 0 }
	switch file := a.blob(blob.Digest); {
	case file == nil && slices.ContainsFunc(doc.Layers, hasURLs):
	case file == nil:
		return fmt.Errorf("%w %s", errLacks, blob.Digest)
	case file.Size() != blob.Size:
		return fmt.Errorf("%s has %d bytes in place of %d: %w", blob.Digest, file.Size(), blob.Size, payload.ErrCorrupt)
	case doc.Config != nil && blob.Digest == doc.Config.Digest:
		to.Content[blob.Digest], err = a.readBlob(blob.Digest)
	default:
		to.Large[blob.Digest] = file
	}
	return err
}

// trimmed is [Archive.Artifact], but of an index it takes only the chosen platforms that the archive holds whole. Docker
// and containerd save an image's full index with the content of one platform, and no registry accepts that. lacking
// names the chosen platforms that are left out.
func (a *Archive) trimmed(name payload.Ref, root ocispec.Descriptor, chosen manifest.Selection) (_ payload.Artifact, lacking []string, _ error) {
	artifact := newArtifact(name, root)
	index, data, err := a.document(root.Digest)
	if err != nil || !index.IsIndex() || name.Digest != "" {
		return artifact, nil, a.collect(&artifact, root.Digest)
	}
	all := index.Describe(root.Digest).Children
	wanted := all
	if len(chosen) > 0 {
		wanted, _ = chosen.Keep(index)
	}
	held, absent := *index, *index
	held.Manifests, absent.Manifests = nil, nil
	for _, child := range index.Manifests {
		if !slices.Contains(wanted, child.Digest) {
			continue
		}
		switch part, err := a.Artifact(name, child); {
		case errors.Is(err, errLacks):
			absent.Manifests = append(absent.Manifests, child)
		case err != nil:
			return artifact, nil, err
		default:
			held.Manifests = append(held.Manifests, child)
			maps.Copy(artifact.Content, part.Content)
			maps.Copy(artifact.Large, part.Large)
		}
	}
	kept := held.Describe(root.Digest).Children
	if len(kept) == 0 || len(held.Platforms()) == 0 && len(index.Platforms()) > 0 {
		return artifact, nil, fmt.Errorf("%w the content of every platform that is needed", errLacks)
	}
	artifact.Content[root.Digest] = data
	if len(kept) < len(all) {
		if data, err = manifest.Trim(data, kept); err != nil {
			return artifact, nil, err
		}
		artifact.Root.Digest, artifact.Root.Size = digest.FromBytes(data), int64(len(data))
		artifact.Content[artifact.Root.Digest] = data
	}
	return artifact, absent.Platforms(), nil
}
