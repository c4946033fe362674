package layers

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// The names by which a layer deletes what lower layers hold.
const (
	WhiteoutPrefix = ".wh."
	OpaqueWhiteout = ".wh..wh..opq"
)

const maxZstdWindow = 128 << 20

// A File is one entry of a layer. Its content can be read until the visit returns.
type File struct {
	// Path is clean and has no leading slash.
	Path string
	*tar.Header
	io.Reader
}

// Regular reports whether the file has content of its own.
func (f File) Regular() bool { return f.Typeflag == tar.TypeReg }

// A Mask is what a layer hides of the layers below it.
type Mask struct {
	replaced map[string]bool // the path, and all below it
	emptied  map[string]bool // all below the path
}

// Hides reports whether the layer replaces or deletes a lower layer's file.
func (m Mask) Hides(file string) bool {
	if m.replaced[file] {
		return true
	}
	for dir := file; dir != "."; {
		dir = path.Dir(dir)
		if m.replaced[dir] || m.emptied[dir] {
			return true
		}
	}
	return false
}

// Clean returns a path in the form of [File.Path]. The root is ".".
func Clean(name string) string {
	if name = strings.TrimPrefix(path.Clean("/"+name), "/"); name == "" {
		return "."
	}
	return name
}

// Walk visits the files that a container of the image would see, from the top layer down.
// A directory is visited once for each layer that lists it.
func (img Image) Walk(ctx context.Context, visit func(File) error) error {
	var above []Mask
	for _, layer := range slices.Backward(img.Manifest.Layers) {
		mask, err := img.WalkLayer(ctx, layer, func(f File) error {
			if slices.ContainsFunc(above, func(m Mask) bool { return m.Hides(f.Path) }) {
				return nil
			}
			return visit(f)
		})
		if err != nil {
			return err
		}
		above = append(above, mask)
	}
	return nil
}

// WalkLayer visits the entries of one layer, whiteouts excepted. The layer is read to its end, so what
// was visited can be trusted only if the error is nil.
func (img Image) WalkLayer(ctx context.Context, layer ocispec.Descriptor, visit func(File) error) (Mask, error) {
	blob, err := img.reader.Blob(ctx, img.repo, layer)
	if err != nil {
		return Mask{}, err
	}
	defer blob.Close()
	source := &download{ctx: ctx, blob: blob}
	mask, err := walkArchive(source, visit)
	if err == nil || errors.Is(err, ErrMalformed) {
		// Only the end of the blob tells a damaged transfer from a malformed layer.
		if _, failure := io.Copy(io.Discard, source); failure != nil {
			err = failure
		}
	}
	if err != nil {
		return Mask{}, fmt.Errorf("layer %s: %w", layer.Digest, err)
	}
	return mask, nil
}

// A download repeats its first error, which decompressors would otherwise swallow or rename.
type download struct {
	ctx  context.Context
	blob io.Reader
	err  error
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.err == nil {
		d.err = d.ctx.Err()
	}
	if d.err == nil {
		n, d.err = d.blob.Read(p)
	}
	return n, d.err
}

// content marks the errors of reading an entry as the archive's, to keep them apart from a visitor's own.
type content struct{ archive *tar.Reader }

func (c content) Read(p []byte) (int, error) {
	n, err := c.archive.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = Malformed(err)
	}
	return n, err
}

func walkArchive(compressed io.Reader, visit func(File) error) (Mask, error) {
	mask := Mask{replaced: map[string]bool{}, emptied: map[string]bool{}}
	plain, err := decompress(compressed)
	if err != nil {
		return mask, Malformed(err)
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return mask, nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return mask, Malformed(fmt.Errorf("not a tar archive: %w", err))
		}
		name := Clean(header.Name)
		dir, base := path.Dir(name), path.Base(name)
		if deleted, whiteout := strings.CutPrefix(base, WhiteoutPrefix); whiteout {
			if base == OpaqueWhiteout {
				mask.emptied[dir] = true
			} else {
				mask.replaced[path.Join(dir, deleted)] = true
			}
			continue
		}
		if header.Typeflag != tar.TypeDir {
			mask.replaced[name] = true
		}
		if err := visit(File{Path: name, Header: header, Reader: content{archive}}); err != nil {
			return mask, err
		}
	}
}

// decompress goes by content: registries hold layers whose media type names the wrong compression.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, _ := buffered.Peek(4) // A shorter layer is read as it is, and a read error comes again.
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
