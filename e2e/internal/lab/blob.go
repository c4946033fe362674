package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// A Blob is a layer or a configuration. Use one in several images to share it.
type Blob struct {
	v1.Descriptor

	diffID  digest.Digest
	content io.ReaderAt
}

// NewBlob returns a blob that holds data as it is.
func NewBlob(mediaType string, data []byte) Blob {
	d := digest.FromBytes(data)
	return Blob{
		Descriptor: v1.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(data))},
		diffID:     d, content: bytes.NewReader(data),
	}
}

// Open returns a reader of the blob's content.
func (b Blob) Open() *io.SectionReader { return io.NewSectionReader(b.content, 0, b.Size) }

// FileLayer returns a gzipped tar layer of executable files, by path. A content
// of the form "-> target" makes a symbolic link, and a path that ends in a
// slash a directory.
func FileLayer(files map[string]string) Blob {
	var archive, compressed bytes.Buffer
	tw := tar.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		header, content := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755}, files[path]
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			header.Typeflag, header.Linkname, content = tar.TypeSymlink, target, ""
		}
		header.Size = int64(len(content))
		check(tw.WriteHeader(header))
		must(io.WriteString(tw, content))
	}
	check(tw.Close())
	zw := must(gzip.NewWriterLevel(&compressed, gzip.BestSpeed))
	must(zw.Write(archive.Bytes()))
	check(zw.Close())

	layer := NewBlob(v1.MediaTypeImageLayerGzip, compressed.Bytes())
	layer.diffID = digest.FromBytes(archive.Bytes())
	return layer
}

// RandomLayer returns size incompressible bytes that depend on seed alone. They
// are made as they are read, so a layer of any size costs no memory. It can be
// copied but not unpacked.
func RandomLayer(seed string, size int64) Blob {
	key := sha256.Sum256([]byte(seed))
	layer := Blob{
		Descriptor: v1.Descriptor{MediaType: v1.MediaTypeImageLayerGzip, Size: size},
		content:    keystream{must(aes.NewCipher(key[:16]))},
	}
	layer.Digest = must(digest.FromReader(layer.Open()))
	layer.diffID = layer.Digest
	return layer
}

// A keystream is AES in counter mode: endless, fast and seekable.
type keystream struct{ block cipher.Block }

func (k keystream) ReadAt(b []byte, offset int64) (int, error) {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(k.block, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	clear(b)
	stream.XORKeyStream(b, b)
	return len(b), nil
}
