package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
)

// Volumes reads content in place from numbered files.
type Volumes struct {
	root *os.Root

	mu    sync.Mutex
	table format.Volumes
	// checked remembers what is wrong with each volume by its number; nil for nothing.
	checked map[int]error
}

// NewVolumes returns the volumes in root that table describes. It takes the table over.
func NewVolumes(root *os.Root, table format.Volumes) *Volumes {
	if table.Extents == nil {
		table.Extents = map[digest.Digest]format.Extent{}
	}
	return &Volumes{root: root, table: table, checked: map[int]error{}}
}

func (v *Volumes) locate(d digest.Digest) (format.Extent, []format.Volume, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, ok := v.table.Extents[d]
	return e, slices.Clone(v.table.Spanning(e)), ok
}

func unlisted(d ocispec.Descriptor) Fault {
	return Fault{format.HeadName, fmt.Errorf("lists no %s of %d bytes", d.Digest, d.Size)}
}

// Check implements [Store].
func (v *Volumes) Check(d ocispec.Descriptor) []Fault {
	e, spanned, ok := v.locate(d.Digest)
	if !ok || e.Size != d.Size {
		return []Fault{unlisted(d)}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	var faults []Fault
	for _, vol := range spanned {
		err, known := v.checked[vol.Number]
		if !known {
			err = v.inspect(vol)
			v.checked[vol.Number] = err
		}
		if err != nil {
			faults = append(faults, Fault{vol.Name(), err})
		}
	}
	return faults
}

// inspect looks at a volume's label and length.
func (v *Volumes) inspect(vol format.Volume) error {
	f, err := disk.Open(v.root, vol.Name(), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	label := make([]byte, format.LabelSize)
	if _, err := io.ReadFull(f, label); err != nil && info.Size() >= format.LabelSize {
		return err
	}
	switch own := bytes.Equal(label, vol.Label()); {
	case !own && format.IsLabel(label):
		return v.identify(label)
	case info.Size() != vol.FileSize():
		return WrongSize(info.Size(), vol.FileSize())
	case !own:
		return errors.New("the header that identifies this volume is damaged")
	}
	return nil
}

// identify describes a valid label that was found in the wrong volume's file.
func (v *Volumes) identify(label []byte) error {
	for _, vol := range v.table.Files {
		if bytes.Equal(label, vol.Label()) {
			return fmt.Errorf("%w: its header says that it is %s of this media", ErrForeign, vol.Name())
		}
	}
	return ErrForeign
}

// Open implements [Store].
func (v *Volumes) Open(d ocispec.Descriptor) (Blob, error) {
	e, spanned, ok := v.locate(d.Digest)
	if !ok || e.Size != d.Size {
		return nil, unlisted(d)
	}
	return &span{root: v.root, extent: e, volumes: spanned, flag: os.O_RDONLY}, nil
}

// Lists implements [Store].
func (v *Volumes) Lists(d digest.Digest) bool {
	_, _, ok := v.locate(d)
	return ok
}

// Files implements [Store].
func (v *Volumes) Files(d digest.Digest) []string {
	_, spanned, _ := v.locate(d)
	names := make([]string, len(spanned))
	for i, vol := range spanned {
		names[i] = vol.Name()
	}
	return names
}

// A span is one extent as a file of its own. It keeps one volume open at a time.
type span struct {
	root    *os.Root
	extent  format.Extent
	volumes []format.Volume
	flag    int

	file   *os.File
	number int
}

func (s *span) ReadAt(p []byte, offset int64) (int, error) {
	return s.each(p, offset, (*os.File).ReadAt)
}

func (s *span) WriteAt(p []byte, offset int64) (int, error) {
	return s.each(p, offset, (*os.File).WriteAt)
}

// each applies transfer to the part of p that lies in each volume.
func (s *span) each(p []byte, offset int64, transfer func(*os.File, []byte, int64) (int, error)) (int, error) {
	wanted := format.Extent{Start: s.extent.Start + offset, Size: max(0, min(int64(len(p)), s.extent.Size-offset))}
	done := 0
	for _, vol := range (&format.Volumes{Files: s.volumes}).Spanning(wanted) {
		if err := s.switchTo(vol); err != nil {
			return done, Fault{vol.Name(), err}
		}
		at := wanted.Start + int64(done)
		length := int(min(vol.End(), wanted.End()) - at)
		n, err := transfer(s.file, p[done:done+length], format.LabelSize+at-vol.Start)
		done += n
		if errors.Is(err, io.EOF) {
			return done, Fault{vol.Name(), errTruncated}
		}
		if err != nil {
			return done, err
		}
	}
	if done < len(p) {
		return done, io.EOF
	}
	return done, nil
}

func (s *span) switchTo(vol format.Volume) (err error) {
	if s.file != nil && s.number == vol.Number {
		return nil
	}
	if err := s.Close(); err != nil {
		return err
	}
	s.number = vol.Number
	s.file, err = disk.Open(s.root, vol.Name(), s.flag)
	return err
}

func (s *span) Close() error {
	f := s.file
	if s.file = nil; f == nil {
		return nil
	}
	return f.Close()
}
