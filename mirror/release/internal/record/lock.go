package record

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
)

// lockReaders bounds how many locks are in memory undecoded.
const lockReaders = 8

// ReadLock sets r.Lock, placed in the mirror that r was found in.
func (r *Record) ReadLock(ctx context.Context, from payload.Reader) error {
	data, err := readLayer(ctx, from, r.Ref.Repo, r.lock)
	if err == nil {
		r.Lock, err = payload.DecodeLock(data)
	}
	if err == nil {
		err = adopt(r.Lock.Placement, r.Ref.Repo)
	}
	if err != nil {
		return fmt.Errorf("the lock of %s (%s): %w", r, r.Ref, err)
	}
	return nil
}

// adopt moves a placement to the mirror whose records are in shelf. After a registry was renamed or
// replicated, a record still names it as its publisher did, and must not steer a check or a prune there.
// A record that was copied to some other repository goes on describing the mirror that it names.
func adopt(p *payload.Placement, shelf payload.Repo) error {
	if p == nil {
		return errors.New("it names no mirror")
	}
	found, ok := MirrorOf(shelf)
	if !ok {
		return nil
	}
	for i, t := range p.Targets {
		below := strings.TrimPrefix(strings.TrimPrefix(t.Repo.Path, p.Mirror.Path), "/")
		p.Targets[i].Repo = payload.Repo{Host: found.Host, Path: path.Join(found.Path, below)}
	}
	p.Mirror.Host, p.Mirror.Path = found.Host, found.Path
	if err := p.Mirror.Validate(); err != nil {
		return fmt.Errorf("it cannot describe %s: %w", p.Mirror, err)
	}
	return nil
}

// ReadLocks sets each record's Lock. The locks share whatever is equal in them, so they must not be changed.
func (s *Shelf) ReadLocks(ctx context.Context, records []*Record) error {
	unread := map[digest.Digest]*Record{}
	for _, r := range records {
		if s.locks[r.lock.Digest] == nil {
			unread[r.lock.Digest] = r
		}
	}
	var images pool[payload.Image]
	var targets pool[payload.Target]
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lockReaders)
	for _, r := range unread {
		group.Go(func() error {
			if err := r.ReadLock(ctx, s.store); err != nil {
				return err
			}
			content, placement := &r.Lock.Content, r.Lock.Placement
			content.Images = images.share(content.Images, func(img payload.Image) digest.Digest { return img.Digest })
			placement.Targets = targets.share(placement.Targets, func(t payload.Target) digest.Digest { return t.Digest })
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for d, r := range unread {
		s.locks[d] = r.Lock
	}
	for _, r := range records {
		r.Lock = s.locks[r.lock.Digest]
	}
	return nil
}

// A pool keeps one copy of equal values. Most of a night's images are those of the night before.
type pool[T any] struct {
	mu   sync.Mutex
	seen map[digest.Digest][]T
}

// share returns values, with the pool's copy in place of each that it has.
func (p *pool[T]) share(values []T, key func(T) digest.Digest) []T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[digest.Digest][]T{}
	}
	shared := slices.Clone(values)
	for i, value := range values {
		alike := p.seen[key(value)]
		if at := slices.IndexFunc(alike, func(have T) bool { return reflect.DeepEqual(have, value) }); at >= 0 {
			shared[i] = alike[at]
		} else {
			p.seen[key(value)] = append(alike, value)
		}
	}
	return shared
}
