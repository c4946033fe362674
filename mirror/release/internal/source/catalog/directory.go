package catalog

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"strings"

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
		d.image, err = archive.Only(e.Catalog)
	}
	if err != nil {
		return d, fmt.Errorf("the catalog in %s: %w", e.Directory, err)
	}
	return d, nil
}

// complete returns the artifact to copy: the filtered catalog with the layers below it, or else the whole one.
func (d directory) complete(filtered *payload.Artifact) *payload.Artifact {
	if filtered == nil {
		return &d.image
	}
	maps.Copy(filtered.Content, d.image.Content)
	maps.Copy(filtered.Large, d.image.Large)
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
