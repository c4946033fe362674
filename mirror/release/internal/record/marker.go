package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relmirror/relmirror/mirror/internal/lists"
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
	m := &listMarker{repository: repository{registry, repo}, stored: marker}
	tags, err := m.listUntilShown(ctx, waiting)
	isMarker := func(tag string) bool { return strings.HasPrefix(tag, markerPrefix) }

	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	// All markers have one digest, so this also removes those that killed prunes have left.
	if deleteErr := m.deleteManifest(ctx, m.stored.descriptor.Digest, append(lists.Filter(tags, isMarker), m.tag)...); err == nil {
		err = deleteErr
	}
	return slices.DeleteFunc(tags, isMarker), err
}

// runID returns a random part for a tag. It is in lower case, since that is how Gitea lists every tag.
func runID() string { return strings.ToLower(rand.Text()) }

// A listMarker is the marker of one call of [CurrentTags]: its newest tag, and the artifact as the registry took it.
type listMarker struct {
	repository
	tag    string
	stored artifact
}

func (m *listMarker) write(ctx context.Context) error {
	m.tag = markerPrefix + runID()
	err := m.putBlobs(ctx, emptyLayer)
	if err == nil {
		m.stored, err = m.putNew(ctx, m.tag, marker)
	}
	if err != nil {
		return fmt.Errorf("writing a temporary tag to %s, to check that its tag list is up to date: %w", m.repo, err)
	}
	return nil
}

func (m *listMarker) listUntilShown(ctx context.Context, waiting func()) ([]string, error) {
	err := m.write(ctx)
	for began, pause := time.Now(), firstPause; err == nil; pause = min(2*pause, lastPause) {
		tags, listErr := m.registry.UncachedTags(ctx, m.repo, "")
		switch waited := time.Since(began); {
		case IgnoreNotFound(listErr) != nil || errors.Is(listErr, errors.ErrUnsupported):
			return nil, fmt.Errorf("listing the tags of %s: %w", m.repo, listErr)
		case slices.Contains(tags, m.tag):
			return tags, nil
		case waited > listWait:
			return nil, payload.Problem{
				Severity: payload.Failure, Code: codeStaleList,
				Message: fmt.Sprintf("nothing was deleted, because the tag list of %s still lacks a tag written %s ago, and may lack others", m.repo, listWait),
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
		present, readErr := m.resolve(ctx, m.tag)
		if err = readErr; err == nil && present == "" {
			err = m.write(ctx)
		}
	}
	return nil, err
}
