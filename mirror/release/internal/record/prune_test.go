package record_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

const day = 24 * time.Hour

var keepOne = prune.Policy{Keep: 1}

func TestPolicies(t *testing.T) {
	third := payload.Ref{Repo: record.Repo(red), Tag: "red_3"}
	for name, c := range map[string]struct {
		policy prune.Policy
		want   []string
	}{
		"keep":               {prune.Policy{Keep: 2}, []string{"1", "4", "5"}},
		"age":                {prune.Policy{OlderThan: 3*day + time.Hour}, []string{"1", "3", "4", "5"}},
		"both must allow it": {prune.Policy{Keep: 2, OlderThan: time.Hour}, []string{"1", "4", "5"}},
		"the newest stays":   {prune.Policy{OlderThan: time.Hour}, []string{"1", "5"}},
		"a protected record": {prune.Policy{Keep: 1, ProtectRecords: []payload.Ref{third}}, []string{"1", "3", "5"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t, quirks{})
				b.sync(syncRun{to: red, version: "1", images: []image{newImage("web", "1", "1")}, floats: []string{"stable"}})
				for _, version := range []string{"2", "3", "4", "5"} {
					b.publish(red, version, newImage("web", version, version))
					time.Sleep(day)
				}
				b.prune(red, c.policy)
				b.wantReleases(red, c.want...)
			})
		})
	}
}

func TestAPlanWritesNothingAndCountsWhatOnlyDroppedReleasesHold(t *testing.T) {
	b, old := newBench(t, quirks{}), newImage("web", "1", "old", "shared")
	b.publish(red, "1", old)
	b.publish(red, "2", newImage("web", "2", "new", "shared"))
	c := b.client()
	c.intercept = func(r request, serve func() error) error {
		if r.method != "GET" && r.method != "LIST" {
			t.Errorf("the plan sent %v", r)
		}
		return serve()
	}
	plan, err := prune.New(c, red, prune.Policy{Name: "red", Keep: 1}, nil).Plan(t.Context())
	check(t, err)
	if want := len(old.index) + len(old.children[0]) + len(old.signature) + len(old.referrer); plan.Bytes != int64(want) {
		t.Errorf("it would free %d bytes, want %d", plan.Bytes, want)
	}
	position := func(manifest []byte) int {
		return slices.IndexFunc(plan.Deletions, func(d prune.Deletion) bool { return d.Ref.Digest == digest.FromBytes(manifest) })
	}
	if index := position(old.index); index < 0 || position(old.children[0]) < index || position(old.signature) < index || position(old.children[1]) >= 0 {
		t.Errorf("want the index before its signature and its own child, and no shared child: %v", plan.Deletions)
	}
}

func TestAProtectedLockOfAnotherMirrorKeepsItsImages(t *testing.T) {
	b, promoted := newBench(t, quirks{}), newImage("web", "1", "promoted")
	b.publish(red, "1", promoted)
	lock := b.publish(mirrorOf("prod", "red"), "1", promoted).Lock
	b.publish(red, "2", newImage("web", "2", "new"))
	b.prune(red, prune.Policy{Keep: 1, Protect: []*payload.Lock{lock}})
	b.wantWhole(red, promoted)
	b.prune(red, keepOne)
	b.wantGone(red, promoted)
}

func TestWhatAFailedRunCopiedIsFreedAfterADayUnlessASyncUsesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, unused, used := newBench(t, quirks{}), newImage("web", "1", "unused"), newImage("db", "1", "used")
		for _, img := range []image{unused, used} {
			_, err := b.try(syncRun{to: red, version: "1", images: []image{img}, oneMissing: true})
			wantCode(t, err, payload.CodeNotFound)
		}
		b.sync(syncRun{to: red, images: []image{used}})
		b.prune(red, keepOne)
		b.wantWhole(red, unused)
		time.Sleep(day)
		b.prune(red, keepOne)
		b.wantGone(red, unused)
		b.wantWhole(red, used)
	})
}

// Red's readable tag keeps blue's keep tag on the image, and that keep tag must not keep red's readable tag in turn.
func TestAnImageThatTwoNamesSharedUnderAMovedTagIsFreed(t *testing.T) {
	b, shared := newBench(t, quirks{}), newImage("web", "1", "shared")
	b.publish(blue, "1", shared, newImage("web", "2", "blue"))
	b.publish(red, "1", newImage("web", "2", "shared"))
	for _, m := range []payload.Mirror{red, blue} {
		b.publish(m, "2", newImage("web", "3", "new"))
	}
	for _, m := range []payload.Mirror{red, blue, red, blue} {
		b.prune(m, keepOne)
	}
	b.wantGone(red, shared)
}

func TestAPruneThatMayNotDeleteLeavesAllReleasesListed(t *testing.T) {
	b := newBench(t, quirks{})
	b.publish(red, "1", newImage("web", "1", "old"))
	b.publish(red, "2", newImage("web", "2", "new"))
	b.noDelete = true
	if _, err := runPrune(t.Context(), b.client(), red, keepOne); !errors.Is(err, prune.ErrDeletionOff) {
		t.Errorf("got %v", err)
	}
	b.wantReleases(red, "1", "2")
}

// overlap runs first, and stops it before its request number n for as long as second takes. It returns false if first
// makes no such request.
func (b bench) overlap(n int, first func(*client), second func()) (overlapped bool) {
	arrived, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	numbers := make(chan int, 1)
	numbers <- 0
	c := b.client()
	c.intercept = func(_ request, serve func() error) error {
		number := <-numbers
		defer func() { numbers <- number + 1 }()
		if number == n {
			close(arrived)
			<-resume
		}
		return serve()
	}
	go func() {
		defer close(done)
		first(c)
	}()
	select {
	case <-done:
		return false
	case <-arrived:
	}
	defer func() { <-done }()
	defer close(resume)
	second()
	return true
}

// atEachRequest calls test with n = 0, 1, ... until it returns false, each time on a mirror where a prune of red
// would delete old.
func atEachRequest(t *testing.T, test func(b bench, old image, n int) (more bool)) {
	for _, q := range []quirks{{}, {cacheFor: quayCache}} {
		for n, more := 0, true; more && !t.Failed(); n++ {
			t.Run(fmt.Sprint(q.cacheFor, "/", n), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					b, old := newBench(t, q), newImage("web", "1", "a", "b")
					b.publish(red, "1", old)
					b.publish(red, "2", newImage("web", "2", "new"))
					time.Sleep(q.cacheFor)
					more = test(b, old, n)
				})
			})
		}
	}
}

func TestASyncDuringAPruneFailsOrKeepsItsImages(t *testing.T) {
	for _, s := range []syncRun{{to: red, version: "3"}, {to: blue, version: "1"}, {to: blue}} {
		atEachRequest(t, func(b bench, old image, n int) bool {
			var pruneErr, syncErr error
			s.images = []image{old}
			overlapped := b.overlap(n, func(c *client) { _, pruneErr = runPrune(b.Context(), c, red, keepOne) }, func() { _, syncErr = b.try(s) })
			if check(b.T, pruneErr); overlapped && syncErr == nil {
				b.collectGarbage()
				b.wantWhole(red, old)
			}
			return overlapped
		})
	}
}

func TestAPruneDuringASyncFailsItOrSparesItsImages(t *testing.T) {
	for _, s := range []syncRun{{to: red, version: "3"}, {to: red, version: "1", floats: []string{"stable"}}, {to: blue}} {
		atEachRequest(t, func(b bench, old image, n int) bool {
			var err error
			s.images = []image{old}
			overlapped := b.overlap(n, func(c *client) { _, err = s.run(b.Context(), c, b.client()) }, func() { b.prune(red, keepOne) })
			if err == nil {
				b.wantWhole(red, old)
			}
			return overlapped
		})
	}
}

func TestAPruneThatWasTakenOverDeletesNothingMore(t *testing.T) {
	atEachRequest(t, func(b bench, old image, n int) bool {
		var err error
		overlapped := b.overlap(n, func(c *client) {
			held := c.intercept
			c.intercept = func(r request, serve func() error) error {
				if r.method == "DELETE" { // Nothing can stop a deletion that is already on its way.
					return serve()
				}
				return held(r, serve)
			}
			_, _ = runPrune(b.Context(), c, red, keepOne)
		}, func() {
			b.prune(red, keepOne)
			_, err = b.try(syncRun{to: blue, version: "1", images: []image{old}})
		})
		if overlapped && err == nil {
			b.wantWhole(blue, old)
		}
		return overlapped
	})
}

func TestAPruneThatFailsAtAnyDeletionListsOnlyWholeReleasesAndCanBeFinished(t *testing.T) {
	for _, f := range []fault{killed, interrupted, replyLost} {
		atEachRequest(t, func(b bench, old image, n int) bool {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			l := &link{fault: f, after: n, onDeletion: true, cancel: cancel}
			_, _ = runPrune(ctx, &client{registry: b.memRegistry, intercept: l.instant}, red, keepOne)
			if b.lacks(red, old) != "" {
				b.wantReleases(red, "2")
				b.prune(red, prune.Policy{Keep: 5})
				b.wantReleases(red, "2")
				b.wantGone(red, old)
			}
			return n < l.sent
		})
	}
}
