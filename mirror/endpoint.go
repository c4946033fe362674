package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// giveUpAfter is how many calls in a row must find a host unreachable, with no other call getting through
// meanwhile, before the rest fail without trying. A registry client cannot judge that from single requests:
// a registry whose disk is full opens every upload, and then fails it.
const giveUpAfter = 4

// An endpoint is a store as a run uses it. It bounds the small requests to each host, gives up on a
// host that is down, and marks every error with its side.
type endpoint struct {
	store Source
	side  side
	// lookups is the number of small requests that one host gets at once.
	lookups int
	hosts   work.Memo[string, *host]
}

type host struct {
	slots chan struct{}

	mu sync.Mutex
	// answers counts the calls that got through, and failures the unreachable ones since the last of those.
	answers, failures int
	down              error
}

func newEndpoint(store Source, s side, jobs int) *endpoint {
	return &endpoint{store: store, side: s, lookups: jobs * lookupsPerJob}
}

func (e *endpoint) host(repo payload.Repo) *host {
	h, _ := e.hosts.Do(repo.Host, func() (*host, error) { return &host{slots: make(chan struct{}, e.lookups)}, nil })
	return h
}

// call runs fn, which asks the store about repo, unless ctx has ended or the host is down.
func (e *endpoint) call(ctx context.Context, repo payload.Repo, fn func() error) error {
	h := e.host(repo)
	h.mu.Lock()
	answers, down := h.answers, h.down
	h.mu.Unlock()
	if err := cmp.Or(ctx.Err(), down); err != nil {
		return err
	}
	err := e.blame(repo, fn())
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !errors.Is(err, payload.ErrUnreachable):
		h.answers, h.failures, h.down = h.answers+1, 0, nil
	case h.answers == answers && blames(err, e.side):
		if h.failures++; h.failures >= giveUpAfter {
			h.down = err
		}
	}
	return err
}

// smallCall is call for a small request, which waits for a free slot of its host.
func (e *endpoint) smallCall(ctx context.Context, repo payload.Repo, fn func() error) error {
	slots := e.host(repo).slots
	slots <- struct{}{}
	defer func() { <-slots }()
	return e.call(ctx, repo, fn)
}

// lookup is smallCall for a function with a result.
func lookup[T any](ctx context.Context, e *endpoint, repo payload.Repo, fn func() (T, error)) (result T, err error) {
	err = e.smallCall(ctx, repo, func() (err error) {
		result, err = fn()
		return err
	})
	return result, err
}

// blame marks err as this side's, unless it has a side: a call to the destination can fail because the source did.
func (e *endpoint) blame(repo payload.Repo, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*storeError](err); ok {
		return inner
	}
	return &storeError{side: e.side, host: locate(e.store, repo).Host, err: err}
}

func (e *endpoint) prepare(ctx context.Context, repos []payload.Repo, write bool) {
	repos = lists.Filter(repos, func(repo payload.Repo) bool { return repo.Host != payload.LocalHost })
	if p, ok := e.store.(Preparer); ok && len(repos) > 0 {
		p.Prepare(ctx, repos, write)
	}
}

func (e *endpoint) head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	return lookup(ctx, e, ref.Repo, func() (ocispec.Descriptor, error) {
		d, err := e.store.Head(ctx, ref)
		if err := cmp.Or(err, d.Digest.Validate()); err != nil {
			return ocispec.Descriptor{}, err
		}
		return d, nil
	})
}

func (e *endpoint) manifest(ctx context.Context, ref payload.Ref) (d ocispec.Descriptor, body []byte, err error) {
	err = e.smallCall(ctx, ref.Repo, func() error {
		d, body, err = e.store.Manifest(ctx, ref)
		return err
	})
	return d, body, err
}

func (e *endpoint) tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	return lookup(ctx, e, repo, func() ([]string, error) { return e.store.Tags(ctx, repo) })
}

func (e *endpoint) referrers(ctx context.Context, repo payload.Repo, subject digest.Digest) ([]digest.Digest, error) {
	return lookup(ctx, e, repo, func() (digests []digest.Digest, err error) {
		listed, err := e.store.Referrers(ctx, repo, subject)
		for _, d := range listed {
			err = errors.Join(err, d.Digest.Validate())
			digests = append(digests, d.Digest)
		}
		return digests, err
	})
}

// readBlob returns the verified bytes of a blob that the caller knows to be small.
func (e *endpoint) readBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) ([]byte, error) {
	return lookup(ctx, e, repo, func() ([]byte, error) {
		return manifest.ReadBlob(ctx, e.store, repo, d)
	})
}

func (e *endpoint) openBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (body io.ReadCloser, err error) {
	err = e.call(ctx, repo, func() error {
		body, err = e.store.BlobFrom(ctx, repo, d, offset)
		return err
	})
	return body, err
}
