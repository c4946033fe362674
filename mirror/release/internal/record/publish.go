package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const codePublished payload.Code = "already-published"

// A Publication says under which names a release is published.
type Publication struct {
	Version string
	// Floats are moved to the record, and to each release image among Images.
	Floats []string
	Images []payload.Image
	// Force replaces a version that has other content.
	Force bool
	// OverwriteTags moves a release image's floating tag whoever wrote it.
	OverwriteTags bool
}

// Published is what [Shelf.Publish] has done, also if it failed part-way.
type Published struct {
	// Record is the one that the version names.
	Record *Record
	// Moves are the existing tags that were moved.
	Moves []mirror.TagMove
}

// Publish claims the version for a staged record, calls commit, lists the record, and then moves the floating
// tags. Of the runs that publish other content under one version without Force, at most one gets as far as commit.
func (s *Shelf) Publish(ctx context.Context, staged *Record, p Publication, commit func() error) (done Published, err error) {
	c := &claim{shelf: s, record: staged}
	if !staged.Listed && !p.Force {
		err = s.claimVersion(ctx, c)
	}
	if err == nil {
		err = commit()
	}
	if err != nil {
		c.giveUp(ctx)
		return done, err
	}
	if err := s.list(ctx, staged, p.Force, &done); err != nil {
		return done, asFailure(err)
	}
	if !staged.Listed {
		c.clear(ctx)
	}
	err = s.float(ctx, p, &done)
	return done, asFailure(err)
}

// asFailure regrades bad input that shows only after the commit, when another run has taken a tag meanwhile.
func asFailure(err error) error {
	if problem, ok := errors.AsType[payload.Problem](err); ok && problem.Severity == payload.BadInput {
		problem.Severity = payload.Failure
		return problem
	}
	return err
}

func (s *Shelf) claimVersion(ctx context.Context, c *claim) error {
	lost := c.take(ctx)
	if lost != nil && !errors.Is(lost, errClaimed) {
		return lost
	}
	current, err := s.Release(ctx, c.record.Name, c.record.Version)
	switch {
	case err != nil:
		return err
	case current != nil && current.Content != c.record.Content:
		c.clear(ctx)
		return AlreadyPublished(current, payload.Failure)
	case current == nil && lost != nil:
		return payload.Problem{
			Severity: payload.Failure, Code: codePublished,
			Message: fmt.Sprintf("another run is publishing %s with other content, or was stopped while it did", c.record),
			Hint:    "publish under a new version; if that run has ended, you can take this one with --force",
		}
	}
	return nil
}

// AlreadyPublished is the problem of a run whose version names existing, which has other content.
func AlreadyPublished(existing *Record, severity payload.Severity) payload.Problem {
	return payload.Problem{
		Severity: severity, Code: codePublished, Message: fmt.Sprintf("%s is already published, with other content", existing),
		Hint: "publish under a new version, or replace that one with --force",
	}
}

// list is the commit point of a release. It looks at the version once more, since moving the images' tags takes time.
func (s *Shelf) list(ctx context.Context, staged *Record, force bool, done *Published) error {
	current, err := s.Release(ctx, staged.Name, staged.Version)
	switch {
	case err != nil:
		return err
	case current == nil && staged.Listed:
		return prunedMeanwhile(staged)
	case current == nil:
	case current.Content == staged.Content:
		done.Record = current
		return nil
	case !force:
		return AlreadyPublished(current, payload.Failure)
	default:
		if err := s.Retire(ctx, current); err != nil {
			return err
		}
	}
	if err := s.label(ctx, staged, staged.Version, done); err != nil {
		return err
	}
	listed := *staged
	listed.Listed, listed.Ref = true, s.tag(tagOf(staged.Name, staged.Version))
	done.Record = &listed
	return nil
}

// label points a version or a floating tag at r.
func (s *Shelf) label(ctx context.Context, r *Record, label string, done *Published) error {
	tag := tagOf(r.Name, label)
	before, err := s.labelled(ctx, r.Name, label, label == r.Version)
	if err != nil || (before != nil && before.Digest() == r.Digest()) {
		return err
	}
	if err := s.store.PutManifest(ctx, s.tag(tag), r.manifest, r.body); err != nil {
		return fmt.Errorf("writing %s: %w", s.tag(tag), err)
	}
	if before != nil {
		done.Moves = append(done.Moves, mirror.TagMove{Tag: s.tag(tag), From: before.Digest(), To: r.Digest()})
	}
	_, err = s.announce(ctx, tag)
	return err
}

// labelled returns the record that a label names, if any. It refuses a version that is to become a floating
// tag, and the reverse.
func (s *Shelf) labelled(ctx context.Context, name, label string, asVersion bool) (*Record, error) {
	r, err := Open(ctx, s.store, s.tag(tagOf(name, label)))
	switch {
	case errors.Is(err, payload.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case asVersion && r.Version != label:
		return nil, badFloat(fmt.Sprintf("%q is a floating tag of %s, and so cannot be a version", label, r), "publish under another version")
	case !asVersion && r.Version == label:
		return nil, versionAsFloat(label)
	}
	return r, nil
}

func prunedMeanwhile(r *Record) payload.Problem {
	return payload.Problem{
		Severity: payload.Failure, Code: CodePruned, Message: fmt.Sprintf("%s was pruned during this run", r),
		Hint: "run again once that prune has ended",
	}
}
