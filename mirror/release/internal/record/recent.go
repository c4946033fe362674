package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/relmirror/relmirror/payload"
)

// A registry that caches its tag lists hides a new release or notice for minutes. Its writer therefore also
// names the tag in an artifact under the fixed tag recentTag, which readers fetch directly.
//
// Runs share that artifact, so of two that update it at the same moment one can undo the other's entry.
// Nothing is deleted on its word: a prune reads its lists with [Shelf.CurrentTags].
const (
	recentTag  = auxiliaryPrefix + "recent.tags"
	recentType = "application/vnd.relmirror.recent"
	recentKey  = "io.relmirror.recent"

	// recentFor is how long an entry stays. It allows for any cache, and for clocks that differ.
	recentFor = time.Hour
	// recentAttempts bounds the updates of a run whose entry others keep undoing.
	recentAttempts = 8
)

// recent has the tags that were written lately, with the time of each.
type recent map[string]time.Time

// onlyNotices reports whether no run has seen the registry's list lag.
func (r recent) onlyNotices() bool {
	for tag := range r {
		if !isNotice(tag) {
			return false
		}
	}
	return true
}

// A listing is the tags of the records' repository, as far as they can be known without writing.
// Any of them may have been deleted since.
type listing struct {
	// listed are those in the registry's list, and all adds the recent ones.
	listed, all []string
	// unknown is set if the registry says that there is no such repository.
	unknown bool
}

func (s *Shelf) listing(ctx context.Context) (l listing, err error) {
	l.listed, err = s.store.UncachedTags(ctx, s.repo, "")
	l.unknown = errors.Is(err, payload.ErrNotFound)
	var entries recent
	if err == nil || l.unknown {
		entries, err = s.recentBeside(ctx, l.listed)
	}
	if err != nil {
		return l, fmt.Errorf("listing the releases in %s: %w", s.repo, err)
	}
	l.unknown = l.unknown && len(entries) == 0
	l.all = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(l.listed), maps.Keys(entries)))))
	return l, nil
}

// recentBeside is readRecent that gets no manifest from a mirror without the artifact, as most are.
func (s *Shelf) recentBeside(ctx context.Context, listed []string) (recent, error) {
	if !slices.Contains(listed, recentTag) {
		if len(listed) > 0 {
			_, _ = s.store.Head(ctx, s.tag(listed[0])) // From this the store learns whether it can believe the next answer.
		}
		if _, err := s.store.Head(ctx, s.tag(recentTag)); errors.Is(err, payload.ErrNotFound) {
			return nil, nil
		}
	}
	entries, _, err := s.readRecent(ctx)
	return entries, err
}

// readRecent returns no entries if there is no such artifact.
func (s *Shelf) readRecent(ctx context.Context) (recent, artifact, error) {
	entries := recent{}
	a, err := readArtifact(ctx, s.store, s.tag(recentTag))
	if errors.Is(err, payload.ErrNotFound) {
		return entries, a, nil
	}
	if err == nil {
		err = a.check(recentType, "a list of recent tags")
	}
	if err == nil {
		err = json.Unmarshal([]byte(a.Annotations[recentKey]), &entries)
	}
	if err != nil {
		return nil, a, fmt.Errorf("%s: %w", s.tag(recentTag), err)
	}
	return entries, a, nil
}

// announce makes sure that other runs find a tag that was just written, and reports whether that took a write.
//
// A record gets an entry only in a mirror whose list is seen to lag, or has been before. A notice always
// gets one: each server of a registry may have a cache of its own, so one good list says little of the next.
func (s *Shelf) announce(ctx context.Context, tag string) (wrote bool, err error) {
	tags, err := s.store.Tags(ctx, s.repo)
	if err != nil && !errors.Is(err, payload.ErrNotFound) {
		return false, fmt.Errorf("listing the releases in %s: %w", s.repo, err)
	}
	listed := slices.Contains(tags, tag)
	if listed && !isNotice(tag) {
		if entries, _, err := s.readRecent(ctx); err != nil || entries.onlyNotices() {
			return false, err
		}
	}
	wrote, err = s.addRecent(ctx, tag)
	switch {
	case err == nil:
		return wrote, nil
	case listed && errors.Is(err, errRefused):
		return false, nil // Tags are immutable here, and the list has to do.
	}
	return false, payload.Problem{
		Severity: payload.Failure, Code: CodeStaleList, Err: err,
		Message: fmt.Sprintf("other runs may not see %s for some minutes, because %s could not be updated: %v", tag, s.tag(recentTag), err),
		Hint:    "run the command again; if the registry has immutable tags, exempt " + recentTag + " first",
	}
}

// errRefused marks a write that the registry answered, and did not take.
var errRefused = errors.New("the registry refuses it")

func (s *Shelf) addRecent(ctx context.Context, tag string) (wrote bool, err error) {
	// The blobs go first, so that as little time as possible lies between reading and writing.
	a, err := s.upload(ctx, recentType, map[string]string{}, emptyLayer)
	if err != nil {
		return false, err
	}
	for attempt := range recentAttempts {
		entries, _, err := s.readRecent(ctx)
		if err != nil || time.Since(entries[tag]) < recentFor/2 {
			return attempt > 0, err
		}
		maps.DeleteFunc(entries, func(_ string, at time.Time) bool { return time.Since(at) > recentFor })
		entries[tag] = time.Now().UTC()
		text, err := json.Marshal(entries)
		if a.Annotations[recentKey] = string(text); err == nil {
			err = a.encode()
		}
		if err == nil {
			err = s.replace(ctx, recentTag, a)
		}
		if isRefusal(ctx, err) {
			err = fmt.Errorf("%w: %w", errRefused, err)
		}
		if err != nil {
			return false, err
		}
	}
	return false, errors.New("other runs keep replacing it")
}

// removeRecent removes the artifact if it names only notices that are gone, so that a mirror whose lists are
// current does not keep one. Deleting by digest spares an update that another run has made since.
func (s *Shelf) removeRecent(ctx context.Context) error {
	entries, a, err := s.readRecent(ctx)
	if err != nil || len(entries) == 0 || !entries.onlyNotices() {
		return err
	}
	for tag := range entries {
		if present, err := s.digestOf(ctx, tag); present != "" || err != nil {
			return err
		}
	}
	return s.delete(ctx, payload.Ref{Repo: s.repo, Digest: a.descriptor.Digest})
}
