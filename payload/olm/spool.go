package olm

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/internal/objects"
)

const (
	maxIgnoreSize = 1 << 20
	maxLinks      = 16
)

// A spool holds a catalog's files on disk, lightly compressed, so that they are downloaded once and
// read twice: to choose, and to copy what was chosen.
type spool struct {
	disk *tempFile
	// dir is the catalog's directory in the image. The paths below are relative to it.
	dir   string
	files map[string]*io.SectionReader
	// links holds the target of each link, as a path in the image.
	links   map[string]string
	ignores ignores
	// children are the names directly in dir.
	children nameSet
	// parents are the headers of dir and the directories above it, by their path in the image.
	parents map[string]*tar.Header
}

func newSpool(ctx context.Context, img layers.Image, dir, tempDir string) (*spool, error) {
	disk, err := newTempFile(tempDir)
	if err != nil {
		return nil, err
	}
	s := &spool{
		disk: disk, dir: dir, files: map[string]*io.SectionReader{}, links: map[string]string{},
		ignores: ignores{}, children: nameSet{}, parents: map[string]*tar.Header{},
	}
	compressor := s2.NewWriter(nil, s2.WriterConcurrency(1))
	err = img.Walk(ctx, func(f layers.File) error { return s.add(f, compressor) })
	if err == nil {
		err = s.resolveLinks()
	}
	if err != nil {
		_ = disk.Close()
		return nil, err
	}
	return s, nil
}

func (s *spool) add(f layers.File, compressor *s2.Writer) error {
	if f.Typeflag == tar.TypeDir && strings.HasPrefix(s.dir+"/", f.Path+"/") && s.parents[f.Path] == nil {
		s.parents[f.Path] = f.Header
	}
	name, inside := strings.CutPrefix(f.Path, s.dir+"/")
	if !inside {
		return nil
	}
	child, _, _ := strings.Cut(name, "/")
	s.children[child] = true
	switch {
	case f.Typeflag == tar.TypeSymlink && !path.IsAbs(f.Linkname):
		s.links[name] = layers.Clean(path.Join(path.Dir(f.Path), f.Linkname))
	case f.Typeflag == tar.TypeSymlink, f.Typeflag == tar.TypeLink:
		s.links[name] = layers.Clean(f.Linkname)
	case !f.Regular():
	case path.Base(name) == ignoreFile:
		if f.Size > maxIgnoreSize {
			return layers.Malformed(fmt.Errorf("%s has more than %d bytes", f.Path, maxIgnoreSize))
		}
		text, err := io.ReadAll(f)
		s.ignores.add(path.Dir(name), string(text))
		return err
	default:
		return s.store(name, f, compressor)
	}
	return nil
}

func (s *spool) store(name string, content io.Reader, compressor *s2.Writer) error {
	start := s.disk.size
	compressor.Reset(s.disk)
	// Hiding ReadFrom keeps the compressor to one buffer for all files.
	if _, err := io.Copy(struct{ io.Writer }{compressor}, content); err != nil {
		return err
	}
	err := compressor.Flush()
	s.files[name] = s.disk.since(start)
	return err
}

func (s *spool) resolveLinks() error {
	for _, name := range sortedKeys(s.links) {
		if s.ignores.has(name) {
			continue
		}
		target := name
		for range maxLinks {
			if next, link := s.links[target]; link {
				target = strings.TrimPrefix("/"+next, "/"+s.dir+"/")
			}
		}
		content, ok := s.files[target]
		if !ok {
			return layers.Malformed(fmt.Errorf("%s/%s is a link to no file of the catalog", s.dir, name))
		}
		s.files[name] = content
	}
	return nil
}

// read returns a file by its path in the image, ignored or not.
func (s *spool) read(file string, limit int64) ([]byte, error) {
	stored, ok := s.files[strings.TrimPrefix("/"+file, "/"+s.dir+"/")]
	if !ok {
		return nil, layers.Malformed(fmt.Errorf("the catalog has no file %s", file))
	}
	data, err := io.ReadAll(io.LimitReader(s2.NewReader(io.NewSectionReader(stored, 0, stored.Size())), limit+1))
	if int64(len(data)) > limit {
		return nil, layers.TooLarge(file, limit)
	}
	return data, err
}

// each visits the objects, as JSON, of the files that wanted accepts, in the order of their paths.
func (s *spool) each(ctx context.Context, limit int64, wanted func(file string) bool, visit func(file string, raw []byte) error) error {
	decompressor := s2.NewReader(nil)
	for _, name := range sortedKeys(s.files) {
		file := path.Join(s.dir, name)
		if s.ignores.has(name) || !wanted(file) {
			continue
		}
		decompressor.Reset(io.NewSectionReader(s.files[name], 0, s.files[name].Size()))
		for raw, err := range objects.All(decompressor, limit) {
			if errors.Is(err, objects.ErrTooLarge) {
				return layers.TooLarge("an object in "+file, limit)
			}
			if err != nil {
				return layers.Malformed(fmt.Errorf("%s: %w", file, err))
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(file, raw); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}
