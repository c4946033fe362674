// Package imagetest builds images in memory for the tests of sources. It panics on a test's own mistakes.
package imagetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing/iotest"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A Registry is a [payload.Reader] for every host. Fill it before reading from it.
type Registry struct {
	// Content holds manifests and blobs.
	Content map[digest.Digest][]byte
	// Refuse holds the error for each request to a host.
	Refuse map[string]error

	tags   map[payload.Repo]map[string]digest.Digest
	mu     sync.Mutex
	reads  map[digest.Digest]int
	listed []string
	asked  []string
}

// New returns an empty registry.
func New() *Registry {
	return &Registry{
		Content: map[digest.Digest][]byte{}, Refuse: map[string]error{},
		tags: map[payload.Repo]map[string]digest.Digest{}, reads: map[digest.Digest]int{},
	}
}

// Must returns value.
func Must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Ref parses a reference.
func Ref(s string) payload.Ref { return Must(payload.ParseRef(s)) }

// Pinned returns a reference into repo by a digest that depends on seed alone.
func Pinned(repo, seed string) string { return repo + "@" + digest.FromString(seed).String() }

// Names returns the sources of images.
func Names(images []payload.Image) []string {
	var names []string
	for _, img := range images {
		names = append(names, img.Source.String())
	}
	return names
}

// Files are a layer's contents by path. A content of the form "-> target" makes a symbolic link.
type Files map[string]string

// Tar returns the files as an uncompressed layer.
func (files Files) Tar() []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, link := strings.CutPrefix(files[name], "-> "); link {
			check(archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		check(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}))
		Must(io.WriteString(archive, files[name]))
	}
	check(archive.Close())
	return out.Bytes()
}

// Layer returns the files as a gzipped layer.
func (files Files) Layer() []byte {
	var out bytes.Buffer
	compressor := Must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	Must(compressor.Write(files.Tar()))
	check(compressor.Close())
	return out.Bytes()
}

func (r *Registry) put(mediaType string, data []byte) ocispec.Descriptor {
	d := digest.FromBytes(data)
	r.Content[d] = data
	return ocispec.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(data))}
}

// Image stores a Linux image.
func (r *Registry) Image(arch string, config ocispec.ImageConfig, layers ...[]byte) ocispec.Descriptor {
	image := ocispec.Image{Platform: ocispec.Platform{OS: "linux", Architecture: arch}, Config: config}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, r.put(ocispec.MediaTypeImageLayerGzip, layer))
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	manifest.Config = r.put(ocispec.MediaTypeImageConfig, Must(json.Marshal(image)))
	desc := r.put(manifest.MediaType, Must(json.Marshal(manifest)))
	desc.Platform = &image.Platform
	return desc
}

// Index stores an index.
func (r *Registry) Index(images ...ocispec.Descriptor) ocispec.Descriptor {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: images}
	return r.put(index.MediaType, Must(json.Marshal(index)))
}

// Tag names a manifest.
func (r *Registry) Tag(name string, desc ocispec.Descriptor) payload.Ref {
	ref := Ref(name)
	if r.tags[ref.Repo] == nil {
		r.tags[ref.Repo] = map[string]digest.Digest{}
	}
	r.tags[ref.Repo][ref.Tag] = desc.Digest
	return ref
}

// Add stores and names a linux/amd64 image with a layer for each of layers.
func (r *Registry) Add(name string, layers ...Files) payload.Ref {
	var blobs [][]byte
	for _, files := range layers {
		blobs = append(blobs, files.Layer())
	}
	return r.Tag(name, r.Image("amd64", ocispec.ImageConfig{}, blobs...))
}

// Reads returns how often a blob was opened.
func (r *Registry) Reads(blob []byte) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reads[digest.FromBytes(blob)]
}

// Listed returns the repositories whose tags were asked for, sorted.
func (r *Registry) Listed() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.listed))
}

// Asked returns the references whose manifests were asked for, sorted.
func (r *Registry) Asked() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.asked))
}

// Manifest implements [payload.Reader].
func (r *Registry) Manifest(_ context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	r.mu.Lock()
	r.asked = append(r.asked, ref.String())
	r.mu.Unlock()
	if err := r.Refuse[ref.Repo.Host]; err != nil {
		return ocispec.Descriptor{}, nil, err
	}
	d := ref.Digest
	if d == "" {
		d = r.tags[ref.Repo][ref.Tag]
	}
	body, ok := r.Content[d]
	if !ok {
		return ocispec.Descriptor{}, nil, fmt.Errorf("%s: %w", ref, payload.ErrNotFound)
	}
	var desc ocispec.Descriptor
	check(json.Unmarshal(body, &desc))
	return ocispec.Descriptor{MediaType: desc.MediaType, Digest: d, Size: int64(len(body))}, body, nil
}

// Blob implements [payload.Reader].
func (r *Registry) Blob(_ context.Context, _ payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	r.mu.Lock()
	r.reads[d.Digest]++
	r.mu.Unlock()
	data, ok := r.Content[d.Digest]
	switch {
	case !ok:
		return nil, fmt.Errorf("%s: %w", d.Digest, payload.ErrNotFound)
	case digest.FromBytes(data) != d.Digest:
		return io.NopCloser(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(payload.ErrCorrupt))), nil
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// Tags implements [payload.Reader].
func (r *Registry) Tags(_ context.Context, repo payload.Repo) ([]string, error) {
	r.mu.Lock()
	r.listed = append(r.listed, repo.String())
	r.mu.Unlock()
	if err := r.Refuse[repo.Host]; err != nil {
		return nil, err
	}
	if r.tags[repo] == nil {
		return nil, fmt.Errorf("%s: %w", repo, payload.ErrNotFound)
	}
	return slices.Sorted(maps.Keys(r.tags[repo])), nil
}
