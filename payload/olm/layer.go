package olm

import (
	"archive/tar"
	"bufio"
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

// A layerWriter makes a layer whose bytes depend on its files alone.
type layerWriter struct {
	file       *tempFile
	start      int64
	out        *bufio.Writer
	digest     digest.Digester
	compressor *gzip.Writer
	diffID     digest.Digester
	archive    *tar.Writer
	written    nameSet
	// parents are directories of the image. Listing them as they were keeps their modes and owners.
	parents map[string]*tar.Header
}

// newLayerWriter starts a layer at the end of file.
func newLayerWriter(file *tempFile, parents map[string]*tar.Header) *layerWriter {
	w := &layerWriter{file: file, start: file.size, out: bufio.NewWriterSize(file, 64<<10), written: nameSet{".": true}, parents: parents}
	w.digest, w.diffID = digest.Canonical.Digester(), digest.Canonical.Digester()
	w.compressor = gzip.NewWriter(io.MultiWriter(w.out, w.digest.Hash()))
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
	stem := path.Join(dir, safe(cmp.Or(h.packageName(), "_")), safe(h.Schema+"-"+cmp.Or(h.Name, "all")))
	name := stem + ".json"
	for n := 2; w.written[name]; n++ {
		name = fmt.Sprintf("%s-%d.json", stem, n)
	}
	return w.addFile(name, append(raw, '\n'))
}

func (w *layerWriter) finish() (layers.Layer, error) {
	err := cmp.Or(w.archive.Close(), w.compressor.Close(), w.out.Flush())
	return layers.Layer{Content: w.file.since(w.start), Digest: w.digest.Digest(), DiffID: w.diffID.Digest()}, err
}

// whiteoutLayer returns a layer that empties the catalog's directory. It has an opaque whiteout and also one for each
// child, because some unpackers ignore the opaque kind. All are inside the directory, because others unpack nothing
// outside it.
func whiteoutLayer(file *tempFile, s *spool) (layers.Layer, error) {
	w := newLayerWriter(file, s.parents)
	names := []string{layers.OpaqueWhiteout}
	for _, child := range sortedKeys(s.children) {
		names = append(names, layers.WhiteoutPrefix+child)
	}
	for _, name := range names {
		if err := w.addFile(path.Join(s.dir, name), nil); err != nil {
			return layers.Layer{}, err
		}
	}
	return w.finish()
}
