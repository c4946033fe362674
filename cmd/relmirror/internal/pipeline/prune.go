package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/prune"
	"github.com/relmirror/relmirror/payload"
)

const (
	codeDeletionOff payload.Code = "deletion-off"
	codeTakenOver   payload.Code = "taken-over"
)

// PruneOptions say which releases may go, and whether to delete them.
type PruneOptions struct {
	Keep      int
	OlderThan time.Duration
	// Protect names locks or release records.
	Protect []string
	Yes     bool
}

// Pruned is the result of [Run.Prune].
type Pruned struct {
	// Deleted is set once the plan has been carried out.
	Deleted bool `json:"deleted"`
	*prune.Plan
}

// Prune finds what only the old releases of the run's name hold, and deletes it if told to.
func (r *Run) Prune(ctx context.Context, opts PruneOptions) (*Pruned, error) {
	if r.Name == "" {
		return nil, Usagef("say whose releases to prune with --name (%q for those published without one)", payload.DefaultOwner)
	}
	if opts.Keep == 0 && opts.OlderThan == 0 {
		return nil, Usagef("say what to retain with --keep N, --older-than AGE, or both")
	}
	_, to, err := r.openShelf()
	if err != nil {
		return nil, err
	}
	policy := prune.Policy{Name: r.Name, Keep: opts.Keep, OlderThan: opts.OlderThan, Now: time.Now()}
	if policy.Protect, err = r.openLocks(ctx, opts.Protect); err != nil {
		return nil, err
	}
	for _, name := range opts.Protect {
		if ref, err := payload.ParseRef(name); err == nil {
			policy.ProtectRecords = append(policy.ProtectRecords, ref)
		}
	}
	pruner := prune.New(r.client, to, policy, func() {
		r.Log.Info(fmt.Sprintf("waiting for %s to refresh its cached tag lists, which can take two minutes", to.Host))
	})
	plan, err := pruner.Plan(ctx)
	if err != nil {
		return nil, err
	}
	r.report(plan.Warnings...)
	if len(plan.Dropped)+len(plan.Retained) == 0 {
		r.report(payload.Problem{Severity: payload.Warning, Code: payload.CodeNotFound,
			Message: fmt.Sprintf("%s has no release named %q", to, r.Name), Hint: listHint(to)})
	}
	if !opts.Yes {
		return &Pruned{Plan: plan}, nil
	}
	plan, err = pruner.Apply(ctx, plan)
	if errors.Is(err, prune.ErrDeletionOff) {
		return nil, payload.Problem{Severity: payload.Failure, Code: codeDeletionOff, Err: err, Message: to.Host + ": " + err.Error(),
			Hint: "switch it on (in distribution: storage.delete.enabled), then run this again"}
	}
	if errors.Is(err, prune.ErrTakenOver) {
		return nil, payload.Problem{Severity: payload.Failure, Code: codeTakenOver, Err: err, Message: err.Error(),
			Hint: "it finishes what this one began; if it fails too, run either again"}
	}
	if err != nil {
		return nil, err
	}
	return &Pruned{Deleted: true, Plan: plan}, nil
}
