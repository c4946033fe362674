// Package store keeps content by digest in a directory, as an OCI layout or in numbered volumes.
// Callers pass valid digests only.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/payload"
)

// bufferSize is the most that one transfer holds in memory.
const bufferSize = 256 << 10

// A Store is content to read. It is safe for concurrent use.
type Store interface {
	// Check returns what is visibly wrong with the files that hold d, without hashing them.
	Check(d ocispec.Descriptor) []Fault
	// Open returns d's bytes, unverified. Its error is a [Fault].
	Open(d ocispec.Descriptor) (Blob, error)
	// Lists reports whether the store has an entry for d, damaged or not.
	Lists(d digest.Digest) bool
	// Files names the files that hold d.
	Files(d digest.Digest) []string
	// Scan hashes the wanted content and all else that is stored. It copies what it reads to meter, perhaps concurrently.
	// That is ScanSize bytes if nothing is damaged.
	Scan(ctx context.Context, wanted []ocispec.Descriptor, meter io.Writer) ([]Damage, error)
	ScanSize(wanted []ocispec.Descriptor) int64
}

// A Blob is stored bytes, for one goroutine.
type Blob interface {
	io.ReaderAt
	io.Closer
}

// A Writable store takes content, from one process at a time.
type Writable interface {
	Store
	// Has reports whether d is stored whole.
	Has(d ocispec.Descriptor) bool
	// Needs returns how much more of the disk it takes to store d, which the store does not have.
	Needs(d ocispec.Descriptor) int64
	// Begin returns the slot for d, with any bytes that an earlier attempt wrote. One goroutine at a time may write a
	// digest.
	Begin(d ocispec.Descriptor) (Slot, error)
	// Repair hashes what is stored, drops what is damaged, and returns the digests that it dropped.
	Repair(ctx context.Context) ([]digest.Digest, error)
	// Seal syncs all content to the disk and describes it in head. If live is not nil, it leaves out all other digests.
	Seal(ctx context.Context, head *format.Head, live map[digest.Digest]bool) error
	// Sweep deletes what Seal left out, once the new head is in place.
	Sweep() error
	io.Closer
}

// A Slot is where one manifest or blob is being written.
type Slot interface {
	Blob
	io.WriterAt
	// Filled is how many of the first bytes an earlier attempt wrote.
	Filled() int64
	// Mark notes that exactly the first n bytes are written.
	Mark(n int64) error
	// Keep makes the content, now whole and verified, a part of the store.
	Keep() error
}

// ErrForeign marks a volume that belongs to other media, or has another number.
var ErrForeign = errors.New("belongs to other media, or was renamed")

var errTruncated = errors.New("is truncated")

// A Fault is what is wrong with one file.
type Fault struct {
	File string
	Err  error
}

func (f Fault) Error() string { return f.File + ": " + f.Reason() }

// Reason says what is wrong, without the file's name.
func (f Fault) Reason() string {
	if errors.Is(f.Err, fs.ErrNotExist) {
		return "is missing"
	}
	if inner, ok := errors.AsType[*fs.PathError](f.Err); ok {
		return inner.Err.Error()
	}
	return f.Err.Error()
}

// Unwrap adds the error of package payload that applies.
func (f Fault) Unwrap() []error {
	if errors.Is(f.Err, fs.ErrNotExist) {
		return []error{f.Err, payload.ErrNotFound}
	}
	return []error{f.Err, payload.ErrCorrupt}
}

// Damage is a fault, with the manifests and blobs that cannot be read because of it.
type Damage struct {
	Fault
	Affects []digest.Digest
}

// WrongSize describes a file of the wrong length, and is nil for one of the right length.
func WrongSize(have, want int64) error {
	switch {
	case have < want:
		return fmt.Errorf("%w: it has %d of %d bytes", errTruncated, have, want)
	case have > want:
		return fmt.Errorf("is too long: it has %d bytes instead of %d", have, want)
	}
	return nil
}

// copyContext copies r to w through buf until r ends or ctx does.
func copyContext(ctx context.Context, w io.Writer, r io.Reader, buf []byte) (int64, error) {
	return io.CopyBuffer(w, contextReader{ctx, r}, buf)
}

type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
