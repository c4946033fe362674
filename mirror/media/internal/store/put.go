package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const (
	attempts = 3
	// markEvery is how often progress is noted; for a huge blob, a thousandth of it. A killed writer
	// fetches at most that much again.
	markEvery = 256 << 10
)

// Put stores d, continuing after the bytes that an earlier run left. It keeps nothing that does not match d.
func Put(ctx context.Context, s Writable, d ocispec.Descriptor, open mirror.Opener) error {
	slot, err := s.Begin(d)
	if err != nil {
		return err
	}
	defer slot.Close()
	offset := slot.Filled()
	for range attempts {
		if err = fill(ctx, slot, d, offset, open); err == nil {
			return slot.Keep()
		}
		if !errors.Is(err, payload.ErrCorrupt) {
			return err
		}
		offset = 0
		if err := slot.Mark(0); err != nil {
			return err
		}
	}
	return err
}

func fill(ctx context.Context, slot Slot, d ocispec.Descriptor, offset int64, open mirror.Opener) error {
	verifier := d.Digest.Verifier()
	buf := make([]byte, min(bufferSize, d.Size+1))
	// What is there is hashed again: after a power cut it may not be what was written.
	if _, err := copyContext(ctx, verifier, io.NewSectionReader(slot, 0, offset), buf); err != nil {
		return err
	}
	if offset < d.Size {
		body, err := open(ctx, offset)
		if err != nil {
			return err
		}
		defer body.Close()
		w := &slotWriter{slot: slot, size: d.Size, written: offset, marked: offset}
		_, err = copyContext(ctx, io.MultiWriter(w, verifier), body, buf)
		if markErr := slot.Mark(w.written); err != nil || markErr != nil {
			return cmp.Or(err, markErr)
		}
	}
	if !verifier.Verified() {
		return fmt.Errorf("blob %s: %w", d.Digest, payload.ErrCorrupt)
	}
	return nil
}

// A slotWriter appends to a slot, and never past its end, where another blob may lie.
type slotWriter struct {
	slot                  Slot
	size, written, marked int64
}

func (w *slotWriter) Write(p []byte) (int, error) {
	if int64(len(p)) > w.size-w.written {
		return 0, fmt.Errorf("the blob is longer than %d bytes: %w", w.size, payload.ErrCorrupt)
	}
	n, err := w.slot.WriteAt(p, w.written)
	w.written += int64(n)
	if err == nil && w.written-w.marked >= max(markEvery, w.size>>10) {
		w.marked = w.written
		err = w.slot.Mark(w.written)
	}
	return n, err
}
