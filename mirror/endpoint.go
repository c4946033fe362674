package mirror

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// giveUpAfter is how many calls in a row must find a host unreachable, with no answer from it to any
// call meanwhile, before the rest fail without trying.
const giveUpAfter = 4

// An endpoint is a store as a run uses it. It bounds the small requests to each host, gives up on a
// host that is dead, and marks every error with its side.
type endpoint struct {
	store   Source
	side    side
	lookups int

	mu    sync.Mutex
	hosts map[string]*host
}

type host struct {
	slots chan struct{}
	// answers counts the calls that reached the host, and silences those since the last that did not.
	answers, silences int
	dead              error
}

func newEndpoint(store Source, s side, jobs int) *endpoint {
	return &endpoint{store: store, side: s, lookups: jobs * lookupsPerJob, hosts: map[string]*host{}}
}

func (e *endpoint) host(repo payload.Repo) *host {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.hosts[repo.Host] == nil {
		e.hosts[repo.Host] = &host{slots: make(chan struct{}, e.lookups)}
	}
	return e.hosts[repo.Host]
}

// lookup is call for a small request.
func (e *endpoint) lookup(ctx context.Context, repo payload.Repo, fn func() error) error {
	slots := e.host(repo).slots
	slots <- struct{}{}
	defer func() { <-slots }()
	return e.call(ctx, repo, fn)
}

func (e *endpoint) call(ctx context.Context, repo payload.Repo, fn func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	h := e.host(repo)
	e.mu.Lock()
	answers, dead := h.answers, h.dead
	e.mu.Unlock()
	if dead != nil {
		return dead
	}
	err := e.blame(repo, fn())
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case !errors.Is(err, payload.ErrUnreachable):
		h.answers++
		h.silences, h.dead = 0, nil
	case h.answers == answers && blames(err, e.side):
		if h.silences++; h.silences >= giveUpAfter {
			h.dead = err
		}
	}
	return err
}

// blame keeps the side of an error that has one: a destination's call can fail because the source did.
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
	if p, ok := e.store.(Preparer); ok && len(repos) > 0 {
		p.Prepare(ctx, repos, write)
	}
}

func (e *endpoint) head(ctx context.Context, ref payload.Ref) (d ocispec.Descriptor, err error) {
	err = e.lookup(ctx, ref.Repo, func() error {
		if d, err = e.store.Head(ctx, ref); err != nil {
			return err
		}
		return d.Digest.Validate()
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return d, nil
}

func (e *endpoint) manifest(ctx context.Context, ref payload.Ref) (d ocispec.Descriptor, body []byte, err error) {
	err = e.lookup(ctx, ref.Repo, func() error {
		d, body, err = e.store.Manifest(ctx, ref)
		return err
	})
	return d, body, err
}

func (e *endpoint) tags(ctx context.Context, repo payload.Repo) (tags []string, err error) {
	err = e.lookup(ctx, repo, func() error {
		tags, err = e.store.Tags(ctx, repo)
		return err
	})
	return tags, err
}

func (e *endpoint) referrers(ctx context.Context, repo payload.Repo, subject digest.Digest) (digests []digest.Digest, err error) {
	err = e.lookup(ctx, repo, func() error {
		listed, err := e.store.Referrers(ctx, repo, subject)
		for _, d := range listed {
			err = errors.Join(err, d.Digest.Validate())
			digests = append(digests, d.Digest)
		}
		return err
	})
	return digests, err
}

// readBlob returns the verified bytes of a blob that the caller knows to be small.
func (e *endpoint) readBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (data []byte, err error) {
	err = e.lookup(ctx, repo, func() error {
		body, err := e.store.Blob(ctx, repo, d)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(body)
		return err
	})
	return data, err
}

func (e *endpoint) openBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (body io.ReadCloser, err error) {
	err = e.call(ctx, repo, func() error {
		body, err = e.store.BlobFrom(ctx, repo, d, offset)
		return err
	})
	return body, err
}
