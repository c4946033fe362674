package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// standDownWithin bounds the last write of a prune that was interrupted.
const standDownWithin = 10 * time.Second

// ErrDeletionOff marks a registry that refuses to delete manifests.
var ErrDeletionOff = errors.New("the registry has deletion switched off")

// Apply deletes what a plan names, less whatever a sync has come to need since. Content goes first and
// the records last, so that a rerun can finish the work. It returns the plan as carried out.
func (p *Pruner) Apply(ctx context.Context, first *Plan) (*Plan, error) {
	shelf, name := p.shelf, p.policy.Name
	if len(first.records) == 0 && first.unfinished == nil {
		return first, nil
	}
	// Asked of a manifest that cannot exist, before anything is written that could then not be removed.
	probe := payload.Ref{Repo: record.Repo(p.mirror), Digest: digest.FromString("no manifest")}
	if err := p.store.Delete(ctx, probe); errors.Is(err, errors.ErrUnsupported) {
		return nil, ErrDeletionOff
	}
	notice := first.notice()
	if err := shelf.Post(ctx, name, notice); err != nil {
		return nil, err
	}
	plan, err := p.plan(ctx, notice.Covers)
	if err != nil {
		return nil, errors.Join(err, p.standDown(ctx, first.unfinished))
	}
	work := &deleter{store: p.store, announced: map[payload.Ref]bool{}, gone: map[payload.Ref]bool{}}
	for _, ref := range notice.Deleting {
		work.announced[ref] = true
	}
	if err = work.sweepAll(ctx, plan.sweeps); err == nil {
		err = p.dropRecords(ctx, plan, work)
	}
	switch {
	case err == nil:
		plan.Deletions = slices.DeleteFunc(plan.Deletions, func(d Deletion) bool { return !work.gone[d.Ref] })
		return plan, shelf.Withdraw(ctx, name)
	case len(work.gone) == 0 && ctx.Err() == nil && (errors.Is(err, ErrDeletionOff) || errors.Is(err, payload.ErrDenied)):
		return nil, errors.Join(err, p.standDown(ctx, first.unfinished))
	}
	return nil, errors.Join(err, p.standDown(ctx, &notice))
}

func (plan *Plan) notice() record.Notice {
	var n record.Notice
	for _, r := range plan.records {
		n.Records = append(n.Records, r.Digest())
	}
	for _, d := range plan.Deletions {
		n.Deleting = append(n.Deleting, d.Ref)
	}
	return n
}

// standDown tells syncs that nothing is being deleted any more. The records of begun stay marked.
func (p *Pruner) standDown(ctx context.Context, begun *record.Notice) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), standDownWithin)
	defer cancel()
	var n record.Notice
	if begun != nil {
		n.Records = begun.Records
	}
	return p.shelf.Post(ctx, p.policy.Name, n)
}

// dropRecords deletes each record, or only unlists it while something that it alone explains is left.
// Without it, a later prune would take those tags for another tool's.
func (p *Pruner) dropRecords(ctx context.Context, plan *Plan, work *deleter) error {
	left := map[payload.Ref]digest.Digest{}
	for _, s := range plan.sweeps {
		for tag, d := range s.unexplained {
			if ref := (payload.Ref{Repo: s.repo, Tag: tag}); !work.gone[ref] && !work.gone[payload.Ref{Repo: s.repo, Digest: d}] {
				left[ref] = d
			}
		}
	}
	for _, r := range plan.records {
		drop := p.shelf.Delete
		for img, t := range record.Placed(r.Lock) {
			if _, tags := record.Names(img, t); slices.ContainsFunc(tags, func(tag payload.Ref) bool { return left[tag] == t.Digest }) {
				drop = p.shelf.Unlist
			}
		}
		if err := drop(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// A deleter deletes only what was announced.
type deleter struct {
	store     record.Store
	announced map[payload.Ref]bool

	mu   sync.Mutex
	gone map[payload.Ref]bool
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
		// Where tags cannot be deleted, they go with their manifest once nothing holds it.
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
	if err := ignoreAbsent(w.store.Delete(ctx, ref)); err != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gone[ref] = true
	return nil
}
