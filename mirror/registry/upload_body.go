package registry

import (
	"context"
	"hash"
	"io"
	"sync"
)

// A sourceError is a failure of what an upload reads, and none of the registry that it writes to.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// An uploadBody reads and verifies the source for one attempt at an upload. The HTTP transport may go on reading a body
// after its request has failed, so it can be closed while it is read.
type uploadBody struct {
	ctx      context.Context
	cancel   context.CancelFunc
	source   io.Closer
	throttle *throttle

	mu       sync.Mutex
	verifier verifier
	err      error
}

// openBody opens the source at the upload's offset.
func (u *upload) openBody(ctx context.Context) (*uploadBody, error) {
	state, err := cloneHash(u.hash)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	source, err := u.open(ctx, u.offset)
	if err != nil {
		cancel()
		return nil, sourceError{err}
	}
	return &uploadBody{
		ctx: ctx, cancel: cancel, source: source, throttle: u.client.up,
		verifier: verifier{source: source, blob: u.blob, hash: state, offset: u.offset},
	}, nil
}

func (f *uploadBody) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.throttle.read(f.ctx, &f.verifier, p)
	if err != nil && err != io.EOF && f.ctx.Err() == nil { //nolint:errorlint // A wrapped EOF is a failure.
		f.err = err
	}
	return n, err
}

// offset is how far the blob has been passed on.
func (f *uploadBody) offset() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.verifier.err != nil {
		return min(f.verifier.offset, f.verifier.blob.Size-1)
	}
	return f.verifier.offset
}

// checkpoint returns the state of the hash at offset.
func (f *uploadBody) checkpoint() (hash.Hash, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cloneHash(f.verifier.hash)
}

// close returns the error that the source ended in, if any.
func (f *uploadBody) close() error {
	f.cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.source.Close()
	return f.err
}

// cloneHash relies on all of the standard library's hashes being cloneable.
func cloneHash(h hash.Hash) (hash.Hash, error) { return h.(hash.Cloner).Clone() }
