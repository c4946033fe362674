package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// A deleter deletes only what its notice announces, and only while that stands.
type deleter struct {
	store     record.Store
	shelf     *record.Shelf
	notice    record.Notice
	announced map[payload.Ref]bool

	mu   sync.Mutex
	gone map[payload.Ref]bool
}

func newDeleter(p *Pruner, notice record.Notice) *deleter {
	w := &deleter{store: p.store, shelf: p.shelf, notice: notice, announced: map[payload.Ref]bool{}, gone: map[payload.Ref]bool{}}
	for _, ref := range notice.Deleting {
		w.announced[ref] = true
	}
	return w
}

func (w *deleter) sweepAll(ctx context.Context, sweeps []*sweep) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, s := range sweeps {
		group.Go(func() error { return w.sweep(ctx, s) })
	}
	return group.Wait()
}

func (w *deleter) sweep(ctx context.Context, s *sweep) error {
	// Skipping one manifest could leave an index without its children, so the repository waits for the next prune.
	if slices.ContainsFunc(s.manifests, func(d digest.Digest) bool { return !w.announced[payload.Ref{Repo: s.repo, Digest: d}] }) {
		return nil
	}
	for _, d := range s.manifests {
		err := w.delete(ctx, payload.Ref{Repo: s.repo, Digest: d})
		if errors.Is(err, errors.ErrUnsupported) {
			return ErrDeletionOff
		}
		if err != nil {
			return err
		}
	}
	for _, tag := range s.tags {
		ref := payload.Ref{Repo: s.repo, Tag: tag}
		now, err := w.store.Head(ctx, ref)
		if err == nil && now.Digest == s.tagged[tag] && w.announced[ref] {
			err = w.delete(ctx, ref)
		}
		// Where tags can be neither deleted nor moved, they go with their manifest once nothing holds it.
		if errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
		if ignoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}

func (w *deleter) delete(ctx context.Context, ref payload.Ref) error {
	stands, err := w.shelf.Stands(ctx, w.notice)
	switch {
	case err != nil:
	case !stands:
		return ErrTakenOver
	case ref.Tag != "":
		err = record.Untag(ctx, w.store, ref)
	default:
		err = w.store.Delete(ctx, ref)
	}
	if ignoreAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gone[ref] = true
	return nil
}
