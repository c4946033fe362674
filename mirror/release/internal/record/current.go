package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relmirror/relmirror/payload"
)

// CodeStaleList marks a registry whose cached tag lists keep a run from being safe.
const CodeStaleList payload.Code = "stale-tag-list"

const (
	markerPrefix = auxiliaryPrefix + "marker."
	markerType   = "application/vnd.relmirror.marker"

	// listWait is how long a list may take to catch up. Quay caches one for two minutes.
	listWait = 150 * time.Second
	// The pause between two looks at a list doubles from the first to the last.
	firstPause, lastPause = 50 * time.Millisecond, 5 * time.Second
	// cleanUpWithin bounds the removal of what an interrupted run has left.
	cleanUpWithin = 10 * time.Second
)

// CurrentTags returns a list of repo's tags that has every tag written before the call. It proves that by
// writing a tag of its own, the marker, and listing until that shows. It calls waiting if that takes a while.
func (s *Shelf) CurrentTags(ctx context.Context, repo payload.Repo, waiting func()) ([]string, error) {
	there := s.in(repo)
	marker, err := there.upload(ctx, markerType, map[string]string{}, emptyLayer)
	if err != nil {
		return nil, fmt.Errorf("writing a marker to %s, to test its tag list: %w", repo, err)
	}
	tags, err := there.listUntilMarked(ctx, marker, waiting)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpWithin)
	defer cancel()
	// All markers have one digest, so this also removes those that killed prunes have left.
	if left := there.delete(ctx, payload.Ref{Repo: repo, Digest: marker.descriptor.Digest}); err == nil {
		err = left
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, markerPrefix) }), err
}

func (s *Shelf) listUntilMarked(ctx context.Context, marker artifact, waiting func()) ([]string, error) {
	var tag string
	for began, pause := time.Now(), firstPause; ; pause = min(2*pause, lastPause) {
		if tag == "" {
			tag = markerPrefix + rand.Text()
			if err := s.store.PutManifest(ctx, s.tag(tag), marker.descriptor, marker.body); err != nil {
				return nil, fmt.Errorf("writing a marker to %s, to test its tag list: %w", s.repo, err)
			}
		}
		tags, err := s.store.UncachedTags(ctx, s.repo, "")
		if err != nil && (!errors.Is(err, payload.ErrNotFound) || errors.Is(err, errors.ErrUnsupported)) {
			return nil, fmt.Errorf("listing the tags of %s: %w", s.repo, err)
		}
		switch waited := time.Since(began); {
		case slices.Contains(tags, tag):
			return tags, nil
		case waited > listWait:
			return nil, staleList(s.repo)
		case waited > time.Second:
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		// Another prune removes this marker with its own.
		if present, err := s.digestOf(ctx, tag); err != nil {
			return nil, err
		} else if present == "" {
			tag = ""
		}
	}
}

func staleList(repo payload.Repo) payload.Problem {
	return payload.Problem{
		Severity: payload.Failure, Code: CodeStaleList,
		Message: fmt.Sprintf("nothing was deleted, because the tag list of %s still lacks a tag written %s ago, and may lack others", repo, listWait),
		Hint:    "make the registry, and any proxy in front of it, cache tag lists for at most two minutes (in Quay: active_repo_tags_cache_ttl)",
	}
}
