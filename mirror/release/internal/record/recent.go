package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A registry that caches its tag lists hides a new release or prune intent for minutes. Its writer therefore also
// names the tag in an artifact under the fixed tag recentTag, which readers fetch directly.
//
// Runs share that artifact, so of two that update it at the same moment one can undo the other's entry.
// No deletion relies on it: a prune reads its lists with [CurrentTags].
const (
	recentTag  = auxiliaryPrefix + "recent.tags"
	recentType = "application/vnd.relmirror.recent"
	recentKey  = "io.relmirror.recent"

	// recentFor is how long an entry stays. It allows for any cache, and for clocks that differ.
	recentFor = time.Hour
	// recentAttempts bounds the updates of a run whose entry others keep undoing.
	recentAttempts = 8
)

// recentTags has the tags that were written lately, with the time of each.
type recentTags map[string]time.Time

// hasRecords reports whether a record has an entry, which means that a run has seen the registry's list lag.
func (r recentTags) hasRecords() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r)), func(tag string) bool { return !isIntent(tag) })
}

// knownTags returns the tags that can be known without writing: those that the registry lists, and the recent ones.
// Any of them may have been deleted since.
func (s *Store) knownTags(ctx context.Context) (known, listed []string, err error) {
	var recent recentTags
	listed, err = s.registry.UncachedTags(ctx, s.repo, "")
	if err = IgnoreNotFound(err); err == nil && s.mayHaveRecent(ctx, listed) {
		recent, _, err = s.readRecent(ctx)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("listing the release records in %s: %w", s.repo, err)
	}
	return sortedSet(listed, slices.Collect(maps.Keys(recent))), listed, nil
}

// mayHaveRecent asks with HEAD, so that a mirror without the artifact, as most are, is sent no GET for a manifest.
func (s *Store) mayHaveRecent(ctx context.Context, listed []string) bool {
	if slices.Contains(listed, recentTag) {
		return true
	}
	if len(listed) > 0 {
		_, _ = s.registry.Head(ctx, s.ref(listed[0])) // The client trusts a 404 to HEAD only after one HEAD has succeeded.
	}
	_, err := s.registry.Head(ctx, s.ref(recentTag))
	return !errors.Is(err, payload.ErrNotFound)
}

// readRecent returns no entries and no digest if there is no such artifact.
func (s *Store) readRecent(ctx context.Context) (recentTags, digest.Digest, error) {
	recent := recentTags{}
	a, err := readArtifact(ctx, s.registry, s.ref(recentTag), recentType, "a list of recent tags")
	if err == nil {
		err = json.Unmarshal([]byte(a.Annotations[recentKey]), &recent)
	}
	if ignoreAbsent(err) != nil {
		return nil, "", fmt.Errorf("%s: %w", s.ref(recentTag), err)
	}
	return recent, a.descriptor.Digest, nil
}

// EnsureVisible makes sure that other runs find a tag, even if their tag list is cached. It reports whether it had
// to add the tag to the recent ones.
//
// A record gets an entry only in a mirror whose list is seen to lag, or has been before. A prune intent always
// gets one: each server of a registry may have a cache of its own, so one current list says little of the next.
func (s *Store) EnsureVisible(ctx context.Context, tag string) (added bool, err error) {
	tags, err := s.registry.Tags(ctx, s.repo)
	if IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("listing the release records in %s: %w", s.repo, err)
	}
	listed := slices.Contains(tags, tag) || slices.Contains(tags, strings.ToLower(tag))
	if listed && !isIntent(tag) {
		if recent, _, err := s.readRecent(ctx); err != nil || !recent.hasRecords() {
			return false, err
		}
	}
	if added, err = s.addRecent(ctx, tag, listed); err != nil {
		return false, payload.Problem{
			Severity: payload.Failure, Code: codeStaleList, Err: err,
			Message: fmt.Sprintf("other runs may not see %s for some minutes, because %s could not be updated: %v", tag, s.ref(recentTag), err),
			Hint:    "run the command again; if the registry has immutable tags, exempt " + recentTag + " first",
		}
	}
	return added, nil
}

// addRecent writes an entry for tag, until it reads that back. listed says that the registry's list has the tag.
func (s *Store) addRecent(ctx context.Context, tag string, listed bool) (added bool, err error) {
	// The blobs go first, so that as little time as possible lies between reading and writing.
	if err := s.putBlobs(ctx, emptyLayer); err != nil {
		return false, err
	}
	for attempt := range recentAttempts {
		recent, _, err := s.readRecent(ctx)
		if err != nil || time.Since(recent[tag]) < recentFor/2 {
			return attempt > 0, err
		}
		maps.DeleteFunc(recent, func(_ string, at time.Time) bool { return time.Since(at) > recentFor })
		recent[tag] = time.Now().UTC()
		text, err := json.Marshal(recent)
		if err == nil {
			err = s.replace(ctx, recentTag, newArtifact(recentType, map[string]string{recentKey: string(text)}, emptyLayer))
		}
		if listed && isRefusal(ctx, err) {
			return false, nil // Tags are immutable here, so other runs must rely on the list.
		}
		if err != nil {
			return false, err
		}
	}
	return false, errors.New("other runs keep replacing it")
}

// removeUnusedRecent removes the artifact if it names only prune intents that are gone, so that a mirror whose lists
// are current does not keep one. Deleting by digest spares an update that another run has made since.
func (s *Store) removeUnusedRecent(ctx context.Context) error {
	recent, d, err := s.readRecent(ctx)
	if err != nil || len(recent) == 0 || recent.hasRecords() {
		return err
	}
	for tag := range recent {
		if present, err := s.resolve(ctx, tag); present != "" || err != nil {
			return err
		}
	}
	return s.deleteManifest(ctx, d, recentTag)
}
