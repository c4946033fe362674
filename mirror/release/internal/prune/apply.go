package prune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// standDownWithin bounds the last write of a prune that was interrupted.
const standDownWithin = 10 * time.Second

// maxPlans bounds how often a prune reads the mirror again because syncs could have missed its notice.
const maxPlans = 5

// ErrDeletionOff marks a registry that refuses to delete manifests.
var ErrDeletionOff = errors.New("the registry has deletion switched off")

// ErrTakenOver marks a prune that stopped because a later one of its name has withdrawn its notice.
var ErrTakenOver = errors.New("a later prune of this name has taken the work over")

// Apply deletes what a plan names, less whatever a sync has come to need since. Content goes first and
// the records last, so that a rerun can finish the work. It returns the plan as carried out.
func (p *Pruner) Apply(ctx context.Context, first *Plan) (*Plan, error) {
	if len(first.records)+len(first.unfinished) == 0 {
		return first, nil
	}
	// Asked of a manifest that cannot exist, before anything is written that could then not be removed.
	probe := payload.Ref{Repo: record.Repo(p.mirror), Digest: digest.FromString("no manifest")}
	switch err := p.store.Delete(ctx, probe); {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, ErrDeletionOff
	case errors.Is(err, payload.ErrDenied):
		return nil, fmt.Errorf("%s: %w", probe.Repo, err)
	}
	notice := first.notice(p.policy.Name)
	if err := p.shelf.Post(ctx, notice); err != nil {
		// The registry may have stored it all the same.
		_ = p.standDown(ctx, notice, first.begun())
		return nil, err
	}
	plan, err := p.takeOver(ctx, notice, first)
	if err != nil {
		return nil, errors.Join(err, p.standDown(ctx, notice, first.begun()))
	}
	work := newDeleter(p, notice)
	if err = work.sweepAll(ctx, plan.sweeps); err == nil {
		err = p.dropRecords(ctx, plan, work)
	}
	switch {
	case err == nil:
		plan.Deletions = slices.DeleteFunc(plan.Deletions, func(d Deletion) bool { return !work.gone[d.Ref] })
		return plan, p.shelf.Withdraw(ctx, notice)
	case len(work.gone) == 0 && ctx.Err() == nil && (errors.Is(err, ErrDeletionOff) || errors.Is(err, payload.ErrDenied)):
		return nil, errors.Join(err, p.standDown(ctx, notice, first.begun()))
	}
	return nil, errors.Join(err, p.standDown(ctx, notice, plan.withRecords(first.begun())))
}

// notice announces the plan, and all that the earlier notices did: one of their deletions may be on its way.
func (plan *Plan) notice(name string) record.Notice {
	n := record.NewNotice(name)
	n.Records = plan.withRecords(plan.begun())
	deleting := map[payload.Ref]bool{}
	for _, d := range plan.Deletions {
		deleting[d.Ref] = true
	}
	// A current list may show another owner's tag on a manifest. Our tags then go by themselves: those that were
	// to go with the manifest, and a keep tag that was to stay as its last.
	for _, s := range plan.sweeps {
		for tag, d := range s.tagged {
			if _, isKeep := payload.ParseKeepTag(tag); isKeep || deleting[payload.Ref{Repo: s.repo, Digest: d}] {
				deleting[payload.Ref{Repo: s.repo, Tag: tag}] = true
			}
		}
	}
	for _, earlier := range plan.unfinished {
		for _, ref := range earlier.Deleting {
			deleting[ref] = true
		}
	}
	n.Deleting = slices.Collect(maps.Keys(deleting))
	return n
}

// withRecords adds the records that the plan drops to begun.
func (plan *Plan) withRecords(begun []digest.Digest) []digest.Digest {
	for _, r := range plan.records {
		begun = appendNew(begun, r.Digest())
	}
	return begun
}

// begun returns the records that other prunes have begun to delete.
func (plan *Plan) begun() (records []digest.Digest) {
	for _, earlier := range plan.unfinished {
		for _, d := range earlier.Records {
			records = appendNew(records, d)
		}
	}
	return records
}

// takeOver stops the earlier prunes, if they still run, and plans again under the posted notice.
func (p *Pruner) takeOver(ctx context.Context, posted record.Notice, first *Plan) (*Plan, error) {
	for _, n := range first.unfinished {
		if err := p.shelf.Withdraw(ctx, n); err != nil {
			return nil, err
		}
	}
	for range maxPlans {
		plan, err := p.planAgain(ctx, posted, first.begun())
		if err != nil {
			return nil, err
		}
		if missed, err := p.shelf.Reannounce(ctx, posted); !missed || err != nil {
			return plan, err
		}
	}
	return nil, errors.New("nothing was deleted, because other runs keep hiding this prune's notice: run it again when fewer write to the mirror")
}

// standDown tells syncs that nothing is being deleted any more. The records of begun stay marked.
func (p *Pruner) standDown(ctx context.Context, n record.Notice, begun []digest.Digest) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), standDownWithin)
	defer cancel()
	if stands, err := p.shelf.Stands(ctx, n); !stands {
		return err
	}
	n.Records, n.Deleting = begun, nil
	return p.shelf.Post(ctx, n)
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
