package record

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
)

// ReadLock sets r.Lock, which then has a placement.
func (r *Record) ReadLock(ctx context.Context, from payload.Reader) error {
	data, err := readLayer(ctx, from, r.Ref.Repo, r.lock)
	if err == nil {
		r.Lock, err = payload.DecodeLock(data)
	}
	if err == nil && r.Lock.Placement == nil {
		err = errors.New("it names no mirror")
	}
	if err != nil {
		return fmt.Errorf("the lock of %s (%s): %w", r, r.Ref, err)
	}
	return nil
}

// ReadLocks sets each record's Lock, placed in the shelf's mirror. Records may share one.
func (s *Shelf) ReadLocks(ctx context.Context, records []*Record) error {
	unread := map[digest.Digest]*Record{}
	for _, r := range records {
		if s.locks[r.lock.Digest] == nil {
			unread[r.lock.Digest] = r
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, r := range unread {
		group.Go(func() error {
			if err := r.ReadLock(ctx, s.store); err != nil {
				return err
			}
			return s.adopt(r)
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

// adopt moves a record's placement to the mirror that it was found in. A record still names the mirror
// as its publisher did, after the registry was renamed or replicated, and must not steer a prune there.
func (s *Shelf) adopt(r *Record) error {
	p := r.Lock.Placement
	for i, t := range p.Targets {
		below := strings.TrimPrefix(strings.TrimPrefix(t.Repo.Path, p.Mirror.Path), "/")
		p.Targets[i].Repo = payload.Repo{Host: s.mirror.Host, Path: path.Join(s.mirror.Path, below)}
	}
	p.Mirror.Host, p.Mirror.Path = s.mirror.Host, s.mirror.Path
	if err := p.Mirror.Validate(); err != nil {
		return fmt.Errorf("%s (%s) cannot be a release of %s: %w", r, r.Ref, s.mirror, err)
	}
	return nil
}
