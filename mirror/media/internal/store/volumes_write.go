package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
)

// ErrVolumeTooSmall says that the list of volumes and their content would itself exceed the volume size.
var ErrVolumeTooSmall = errors.New("the volume size is too small for so much content: give a larger --volume-size")

// A VolumeWriter adds content to volumes. Each blob gets its extent before its first byte arrives, so many can be written at
// once. New content goes to new volumes: a sealed one changes only to be repaired.
type VolumeWriter struct {
	*Volumes
	journal *os.File
	pending map[digest.Digest]pending
	// dirty holds the numbers of the volumes that need a new checksum.
	dirty  map[int]bool
	unused []format.Volume
	// orphans are the unused volumes of an earlier pack, which may have been killed before it deleted them.
	orphans []format.Volume
}

// NewVolumeWriter continues the sealed volumes of table, and those of an unfinished pack. It writes nothing yet.
func NewVolumeWriter(root *os.Root, table format.Volumes) (*VolumeWriter, error) {
	table.Files, table.Extents = slices.Clone(table.Files), maps.Clone(table.Extents)
	w := &VolumeWriter{Volumes: NewVolumes(root, table), pending: map[digest.Digest]pending{}, dirty: map[int]bool{}}
	if err := readJournal(root, w.applyJournalEntry); err != nil {
		return nil, err
	}
	for _, vol := range w.table.Files {
		if vol.FileSize() > table.Limit {
			return nil, fmt.Errorf("%s is already larger than %d bytes", vol.Name(), table.Limit)
		}
	}
	return w, nil
}

// Faults returns what is visibly wrong with the volumes that the writer would otherwise rely on.
func (w *VolumeWriter) Faults() []Fault {
	var faults []Fault
	for _, vol := range w.table.Files {
		if err := w.inspect(vol); err != nil && (!w.dirty[vol.Number] || errors.Is(err, ErrForeign)) {
			faults = append(faults, Fault{vol.Name(), err})
		}
	}
	return faults
}

func (w *VolumeWriter) last() format.Volume {
	if len(w.table.Files) == 0 {
		return format.Volume{}
	}
	return w.table.Files[len(w.table.Files)-1]
}

// markPending makes content count as not yet written, and keeps its extent for it.
func (w *VolumeWriter) markPending(d digest.Digest, p pending) {
	delete(w.table.Extents, d)
	w.pending[d] = p
	for _, vol := range w.table.Spanning(p.Extent) {
		w.dirty[vol.Number] = true
	}
}

// Has implements [Writable].
func (w *VolumeWriter) Has(d ocispec.Descriptor) bool {
	e, _, ok := w.locate(d.Digest)
	return ok && e.Size == d.Size
}

// Needs implements [Writable].
func (w *VolumeWriter) Needs(d ocispec.Descriptor) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return max(d.Size-w.pending[d.Digest].Filled, 0)
}

// Begin implements [Writable].
func (w *VolumeWriter) Begin(d ocispec.Descriptor) (Slot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, ok := w.pending[d.Digest]
	if !ok || p.Size != d.Size {
		p = pending{Extent: format.Extent{Start: w.last().End(), Size: d.Size}}
		if err := w.extend(d.Size); err != nil {
			return nil, err
		}
		if err := w.appendJournal(entry{Content: d.Digest, pending: p}); err != nil {
			return nil, err
		}
		w.markPending(d.Digest, p)
	}
	spanned := slices.Clone(w.table.Spanning(p.Extent))
	for _, vol := range spanned {
		if err := w.label(vol, nil); err != nil {
			return nil, err
		}
	}
	return &volumeSlot{span: span{root: w.root, extent: p.Extent, volumes: spanned, flag: os.O_RDWR}, writer: w, content: d.Digest, filled: p.Filled}, nil
}

// extend makes room for size more bytes, with new volumes if need be.
func (w *VolumeWriter) extend(size int64) error {
	// Upper bounds for the head's fixed part, and for its entries.
	const fixed, perVolume, perExtent = 4000, 200, 130
	capacity := w.table.Limit - format.LabelSize
	volumes, extents := int64(len(w.table.Files))+size/capacity+1, int64(len(w.table.Extents)+len(w.pending))
	if fixed+volumes*perVolume+extents*perExtent > min(w.table.Limit, format.MaxHeadSize) {
		return ErrVolumeTooSmall
	}
	if err := w.removeOrphans(); err != nil {
		return err
	}
	for size > 0 {
		vol := w.last()
		fresh := vol.Number == 0 || vol.Digest != "" || vol.Size >= capacity
		if fresh {
			vol = format.Volume{Number: vol.Number + 1, ID: rand.Text()[:26], Extent: format.Extent{Start: vol.End()}}
			if disk.Exists(w.root, vol.Name()) {
				return fmt.Errorf("%s %w", vol.Name(), ErrForeign)
			}
		}
		taken := min(size, capacity-vol.Size)
		vol.Size, size = vol.Size+taken, size-taken
		if err := w.appendJournal(entry{Volume: &vol}); err != nil {
			return err
		}
		if !fresh {
			w.table.Files[len(w.table.Files)-1] = vol
			continue
		}
		w.table.Files, w.dirty[vol.Number] = append(w.table.Files, vol), true
		// A volume that the journal does not know would later be taken for a foreign one.
		if err := w.journal.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// label creates a volume's file if need be and writes its label. Then it calls finish, unless that is nil.
func (w *VolumeWriter) label(vol format.Volume, finish func(*os.File) error) error {
	f, err := disk.Open(w.root, vol.Name(), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(vol.Label(), 0); err == nil && finish != nil {
		err = finish(f)
	}
	return errors.Join(err, f.Close())
}

type volumeSlot struct {
	span
	writer  *VolumeWriter
	content digest.Digest
	filled  int64
}

func (s *volumeSlot) Filled() int64 { return s.filled }

func (s *volumeSlot) Mark(n int64) error {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	p := pending{Extent: s.extent, Filled: n}
	s.writer.pending[s.content] = p
	return s.writer.appendJournal(entry{Content: s.content, pending: p})
}

// flushAbove is the size from which a blob is flushed once whole, so that the disk works while the
// link does, and little is left for the seal.
const flushAbove = 1 << 20

func (s *volumeSlot) Keep() error {
	if s.file != nil && s.extent.Size >= flushAbove {
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	if err := s.Close(); err != nil {
		return err
	}
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	delete(s.writer.pending, s.content)
	s.writer.table.Extents[s.content] = s.extent
	return nil
}

// Repair implements [Writable]. Damaged content keeps its extent, so a repaired volume has its old checksum again.
func (w *VolumeWriter) Repair(ctx context.Context) ([]digest.Digest, error) {
	damage, err := w.Scan(ctx, nil, io.Discard)
	if err != nil {
		return nil, err
	}
	var forgotten []digest.Digest
	for _, vol := range w.table.Files {
		if slices.ContainsFunc(damage, func(d Damage) bool { return d.File == vol.Name() }) {
			w.dirty[vol.Number] = true
		}
	}
	for _, found := range damage {
		for _, d := range found.Affects {
			if e, ok := w.table.Extents[d]; ok {
				forgotten = append(forgotten, d)
				w.markPending(d, pending{Extent: e})
				err = errors.Join(err, w.appendJournal(entry{Content: d, pending: w.pending[d]}))
			}
		}
	}
	return forgotten, err
}

// Seal implements [Writable].
func (w *VolumeWriter) Seal(ctx context.Context, head *format.Head, live map[digest.Digest]bool) error {
	if live != nil {
		maps.DeleteFunc(w.table.Extents, func(d digest.Digest, _ format.Extent) bool { return !live[d] })
	}
	used := map[int]bool{}
	for _, e := range w.table.Extents {
		for _, vol := range w.table.Spanning(e) {
			used[vol.Number] = true
		}
	}
	head.Volumes = &format.Volumes{Limit: w.table.Limit, Extents: w.table.Extents}
	for _, vol := range w.table.Files {
		if !used[vol.Number] {
			w.unused = append(w.unused, vol)
			if err := w.appendJournal(entry{Dead: &vol}); err != nil {
				return err
			}
			continue
		}
		head.Volumes.Files = append(head.Volumes.Files, vol)
	}
	var group errgroup.Group
	group.SetLimit(concurrentScans)
	for i := range head.Volumes.Files {
		if vol := &head.Volumes.Files[i]; w.dirty[vol.Number] {
			group.Go(func() error { return w.seal(ctx, vol) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return disk.SyncDir(w.root, ".")
}

// seal makes a volume durable, and gives it its checksum.
func (w *VolumeWriter) seal(ctx context.Context, vol *format.Volume) error {
	err := w.label(*vol, func(f *os.File) error { return errors.Join(f.Truncate(vol.FileSize()), f.Sync()) })
	if err == nil {
		vol.Digest, err = w.hash(ctx, *vol, io.Discard)
	}
	return err
}

// Sweep implements [Writable].
func (w *VolumeWriter) Sweep() error {
	errs := []error{w.removeOrphans()}
	for _, vol := range w.unused {
		if disk.Exists(w.root, vol.Name()) {
			errs = append(errs, w.root.Remove(vol.Name()))
		}
	}
	return errors.Join(errs...)
}

// removeOrphans deletes the orphans that the head does not list, unless another volume has taken the file's name.
func (w *VolumeWriter) removeOrphans() error {
	var errs []error
	for _, vol := range w.orphans {
		listed := slices.ContainsFunc(w.table.Files, func(other format.Volume) bool { return other.Number == vol.Number })
		if !listed && disk.Exists(w.root, vol.Name()) && !errors.Is(w.inspect(vol), ErrForeign) {
			errs = append(errs, w.root.Remove(vol.Name()))
		}
	}
	w.orphans = nil
	return errors.Join(errs...)
}

// Close implements [Writable].
func (w *VolumeWriter) Close() error {
	journal := w.journal
	if w.journal = nil; journal == nil {
		return nil
	}
	return journal.Close()
}
