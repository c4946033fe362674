package media

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

// A directory is the media in one folder. Its fields are set as far as reading it succeeded.
type directory struct {
	path string
	root *os.Root
	// encoded is the head (relmirror.json) as it is stored, and archive the release archive.
	encoded, archive []byte
	head             *format.Head
	release          *format.Release
	store            store.Store
	// badHead says what is wrong with the head, if its spare copy had to be read instead.
	badHead *payload.Problem
}

func openDirectory(path string) (*directory, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err
		}
		return nil, unusable(path, fmt.Errorf("%w: %w", ErrNotMedia, err), "give the directory that relmirror pack wrote")
	}
	return &directory{path: path, root: root}, nil
}

// Exists reports whether a pack has written to dir, whether or not it finished and the media is sound.
func Exists(dir string) bool {
	d, err := openDirectory(dir)
	if err != nil {
		return false
	}
	defer d.root.Close()
	// A file with the head's name may just be a configuration file, so it does not count alone.
	return d.unfinished() || disk.Exists(d.root, format.SpareName) ||
		(disk.Exists(d.root, format.HeadName) && len(d.matching(format.ReleasePattern)) > 0)
}

func (d *directory) unfinished() bool { return disk.Exists(d.root, format.PartialName) }

func (d *directory) matching(pattern string) []string {
	names, _ := fs.Glob(d.root.FS(), pattern) // Only a malformed pattern is an error.
	return names
}

func (d *directory) fault(file string, err error) error {
	return faultProblem(d.path, store.Fault{File: file, Err: err})
}

// read reads the head and the release archive that it names. If that fails and the spare copy of the head works, it uses the
// spare and sets badHead.
func (d *directory) read(limit int64) error {
	err := d.readFrom(format.HeadName, limit)
	if !IsDamage(err) && !errors.Is(err, ErrUnfinished) {
		return err
	}
	spare := &directory{path: d.path, root: d.root}
	spareErr := spare.readFrom(format.SpareName, limit)
	if spare.head == nil || (d.head != nil && (spareErr != nil || d.unfinished())) {
		return err
	}
	cause := fs.ErrNotExist
	if d.head != nil {
		cause = fmt.Errorf("belongs to other media, or to a later release whose file %s is missing or incomplete", d.head.Release[0].Name)
	} else if fault, ok := errors.AsType[store.Fault](err); ok {
		cause = fault.Err
	}
	bad := faultProblem(d.path, store.Fault{File: format.HeadName, Err: cause})
	bad.Hint = "copy the media's files again; or, to use the release that is already here, run: cp " +
		payload.ShellQuote(filepath.Join(d.path, format.SpareName)) + " " + payload.ShellQuote(filepath.Join(d.path, format.HeadName))
	*d = *spare
	d.badHead = &bad
	return spareErr
}

func (d *directory) readFrom(head string, limit int64) error {
	if err := d.readHead(head); err != nil {
		return err
	}
	return d.readArchive(limit)
}

func (d *directory) readHead(name string) (err error) {
	d.encoded, err = disk.Read(d.root, name, format.MaxHeadSize)
	absent := errors.Is(err, fs.ErrNotExist)
	switch {
	case absent && d.unfinished():
		return problem(d.path, payload.Finding, codeUnfinished, ErrUnfinished, "run the same pack command again; it continues where it stopped")
	case absent && len(d.matching(format.ReleasePattern)) == 0 && len(d.matching(format.VolumePattern)) == 0:
		return unusable(d.path, fmt.Errorf("%w: it has no %s", ErrNotMedia, format.HeadName), "give the directory that relmirror pack wrote")
	case err != nil:
		return d.fault(name, err)
	}
	switch d.head, err = format.DecodeHead(d.encoded); {
	case errors.Is(err, payload.ErrNewerFormat):
		return unusable(d.path, err, "")
	case err != nil:
		return d.fault(name, fmt.Errorf("is damaged: %w", err))
	case d.head.Volumes != nil:
		d.store = store.NewVolumes(d.root, *d.head.Volumes)
	default:
		d.store = store.NewLayout(d.root)
	}
	return nil
}

// readFile returns a small file that the head describes.
func (d *directory) readFile(f format.File) ([]byte, error) {
	size, err := disk.Size(d.root, f.Name)
	if err == nil {
		err = store.WrongSize(size, f.Size)
	}
	if err != nil {
		return nil, err
	}
	data, err := disk.Read(d.root, f.Name, f.Size)
	if err == nil && f.Digest.Algorithm().FromBytes(data) != f.Digest {
		err = payload.ErrCorrupt
	}
	return data, err
}

func (d *directory) readArchive(limit int64) error {
	var archive []byte
	for _, f := range d.head.Release {
		if f.Size > limit-int64(len(archive)) {
			return tooLarge(d.path, limit)
		}
		piece, err := d.readFile(f)
		if err != nil {
			p := faultProblem(d.path, store.Fault{File: f.Name, Err: err})
			p.Message += "; it holds the lock, so every image is affected"
			p.Hint = "copy the file again from a good copy of the media, or run the original pack command again, with the same sources, and add --repair"
			return p
		}
		archive = append(archive, piece...)
	}
	d.archive = archive
	return nil
}

func (d *directory) decodeArchive(limit int64) (err error) {
	switch d.release, err = format.DecodeRelease(d.archive, limit); {
	case errors.Is(err, format.ErrTooLarge):
		return tooLarge(d.path, limit)
	case err != nil:
		return unusable(d.path, err, "")
	}
	return nil
}

func tooLarge(dir string, limit int64) error {
	return problem(dir, payload.BadInput, payload.CodeLimit, fmt.Errorf("%w of %d bytes", format.ErrTooLarge, limit), "raise --max-file-size")
}
