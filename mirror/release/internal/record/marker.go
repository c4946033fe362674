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

// codeStaleList marks a registry whose cached tag lists keep a run from being safe.
const codeStaleList payload.Code = "stale-tag-list"

const (
	markerPrefix = auxiliaryPrefix + "marker."
	markerType   = "application/vnd.relmirror.marker"

	// listWait is how long a list may take to catch up. Quay caches one for two minutes.
	listWait = 150 * time.Second
	// The pause between two requests for a list doubles from the first to the last.
	firstPause, lastPause = 50 * time.Millisecond, 5 * time.Second
)

var marker = newArtifact(markerType, map[string]string{}, emptyLayer)

// CurrentTags returns a list of repo's tags that has every tag written before the call. It proves that by
// writing a tag of its own, the marker, and listing until that shows. It calls waiting if that takes a while.
func CurrentTags(ctx context.Context, registry Registry, repo payload.Repo, waiting func()) ([]string, error) {
	r := repository{registry, repo}
	tags, err := r.listUntilMarked(ctx, waiting)

	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	// All markers have one digest, so this also removes those that killed prunes have left.
	if deleteErr := r.deleteManifest(ctx, marker.descriptor.Digest); err == nil {
		err = deleteErr
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, markerPrefix) }), err
}

func (r repository) putMarker(ctx context.Context) (tag string, err error) {
	tag = markerPrefix + rand.Text()
	if err = r.putBlobs(ctx, emptyLayer); err == nil {
		err = r.put(ctx, tag, marker)
	}
	if err != nil {
		return "", fmt.Errorf("writing a marker to %s, to test its tag list: %w", r.repo, err)
	}
	return tag, nil
}

func (r repository) listUntilMarked(ctx context.Context, waiting func()) ([]string, error) {
	tag, err := r.putMarker(ctx)
	for began, pause := time.Now(), firstPause; err == nil; pause = min(2*pause, lastPause) {
		tags, listErr := r.registry.UncachedTags(ctx, r.repo, "")
		switch waited := time.Since(began); {
		case IgnoreNotFound(listErr) != nil || errors.Is(listErr, errors.ErrUnsupported):
			return nil, fmt.Errorf("listing the tags of %s: %w", r.repo, listErr)
		case slices.Contains(tags, tag):
			return tags, nil
		case waited > listWait:
			return nil, payload.Problem{
				Severity: payload.Failure, Code: codeStaleList,
				Message: fmt.Sprintf("nothing was deleted, because the tag list of %s still lacks a tag written %s ago, and may lack others", r.repo, listWait),
				Hint:    "make the registry, and any proxy in front of it, cache tag lists for at most two minutes (in Quay: active_repo_tags_cache_ttl)",
			}
		case waited > time.Second:
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		// Another prune deletes this marker with its own, and then a new one is needed.
		present, readErr := r.resolve(ctx, tag)
		if err = readErr; err == nil && present == "" {
			tag, err = r.putMarker(ctx)
		}
	}
	return nil, err
}
