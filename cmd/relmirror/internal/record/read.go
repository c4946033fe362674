package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const concurrency = 16

// A Store is the registry that holds a mirror.
type Store interface {
	mirror.Destination
	mirror.Deleter
}

// A Shelf is the records of one mirror.
type Shelf struct {
	store Store
	repo  payload.Repo
	// locks are those read so far, by their layer's digest. Nights with nothing new share one.
	locks map[digest.Digest]*payload.Lock
}

// In returns the shelf of a mirror.
func In(store Store, m payload.Mirror) *Shelf {
	return &Shelf{store: store, repo: Repo(m), locks: map[digest.Digest]*payload.Lock{}}
}

func (s *Shelf) tag(name string) payload.Ref { return payload.Ref{Repo: s.repo, Tag: name} }

func (s *Shelf) tags(ctx context.Context) ([]string, error) {
	tags, err := s.store.Tags(ctx, s.repo)
	if errors.Is(err, payload.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing the releases in %s: %w", s.repo, err)
	}
	return tags, nil
}

// Releases returns the listed releases of a name, or of all if name is empty, by name and then oldest
// first. It leaves out those that an unfinished prune has begun to delete.
func (s *Shelf) Releases(ctx context.Context, name string) ([]*Record, error) {
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, err
	}
	notices, err := s.notices(ctx, tags)
	if err != nil {
		return nil, err
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		return strings.HasPrefix(tag, "_") || (name != "" && !strings.HasPrefix(tag, tagOf(name, "")))
	})
	records, err := s.read(ctx, tags)
	return slices.DeleteFunc(records, func(r *Record) bool { return !r.Listed || notices.Cover(r) }), err
}

// Release returns what [Shelf.Releases] would for one version, less its floating tags, or nil.
func (s *Shelf) Release(ctx context.Context, name, version string) (*Record, error) {
	tag := tagOf(name, version)
	records, err := s.read(ctx, []string{tag})
	if err != nil || len(records) == 0 || !records[0].Listed {
		return nil, err
	}
	notices, err := s.currentNotices(ctx)
	if err != nil || notices.Cover(records[0]) {
		return nil, err
	}
	return records[0], nil
}

// All returns every record with its lock, listed or not, and the notices of prunes. It fails if
// anything in the repository cannot be read, since what an unread record holds is unknown.
func (s *Shelf) All(ctx context.Context) ([]*Record, Notices, error) {
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, nil, err
	}
	notices, err := s.notices(ctx, tags)
	if err != nil {
		return nil, nil, err
	}
	records, err := s.read(ctx, slices.DeleteFunc(tags, isNotice))
	if err != nil {
		return nil, nil, err
	}
	return records, notices, s.ReadLocks(ctx, records)
}

// read returns the records that tags name, each once.
func (s *Shelf) read(ctx context.Context, tags []string) ([]*Record, error) {
	// Signatures that users attach to records live under tags of the form sha256-HEX[.sig].
	tags = slices.DeleteFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, "sha256-") && !strings.Contains(tag, "_") })
	// A staged tag spells its digest, so it is read only if no other tag led to its record.
	staged := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !isStaged(tag) })
	tags = slices.DeleteFunc(tags, isStaged)
	tagged, err := s.openTags(ctx, tags)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, r := range tagged {
		if r != nil {
			seen[r.stagedTag()] = true
		}
	}
	staged = slices.DeleteFunc(staged, func(tag string) bool { return seen[tag] })
	unlisted, err := s.openTags(ctx, staged)
	if err != nil {
		return nil, err
	}
	return mergeTags(slices.Concat(tags, staged), slices.Concat(tagged, unlisted)), nil
}

func isStaged(tag string) bool { return strings.HasPrefix(tag, stagedPrefix) }

// openTags returns each tag's record, or nil for a tag that is gone.
func (s *Shelf) openTags(ctx context.Context, tags []string) ([]*Record, error) {
	tagged := make([]*Record, len(tags))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, tag := range tags {
		group.Go(func() (err error) {
			tagged[i], err = Open(ctx, s.store, s.tag(tag))
			switch {
			case errors.Is(err, payload.ErrNotFound):
				return s.confirmGone(ctx, tag, err)
			case errors.Is(err, errForeign):
				return foreignTagError{err}
			}
			return err
		})
	}
	return tagged, group.Wait()
}

// A foreignTagError is about a tag among the records that names something else.
type foreignTagError struct{ error }

func (e foreignTagError) Unwrap() error { return e.error }

func (foreignTagError) Hint() string {
	return repositoryName + " is for records alone: delete that tag with the registry's own tools"
}

// confirmGone tells a tag that was deleted since it was listed from one whose manifest is lost.
func (s *Shelf) confirmGone(ctx context.Context, tag string, notFound error) error {
	tags, err := s.tags(ctx)
	if err == nil && slices.Contains(tags, tag) {
		return notFound
	}
	return err
}

func mergeTags(tags []string, tagged []*Record) []*Record {
	var records []*Record
	byDigest := map[digest.Digest]*Record{}
	for i, tag := range tags {
		if tagged[i] == nil {
			continue
		}
		r, seen := byDigest[tagged[i].Digest()]
		if !seen {
			r = tagged[i]
			byDigest[r.Digest()], records = r, append(records, r)
		}
		switch tag {
		case r.stagedTag():
		case r.heldTag():
			r.Held = true
		case r.retiredTag():
			r.Retired = true
		case tagOf(r.Name, r.Version):
			r.Listed, r.Ref = true, payload.Ref{Repo: r.Ref.Repo, Tag: tag}
		default:
			r.Floats = append(r.Floats, strings.TrimPrefix(tag, tagOf(r.Name, "")))
		}
	}
	slices.SortFunc(records, func(a, b *Record) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Published.Compare(b.Published), cmp.Compare(a.Digest(), b.Digest()))
	})
	return records
}

// Open reads the record that ref names, without its lock and sources.
func Open(ctx context.Context, from payload.Reader, ref payload.Ref) (*Record, error) {
	a, err := readArtifact(ctx, from, ref)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	r, err := parseRecord(ref.Repo, a)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return r, nil
}

// ReadSources returns the release's original sources.
func (r *Record) ReadSources(ctx context.Context, from payload.Reader) (sources *payload.Sources, err error) {
	data, err := readLayer(ctx, from, r.Ref.Repo, r.sources)
	if err == nil {
		sources, err = payload.DecodeSources(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the sources of %s (%s): %w", r, r.Ref, err)
	}
	return sources, nil
}
