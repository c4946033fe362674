package olm

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"path"
	"regexp"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload/internal/layers"
)

// A layer is a gzipped tar archive that was made here.
type layer struct {
	data   []byte
	diffID digest.Digest
}

// A layerWriter makes a layer whose bytes depend on its files alone.
type layerWriter struct {
	out        bytes.Buffer
	compressor *gzip.Writer
	diffID     digest.Digester
	archive    *tar.Writer
	written    nameSet
	// parents are directories of the image. Listing them as they were keeps their modes and owners.
	parents map[string]*tar.Header
}

func newLayerWriter(parents map[string]*tar.Header) *layerWriter {
	w := &layerWriter{diffID: digest.Canonical.Digester(), written: nameSet{".": true}, parents: parents}
	w.compressor = gzip.NewWriter(&w.out)
	w.archive = tar.NewWriter(io.MultiWriter(w.compressor, w.diffID.Hash()))
	return w
}

func (w *layerWriter) addDir(name string) error {
	if w.written[name] {
		return nil
	}
	w.written[name] = true
	if err := w.addDir(path.Dir(name)); err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: time.Unix(0, 0)}
	if was := w.parents[name]; was != nil {
		header.Mode, header.Uid, header.Gid = was.Mode, was.Uid, was.Gid
	}
	return w.archive.WriteHeader(header)
}

func (w *layerWriter) addFile(name string, data []byte) error {
	w.written[name] = true
	if err := w.addDir(path.Dir(name)); err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(data)), ModTime: time.Unix(0, 0)}
	if err := w.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := w.archive.Write(data)
	return err
}

var notInFileName = regexp.MustCompile(`^\W|[^\w.+-]`)

// addObject gives each object a file, so that none has to wait in memory for the others of its package.
func (w *layerWriter) addObject(dir string, h header, raw []byte) error {
	const maxName = 200
	safe := func(name string) string {
		name = notInFileName.ReplaceAllString(name, "_")
		return name[:min(len(name), maxName)]
	}
	stem := path.Join(dir, safe(cmp.Or(h.owner(), "_")), safe(h.Schema+"-"+cmp.Or(h.Name, "all")))
	name := stem + ".json"
	for n := 2; w.written[name]; n++ {
		name = fmt.Sprintf("%s-%d.json", stem, n)
	}
	return w.addFile(name, append(raw, '\n'))
}

func (w *layerWriter) finish() (layer, error) {
	err := cmp.Or(w.archive.Close(), w.compressor.Close())
	return layer{data: w.out.Bytes(), diffID: w.diffID.Digest()}, err
}

// eraser returns a layer that empties the catalog's directory. It says so twice, since some unpackers
// know no opaque whiteouts, and keeps inside the directory, since others unpack nothing else.
func eraser(s *spool) (layer, error) {
	w := newLayerWriter(s.parents)
	names := []string{layers.OpaqueWhiteout}
	for _, child := range sortedKeys(s.children) {
		names = append(names, layers.WhiteoutPrefix+child)
	}
	for _, name := range names {
		if err := w.addFile(path.Join(s.dir, name), nil); err != nil {
			return layer{}, err
		}
	}
	return w.finish()
}
