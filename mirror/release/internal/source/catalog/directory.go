package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/imagearchive"
	"github.com/relmirror/relmirror/payload"
)

var notInRepository = regexp.MustCompile(`[^a-z0-9]+`)

// named gives a catalog in a directory the name that oc-mirror does: the directory's own and the tag latest, unless
// the entry has a repository or a tag.
func (e Entry) named() Entry {
	if e.Directory == "" {
		return e
	}
	dir, _ := filepath.Abs(e.Directory) // It fails only if the directory cannot be opened either.
	repo, err := payload.ParseRepo(payload.LocalHost + "/" + cmp.Or(e.Repository, filepath.Base(dir)))
	if err != nil {
		valid := strings.Trim(notInRepository.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")
		repo = payload.Repo{Host: payload.LocalHost, Path: cmp.Or(valid, "catalog")}
	}
	e.Catalog = payload.Ref{Repo: repo, Tag: cmp.Or(e.Tag, "latest")}
	return e
}

// A directory reads a catalog from an OCI layout, and every other image from upstream.
type directory struct {
	payload.Reader
	image payload.Artifact
}

func openDirectory(ctx context.Context, env source.Env, upstream payload.Reader, e Entry) (d directory, err error) {
	archive, err := imagearchive.Open(ctx, e.Directory, env.Limits)
	if err == nil {
		env.CloseLater(archive)
		d.Reader = upstream
		d.image, err = onlyImage(archive, e.Catalog)
	}
	if err != nil {
		return d, fmt.Errorf("the catalog in %s: %w", e.Directory, err)
	}
	return d, nil
}

// onlyImage returns the archive's one image. Like oc-mirror, it takes an entry for each platform as one image.
func onlyImage(archive *imagearchive.Archive, name payload.Ref) (payload.Artifact, error) {
	roots := archive.Roots()
	if len(roots) == 1 {
		return archive.Artifact(name, roots[0])
	}
	if len(roots) == 0 || slices.ContainsFunc(roots, func(root ocispec.Descriptor) bool { return root.Platform == nil }) {
		return payload.Artifact{}, fmt.Errorf("it holds %d images; copy the catalog alone into a new directory", len(roots))
	}
	body, err := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: roots})
	index := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: digest.FromBytes(body), Size: int64(len(body))}
	image := payload.Artifact{
		Source: name, Root: index, UpstreamDigest: index.Digest, Content: map[digest.Digest][]byte{index.Digest: body}, Large: map[digest.Digest]io.ReaderAt{},
	}
	for _, root := range roots {
		platform, unread := archive.Artifact(name, root)
		addContent(&image, platform)
		err = errors.Join(err, unread)
	}
	return image, err
}

func addContent(to *payload.Artifact, from payload.Artifact) {
	maps.Copy(to.Content, from.Content)
	maps.Copy(to.Large, from.Large)
}

// complete returns the artifact to copy: the filtered catalog with the layers below it, or else the whole one.
func (d directory) complete(filtered *payload.Artifact) *payload.Artifact {
	if filtered == nil {
		return &d.image
	}
	addContent(filtered, d.image)
	return filtered
}

func (d directory) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if ref.Repo != d.image.Source.Repo {
		return d.Reader.Manifest(ctx, ref)
	}
	wanted := cmp.Or(ref.Digest, d.image.Root.Digest)
	body := d.image.Content[wanted]
	doc, err := manifest.Parse(body)
	if err != nil {
		return ocispec.Descriptor{}, nil, err
	}
	return doc.Describe(wanted).Descriptor, body, nil
}

// Blob leaves the hashing of layers to the copy, which reads them again.
func (d directory) Blob(ctx context.Context, repo payload.Repo, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if repo != d.image.Source.Repo {
		return d.Reader.Blob(ctx, repo, blob)
	}
	if file := d.image.Large[blob.Digest]; file != nil {
		return io.NopCloser(io.NewSectionReader(file, 0, blob.Size)), nil
	}
	return io.NopCloser(bytes.NewReader(d.image.Content[blob.Digest])), nil
}
