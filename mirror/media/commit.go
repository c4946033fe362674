package media

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

// Packed describes media after a commit.
type Packed struct {
	// Size is the release on the media, with its lock and sources, and Omitted what a delta leaves out, in bytes.
	Size, Omitted int64
	// Volumes counts the numbered files. It is zero for a layout.
	Volumes int
	// Repaired counts the damaged manifests and blobs that [WriteOptions.Repair] found.
	Repaired int
	// SetAside are the new names of the foreign volumes that it found.
	SetAside []string
	Signed   bool
	// LostSignature is set if the earlier release was signed and this one is not.
	LostSignature bool
}

// Commit makes content the media's release, in one step that survives a power cut. All of it must have
// been copied. Only Close may follow.
func (w *Writer) Commit(ctx context.Context, content payload.Inventory, sources *payload.Sources) (*Packed, error) {
	if err := cmp.Or(w.Err(), w.since.check(content.Images)); err != nil {
		return nil, err
	}
	c := newContentIndex(content.Images)
	release, err := w.release(c, content, sources)
	if err != nil {
		return nil, err
	}
	archive, err := w.encode(release)
	if err != nil {
		return nil, err
	}
	archive = w.earlierArchiveIfEqual(archive)
	// Fail now if the receiving side could not open the archive.
	if _, err := format.DecodeRelease(archive, w.opts.Limits.FileSize); err != nil {
		return nil, err
	}
	head := &format.Head{}
	if head.Signature, err = w.signature(archive); err != nil {
		return nil, fmt.Errorf("signing the media: %w", err)
	}
	if err := w.publish(ctx, head, c, content.Images, archive); err != nil {
		return nil, w.fail(err)
	}
	usage := w.usage(c, len(archive))
	packed := &Packed{Size: usage.Size, Omitted: usage.Omitted, Repaired: w.repaired, SetAside: w.aside, Signed: head.Signature != nil}
	packed.LostSignature = !packed.Signed && w.dir.head != nil && w.dir.head.Signature != nil
	if head.Volumes != nil {
		packed.Volumes = len(head.Volumes.Files)
	}
	if err := w.writeSpare(head); err != nil {
		return packed, w.fail(err)
	}
	return packed, w.cleanUp(head)
}

// writeSpare writes the backup copy of the head. It comes after the commit, so that the copy never describes a release that
// was not committed.
func (w *Writer) writeSpare(head *format.Head) error {
	encoded, err := head.Encode()
	if err != nil {
		return err
	}
	return w.replace(format.Piece{Name: format.SpareName, Data: encoded})
}

// release gathers what goes into the archive, and makes sure that the rest is stored or left out on purpose.
func (w *Writer) release(c *contentIndex, content payload.Inventory, sources *payload.Sources) (*format.Release, error) {
	release := &format.Release{Lock: &payload.Lock{Content: content}, Sources: sources, Manifests: map[digest.Digest][]byte{}}
	var omitted []digest.Digest
	for _, d := range c.content() {
		_, isManifest := c.manifests[d.Digest]
		body, bundled := w.bundledBody(d.Digest)
		switch {
		case w.stored(d):
		case bundled:
			release.Manifests[d.Digest] = body
		case !isManifest && w.since.has(d.Digest):
			omitted = append(omitted, d.Digest)
		default:
			return nil, fmt.Errorf("the release on the media is incomplete: %w", notOnMedia(d.Digest))
		}
	}
	release.Delta = w.since.describe(omitted)
	return release, nil
}

func (w *Writer) encode(release *format.Release) ([]byte, error) {
	release.Sources = cmp.Or(release.Sources, &payload.Sources{})
	archive, err := release.Encode(w.opts.Limits.FileSize)
	if errors.Is(err, format.ErrTooLarge) {
		return nil, tooLarge(w.dir.path, w.opts.Limits.FileSize)
	}
	return archive, err
}

// earlierArchiveIfEqual returns the archive that is on the media if it has the same content as the new one. Another version
// of relmirror may have encoded it differently, and a signature is valid only for the exact bytes.
func (w *Writer) earlierArchiveIfEqual(archive []byte) []byte {
	if earlier := w.dir.release; earlier != nil {
		if again, err := earlier.Encode(w.opts.Limits.FileSize); err == nil && bytes.Equal(again, archive) {
			return w.dir.archive
		}
	}
	return archive
}

// signature signs the archive, or keeps the earlier signature if the archive is unchanged, so that a repair needs no key.
func (w *Writer) signature(archive []byte) ([]byte, error) {
	var earlier []byte
	if h := w.dir.head; h != nil && slices.Equal(h.Release, describe(format.Split(archive, w.opts.VolumeSize))) {
		earlier = h.Signature
	}
	if w.opts.Key == nil || signedBy(w.opts.Key.Public(), archive, earlier) {
		return earlier, nil
	}
	return sign(w.opts.Key, archive)
}

func describe(pieces []format.Piece) []format.File {
	var files []format.File
	for _, p := range pieces {
		files = append(files, format.Describe(p.Name, p.Data))
	}
	return files
}

// publish writes the files that describe the release, the head last.
func (w *Writer) publish(ctx context.Context, head *format.Head, c *contentIndex, images []payload.Image, archive []byte) error {
	if err := w.begin(); err != nil {
		return err
	}
	if err := w.store.Seal(ctx, head, w.live(c)); err != nil {
		return err
	}
	files := format.Split(archive, w.opts.VolumeSize)
	head.Release = describe(files)
	if head.Volumes == nil {
		layout, err := format.Layout(images, w.stored)
		if err != nil {
			return err
		}
		head.Layout, files = describe(layout), append(files, layout...)
	}
	encoded, err := head.Encode()
	if err != nil {
		return err
	}
	if head.Volumes != nil {
		files = append(files, format.Piece{Name: format.SumsName, Data: head.Sums(encoded)})
	}
	for _, f := range append(files, format.Piece{Name: format.HeadName, Data: encoded}) {
		if limit := w.opts.VolumeSize; limit != 0 && int64(len(f.Data)) > limit {
			return store.ErrVolumeTooSmall
		}
		if err := w.replace(f); err != nil {
			return err
		}
	}
	return nil
}

// replace leaves an unchanged file alone, so that tools which copy media by date skip it.
func (w *Writer) replace(f format.Piece) error {
	if old, err := disk.Read(w.dir.root, f.Name, int64(len(f.Data))); err == nil && bytes.Equal(old, f.Data) {
		return nil
	}
	return disk.Replace(w.dir.root, format.PartialName, f.Name, f.Data, 0o644)
}

// live returns the digests that pruning must keep, or nil if nothing is to be pruned.
func (w *Writer) live(c *contentIndex) map[digest.Digest]bool {
	if !w.opts.Prune {
		return nil
	}
	live := map[digest.Digest]bool{}
	for _, d := range c.content() {
		live[d.Digest] = true
	}
	return live
}

// cleanUp removes the files that the new release does not need. The folder that marks an unfinished pack goes last.
func (w *Writer) cleanUp(head *format.Head) error {
	errs := []error{w.store.Sweep(), w.store.Close()}
	for _, name := range w.dir.matching(format.ReleasePattern) {
		replaced := w.dir.head != nil && names(w.dir.head, name)
		if (replaced || w.opts.Prune) && !names(head, name) {
			errs = append(errs, w.dir.root.Remove(name))
		}
	}
	return errors.Join(append(errs, w.dir.root.RemoveAll(format.PartialName), disk.SyncDir(w.dir.root, "."))...)
}

// names reports whether file is a piece of head's release archive.
func names(head *format.Head, file string) bool {
	return slices.ContainsFunc(head.Release, func(f format.File) bool { return f.Name == file })
}
