package media

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/payload"
)

// Usage is what a release takes on media, in bytes.
type Usage struct {
	// Size is the release on the media, with its lock and sources.
	Size int64
	// Omitted is what a delta leaves out.
	Omitted int64
	// Needed is how much more of the disk it takes than is in use now.
	Needed int64
}

// Free returns the free space of the media's disk. It wraps [errors.ErrUnsupported] where that is not known.
func (w *Writer) Free() (int64, error) {
	dir, err := filepath.Abs(w.dir.path)
	if err != nil {
		return 0, err
	}
	for {
		// In a dry run the directory may not exist.
		free, err := disk.Free(dir)
		if !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return free, err
		}
		dir = filepath.Dir(dir)
	}
}

// Measure returns what resolved images and their sources will take. Beside the figures it returns
// [ErrNoSpace] if that is more than is free, or the error that Commit would give for the sources or the base.
func (w *Writer) Measure(images []payload.Image, sources *payload.Sources) (Usage, error) {
	if err := w.since.check(images); err != nil {
		return Usage{}, err
	}
	archive, err := w.encode(&format.Release{Lock: &payload.Lock{Content: payload.Inventory{Images: images}}, Sources: sources})
	if err != nil {
		return Usage{}, err
	}
	usage := w.usage(newContentIndex(images), len(archive))
	// Room for the index or the list of volumes, and for their folders.
	const fixed, perImage = 32 << 10, 1 << 10
	usage.Needed += fixed + perImage*int64(len(images))
	if free, err := w.Free(); err == nil && usage.Needed > free {
		err := fmt.Errorf("%w: the release needs %s more, and %s is free", ErrNoSpace, humanize.Bytes(uint64(usage.Needed)), humanize.Bytes(uint64(free)))
		return usage, problem(w.dir.path, payload.Failure, codeNoSpace, err, spaceHint)
	}
	return usage, nil
}

func (w *Writer) usage(c *contentIndex, archive int) Usage {
	usage := Usage{Size: int64(archive), Needed: int64(archive)}
	for _, d := range c.content() {
		switch {
		case w.stored(d):
			usage.Size += d.Size
		case w.since.has(d.Digest):
			// A manifest is not left out: it goes into the release archive.
			usage.Omitted += c.blobs[d.Digest].Size
		case w.store == nil:
			usage.Size, usage.Needed = usage.Size+d.Size, usage.Needed+d.Size
		default:
			usage.Size, usage.Needed = usage.Size+d.Size, usage.Needed+w.store.Needs(d)
		}
	}
	return usage
}
