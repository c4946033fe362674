package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// lockReaders bounds how many locks are in memory undecoded.
const lockReaders = 8

// ReadLock returns the release's lock, placed in the mirror that r was found in.
func (r *Record) ReadLock(ctx context.Context, from payload.Reader) (lock *payload.Lock, err error) {
	data, err := readLayer(ctx, from, r.Ref.Repo, r.lock)
	if err == nil {
		lock, err = payload.DecodeLock(data)
	}
	if err == nil {
		err = relocate(lock.Placement, r.Ref.Repo)
	}
	if err != nil {
		return nil, fmt.Errorf("the lock of %s (%s): %w", r, r.Ref, err)
	}
	return lock, nil
}

// relocate moves a placement to the mirror that the record was found in. After a registry is renamed or replicated,
// its records still name the original, and a prune of the replica must not delete there. A record that was found
// outside a repository of records keeps the mirror that it names.
func relocate(p *payload.Placement, foundIn payload.Repo) error {
	if p == nil {
		return errors.New("it names no mirror")
	}
	found, ok := MirrorOf(foundIn)
	if !ok {
		return nil
	}
	for i, t := range p.Targets {
		below := strings.TrimPrefix(strings.TrimPrefix(t.Repo.Path, p.Mirror.Path), "/")
		p.Targets[i].Repo = payload.Repo{Host: found.Host, Path: path.Join(found.Path, below)}
	}
	p.Mirror.Host, p.Mirror.Path = found.Host, found.Path
	if err := p.Mirror.Validate(); err != nil {
		return fmt.Errorf("its settings are not valid for the mirror %s, where it was found: %w", p.Mirror, err)
	}
	return nil
}

// ReadLocks sets each record's Lock. The locks share whatever is equal in them, so they must not be changed.
func (s *Store) ReadLocks(ctx context.Context, records []*Record) error {
	byLock := map[digest.Digest]*Record{}
	for _, r := range records {
		if s.locks[r.lock.Digest] == nil {
			byLock[r.lock.Digest] = r
		}
	}
	unread := slices.Collect(maps.Values(byLock))
	var images interner[payload.Image]
	var targets interner[payload.Target]
	locks, err := work.MapUntilError(ctx, unread, lockReaders, func(ctx context.Context, r *Record) (*payload.Lock, error) {
		lock, err := r.ReadLock(ctx, s.registry)
		if err == nil {
			lock.Content.Images = images.intern(lock.Content.Images, func(img payload.Image) digest.Digest { return img.Digest })
			lock.Placement.Targets = targets.intern(lock.Placement.Targets, func(t payload.Target) digest.Digest { return t.Digest })
		}
		return lock, err
	})
	for i, r := range unread {
		s.locks[r.lock.Digest] = locks[i]
	}
	for _, r := range records {
		r.Lock = s.locks[r.lock.Digest]
	}
	return err
}

// An interner keeps one copy of equal values, which saves memory: most of a release's images are in the one before.
type interner[T any] struct {
	mu   sync.Mutex
	seen map[digest.Digest][]T
}

// intern returns values, with the earlier copy in place of each that it has seen.
func (in *interner[T]) intern(values []T, key func(T) digest.Digest) []T {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.seen == nil {
		in.seen = map[digest.Digest][]T{}
	}
	shared := slices.Clone(values)
	for i, value := range values {
		alike := in.seen[key(value)]
		if at := slices.IndexFunc(alike, func(have T) bool { return reflect.DeepEqual(have, value) }); at >= 0 {
			shared[i] = alike[at]
		} else {
			in.seen[key(value)] = append(alike, value)
		}
	}
	return shared
}

// Locks returns the locks of the releases that [Publisher.ReadEarlier] found.
func (p *Publisher) Locks() (locks []*payload.Lock) {
	for _, r := range p.earlier {
		locks = append(locks, r.Lock)
	}
	return locks
}

// A PlacedImage is an image of a lock, with its names in the mirror.
type PlacedImage struct {
	payload.Image
	Target payload.Target
}

// Placed returns the images of a lock, or none if it has no placement.
func Placed(lock *payload.Lock) (placed []PlacedImage) {
	if lock.Placement == nil {
		return nil
	}
	images := source.ByName(lock.Content.Images)
	for _, t := range lock.Placement.Targets {
		placed = append(placed, PlacedImage{images[t.Source], t})
	}
	return placed
}

// Tags returns the tags that an image relies on in the mirror, apart from those of its attachments.
func Tags(t payload.Target) (tags []payload.Ref) {
	if t.Keep != "" {
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: t.Keep})
	} else if t.Source.Digest == "" {
		// The reference already named the mirror, by a tag that somebody else wrote.
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: t.Source.Tag})
	}
	for _, tag := range t.Tags {
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: tag.Name})
	}
	return tags
}
