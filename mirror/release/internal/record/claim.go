package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A claim decides which content a version gets, among runs that publish it at the same time.
//
// A registry has no compare-and-swap, so a claim uses only reads and writes of single tags, and no clock.
// It goes in numbered rounds. Each has three tags, which runs point at their staged records:
//
//  1. A run writes entered.
//  2. It gives up if the round before has a winner with other content.
//  3. If passed is absent, it writes passed and reads entered. If that is still its own, it has won the round.
//  4. The winner writes won. If nobody has entered the next round by then, the version is its.
//
// Everyone else goes on to the next round. Step 3 has at most one winner: if entered stayed a run's own, every
// other run wrote it earlier and finds it changed, or writes it later and finds passed. And whoever enters the
// next round after step 4 finds won in step 2, so all who ever hold the claim have the same content.
type claim struct {
	shelf  *Shelf
	record *Record
	// won are the rounds whose winner this run is.
	won []int
}

// The tags of a round.
const (
	stepEntered = "entered"
	stepPassed  = "passed"
	stepWon     = "won"
)

// maxRounds is far more than rivals need. Each run that was killed while it held the claim uses one up.
const maxRounds = 100

// errClaimed marks a version that another run has claimed for other content.
var errClaimed = errors.New("another run has claimed the version")

func (c *claim) tag(round int, step string) string {
	// A version may be long, and may hold the underscore that an auxiliary tag must not.
	version := digest.FromString(tagOf(c.record.Name, c.record.Version)).Encoded()[:32]
	return fmt.Sprintf("%sclaim.%s.%d.%s", auxiliaryPrefix, version, round, step)
}

// take returns nil once the version is the record's. The version may have been published before take was
// called or while it ran, so the caller must look at its tag afterwards.
func (c *claim) take(ctx context.Context) error {
	for round := range maxRounds {
		if err := c.write(ctx, round, stepEntered); err != nil {
			return err
		}
		if err := c.yieldToWinner(ctx, round-1); err != nil {
			return err
		}
		if holds, err := c.compete(ctx, round); holds || err != nil {
			return err
		}
	}
	return errClaimed
}

func (c *claim) yieldToWinner(ctx context.Context, round int) error {
	if round < 0 {
		return nil
	}
	winner, err := Open(ctx, c.shelf.store, c.shelf.tag(c.tag(round, stepWon)))
	switch {
	case errors.Is(err, payload.ErrNotFound), errors.Is(err, errForeign): // A claim that was given up may be on the placeholder.
		return nil
	case err == nil && winner.Content != c.record.Content:
		return errClaimed
	}
	return err
}

// compete does steps 3 and 4.
func (c *claim) compete(ctx context.Context, round int) (holds bool, err error) {
	if passed, err := c.read(ctx, round, stepPassed); passed != "" || err != nil {
		return false, err
	}
	if err := c.write(ctx, round, stepPassed); err != nil {
		return false, err
	}
	if last, err := c.read(ctx, round, stepEntered); last != c.record.Digest() || err != nil {
		return false, err
	}
	c.won = append(c.won, round)
	if err := c.write(ctx, round, stepWon); err != nil {
		return false, err
	}
	rival, err := c.read(ctx, round+1, stepEntered)
	return rival == "" && err == nil, err
}

func (c *claim) read(ctx context.Context, round int, step string) (digest.Digest, error) {
	return c.shelf.digestOf(ctx, c.tag(round, step))
}

// write accepts that the tag is another run's, where tags are immutable. The first writer then wins the round.
func (c *claim) write(ctx context.Context, round int, step string) error {
	ref := c.shelf.tag(c.tag(round, step))
	err := c.shelf.store.PutManifest(ctx, ref, c.record.manifest, c.record.body)
	if err == nil {
		return nil
	}
	if isRefusal(ctx, err) && step != stepWon {
		if present, _ := c.read(ctx, round, step); present != "" {
			return nil
		}
	}
	return fmt.Errorf("claiming the version in %s: %w", c.shelf.repo, err)
}

// giveUp leaves the version to others, as far as the registry allows. The run must not write the version's tag.
func (c *claim) giveUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpWithin)
	defer cancel()
	for _, round := range c.won {
		_ = Untag(ctx, c.shelf.store, c.shelf.tag(c.tag(round, stepWon))) // If it stays, the next run says how to get past it.
	}
}

// clear removes every run's tags, which is safe once the version's own tag is there to be seen.
// Those that cannot be removed do no harm, and go with their records.
func (c *claim) clear(ctx context.Context) {
	// Where nothing can be deleted, Untag would leave the tags on its placeholder for ever.
	if c.shelf.delete(ctx, payload.Ref{Repo: c.shelf.repo, Digest: placeholder.descriptor().Digest}) != nil {
		return
	}
	for round := range maxRounds {
		if entered, _ := c.read(ctx, round, stepEntered); entered == "" {
			return
		}
		for _, step := range []string{stepWon, stepPassed, stepEntered} {
			_ = Untag(ctx, c.shelf.store, c.shelf.tag(c.tag(round, step)))
		}
	}
}
