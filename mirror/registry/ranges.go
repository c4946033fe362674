package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

const (
	// rangeThreshold is the size above which a blob is read over several connections.
	rangeThreshold = 16 << 20
	// partSize and maxParts bound the memory of all downloads together, at 32 MiB.
	partSize = 2 << 20
	maxParts = 16
	// rangeWorkers is the number of connections for one blob.
	rangeWorkers = 8
	// maxRanged is how many blobs read ahead at once. More than that fill the link by themselves.
	maxRanged = 4
	// sequentialRange is the size of one request for a large blob while maxRanged others are read in parallel.
	sequentialRange = 32 << 20
)

// readAhead is the shared memory for the ranges of blobs that are fetched in parallel. It never blocks: a reader that gets
// no buffer reads from the network directly.
type readAhead struct {
	mu      sync.Mutex
	readers int
	lent    int
	free    [][]byte
}

func (a *readAhead) join() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.readers == maxRanged {
		return false
	}
	a.readers++
	return true
}

func (a *readAhead) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.readers--; a.readers == 0 {
		a.free = nil
	}
}

// borrow returns a buffer for a reader that holds some already, or nil if it has had its share.
func (a *readAhead) borrow(buffered int) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lent == maxParts || buffered >= maxParts/a.readers {
		return nil
	}
	a.lent++
	if n := len(a.free); n > 0 {
		buffer := a.free[n-1]
		a.free = a.free[:n-1]
		return buffer
	}
	return make([]byte, partSize)
}

func (a *readAhead) giveBack(buffer []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lent--
	a.free = append(a.free, buffer[:partSize])
}

// A part is a range that a worker reads into memory.
type part struct {
	offset int64
	data   []byte
	read   int
	done   chan struct{}
	err    error
}

// A rangeReader reads a blob in order, while workers fetch the ranges that come next.
type rangeReader struct {
	blob   *remoteBlob
	memory *readAhead
	ctx    context.Context
	cancel context.CancelFunc

	// The reader returns the bytes of direct if it is set, then of parts, and then of the blob from the offset unclaimed on.
	direct    *rangeDownload
	parts     []*part
	unclaimed int64

	work    chan *part // nil until the reader may read ahead
	workers sync.WaitGroup
	err     error
}

func openRanges(ctx context.Context, blob *remoteBlob, offset int64) (io.ReadCloser, error) {
	r := &rangeReader{blob: blob, memory: blob.client.readAhead, unclaimed: offset}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if err := r.openDirect(); err != nil {
		r.Close()
		return nil, err
	}
	r.schedule()
	return r, nil
}

// openDirect opens the next range for reading without a buffer. The reply also shows whether the server honours Range.
func (r *rangeReader) openDirect() error {
	if r.work == nil && r.memory.join() {
		r.work = make(chan *part, maxParts)
		for range rangeWorkers {
			r.workers.Go(r.fetchParts)
		}
	}
	length := int64(partSize)
	if r.work == nil {
		length = sequentialRange
	}
	r.direct = r.blob.rangeDownload(r.ctx, r.unclaimed, min(r.unclaimed+length, r.blob.Size))
	err := r.direct.open()
	if r.direct.whole {
		r.direct.end = r.blob.Size
	}
	r.unclaimed = r.direct.end
	return err
}

func (r *rangeReader) schedule() {
	for r.work != nil && r.unclaimed < r.blob.Size {
		buffer := r.memory.borrow(len(r.parts))
		if buffer == nil {
			return
		}
		p := &part{offset: r.unclaimed, data: buffer[:min(partSize, r.blob.Size-r.unclaimed)], done: make(chan struct{})}
		r.unclaimed += int64(len(p.data))
		r.parts = append(r.parts, p)
		r.work <- p
	}
}

func (r *rangeReader) fetchParts() {
	for p := range r.work {
		s := r.blob.rangeDownload(r.ctx, p.offset, p.offset+int64(len(p.data)))
		_, p.err = io.ReadFull(s, p.data)
		s.Close()
		close(p.done)
	}
}

func (r *rangeReader) Read(p []byte) (n int, err error) {
	for n == 0 && r.err == nil && len(p) > 0 {
		switch {
		case r.direct != nil:
			if n, r.err = r.direct.Read(p); errors.Is(r.err, io.EOF) {
				r.direct, r.err = nil, nil
				r.schedule()
			}
		case len(r.parts) > 0:
			n, r.err = r.readPart(p)
		case r.unclaimed < r.blob.Size:
			if r.err = r.openDirect(); r.err == nil {
				r.schedule()
			}
		default:
			r.err = io.EOF
		}
	}
	return n, r.err
}

func (r *rangeReader) readPart(p []byte) (int, error) {
	next := r.parts[0]
	if <-next.done; next.err != nil {
		return 0, next.err
	}
	n := copy(p, next.data[next.read:])
	if next.read += n; next.read == len(next.data) {
		r.parts = r.parts[1:]
		r.memory.giveBack(next.data)
		r.schedule()
	}
	return n, nil
}

func (r *rangeReader) Close() error {
	r.cancel()
	if r.direct != nil {
		r.direct.Close()
	}
	if r.work != nil {
		close(r.work)
		r.workers.Wait()
		for _, p := range r.parts {
			r.memory.giveBack(p.data)
		}
		r.memory.leave()
	}
	r.direct, r.parts, r.work, r.err = nil, nil, nil, http.ErrBodyReadAfterClose
	return nil
}
