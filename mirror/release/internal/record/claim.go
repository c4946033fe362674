package record

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A claim is a lock on a version. It decides which content the version gets, among runs that publish it at once.
//
// A registry has no compare-and-swap, so a claim uses only reads and writes of single tags, and is safe under any timing.
// It goes in numbered rounds. Each has three tags, which runs point at their staged records:
//
//  1. A run writes entered.
//  2. It gives up if the round before has a winner with other content.
//  3. If passed is absent, it writes passed and reads entered. If that is still its own, it has won the round.
//  4. The winner writes won. If nobody has entered the next round by then, it holds the claim.
//
// Everyone else goes on to the next round. Step 3 has at most one winner: if entered stayed a run's own, every
// other run wrote it earlier and finds it changed, or writes it later and finds passed. And whoever enters the
// next round after step 4 finds won in step 2, so all who ever hold the claim have the same content.
type claim struct {
	store  *Store
	record *Record
	// won are the rounds that this run has won.
	won []int
}

// The tags of a round.
const (
	stepEntered = "entered"
	stepPassed  = "passed"
	stepWon     = "won"
)

// maxRounds is far more than competing runs need. Each run that was killed while it held the claim uses one up.
const maxRounds = 100

// pauseRounds is the longest pause after a round, as a multiple of the time that the round took.
const pauseRounds = 8

func (c *claim) tag(round int, step string) string {
	// A version may be long, and may hold the underscore that an auxiliary tag must not.
	version := digest.FromString(c.record.versionTag()).Encoded()[:32]
	return fmt.Sprintf("%sclaim.%s.%d.%s", auxiliaryPrefix, version, round, step)
}

// acquire returns nil if the run holds the claim, or the version is published with the record's content.
func (c *claim) acquire(ctx context.Context) error {
	holds, err := c.runRounds(ctx)
	if err != nil {
		return err
	}
	// The version may have been published before the rounds, or during them.
	current, err := c.store.release(ctx, c.record.Name, c.record.Version)
	switch {
	case err != nil:
		return err
	case current != nil && current.content != c.record.content:
		c.removeTags(ctx)
		return alreadyPublished(current, payload.Failure)
	case current == nil && !holds:
		return payload.Problem{
			Severity: payload.Failure, Code: codePublished,
			Message: fmt.Sprintf("another run is publishing %s with other content, or was interrupted while publishing it", c.record),
			Hint:    "publish under a new version; or, if you are sure that the other run has ended, add --force to use this version",
		}
	}
	return nil
}

func (c *claim) runRounds(ctx context.Context) (holds bool, err error) {
	for round := range maxRounds {
		began := time.Now()
		if err := c.write(ctx, round, stepEntered); err != nil {
			return false, err
		}
		if lost, err := c.wonByOtherContent(ctx, round-1); lost || err != nil {
			return false, err
		}
		if holds, err := c.compete(ctx, round); holds || err != nil {
			return holds, err
		}
		// Runs that stayed in step would spoil each other's step 4, round after round.
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(1 + pauseRounds*time.Since(began))):
		}
	}
	return false, nil
}

func (c *claim) wonByOtherContent(ctx context.Context, round int) (bool, error) {
	if round < 0 {
		return false, nil
	}
	winner, err := c.store.open(ctx, c.tag(round, stepWon))
	if errors.Is(err, errOtherType) {
		return false, nil // The winner has released the claim, and left the tag on the placeholder.
	}
	return winner != nil && winner.content != c.record.content, err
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
	next, err := c.read(ctx, round+1, stepEntered)
	return next == "" && err == nil, err
}

func (c *claim) read(ctx context.Context, round int, step string) (digest.Digest, error) {
	return c.store.resolve(ctx, c.tag(round, step))
}

// write succeeds too if tags are immutable and another run has written this one. The first writer then wins the round.
func (c *claim) write(ctx context.Context, round int, step string) error {
	err := c.store.put(ctx, c.tag(round, step), c.record.artifact)
	if isRefusal(ctx, err) && step != stepWon {
		if present, _ := c.read(ctx, round, step); present != "" {
			return nil
		}
	}
	return err
}

// release leaves the version to other runs, as far as the registry allows. This run must not publish it afterwards.
func (c *claim) release(ctx context.Context) {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	for _, round := range c.won {
		_ = Untag(ctx, c.store.registry, c.store.ref(c.tag(round, stepWon))) // If it stays, the next run says how to get past it.
	}
}

// removeTags removes the claim's tags of every run, which is safe once the version has its own tag.
// Those that cannot be removed do no harm, and are deleted with their records.
func (c *claim) removeTags(ctx context.Context) {
	// Where nothing can be deleted, Untag would leave the tags on its placeholder for ever.
	if c.store.deleteManifest(ctx, placeholder.descriptor().Digest) != nil {
		return
	}
	for round := range maxRounds {
		if entered, _ := c.read(ctx, round, stepEntered); entered == "" {
			return
		}
		for _, step := range []string{stepWon, stepPassed, stepEntered} {
			_ = Untag(ctx, c.store.registry, c.store.ref(c.tag(round, step)))
		}
	}
}
