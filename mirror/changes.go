package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/relmirror/relmirror/payload"
)

// tagChanges has the existing tags that a commit has overwritten, and not moved back.
type tagChanges struct {
	mu    sync.Mutex
	byTag map[payload.Ref]tagChange
}

// A tagChange is a write to an existing tag. It is uncertain if no reply came, so that it may or may not have arrived.
type tagChange struct {
	TagMove
	job       *job
	uncertain bool
}

// record calls write, which moves an existing tag, and notes the change. It reports whether the tag may have moved.
func (t *tagChanges) record(ctx context.Context, j *job, m TagMove, write func() error) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	err := write()
	if err != nil && ctx.Err() == nil && !errors.Is(err, payload.ErrUnreachable) {
		return false, err
	}
	t.add(tagChange{TagMove: m, job: j, uncertain: err != nil})
	return true, err
}

// add notes where a tag now points. A tag that is back where it began has not changed.
func (t *tagChanges) add(c tagChange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.From = cmp.Or(t.byTag[c.Tag].From, c.From)
	if t.byTag[c.Tag] = c; c.From == c.To {
		delete(t.byTag, c.Tag)
	}
}

func (t *tagChanges) get(tag payload.Ref) (tagChange, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, ok := t.byTag[tag]
	return c, ok
}

// certain returns the moves that are known to have been made.
func (t *tagChanges) certain() (moves []TagMove) {
	for _, c := range t.byTag {
		if !c.uncertain {
			moves = append(moves, c.TagMove)
		}
	}
	return sortedByTag(moves)
}

func sortedByTag(moves []TagMove) []TagMove {
	slices.SortFunc(moves, func(a, b TagMove) int { return cmp.Compare(a.Tag.String(), b.Tag.String()) })
	return moves
}

// interrupted adds a problem for each change so far to the error of a context that has ended.
func (t *tagChanges) interrupted(cause error) error {
	if len(t.byTag) == 0 {
		return cause
	}
	problems := payload.AsProblems(cause, payload.Failure, codeFailed)
	for _, c := range t.byTag {
		problems = append(problems, c.problem("the run was stopped before it could finish"))
	}
	return problems.Sorted()
}

// problem says that a change stays although the commit did not finish, and why.
func (c tagChange) problem(why string) payload.Problem {
	verb := "has moved"
	if c.uncertain {
		verb = "may have moved"
	}
	return c.job.image.Problem(payload.Failure, codeTagMoved, fmt.Sprintf("%s %s from %s to %s, and %s", c.Tag, verb, c.From, c.To, why),
		"some tags in the mirror point to the new release and some to the old one: run the command again to move the rest")
}
