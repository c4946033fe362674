package store

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/payload"
)

// Scan implements [Store]. In one pass it hashes each volume, to name the damaged file, and each extent, to name the content
// that is lost. It must not run during a write.
func (v *Volumes) Scan(ctx context.Context, wanted []ocispec.Descriptor, meter io.Writer) ([]Damage, error) {
	extents := &extentHasher{table: &v.table, queue: v.table.Ordered(), intact: map[digest.Digest]bool{}}
	found := map[string]*Damage{}
	for _, vol := range v.table.Files {
		extents.at = vol.Start
		sum, err := v.hash(ctx, vol, io.MultiWriter(extents, meter))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if visible := v.inspect(vol); visible != nil {
			err = visible
		} else if err == nil && vol.Digest != "" && sum != vol.Digest {
			err = payload.ErrCorrupt
		}
		if err != nil {
			found[vol.Name()] = &Damage{Fault: Fault{vol.Name(), err}}
		}
	}
	for _, d := range v.table.Ordered() {
		if !extents.intact[d] && d != d.Algorithm().FromBytes(nil) {
			attributeDamage(found, d, v.Files(d))
		}
	}
	var damage []Damage
	for _, d := range found {
		damage = append(damage, *d)
	}
	for _, d := range wanted {
		if e, ok := v.table.Extents[d.Digest]; !ok || e.Size != d.Size {
			damage = append(damage, Damage{unlisted(d), []digest.Digest{d.Digest}})
		}
	}
	return damage, nil
}

// ScanSize implements [Store].
func (v *Volumes) ScanSize([]ocispec.Descriptor) (size int64) {
	for _, vol := range v.table.Files {
		size += vol.Size
	}
	return size
}

// attributeDamage adds the lost content d to those of its files that are damaged. If none is, the head must be wrong.
func attributeDamage(found map[string]*Damage, d digest.Digest, files []string) {
	files = slices.DeleteFunc(files, func(name string) bool { return found[name] == nil })
	if len(files) == 0 {
		files = []string{format.HeadName}
		if found[format.HeadName] == nil {
			found[format.HeadName] = &Damage{Fault: Fault{format.HeadName, errors.New("the volumes do not hold the content that it lists")}}
		}
	}
	for _, name := range files {
		found[name].Affects = append(found[name].Affects, d)
	}
}

// hash returns the digest of a volume's file, and copies the bytes after its label to body.
func (v *Volumes) hash(ctx context.Context, vol format.Volume, body io.Writer) (digest.Digest, error) {
	f, err := disk.Open(v.root, vol.Name(), os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer f.Close()
	whole := digest.Canonical.Digester()
	if _, err := io.CopyN(whole.Hash(), f, format.LabelSize); err != nil {
		return "", err
	}
	_, err = copyContext(ctx, io.MultiWriter(whole.Hash(), body), io.LimitReader(f, vol.Size), make([]byte, bufferSize))
	return whole.Digest(), err
}

// An extentHasher takes the bytes of the volumes in order, perhaps with gaps, and notes the extents that match their
// digests.
type extentHasher struct {
	table   *format.Volumes
	queue   []digest.Digest
	at      int64
	current digest.Verifier
	intact  map[digest.Digest]bool
}

func (h *extentHasher) Write(p []byte) (int, error) {
	start, end := h.at, h.at+int64(len(p))
	h.at = end
	for len(h.queue) > 0 {
		d := h.queue[0]
		e := h.table.Extents[d]
		if e.Start >= end {
			break
		}
		if h.current == nil {
			h.current = d.Verifier()
		}
		if from, to := max(e.Start, start), min(e.End(), end); from < to {
			_, _ = h.current.Write(p[from-start : to-start]) // A hash takes everything.
		}
		if e.End() > end {
			break
		}
		h.intact[d] = h.current.Verified()
		h.queue, h.current = h.queue[1:], nil
	}
	return len(p), nil
}
