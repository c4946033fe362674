package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

const concurrency = 16

// A Store is the records of one mirror.
type Store struct {
	repository
	// locks are those read so far, by their layer's digest. Releases with the same images share one.
	locks map[digest.Digest]*payload.Lock
}

// NewStore returns the records of the mirror m in registry.
func NewStore(registry Registry, m payload.Mirror) *Store {
	return &Store{repository{registry, Repo(m)}, map[digest.Digest]*payload.Lock{}}
}

// Contents are what a [Store] holds.
type Contents struct {
	// Records are in order of name, and then oldest first.
	Records []*Record
	Intents []PruneIntent
	// Warnings name the tags that the registry lists and does not have.
	Warnings payload.Problems
	// unopened are the listed tags that did not lead to a record.
	unopened []string
}

// Releases returns the published releases of a name, or of all names if it is empty. It leaves out those that a
// prune has begun to delete.
func (s *Store) Releases(ctx context.Context, name string) (Contents, error) {
	c, err := s.readKnown(ctx, func(tag string) bool {
		return isIntent(tag) || (!strings.HasPrefix(tag, "_") && (name == "" || strings.HasPrefix(tag, tagOf(name, ""))))
	})
	c.Records = slices.DeleteFunc(c.Records, func(r *Record) bool { return !r.Published || r.inAny(c.Intents) })
	return c, err
}

// release returns what [Store.Releases] would for one version, without its floating tags, or nil.
func (s *Store) release(ctx context.Context, name, version string) (*Record, error) {
	r, err := s.open(ctx, tagOf(name, version))
	if err != nil || r == nil || r.versionTag() != tagOf(name, version) {
		return nil, err
	}
	intents, err := s.knownIntents(ctx)
	if err != nil || r.inAny(intents) {
		return nil, err
	}
	r.addTag(r.versionTag())
	return r, nil
}

// All returns every record that can be found without writing, published or not. That is enough to plan a prune.
// It fails for a tag that a full disk has left unreadable.
func (s *Store) All(ctx context.Context) (Contents, error) {
	c, err := s.readKnown(ctx, func(string) bool { return true })
	if err != nil {
		return c, err
	}
	// While any tag's file is empty, distribution fails half-way through each deletion in the repository.
	return c, work.TryUntilError(ctx, c.unopened, concurrency, func(ctx context.Context, tag string) error {
		if _, err := s.registry.Head(ctx, s.ref(tag)); errors.Is(err, storeerr.ErrEmptyFile) {
			return fmt.Errorf("%s: %w", s.ref(tag), err)
		}
		return nil
	})
}

// AllCurrent is All from a list that is proved current, as a prune needs before it deletes. It fails for a tag
// whose manifest is lost, since nothing says which images that record needs. waiting is as for [CurrentTags].
func (s *Store) AllCurrent(ctx context.Context, waiting func()) (Contents, error) {
	tags, err := CurrentTags(ctx, s.registry, s.repo, waiting)
	if err != nil {
		return Contents{}, err
	}
	c, missing, err := s.read(ctx, tags)
	// A staged tag is a record's first. If it is all that is lost, writing it failed and so did the run.
	if missing = slices.DeleteFunc(missing, isStaged); err != nil || len(missing) == 0 {
		return c, err
	}
	// A tag that another prune has just deleted is not in the next list. A damaged one is.
	tags, err = CurrentTags(ctx, s.registry, s.repo, waiting)
	if lost := intersect(missing, tags); err == nil && len(lost) > 0 {
		err = lostTagError{s.ref(lost[0])}
	}
	return c, err
}

// A lostTagError is about a tag among the records that is listed and cannot be read.
type lostTagError struct{ tag payload.Ref }

func (e lostTagError) Error() string {
	return fmt.Sprintf("the registry lists the tag %s, but its manifest is not found", e.tag)
}
func (lostTagError) Unwrap() error { return payload.ErrNotFound }

func (e lostTagError) Hint() string {
	return "publish that version again, or delete the tag; in distribution's storage it is the folder " + storeerr.TagFolder(e.tag)
}

// readKnown reads those of the known tags that are wanted.
func (s *Store) readKnown(ctx context.Context, wanted func(tag string) bool) (Contents, error) {
	known, listed, err := s.knownTags(ctx)
	if err != nil {
		return Contents{}, err
	}
	c, missing, err := s.read(ctx, lists.Filter(known, wanted))
	missing = intersect(missing, listed)
	c.unopened = slices.Concat(missing, lists.Filter(listed, func(tag string) bool { return !isRecordName(tag) && !isStaged(tag) }))
	if len(missing) > 0 {
		c.Warnings = payload.Problems{{
			Severity: payload.Warning, Code: codeStaleList,
			Message: fmt.Sprintf("skipped the release records whose tags %s lists, but whose manifests it does not have: %s", s.repo, strings.Join(missing, ", ")),
			Hint:    "a registry that caches tag lists does this for some minutes after a prune; if it lasts, those records are lost or were never completely written: publish them again, or delete their tags (in distribution's storage: " + storeerr.TagFolder(s.ref(missing[0])) + ")",
		}}
	}
	return c, err
}

// read returns what tags name, each record once, and the records' tags that turn out not to exist.
func (s *Store) read(ctx context.Context, tags []string) (c Contents, missing []string, err error) {
	if c.Intents, err = s.readIntents(ctx, tags); err != nil {
		return c, nil, err
	}
	byStagedTag := map[string]*Record{}
	// A staged tag contains its record's digest, so it is read last, and only if no other tag led to that record.
	for _, batch := range [][]string{lists.Filter(tags, isRecordName), lists.Filter(tags, isStaged)} {
		batch = lists.Filter(batch, func(tag string) bool { return byStagedTag[tag] == nil })
		records, err := work.MapUntilError(ctx, batch, concurrency, s.open)
		if err != nil {
			return c, nil, err
		}
		for i, r := range records {
			if r == nil {
				missing = append(missing, batch[i])
				continue
			}
			r = cmp.Or(byStagedTag[r.stagedTag()], r)
			if batch[i] == strings.ToLower(r.versionTag()) { // Gitea lists tags in lower case.
				batch[i] = r.versionTag()
			}
			r.addTag(batch[i])
			byStagedTag[r.stagedTag()] = r
		}
	}
	c.Records = slices.SortedFunc(maps.Values(byStagedTag), func(a, b *Record) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created), cmp.Compare(a.Digest(), b.Digest()))
	})
	return c, missing, nil
}

func isStaged(tag string) bool { return strings.HasPrefix(tag, stagedPrefix) }
func isIntent(tag string) bool { return strings.HasPrefix(tag, intentPrefix) }

// isRecordName reports whether tag should point at a record, and is not a staged tag.
func isRecordName(tag string) bool {
	auxiliary := strings.HasPrefix(tag, auxiliaryPrefix) && !strings.Contains(tag, "_")
	return !auxiliary && !isStaged(tag) && !isIntent(tag)
}

func intersect(a, b []string) []string {
	return lists.Filter(a, func(tag string) bool { return slices.Contains(b, tag) })
}

// open returns the record that a tag names, or nil if there is no such tag.
func (s *Store) open(ctx context.Context, tag string) (*Record, error) {
	r, err := Open(ctx, s.registry, s.ref(tag))
	if errors.Is(err, errOtherType) {
		return nil, foreignTagError{err}
	}
	return r, ignoreAbsent(err)
}

// A foreignTagError is about a tag among the records that names something else.
type foreignTagError struct{ error }

func (e foreignTagError) Unwrap() error { return e.error }

func (foreignTagError) Hint() string {
	return repositoryName + " must hold only release records: delete that tag with the registry's own tools"
}

// ensureTag points a tag at r, and makes it visible. It repeats no write, which immutable tags would refuse.
func (s *Store) ensureTag(ctx context.Context, tag string, r *Record) error {
	if present, err := s.resolve(ctx, tag); err != nil || present == r.Digest() {
		return err
	}
	if err := s.put(ctx, tag, r.artifact); err != nil {
		return err
	}
	_, err := s.EnsureVisible(ctx, tag)
	return err
}

// Unpublish takes a record's version tag away, and keeps it as retired.
func (s *Store) Unpublish(ctx context.Context, r *Record) error {
	if err := s.ensureTag(ctx, r.retiredTag(), r); err != nil || !r.Published {
		return err
	}
	// The version may have been published anew since r was read.
	if present, err := s.resolve(ctx, r.versionTag()); err != nil || present != r.Digest() {
		return err
	}
	switch err := IgnoreNotFound(s.registry.Delete(ctx, r.Ref)); {
	case err == nil:
		return nil
	case !errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("deleting %s: %w", r.Ref, err)
	}
	// This registry deletes only whole manifests, so the record is deleted and written again.
	if err := s.Delete(ctx, r); err != nil {
		return err
	}
	return s.ensureTag(context.WithoutCancel(ctx), r.retiredTag(), r)
}
