package record_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/payload"
)

var histories = flag.Uint64("histories", 12, "how many random histories to run on each kind of registry")

const quayCache = 2 * time.Minute

// TestRandomHistories publishes, promotes, replaces and prunes at random, alone and two at once, with a fault at a
// random request. After each step, the model in model_test.go checks the registry. The seed fixes the steps and
// the faults, and not the order of requests that a run makes at the same instant.
func TestRandomHistories(t *testing.T) {
	for name, q := range map[string]quirks{
		"plain":                  {},
		"cached":                 {cacheFor: quayCache},
		"no-tag-deletion":        {noTagDelete: true},
		"cached-no-tag-deletion": {cacheFor: quayCache, noTagDelete: true},
	} {
		for seed := range *histories {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					h := &history{model: newModel(t, newRegistry(q)), random: rand.New(rand.NewPCG(seed, 0))}
					h.pushAsAnotherTool(foundImage, foundImage.tag, false)
					for range 25 {
						h.step()
					}
					h.finish()
				})
			})
		}
	}
}

// foundImage is in the mirror from the start, under the very tag that some releases want.
var foundImage = newImage("web", "found", "found", "b1")

// A command is a sync, or a prune if keep is set.
type command struct {
	syncRun
	keep int
}

func (c command) isPrune() bool { return c.keep > 0 }

func (c command) String() string {
	where := c.to.Path + " " + c.to.Owner
	if c.isPrune() {
		return fmt.Sprintf("prune %s, keep %d", where, c.keep)
	}
	return fmt.Sprintf("sync %s %q %v, floats %v, force %t, from %q, one missing %t", where, c.version, c.images, c.floats, c.force, c.from.Tag, c.oneMissing)
}

// An attempt is one run of a command.
type attempt struct {
	command
	link *link
	err  error
}

type history struct {
	*model
	random   *rand.Rand
	versions int
	// failed are the commands that have not been run again yet.
	failed []command
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (h *history) chance(oneIn int) bool { return h.random.IntN(oneIn) == 0 }

// someImages draws from few children and tags, so that releases share manifests, images come back, and tags move.
func (h *history) someImages() (images []image) {
	for _, app := range []string{"web", "db"}[:pick(h.random, 1, 1, 2)] {
		images = append(images, newImage(app, pick(h.random, "v1", "v2", "v3"), pick(h.random, "a1", "a2", "a3"), pick(h.random, "b1", "b2")))
	}
	if h.chance(8) {
		images = append(images, foundImage)
	}
	return images
}

func (h *history) newRelease(to payload.Mirror, images ...image) command {
	h.versions++
	return command{syncRun: syncRun{to: to, version: fmt.Sprint(h.versions), images: images}}
}

func (h *history) someCommand() command {
	to := pick(h.random, red, red, red, blue)
	c, existing := h.newRelease(to, h.someImages()...), h.published["dev "+to.Owner]
	if h.chance(4) {
		c.floats = []string{"latest"}
	}
	switch kind := h.random.IntN(12); {
	case kind < 4 && len(existing) > 1:
		return command{syncRun: syncRun{to: to}, keep: pick(h.random, 1, 1, 2)}
	case kind == 4:
		return command{syncRun: syncRun{to: mirrorOf("dev", "green"), images: c.images}}
	case kind == 5:
		c.oneMissing = true
	case len(existing) == 0:
	case kind == 6:
		c.version, c.force = pick(h.random, existing...).version, true
	case kind == 7: // An old release is published again, to float it.
		old := pick(h.random, existing...)
		c.version, c.images, c.floats = old.version, old.images, []string{"latest"}
	case kind == 8:
		old := pick(h.random, existing...)
		c.to, c.from, c.images = mirrorOf("prod", to.Owner), old.ref, old.images
	}
	return c
}

func (h *history) step() {
	switch h.random.IntN(10) {
	case 0:
		h.wait(pick(h.random, time.Minute, 3*time.Minute, 25*time.Hour))
	case 1:
		h.pushAsAnotherTool(h.someImages()[0], fmt.Sprint("theirs-", len(h.toolTags)), h.chance(2))
	case 2, 3:
		h.runAtOnce(h.collision())
	case 4:
		h.runAtOnce(h.mayFail(h.someCommand()), h.mayFail(h.someCommand()))
	case 5, 6:
		h.runAtOnce(h.mayFail(h.someCommand()))
	default:
		h.mustSucceed(h.someCommand())
	}
	if h.chance(2) {
		h.rerunFailed()
	}
}

// collision returns a prune, and a sync that wants the images which the prune is most likely to delete.
func (h *history) collision() (pruner, syncer *attempt) {
	c := h.newRelease(pick(h.random, red, blue), h.someImages()...)
	if releases := h.published["dev red"]; len(releases) > 0 {
		c.images = releases[0].images
	}
	return h.mayFail(command{syncRun: syncRun{to: red}, keep: 1}), h.healthy(c)
}

func (h *history) healthy(c command) *attempt {
	latency := pick(h.random, time.Millisecond, 5*time.Millisecond, 30*time.Millisecond)
	return &attempt{command: c, link: &link{latency: latency, random: rand.New(rand.NewPCG(h.random.Uint64(), 0))}}
}

func (h *history) mayFail(c command) *attempt {
	a := h.healthy(c)
	a.link.fault = pick(h.random, noFault, noFault, noFault, killed, killed, interrupted, unreachable, replyLost, refused)
	// Most of a prune's requests are reads, and a fault among its deletions does more harm.
	if a.link.after = h.random.IntN(80); c.isPrune() && !h.chance(3) {
		a.link.after, a.link.onDeletion = h.random.IntN(12), true
	}
	return a
}

func (h *history) runAtOnce(attempts ...*attempt) {
	var runs sync.WaitGroup
	for _, a := range attempts {
		offset := time.Duration(h.random.Int64N(int64(500 * time.Millisecond)))
		runs.Go(func() {
			ctx, cancel := context.WithCancel(h.Context())
			defer cancel()
			a.link.cancel = cancel
			time.Sleep(offset)
			slow, instant := &client{registry: h.registry, intercept: a.link.slow}, &client{registry: h.registry, intercept: a.link.instant}
			if a.isPrune() {
				_, a.err = runPrune(ctx, slow, a.to, prune.Policy{Keep: a.keep})
			} else {
				_, a.err = a.run(ctx, slow, instant)
			}
		})
	}
	runs.Wait()
	for i, a := range attempts {
		h.log("%d of %d: %s; fault %q at request %d of %d: %.300v", i+1, len(attempts), a.command, a.link.fault, a.link.after, a.link.sent, a.err)
		if a.err != nil {
			h.failed = append(h.failed, a.command)
		}
	}
	h.check(attempts)
}

// mustSucceed runs a command alone and without a fault, unless the documentation says that it may fail.
func (h *history) mustSucceed(c command) {
	blocked := !c.isPrune() && slices.ContainsFunc(h.failed, command.isPrune)
	a := h.healthy(c)
	mayFail := blocked || c.oneMissing || h.isOutdated(c)
	h.runAtOnce(a)
	// A sync does not move another owner's tag while a cached list lacks that owner's keep tag.
	if problem, _ := errors.AsType[payload.Problem](a.err); problem.Code == "tag-conflict" && h.registry.cacheFor > 0 && !mayFail {
		h.wait(h.registry.cacheFor)
		a = h.healthy(c)
		h.runAtOnce(a)
	}
	if a.err != nil && !mayFail {
		h.fail("a run with no fault failed: %v", a.err)
	}
}

// rerunFailed runs the failed commands again, the prunes first, as their errors tell the user to.
func (h *history) rerunFailed() {
	failed := h.failed
	h.failed = nil
	for _, c := range failed {
		if c.isPrune() {
			// A prune that was killed before it could name its intent among the recent tags is hidden by a cached list.
			h.wait(h.registry.cacheFor)
			c.keep = pick(h.random, c.keep, 100) // A more generous policy must finish the work too.
			h.mustSucceed(c)
		}
	}
	for _, c := range failed {
		if !c.isPrune() && !c.oneMissing && !h.isOutdated(c) {
			h.mustSucceed(c)
		} else if !c.isPrune() {
			h.abandon(c)
		}
	}
}

// finish prunes all but one release of each name, and checks that nothing else is left.
func (h *history) finish() {
	h.rerunFailed()
	h.wait(25 * time.Hour)
	mirrors := []payload.Mirror{red, blue, mirrorOf("prod", "red"), mirrorOf("prod", "blue")}
	for _, m := range mirrors {
		// A tag that a retained release names keeps whatever it points at, so the last releases have tags of their own.
		c := h.newRelease(m, newImage("web", "last", "last"))
		c.floats = []string{"latest"}
		h.mustSucceed(c)
	}
	// What two names shared is deleted once each has pruned after the other.
	for _, m := range slices.Concat(mirrors, mirrors[:2], mirrors) {
		h.wait(h.registry.cacheFor)
		h.mustSucceed(command{syncRun: syncRun{to: m}, keep: 1})
	}
	h.checkNothingIsLeft()
	for ref := range h.registry.tags {
		if strings.HasPrefix(ref.Tag, "_prune_") {
			h.fail("%s is left", ref)
		}
	}
}

func (h *history) wait(d time.Duration) {
	if time.Sleep(d); d > 0 {
		h.log("wait %s", d)
	}
}
