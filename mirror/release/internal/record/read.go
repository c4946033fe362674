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
	// UncachedTags lists the tags that start with prefix, and tries to avoid the registry's cache.
	UncachedTags(ctx context.Context, repo payload.Repo, prefix string) ([]string, error)
}

// A Shelf is the records of one mirror.
type Shelf struct {
	store  Store
	mirror payload.Mirror
	repo   payload.Repo
	// locks are those read so far, by their layer's digest. Nights with nothing new share one.
	locks map[digest.Digest]*payload.Lock
}

// In returns the shelf of a mirror.
func In(store Store, m payload.Mirror) *Shelf {
	return &Shelf{store: store, mirror: m, repo: Repo(m), locks: map[digest.Digest]*payload.Lock{}}
}

func (s *Shelf) tag(name string) payload.Ref { return payload.Ref{Repo: s.repo, Tag: name} }

// in returns a shelf that reads and writes tags in another repository of the mirror.
func (s *Shelf) in(repo payload.Repo) *Shelf {
	return &Shelf{store: s.store, mirror: s.mirror, repo: repo}
}

// digestOf returns what a tag names, or nothing if it is absent. It uses GET, which every registry answers truly.
func (s *Shelf) digestOf(ctx context.Context, tag string) (digest.Digest, error) {
	d, _, err := s.store.Manifest(ctx, s.tag(tag))
	if errors.Is(err, payload.ErrNotFound) {
		return "", nil
	}
	return d.Digest, err
}

// Contents are what a shelf holds.
type Contents struct {
	// Records are in order of name, and then oldest first.
	Records []*Record
	Notices Notices
	// Warnings tell of tags that the registry lists and does not have.
	Warnings payload.Problems
}

// Releases returns the listed releases of a name, or of all if name is empty. It leaves out those that an
// unfinished prune has begun to delete.
func (s *Shelf) Releases(ctx context.Context, name string) (Contents, error) {
	c, err := s.contents(ctx, func(tag string) bool {
		return !strings.HasPrefix(tag, "_") && (name == "" || strings.HasPrefix(tag, tagOf(name, "")))
	})
	c.Records = slices.DeleteFunc(c.Records, func(r *Record) bool { return !r.Listed || c.Notices.Cover(r) })
	return c, err
}

// Release returns what [Shelf.Releases] would for one version, less its floating tags, or nil.
func (s *Shelf) Release(ctx context.Context, name, version string) (*Record, error) {
	records, _, err := s.read(ctx, []string{tagOf(name, version)})
	if err != nil || len(records) == 0 || !records[0].Listed {
		return nil, err
	}
	notices, err := s.currentNotices(ctx)
	if err != nil || notices.Cover(records[0]) {
		return nil, err
	}
	return records[0], nil
}

// All returns every record that can be found without writing, listed or not, with its lock. It fails if one
// cannot be read. It is enough to plan a prune, and not to carry one out.
func (s *Shelf) All(ctx context.Context) (Contents, error) {
	c, err := s.contents(ctx, func(string) bool { return true })
	if err != nil {
		return c, err
	}
	return c, s.ReadLocks(ctx, c.Records)
}

// Current is All from a list that [Shelf.CurrentTags] has proved current. It also fails for a tag whose
// manifest is lost, since what an unread record holds is unknown.
func (s *Shelf) Current(ctx context.Context, waiting func()) (c Contents, err error) {
	tags, err := s.CurrentTags(ctx, s.repo, waiting)
	if err != nil {
		return c, err
	}
	if c.Notices, err = s.notices(ctx, tags); err != nil {
		return c, err
	}
	var gone []string
	if c.Records, gone, err = s.read(ctx, tags); err != nil {
		return c, err
	}
	if len(gone) > 0 {
		// A tag that another prune has just deleted is not in the next list. A damaged one is.
		if tags, err = s.CurrentTags(ctx, s.repo, waiting); err != nil {
			return c, err
		}
		if lost := among(gone, tags); len(lost) > 0 {
			return c, fmt.Errorf("%s is listed, and its manifest is %w", s.tag(lost[0]), payload.ErrNotFound)
		}
	}
	return c, s.ReadLocks(ctx, c.Records)
}

func (s *Shelf) contents(ctx context.Context, wanted func(tag string) bool) (c Contents, err error) {
	l, err := s.listing(ctx)
	if err != nil {
		return c, err
	}
	if c.Notices, err = s.notices(ctx, l.all); err != nil {
		return c, err
	}
	var gone []string
	c.Records, gone, err = s.read(ctx, slices.DeleteFunc(l.all, func(tag string) bool { return !wanted(tag) }))
	if gone = among(gone, l.listed); len(gone) > 0 {
		c.Warnings = payload.Problems{{
			Severity: payload.Warning, Code: CodeStaleList,
			Message: fmt.Sprintf("left out what %s lists and does not have: %s", s.repo, strings.Join(gone, ", ")),
			Hint:    "a registry that caches tag lists does this for some minutes after a prune; if it lasts, those records are lost: publish them again, or delete their tags",
		}}
	}
	return c, err
}

// among returns those of tags that list has.
func among(tags, list []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !slices.Contains(list, tag) })
}

// read returns the records that tags name, each once, and the tags that are gone.
func (s *Shelf) read(ctx context.Context, tags []string) (records []*Record, gone []string, err error) {
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return isNotice(tag) || isAuxiliary(tag) })
	// A staged tag spells its digest, so it is read only if no other tag led to its record.
	staged := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !isStaged(tag) })
	tags = slices.DeleteFunc(tags, isStaged)
	tagged, err := s.openTags(ctx, tags)
	if err != nil {
		return nil, nil, err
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
		return nil, nil, err
	}
	tags, tagged = slices.Concat(tags, staged), slices.Concat(tagged, unlisted)
	for i, tag := range tags {
		if tagged[i] == nil {
			gone = append(gone, tag)
		}
	}
	return mergeTags(tags, tagged), gone, nil
}

func isStaged(tag string) bool { return strings.HasPrefix(tag, stagedPrefix) }

func isAuxiliary(tag string) bool {
	return strings.HasPrefix(tag, auxiliaryPrefix) && !strings.Contains(tag, "_")
}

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
				return nil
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
