package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

const (
	codeDeletionOff payload.Code = "deletion-off"
	codeTakenOver   payload.Code = "taken-over"
)

// PruneOptions are the options of [Prune]. A release goes only if every one of them allows it.
type PruneOptions struct {
	Env Env
	// Target is the mirror, with the Name whose releases are pruned.
	Target Target
	// Keep retains that many of the newest releases, and OlderThan those that are younger. One must be set.
	Keep      int
	OlderThan time.Duration
	// Protect retains what these releases name.
	Protect []Lock
	// Delete carries the plan out. Without it nothing is written.
	Delete bool
}

// A PruneResult is the plan of a [Prune].
type PruneResult struct {
	// Deleted is set once the plan has been carried out.
	Deleted bool `json:"deleted"`
	// Dropped and Retained are the listed releases of the name, oldest first.
	Dropped  []Record `json:"dropped"`
	Retained []Record `json:"retained"`
	// Deletions are manifests, which go with their tags, and tags of manifests that stay.
	Deletions []Deletion `json:"deletions"`
	// Bytes is the most that garbage collection can then free: images of no record may share layers too.
	Bytes int64 `json:"bytes"`
	// Unrecorded counts the name's keep tags, in the repositories concerned, that no record explains.
	Unrecorded int `json:"unrecorded"`
}

// A Deletion is a manifest by digest, or a tag.
type Deletion struct {
	Ref payload.Ref `json:"ref"`
	// Tags are the readable tags that go with a manifest.
	Tags []string `json:"tags,omitempty"`
}

// Prune finds what only the old releases of one name hold, and deletes it if told to. The newest release stays,
// and so does one that a floating tag names.
func Prune(ctx context.Context, opts PruneOptions) (_ *PruneResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	policy, err := opts.policy(ctx, s)
	if err != nil {
		return nil, err
	}
	to, client, err := s.connectTo(opts.Target)
	if err != nil {
		return nil, err
	}
	pruner := prune.New(client, to, policy, func() {
		s.env.Logger.Info(fmt.Sprintf("waiting for %s to refresh its cached tag lists, which can take two minutes", to.Host))
	})
	plan, err := pruner.Plan(ctx)
	if err != nil {
		return nil, err
	}
	s.report.Add(plan.Warnings...)
	if len(plan.Dropped)+len(plan.Retained) == 0 {
		s.report.Add(payload.Problem{Severity: payload.Warning, Code: payload.CodeNotFound,
			Message: fmt.Sprintf("%s has no release named %q", to, policy.Name), Hint: listHint(to)})
	}
	if opts.Delete {
		plan, err = pruner.Apply(ctx, plan)
	}
	switch {
	case errors.Is(err, prune.ErrDeletionOff):
		return nil, payload.Problem{Severity: payload.Failure, Code: codeDeletionOff, Err: err, Message: to.Host + ": " + err.Error(),
			Hint: "switch it on (in distribution: storage.delete.enabled), then run this again"}
	case errors.Is(err, prune.ErrTakenOver):
		return nil, payload.Problem{Severity: payload.Failure, Code: codeTakenOver, Err: err, Message: err.Error(),
			Hint: "it finishes what this one began; if it fails too, run either again"}
	case err != nil:
		return nil, err
	}
	return &PruneResult{
		Deleted: opts.Delete, Dropped: convert(plan.Dropped, recordOf), Retained: convert(plan.Retained, recordOf),
		Deletions: convert(plan.Deletions, func(d prune.Deletion) Deletion { return Deletion(d) }), Bytes: plan.Bytes, Unrecorded: plan.Unrecorded,
	}, nil
}

func (o PruneOptions) policy(ctx context.Context, s *session) (policy prune.Policy, err error) {
	if o.Target.Name == "" {
		return policy, report.Usagef("say whose releases to prune with --name (%q for those published without one)", payload.DefaultOwner)
	}
	if o.Keep <= 0 && o.OlderThan <= 0 {
		return policy, report.Usagef("say what to retain with --keep N, --older-than AGE, or both")
	}
	policy = prune.Policy{Name: o.Target.Name, Keep: o.Keep, OlderThan: o.OlderThan, Now: time.Now()}
	for _, name := range o.Protect {
		if ref, err := payload.ParseRef(string(name)); err == nil {
			policy.ProtectRecords = append(policy.ProtectRecords, ref)
		}
	}
	policy.Protect, err = s.openLocks(ctx, o.Protect...)
	return policy, err
}
