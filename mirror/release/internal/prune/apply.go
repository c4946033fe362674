package prune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// maxReplans bounds how often a prune reads the mirror again because syncs could have missed its intent.
const maxReplans = 5

// ErrDeletionOff marks a registry that refuses to delete manifests.
var ErrDeletionOff = errors.New("the registry has deletion switched off")

// ErrTakenOver marks a prune that stopped because a later one of its name has deleted its intent.
var ErrTakenOver = errors.New("this prune stopped, because another prune with the same --name started later and has taken the work over")

// Apply deletes what a plan names, apart from what a sync has come to need since. Images are deleted first and
// the records last, so that a rerun can finish the work. It returns the plan as carried out.
func (p *Pruner) Apply(ctx context.Context, first *Plan) (*Plan, error) {
	if len(first.records)+len(first.unfinished) == 0 {
		return first, nil
	}
	// Deleting a manifest that cannot exist tests for the right to delete, before anything is written.
	probe := payload.Ref{Repo: record.Repo(p.mirror), Digest: digest.FromString("no manifest")}
	switch err := p.registry.Delete(ctx, probe); {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, ErrDeletionOff
	case errors.Is(err, payload.ErrDenied):
		return nil, fmt.Errorf("%s: %w", probe.Repo, err)
	}
	intent, damaged := first.intent(p.policy.Name), recordsOf(first.unfinished)
	if err := p.records.PutIntent(ctx, intent); err != nil {
		_ = p.records.SuspendIntent(ctx, intent, damaged) // The registry may have stored it all the same.
		return nil, err
	}
	plan, err := p.takeOver(ctx, intent, first.unfinished)
	if err != nil {
		return nil, errors.Join(err, p.records.SuspendIntent(ctx, intent, damaged))
	}
	d := &deleter{Pruner: p, intent: intent, deleted: map[payload.Ref]bool{}}
	if err = d.run(ctx, plan); err == nil {
		plan.Deletions = slices.DeleteFunc(plan.Deletions, func(deletion Deletion) bool { return !d.deleted[deletion.Ref] })
		return plan, p.records.DeleteIntent(ctx, intent)
	}
	// Only a refusal of the first deletion shows that the releases are still whole.
	refused := ctx.Err() == nil && (errors.Is(err, ErrDeletionOff) || errors.Is(err, payload.ErrDenied))
	if !refused || len(d.deleted) > 0 {
		damaged = lists.AppendNew(damaged, plan.recordDigests()...)
	}
	return nil, errors.Join(err, p.records.SuspendIntent(ctx, intent, damaged))
}

// intent names what the plan deletes, and all that the unfinished prunes named: they may have a deletion under way.
func (plan *Plan) intent(name string) record.PruneIntent {
	deleting := map[payload.Ref]bool{}
	for _, d := range plan.Deletions {
		deleting[d.Ref] = true
	}
	// A current list may show another owner's tag on a manifest. The manifest then stays, and our tags are removed
	// from it instead, also a keep tag that had seemed to be its last.
	for _, p := range plan.repos {
		for tag, d := range p.unneededTags {
			if _, isKeep := payload.ParseKeepTag(tag); isKeep || deleting[payload.Ref{Repo: p.repo, Digest: d}] {
				deleting[payload.Ref{Repo: p.repo, Tag: tag}] = true
			}
		}
	}
	for _, earlier := range plan.unfinished {
		for _, ref := range earlier.Deleting {
			deleting[ref] = true
		}
	}
	intent := record.NewPruneIntent(name)
	intent.Records, intent.Deleting = lists.AppendNew(recordsOf(plan.unfinished), plan.recordDigests()...), slices.Collect(maps.Keys(deleting))
	return intent
}

func (plan *Plan) recordDigests() (digests []digest.Digest) {
	for _, r := range plan.records {
		digests = append(digests, r.Digest())
	}
	return digests
}

// takeOver stops the unfinished prunes, if they still run, and plans again under the stored intent.
func (p *Pruner) takeOver(ctx context.Context, intent record.PruneIntent, unfinished []record.PruneIntent) (*Plan, error) {
	for _, earlier := range unfinished {
		if err := p.records.DeleteIntent(ctx, earlier); err != nil {
			return nil, err
		}
	}
	for range maxReplans {
		plan, err := p.replan(ctx, intent, recordsOf(unfinished))
		if err != nil {
			return nil, err
		}
		// If another run's update of the recent tags has dropped the intent, a sync may have missed it meanwhile.
		if wasHidden, err := p.records.EnsureVisible(ctx, intent.Tag); !wasHidden || err != nil {
			return plan, err
		}
	}
	return nil, errors.New("nothing was deleted, because other runs keep overwriting this prune's entry in sha256-recent.tags: run it again when fewer syncs and prunes are writing to the mirror")
}
