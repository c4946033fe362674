package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// deferred holds the writes that change what a cluster pulls.
type deferred struct {
	mu        sync.Mutex
	moves     map[payload.Ref]*move
	refreshes map[payload.Ref][]refresh
	// changes has the existing tags that a commit has written to, and not moved back.
	changes map[payload.Ref]change
}

// A change is a write to an existing tag. It is unsure if no reply came, so that it may or may not have arrived.
type change struct {
	TagMove
	job    *job
	unsure bool
}

// A move points a readable tag at a job's image. from is the digest that the tag was judged to have, if any.
type move struct {
	job  *job
	ref  payload.Ref
	from digest.Digest
	last bool
	// undo is set while a commit may have moved the tag away from from.
	undo bool
}

// A refresh adds an attachment to what one of cosign's tags holds.
type refresh struct {
	job        *job
	attachment payload.Attachment
}

func (d *deferred) move(m move) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.moves == nil {
		d.moves = map[payload.Ref]*move{}
	}
	if d.moves[m.ref] == nil || m.last {
		d.moves[m.ref] = &m
	}
}

func (d *deferred) refresh(ref payload.Ref, r refresh) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.refreshes == nil {
		d.refreshes = map[payload.Ref][]refresh{}
	}
	d.refreshes[ref] = append(d.refreshes[ref], r)
}

// overwrite calls write, which moves an existing tag, and notes the change. It reports whether the tag may have moved.
func (d *deferred) overwrite(ctx context.Context, j *job, m TagMove, write func() error) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	err := write()
	if err != nil && ctx.Err() == nil && !errors.Is(err, payload.ErrUnreachable) {
		return false, err
	}
	d.note(change{TagMove: m, job: j, unsure: err != nil})
	return true, err
}

// note records where a tag now points. A tag that is back where it began has not changed.
func (d *deferred) note(c change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.changes == nil {
		d.changes = map[payload.Ref]change{}
	}
	c.From = cmp.Or(d.changes[c.Tag].From, c.From)
	if d.changes[c.Tag] = c; c.From == c.To {
		delete(d.changes, c.Tag)
	}
}

func (d *deferred) change(tag payload.Ref) (change, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, ok := d.changes[tag]
	return c, ok
}

// made returns the moves that are known to have been made.
func (d *deferred) made() (moves []TagMove) {
	for _, c := range d.changes {
		if !c.unsure {
			moves = append(moves, c.TagMove)
		}
	}
	return sortedByTag(moves)
}

// planned returns the moves of readable tags that a commit would make.
func (d *deferred) planned() (moves []TagMove) {
	for _, m := range d.moves {
		if m.from != "" {
			moves = append(moves, m.describe())
		}
	}
	return sortedByTag(moves)
}

func (m *move) describe() TagMove { return TagMove{Tag: m.ref, From: m.from, To: m.job.image.Digest} }

func sortedByTag(moves []TagMove) []TagMove {
	slices.SortFunc(moves, func(a, b TagMove) int { return cmp.Compare(a.Tag.String(), b.Tag.String()) })
	return moves
}

// problem says that a change stays although the commit did not finish, and why.
func (c change) problem(why string) payload.Problem {
	verb := "has moved"
	if c.unsure {
		verb = "may have moved"
	}
	return c.job.image.Problem(payload.Failure, codeTagMoved, fmt.Sprintf("%s %s from %s to %s, and %s", c.Tag, verb, c.From, c.To, why),
		"the mirror's tags are now of two releases: run the command again to move the rest")
}

// interrupted adds the changes so far to the error of a context that has ended.
func (d *deferred) interrupted(cause error) error {
	if len(d.changes) == 0 {
		return cause
	}
	problems := payload.AsProblems(cause, payload.Failure, codeFailed)
	for _, c := range d.changes {
		problems = append(problems, c.problem("the run was stopped before it could finish"))
	}
	return problems.Sorted()
}
