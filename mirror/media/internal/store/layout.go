package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/payload"
)

// concurrentScans is low, because media is often a disk that seeks slowly.
const concurrentScans = 2

// A Layout keeps each digest in a file of its own. A file gets its name only once it is verified and durable.
type Layout struct {
	root   *os.Root
	unused []ocispec.Descriptor
}

// NewLayout returns the layout in root.
func NewLayout(root *os.Root) *Layout { return &Layout{root: root} }

// Check implements [Store].
func (l *Layout) Check(d ocispec.Descriptor) []Fault {
	name := format.BlobPath(d.Digest)
	size, err := disk.Size(l.root, name)
	if err == nil {
		err = WrongSize(size, d.Size)
	}
	if err != nil {
		return []Fault{{name, err}}
	}
	return nil
}

// Open implements [Store].
func (l *Layout) Open(d ocispec.Descriptor) (Blob, error) {
	if faults := l.Check(d); faults != nil {
		return nil, faults[0]
	}
	name := format.BlobPath(d.Digest)
	f, err := l.root.Open(name)
	if err != nil {
		return nil, Fault{name, err}
	}
	return f, nil
}

// Lists implements [Store].
func (l *Layout) Lists(d digest.Digest) bool { return disk.Exists(l.root, format.BlobPath(d)) }

// Files implements [Store].
func (l *Layout) Files(d digest.Digest) []string { return []string{format.BlobPath(d)} }

// Scan implements [Store].
func (l *Layout) Scan(ctx context.Context, wanted []ocispec.Descriptor, meter io.Writer) ([]Damage, error) {
	found, err := work.Map(l.withUnlisted(wanted), concurrentScans, func(d ocispec.Descriptor) ([]Damage, error) {
		if err := l.hash(ctx, d, meter); err != nil {
			return []Damage{{Fault{format.BlobPath(d.Digest), err}, []digest.Digest{d.Digest}}}, ctx.Err()
		}
		return nil, ctx.Err()
	})
	return slices.Concat(found...), err
}

// ScanSize implements [Store].
func (l *Layout) ScanSize(wanted []ocispec.Descriptor) (size int64) {
	for _, d := range l.withUnlisted(wanted) {
		size += d.Size
	}
	return size
}

// withUnlisted adds the other blobs that are stored, since a later pack may rely on them.
func (l *Layout) withUnlisted(wanted []ocispec.Descriptor) []ocispec.Descriptor {
	listed := map[digest.Digest]bool{}
	for _, d := range wanted {
		listed[d.Digest] = true
	}
	return slices.Concat(wanted, slices.DeleteFunc(l.list(), func(d ocispec.Descriptor) bool { return listed[d.Digest] }))
}

func (l *Layout) hash(ctx context.Context, d ocispec.Descriptor, meter io.Writer) error {
	f, err := l.Open(d)
	if fault, ok := errors.AsType[Fault](err); ok {
		return fault.Err
	} else if err != nil {
		return err
	}
	defer f.Close()
	verifier := d.Digest.Verifier()
	if _, err := copyContext(ctx, io.MultiWriter(verifier, meter), io.NewSectionReader(f, 0, d.Size), make([]byte, min(bufferSize, d.Size+1))); err != nil {
		return err
	}
	if !verifier.Verified() {
		return payload.ErrCorrupt
	}
	return nil
}

// Has implements [Writable].
func (l *Layout) Has(d ocispec.Descriptor) bool { return l.Check(d) == nil }

// Needs implements [Writable].
func (l *Layout) Needs(d ocispec.Descriptor) int64 {
	const block = 4096
	filled, _ := disk.Size(l.root, partialPath(d.Digest)) // No file, no bytes.
	return max(d.Size-filled, 0) + block
}

func partialPath(d digest.Digest) string {
	return path.Join(format.PartialName, d.Algorithm().String()+"-"+d.Encoded())
}

// Begin implements [Writable].
func (l *Layout) Begin(d ocispec.Descriptor) (Slot, error) {
	f, err := disk.Open(l.root, partialPath(d.Digest), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &layoutSlot{File: f, root: l.root, content: d, filled: min(info.Size(), d.Size)}, nil
}

// A layoutSlot is a file in the folder of an unfinished pack. Its length says how much has been written.
type layoutSlot struct {
	*os.File
	root    *os.Root
	content ocispec.Descriptor
	filled  int64
}

func (s *layoutSlot) Filled() int64 { return s.filled }

func (s *layoutSlot) Mark(n int64) error {
	if n == 0 {
		return s.Truncate(0)
	}
	return nil
}

func (s *layoutSlot) Keep() error {
	name := format.BlobPath(s.content.Digest)
	if err := errors.Join(s.Truncate(s.content.Size), s.Sync(), s.Close(), s.root.MkdirAll(path.Dir(name), 0o755)); err != nil {
		return err
	}
	return s.root.Rename(partialPath(s.content.Digest), name)
}

// list describes every file that is named as a blob.
func (l *Layout) list() []ocispec.Descriptor {
	names, _ := fs.Glob(l.root.FS(), ocispec.ImageBlobsDir+"/*/*") // Only a malformed pattern is an error.
	var all []ocispec.Descriptor
	for _, name := range names {
		d := digest.NewDigestFromEncoded(digest.Algorithm(path.Base(path.Dir(name))), path.Base(name))
		if d.Validate() == nil {
			size, _ := disk.Size(l.root, name) // Check finds what is wrong with such a file.
			all = append(all, ocispec.Descriptor{Digest: d, Size: size})
		}
	}
	return all
}

// Repair implements [Writable].
func (l *Layout) Repair(ctx context.Context) ([]digest.Digest, error) {
	damage, err := l.Scan(ctx, nil, io.Discard)
	if err != nil {
		return nil, err
	}
	var forgotten []digest.Digest
	for _, d := range damage {
		if err := l.root.Remove(d.File); err != nil {
			return nil, err
		}
		forgotten = append(forgotten, d.Affects...)
	}
	return forgotten, nil
}

// Seal implements [Writable].
func (l *Layout) Seal(_ context.Context, _ *format.Head, live map[digest.Digest]bool) error {
	if err := l.root.MkdirAll(ocispec.ImageBlobsDir, 0o755); err != nil {
		return err
	}
	folders, err := fs.Glob(l.root.FS(), ocispec.ImageBlobsDir+"/sha*")
	for _, folder := range append(folders, ocispec.ImageBlobsDir) {
		err = errors.Join(err, disk.SyncDir(l.root, folder))
	}
	if err != nil || live == nil {
		return err
	}
	l.unused = slices.DeleteFunc(l.list(), func(d ocispec.Descriptor) bool { return live[d.Digest] })
	return nil
}

// Sweep implements [Writable].
func (l *Layout) Sweep() error {
	var errs []error
	for _, d := range l.unused {
		errs = append(errs, l.root.Remove(format.BlobPath(d.Digest)))
	}
	return errors.Join(errs...)
}

// Close implements [Writable].
func (l *Layout) Close() error { return nil }
