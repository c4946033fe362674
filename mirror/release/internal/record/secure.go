package record

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
)

// CodePruned marks an image that a concurrent prune took, or is about to take, from under a sync.
const CodePruned payload.Code = "pruned-meanwhile"

// Names returns every name by which an image is in a mirror: each manifest by digest, parents first,
// and the tags.
func Names(img payload.Image, t payload.Target) (manifests, tags []payload.Ref) {
	for m := range img.AllManifests() {
		manifests = append(manifests, payload.Ref{Repo: t.Repo, Digest: m.Digest})
	}
	if t.Keep != "" {
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: t.Keep})
	} else if img.Source.Digest == "" {
		// The reference already named the mirror, and relies on a tag of somebody else's.
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: img.Source.Tag})
	}
	for _, tag := range t.Tags {
		tags = append(tags, payload.Ref{Repo: t.Repo, Tag: tag.Name})
	}
	return manifests, tags
}

// Placed yields a lock's images with their targets.
func Placed(lock *payload.Lock) iter.Seq2[payload.Image, payload.Target] {
	return func(yield func(payload.Image, payload.Target) bool) {
		images := map[payload.Ref]payload.Image{}
		for _, img := range lock.Content.Images {
			images[img.Source] = img
		}
		for _, t := range lock.Placement.Targets {
			if !yield(images[t.Source], t) {
				return
			}
		}
	}
}

// CheckUnpruned is a sync's half of the handshake that [Notice] describes. It returns a failure for each
// image of lock that a prune is deleting, or has deleted since the sync saw it.
//
// A sync that has staged no record first holds the records of failed runs whose images it has
// taken up, which a prune would otherwise free. listed are the name's releases, which need no reading.
func (s *Shelf) CheckUnpruned(ctx context.Context, lock *payload.Lock, staged bool, listed []*Record) (payload.Problems, error) {
	l, err := s.listing(ctx)
	if err != nil || l.unknown {
		return nil, err
	}
	if !staged {
		if err := s.holdAttempts(ctx, lock, unsettled(l.all, lock.Placement.Mirror.Owner, listed)); err != nil {
			return nil, err
		}
	}
	notices, err := s.currentNotices(ctx)
	if err != nil {
		return nil, err
	}
	pruner := map[payload.Ref]string{}
	for _, n := range notices {
		for _, ref := range n.Deleting {
			pruner[ref] = n.name
		}
	}
	var mu sync.Mutex
	var problems payload.Problems
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * concurrency)
	for img, t := range Placed(lock) {
		group.Go(func() error {
			problem, err := s.checkImage(ctx, img, t, pruner)
			mu.Lock()
			defer mu.Unlock()
			problems = append(problems, problem...)
			return err
		})
	}
	err = group.Wait()
	return problems, err
}

// unsettled returns the staged tags of a name's records that are neither listed, retired nor held.
func unsettled(tags []string, name string, listed []*Record) []string {
	settled := map[string]bool{}
	for _, r := range listed {
		settled[r.Digest().Encoded()] = true
	}
	for _, tag := range tags {
		for _, prefix := range []string{retiredPrefix, heldPrefix} {
			if hex, ok := strings.CutPrefix(tag, prefix); ok {
				settled[hex] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		hex, ok := strings.CutPrefix(tag, stagedPrefix+tagOf(name, ""))
		return !ok || settled[hex]
	})
}

func (s *Shelf) holdAttempts(ctx context.Context, lock *payload.Lock, tags []string) error {
	attempts, _, err := s.read(ctx, tags)
	if err == nil {
		err = s.ReadLocks(ctx, attempts)
	}
	if err != nil {
		return err
	}
	keeps := map[string]bool{}
	for _, t := range lock.Placement.Targets {
		keeps[t.Keep] = t.Keep != ""
	}
	for _, r := range attempts {
		if slices.ContainsFunc(r.Lock.Placement.Targets, func(t payload.Target) bool { return keeps[t.Keep] }) {
			if err := s.point(ctx, r.heldTag(), r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Shelf) checkImage(ctx context.Context, img payload.Image, t payload.Target, pruner map[payload.Ref]string) (payload.Problems, error) {
	const afterPrune = "run again once that prune has ended; if it was stopped, run it again first"
	manifests, tags := Names(img, t)
	for _, ref := range slices.Concat(manifests, tags) {
		if name, doomed := pruner[ref]; doomed {
			return payload.Problems{img.Problem(payload.Failure, CodePruned, fmt.Sprintf("a prune of %q is deleting %s", name, ref), afterPrune)}, nil
		}
	}
	// A tag that announces the release is written only after this check.
	t.Tags = slices.DeleteFunc(slices.Clone(t.Tags), func(tag payload.Tag) bool { return tag.Claim == payload.ClaimLast })
	manifests, tags = Names(img, t)
	for _, ref := range slices.Concat(manifests, tags) {
		present, err := s.store.Head(ctx, ref)
		if err == nil && IsPlaceholder(present.Digest) {
			return payload.Problems{img.Problem(payload.Failure, CodePruned, fmt.Sprintf("a prune has begun to delete %s", ref), afterPrune)}, nil
		}
		if errors.Is(err, payload.ErrNotFound) {
			return payload.Problems{img.Problem(payload.Failure, CodePruned, fmt.Sprintf("%s was deleted during this run", ref), "run again to put it back")}, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
