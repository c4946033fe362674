package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// A deleter deletes only what its intent names, and only while that intent is stored.
type deleter struct {
	*Pruner
	intent record.PruneIntent

	mu      sync.Mutex
	deleted map[payload.Ref]bool
}

func (d *deleter) run(ctx context.Context, plan *Plan) error {
	intended := lists.Set(d.intent.Deleting)
	err := work.TryUntilError(ctx, plan.repos, concurrency, func(ctx context.Context, p *repoPlan) error { return d.deleteImages(ctx, p, intended) })
	if err != nil {
		return err
	}
	return d.deleteRecords(ctx, plan)
}

func (d *deleter) deleteImages(ctx context.Context, p *repoPlan, intended map[payload.Ref]bool) error {
	// Skipping one manifest could leave an index without its children, so the repository waits for the next prune.
	if slices.ContainsFunc(p.manifests, func(m digest.Digest) bool { return !intended[payload.Ref{Repo: p.repo, Digest: m}] }) {
		return nil
	}
	for _, m := range p.manifests {
		if err := d.delete(ctx, payload.Ref{Repo: p.repo, Digest: m}, p.tagsOf[m]...); errors.Is(err, errors.ErrUnsupported) {
			return ErrDeletionOff
		} else if err != nil {
			return err
		}
	}
	for _, tag := range p.tags {
		ref := payload.Ref{Repo: p.repo, Tag: tag}
		now, err := d.registry.Head(ctx, ref)
		if err == nil && now.Digest == p.unneededTags[tag] && intended[ref] {
			err = d.delete(ctx, ref)
		}
		// Where tags can be neither deleted nor moved, they stay until their manifest is deleted.
		if errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
		if record.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// delete removes a tag, or a manifest that has the given tags.
func (d *deleter) delete(ctx context.Context, ref payload.Ref, tags ...string) error {
	stored, err := d.records.HasIntent(ctx, d.intent)
	switch {
	case err != nil:
	case !stored:
		return ErrTakenOver
	case ref.Tag != "":
		err = record.Untag(ctx, d.registry, ref)
	default:
		err = record.DeleteManifest(ctx, d.registry, ref, tags...)
	}
	if record.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deleted[ref] = true
	return nil
}

// deleteRecords deletes each dropped record, or only unpublishes it while one of its tags is left. Without the
// record, a later prune would take that tag for another tool's.
func (d *deleter) deleteRecords(ctx context.Context, plan *Plan) error {
	left := map[payload.Ref]digest.Digest{}
	for _, p := range plan.repos {
		for tag, m := range p.droppedTags {
			if ref := (payload.Ref{Repo: p.repo, Tag: tag}); !d.deleted[ref] && !d.deleted[payload.Ref{Repo: p.repo, Digest: m}] {
				left[ref] = m
			}
		}
	}
	hasTagLeft := func(t payload.Target) bool {
		return slices.ContainsFunc(record.Tags(t), func(tag payload.Ref) bool { return left[tag] == t.Digest })
	}
	for _, r := range plan.records {
		drop := d.records.Delete
		if slices.ContainsFunc(r.Lock.Placement.Targets, hasTagLeft) {
			drop = d.records.Unpublish
		}
		if err := drop(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
