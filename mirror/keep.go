package mirror

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/keeptag"
	"github.com/relmirror/relmirror/payload"
)

// An uncachedLister is a store whose tag lists may come from a cache, and that has a way around it.
type uncachedLister interface {
	UncachedTags(ctx context.Context, repo payload.Repo, prefix string) ([]string, error)
}

// findKeepTag is [keeptag.Find] in repo.
func (e *endpoint) findKeepTag(ctx context.Context, repo payload.Repo, own payload.KeepTag, holds func(payload.KeepTag) (bool, error)) (bool, error) {
	return keeptag.Find(ctx, own, func(prefix string) ([]string, error) {
		return lookup(ctx, e, repo, func() ([]string, error) { return uncachedTags(ctx, e.store, repo, prefix) })
	}, holds)
}

// uncachedTags returns the newest list that can be had of the tags that start with prefix. It may have others too.
func uncachedTags(ctx context.Context, store Source, repo payload.Repo, prefix string) ([]string, error) {
	if lister, ok := store.(uncachedLister); ok {
		if tags, err := lister.UncachedTags(ctx, repo, prefix); err == nil {
			return tags, nil
		}
	}
	return store.Tags(ctx, repo)
}

// hadKeepTag reports whether a keep tag named its digest before the run.
func (d *destination) hadKeepTag(ctx context.Context, repo payload.Repo, keep payload.KeepTag) (bool, error) {
	seen, err := d.tagBeforeRun(ctx, payload.Ref{Repo: repo, Tag: keep.String()})
	return isKeepTagOf(keep, seen.digest), err
}

// keptFromSource reports whether any owner has a keep tag with the digest and the source of own.
func (d *destination) keptFromSource(ctx context.Context, repo payload.Repo, own payload.KeepTag) (bool, error) {
	return d.findKeepTag(ctx, repo, own, func(keep payload.KeepTag) (bool, error) {
		if keep.Source != own.Source {
			return false, nil
		}
		return d.hadKeepTag(ctx, repo, keep)
	})
}

// isKeepTagOf reports whether keep is a keep tag for the digest d.
func isKeepTagOf(keep payload.KeepTag, d digest.Digest) bool {
	return d != "" && strings.HasPrefix(d.Encoded(), keep.Hex)
}
