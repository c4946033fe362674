package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const codePublished payload.Code = "already-published"

// A Result is what [Publisher.Publish] has done, also if it failed part-way.
type Result struct {
	// Record is set once the version is published.
	Record *Record
	// Moves are the existing tags that were moved.
	Moves []mirror.TagMove
}

// Publish claims the version for a staged record, calls commit, writes the version's tag, and then moves the floating
// tags. Of the runs that publish different content under one version without Force, at most one gets as far as commit.
// If staged is nil, it only calls commit.
func (p *Publisher) Publish(ctx context.Context, staged *Record, commit func() error) (done Result, err error) {
	if staged == nil {
		return done, commit()
	}
	c, isNew := &claim{store: p.store, record: staged}, !staged.Published
	if isNew && !p.Force {
		err = c.acquire(ctx)
	}
	if err == nil {
		err = commit()
	}
	if err != nil {
		c.release(ctx)
		return done, err
	}
	if done.Record, err = p.tagVersion(ctx, staged, &done); err != nil {
		return done, asFailure(err)
	}
	if isNew {
		c.removeTags(ctx)
	}
	if p.existing != nil && p.existing.Digest() == done.Record.Digest() {
		done.Record.Floats = p.existing.Floats
	}
	err = p.moveFloats(ctx, staged.Lock.Content.Images, &done)
	return done, asFailure(err)
}

// asFailure turns bad input into a failure. After the commit, it means that another run has taken a tag meanwhile.
func asFailure(err error) error {
	if problem, ok := errors.AsType[payload.Problem](err); ok && problem.Severity == payload.BadInput {
		problem.Severity = payload.Failure
		return problem
	}
	return err
}

// tagVersion writes the version's tag, which is what publishes a release, and returns the record that it names.
// It reads the tag once more first, since the commit takes time.
func (p *Publisher) tagVersion(ctx context.Context, staged *Record, done *Result) (*Record, error) {
	current, err := p.store.release(ctx, staged.Name, staged.Version)
	switch {
	case err != nil:
	case current == nil && staged.Published:
		err = prunedMeanwhile(staged)
	case current == nil:
	case current.content == staged.content:
		return current, nil
	case !p.Force:
		err = alreadyPublished(current, payload.Failure)
	default:
		// The retired tag tells a prune that it need not wait before it frees the replaced release.
		err = p.store.ensureTag(ctx, current.retiredTag(), current)
	}
	if err == nil {
		err = p.moveRecordTag(ctx, staged, staged.Version, done)
	}
	if err != nil {
		return nil, err
	}
	return staged, nil
}

// moveRecordTag points the version or a floating tag at r.
func (p *Publisher) moveRecordTag(ctx context.Context, r *Record, name string, done *Result) error {
	tag := tagOf(r.Name, name)
	before, err := p.checkRecordTag(ctx, name)
	if err != nil {
		return err
	}
	if before != nil && before.Digest() == r.Digest() {
		r.addTag(tag)
		return nil
	}
	if err := p.store.put(ctx, tag, r.artifact); err != nil {
		return err
	}
	if r.addTag(tag); before != nil {
		done.Moves = append(done.Moves, mirror.TagMove{Tag: p.store.ref(tag), From: before.Digest(), To: r.Digest()})
	}
	_, err = p.store.EnsureVisible(ctx, tag)
	return err
}

// checkRecordTag returns the record that the version or a floating tag names now, if any. It refuses to turn a
// floating tag into a version, and the reverse.
func (p *Publisher) checkRecordTag(ctx context.Context, name string) (*Record, error) {
	r, err := p.store.open(ctx, tagOf(p.to.Owner, name))
	switch {
	case r == nil:
	case name == p.Version && r.Version != name:
		err = badFloat(fmt.Sprintf("%q is a floating tag of %s, and so cannot be a version", name, r), "publish under another version")
	case name != p.Version && r.Version == name:
		err = versionAsFloat(name)
	}
	return r, err
}

func alreadyPublished(existing *Record, severity payload.Severity) payload.Problem {
	return payload.Problem{
		Severity: severity, Code: codePublished, Message: fmt.Sprintf("%s is already published, with other content", existing),
		Hint: "publish under a new version, or replace that one with --force",
	}
}

func prunedMeanwhile(r *Record) payload.Problem {
	return payload.Problem{
		Severity: payload.Failure, Code: codePruned, Message: fmt.Sprintf("%s was pruned during this run", r),
		Hint: "run again once that prune has ended",
	}
}
