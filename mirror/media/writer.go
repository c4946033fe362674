package media

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

// WriteOptions are the choices of [Create]. The zero value writes a whole, unsigned OCI layout.
type WriteOptions struct {
	// VolumeSize, if set, stores content in numbered files, and no file is larger. Media that is in
	// volumes already keeps its size by default.
	VolumeSize int64
	// Since is what to leave out.
	Since Base
	// Key signs the lock and the sources.
	Key crypto.Signer
	// Repair hashes what the media holds, and treats what is damaged as absent. A foreign volume is renamed.
	// Without Since, a delta stays the delta that it was.
	Repair bool
	// Prune deletes, after the commit, what only earlier releases needed: their archives, and their blobs or the volumes that hold nothing else.
	Prune bool
	// DryRun opens the directory only to measure it. Nothing is created, and every write fails.
	DryRun bool
	// Limits.FileSize bounds the lock and sources together.
	Limits payload.Limits
}

// A Writer adds a release to media. As a [mirror.Destination] it ignores repositories and tags, and
// stores each digest once. Readers see the earlier release, or none, until [Writer.Commit].
// It is safe for concurrent use, except for Commit and Close.
type Writer struct {
	dir  *directory
	opts WriteOptions
	// store is nil in a dry run for a directory that does not exist.
	store   store.Writable
	since   *baseIndex
	earlier *contentIndex
	unlock  func()
	created bool
	// begin marks the directory as unfinished, before the first write.
	begin    func() error
	repaired int
	// aside are the new names of foreign volumes.
	aside []string

	// writing lets one goroutine at a time write a digest.
	writing work.Locks[digest.Digest]

	mu sync.Mutex
	// bundled are the manifests that go into the release archive.
	bundled map[digest.Digest][]byte
	// fatal is the error that has stopped all writing.
	fatal error
}

// Create opens dir for writing, and makes it if need be. What earlier packs left there, finished or
// not, is used again. Files that are not the media's stay as they are.
func Create(ctx context.Context, dir string, opts WriteOptions) (_ *Writer, err error) {
	if opts.VolumeSize != 0 && opts.VolumeSize < format.MinVolumeSize {
		return nil, unusable("--volume-size", fmt.Errorf("%d bytes is too small", opts.VolumeSize), "give at least 16kB; 4GB fits FAT32")
	}
	opts.Limits = opts.Limits.OrDefault()
	w := &Writer{
		dir: &directory{path: dir}, opts: opts, since: newBaseIndex(opts.Since), earlier: newContentIndex(nil),
		bundled: map[digest.Digest][]byte{},
	}
	w.begin = sync.OnceValue(w.markUnfinished)
	defer func() {
		if err != nil {
			_ = w.Close()
		}
	}()
	if err := w.acquire(); err != nil {
		return nil, err
	}
	if w.dir.root == nil {
		return w, nil
	}
	if err := w.readEarlier(); err != nil {
		return nil, err
	}
	if err := w.openStore(); err != nil {
		return nil, err
	}
	if opts.Repair && !opts.DryRun {
		if err := w.repair(ctx); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (w *Writer) acquire() (err error) {
	path := w.dir.path
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if w.opts.DryRun {
			return nil
		}
		if err := os.MkdirAll(path, 0o755); err != nil {
			return problem(path, payload.BadInput, codeUnwritable, err, "")
		}
		w.created = true
	}
	if w.dir.root, err = os.OpenRoot(path); err != nil {
		return problem(path, payload.BadInput, codeUnwritable, err, "")
	}
	if w.opts.DryRun {
		return nil
	}
	switch w.unlock, err = disk.Lock(w.dir.root, format.BusyName); {
	case errors.Is(err, disk.ErrLocked):
		w.created = false
		return problem(path, payload.Failure, codeBusy, ErrBusy, "wait for it to end, or pack into another directory")
	case err != nil:
		return w.fail(problem(path, payload.BadInput, codeUnwritable, fmt.Errorf("cannot write there: %w", err), ""))
	}
	return nil
}

// readEarlier reads the release that the directory holds, if it holds one.
func (w *Writer) readEarlier() error {
	d, limit := w.dir, w.opts.Limits.FileSize
	err := d.read(limit)
	if err == nil {
		err = d.decodeArchive(limit)
	}
	switch {
	case errors.Is(err, ErrNotMedia):
		return w.refuseOthersFiles()
	case errors.Is(err, ErrUnfinished), IsDamage(err) && w.opts.Repair:
		return nil
	case err != nil:
		return err
	case d.badHead != nil && !w.opts.Repair:
		return *d.badHead
	}
	w.earlier = newContentIndex(d.release.Lock.Content.Images)
	if w.opts.Repair && len(w.since.Locks) == 0 && w.since.Missing == nil {
		w.since.repairing = d.release
	}
	for manifest, body := range d.release.Manifests {
		if w.since.has(manifest) {
			w.bundled[manifest] = body
		}
	}
	return nil
}

func (w *Writer) refuseOthersFiles() error {
	name := ocispec.ImageIndexFile
	if w.opts.VolumeSize != 0 {
		name = format.SumsName
	}
	if disk.Exists(w.dir.root, name) {
		return unusable(w.dir.path, fmt.Errorf("%w, and packing would replace its %s", ErrNotMedia, name), "give --media a new or empty directory")
	}
	return nil
}

func (w *Writer) openStore() error {
	d := w.dir
	limit, err := store.UnfinishedLimit(d.root)
	if err != nil {
		return unusable(d.path, err, "")
	}
	var table format.Volumes
	switch {
	case d.head != nil && d.head.Volumes != nil:
		table = *d.head.Volumes
	case d.head != nil || (limit == 0 && disk.Exists(d.root, ocispec.ImageBlobsDir)):
		if w.opts.VolumeSize != 0 {
			return unusable(d.path, errors.New("was packed without --volume-size, as an OCI layout, and cannot be converted to volumes"), "leave out --volume-size, or pack into an empty directory")
		}
	case limit == 0 && len(d.matching(format.VolumePattern)) > 0:
		return unusable(d.path, fmt.Errorf("holds volumes, which cannot be read without their %s or its spare copy", format.HeadName),
			"copy that file again from a good copy of the media, or pack into an empty directory")
	}
	if table.Limit = cmp.Or(w.opts.VolumeSize, limit, table.Limit); table.Limit == 0 {
		w.store = store.NewLayout(d.root)
		return nil
	}
	w.opts.VolumeSize = table.Limit
	return w.openVolumes(table)
}

func (w *Writer) openVolumes(table format.Volumes) error {
	volumes, err := store.NewVolumeWriter(w.dir.root, table)
	if err != nil {
		return unusable(w.dir.path, err, "keep the earlier --volume-size, or pack into an empty directory")
	}
	w.store = volumes
	var problems payload.Problems
	for _, f := range volumes.Faults() {
		switch {
		case !w.opts.Repair || w.opts.DryRun:
			problems = append(problems, faultProblem(w.dir.path, f))
		case errors.Is(f, store.ErrForeign):
			if err := w.setAside(f.File); err != nil {
				return err
			}
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

// setAside renames a foreign volume, which other media may need.
func (w *Writer) setAside(name string) error {
	aside := name + ".foreign"
	for disk.Exists(w.dir.root, aside) {
		aside += ".foreign"
	}
	w.aside = append(w.aside, aside)
	return w.dir.root.Rename(name, aside)
}

func (w *Writer) repair(ctx context.Context) error {
	if err := w.begin(); err != nil {
		return w.fail(err)
	}
	forgotten, err := w.store.Repair(ctx)
	w.repaired = len(forgotten)
	return w.fail(err)
}

func (w *Writer) markUnfinished() error {
	if w.opts.DryRun {
		return fmt.Errorf("a dry run writes nothing: %w", fs.ErrPermission)
	}
	if err := w.dir.root.MkdirAll(format.PartialName, 0o755); err != nil {
		return err
	}
	return disk.SyncDir(w.dir.root, ".")
}

// Earlier returns the lock of the release that the media held when it was opened, or nil.
func (w *Writer) Earlier() *payload.Lock {
	if w.dir.release == nil {
		return nil
	}
	return w.dir.release.Lock
}

// Close lets others write. Without a commit, what was written stays for the next pack to continue.
func (w *Writer) Close() error {
	var err error
	if w.store != nil {
		err = w.store.Close()
	}
	if w.unlock != nil {
		w.unlock()
		w.unlock = nil
	}
	if w.dir.root != nil {
		err = errors.Join(err, w.dir.root.Close())
	}
	if w.created {
		_ = os.Remove(w.dir.path) // Only an empty directory goes.
		w.created = false
	}
	return err
}
