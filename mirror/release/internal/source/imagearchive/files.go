package imagearchive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/tarball"
)

// contents are the files of a folder or a tar, by their slash-separated paths.
type contents interface {
	// open returns nil if there is no such file.
	open(name string) *io.SectionReader
	io.Closer
}

type folder string

func (f folder) open(name string) *io.SectionReader {
	file := filepath.Join(string(f), filepath.FromSlash(name))
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() || !fs.ValidPath(name) {
		return nil
	}
	return io.NewSectionReader(closedFile(file), 0, info.Size())
}

func (folder) Close() error { return nil }

// A closedFile is opened for each read, since a layout may hold more blobs than a process may have open.
type closedFile string

func (c closedFile) ReadAt(p []byte, offset int64) (int, error) {
	file, err := os.Open(string(c))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(p, offset)
}

// A tarFile is an uncompressed tar, whose members are read where they stand.
type tarFile struct {
	*os.File
	temporary bool
	members   map[string]*io.SectionReader
	// top is the folder of the tar that holds the images.
	top string
}

func (t *tarFile) open(name string) *io.SectionReader {
	member := t.members[path.Join(t.top, name)]
	if member == nil {
		return nil
	}
	return io.NewSectionReader(member, 0, member.Size())
}

func (t *tarFile) Close() error {
	err := t.File.Close()
	if t.temporary {
		_ = os.Remove(t.Name()) // Only Windows still has it.
	}
	return err
}

func openTar(ctx context.Context, name string) (contents, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	t := &tarFile{File: file, members: map[string]*io.SectionReader{}}
	if err = t.unpack(ctx); err == nil {
		err = t.index()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// decompress returns nil if the data is not compressed.
func decompress(data *bufio.Reader) (io.ReadCloser, error) {
	switch start, _ := data.Peek(len(zstdMagic)); { // A shorter file is not compressed.
	case bytes.HasPrefix(start, gzipMagic):
		return gzip.NewReader(data)
	case bytes.HasPrefix(start, zstdMagic):
		decoder, err := zstd.NewReader(data)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, nil
}

var gzipMagic, zstdMagic = []byte("\x1f\x8b"), []byte("\x28\xb5\x2f\xfd")

// unpack replaces a compressed file by a temporary one that is not, because blobs are read in any order.
func (t *tarFile) unpack(ctx context.Context) error {
	packed := t.File
	plain, err := decompress(bufio.NewReader(packed))
	if err != nil || plain == nil {
		return err
	}
	defer plain.Close()
	temp, err := os.CreateTemp("", "relmirror-images-")
	if err == nil {
		defer packed.Close()
		defer context.AfterFunc(ctx, func() { packed.Close() })()
		// A file that is unlinked while open is gone even after a kill.
		t.File, t.temporary = temp, os.Remove(temp.Name()) != nil
		_, err = io.Copy(temp, plain)
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		return fmt.Errorf("cannot unpack it; set TMPDIR to a directory with room: %w", errors.Unwrap(err))
	}
	return damaged(err)
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the archive is damaged or cut short: %w", err)
}

func (t *tarFile) index() error {
	if _, err := t.Seek(0, io.SeekStart); err != nil {
		return err
	}
	links := map[string]string{}
	err := tarball.Walk(t.File, func(header *tar.Header, _ io.Reader) error {
		offset, err := t.Seek(0, io.SeekCurrent)
		switch name := path.Join(".", header.Name); header.Typeflag {
		case tar.TypeReg:
			t.members[name] = io.NewSectionReader(t.File, offset, header.Size)
			if base := path.Base(name); base == ocispec.ImageLayoutFile || base == dockerIndex {
				t.top = path.Dir(name)
			}
		case tar.TypeSymlink:
			links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			links[name] = path.Join(".", header.Linkname)
		}
		return err
	})
	// "docker save" writes a layer that several images share once, and links to it.
	for name, target := range links {
		t.members[name] = t.members[target]
	}
	return damaged(err)
}

// imageMember matches the names that container tools give to blobs, and the file that marks a layout.
var imageMember = regexp.MustCompile(`^([^/]+/){0,3}(oci-layout|blobs/sha(256|512)/[0-9a-f]+)$|` +
	`^([^/]+/)?(sha256:[0-9a-f]{64}|[0-9a-f]{64}(\.json|\.tar|\.tar\.gz|/(layer\.tar|json|VERSION)))$`)

// isImageTar reports whether a file is a tar that starts as an archive of images does. The index may be at the very
// end, and a compressed file would have to be read whole to find it.
func isImageTar(name string) bool {
	const firstMembers, firstBytes = 12, 1 << 20
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var data io.Reader = buffered
	if plain, err := decompress(buffered); err == nil && plain != nil {
		defer plain.Close()
		data = plain
	}
	entries := tar.NewReader(io.LimitReader(data, firstBytes))
	for range firstMembers {
		header, err := entries.Next()
		if err != nil {
			return false
		}
		if imageMember.MatchString(path.Join(".", header.Name)) {
			return true
		}
	}
	return false
}
