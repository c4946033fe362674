package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// codePruned marks an image that a concurrent prune has deleted, or is about to, while a sync needs it.
const codePruned payload.Code = "pruned-meanwhile"

// checkNotPruned is a sync's half of the protocol that [PruneIntent] describes. It returns a failure for each
// image of lock that a prune is deleting, or has deleted since the sync saw it.
func (p *Publisher) checkNotPruned(ctx context.Context, lock *payload.Lock) error {
	tags, _, err := p.store.knownTags(ctx)
	if err != nil || len(tags) == 0 {
		return err // A mirror without records has nothing to prune.
	}
	if p.Version == "" {
		if err := p.holdFailedRuns(ctx, lock, tags); err != nil {
			return err
		}
	}
	intents, err := p.store.knownIntents(ctx)
	if err != nil {
		return err
	}
	deletedBy := map[payload.Ref]string{}
	for _, intent := range intents {
		for _, ref := range intent.Deleting {
			deletedBy[ref] = intent.Name
		}
	}
	found, err := work.MapUntilError(ctx, Placed(lock), 2*concurrency, func(ctx context.Context, img PlacedImage) (payload.Problems, error) {
		return p.checkImage(ctx, img, deletedBy)
	})
	if problems := slices.Concat(found...); err == nil && len(problems) > 0 {
		return problems
	}
	return err
}

// holdFailedRuns is for a sync without a version, which has no record to protect its images. A prune frees what a
// failed run copied, so the sync marks as held the record of each such run that has one of its images.
func (p *Publisher) holdFailedRuns(ctx context.Context, lock *payload.Lock, tags []string) error {
	unpublished := lists.Filter(tags, func(tag string) bool {
		hex, ours := strings.CutPrefix(tag, stagedPrefix+tagOf(p.to.Owner, ""))
		return ours && !slices.Contains(tags, retiredPrefix+hex) && !slices.Contains(tags, heldPrefix+hex) &&
			!slices.ContainsFunc(p.earlier, func(r *Record) bool { return r.Digest().Encoded() == hex })
	})
	failed, _, err := p.store.read(ctx, unpublished)
	if err == nil {
		err = p.store.ReadLocks(ctx, failed.Records)
	}
	if err != nil {
		return err
	}
	keepTags := map[string]bool{}
	for _, t := range lock.Placement.Targets {
		keepTags[t.Keep] = t.Keep != ""
	}
	for _, r := range failed.Records {
		if slices.ContainsFunc(r.Lock.Placement.Targets, func(t payload.Target) bool { return keepTags[t.Keep] }) {
			if err := p.store.ensureTag(ctx, r.heldTag(), r); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkImage checks each manifest and tag of an image. deletedBy has the name whose prune is deleting a reference.
func (p *Publisher) checkImage(ctx context.Context, img PlacedImage, deletedBy map[payload.Ref]string) (payload.Problems, error) {
	const afterPrune = "run this command again once that prune has ended; if the prune was interrupted, first run the prune again so that it finishes"
	fail := func(message, hint string) (payload.Problems, error) {
		return payload.Problems{img.Problem(payload.Failure, codePruned, message, hint)}, nil
	}
	var refs []payload.Ref
	for m := range img.AllManifests() {
		refs = append(refs, payload.Ref{Repo: img.Target.Repo, Digest: m.Digest})
	}
	refs = append(refs, Tags(img.Target)...)
	for _, ref := range refs {
		if name, found := deletedBy[ref]; found {
			return fail(fmt.Sprintf("a prune with --name %s is deleting %s", name, ref), afterPrune)
		}
	}
	for _, ref := range refs {
		if slices.Contains(img.Target.Tags, payload.Tag{Name: ref.Tag, Claim: payload.ClaimLast}) {
			continue // A release image gets its tag only in the commit.
		}
		switch present, err := p.store.registry.Head(ctx, ref); {
		case errors.Is(err, payload.ErrNotFound):
			return fail(fmt.Sprintf("%s was deleted during this run", ref), "run the same command again to put it back; "+
				"if that fails too, restart the registry: after a garbage collection, distribution's cache still lists what was deleted")
		case err != nil:
			return nil, err
		case IsPlaceholder(present.Digest):
			return fail(fmt.Sprintf("a prune has begun to delete %s", ref), afterPrune)
		}
	}
	return nil, nil
}
