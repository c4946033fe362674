package mirror_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func TestExistingTagsMoveOnlyAtCommit(t *testing.T) {
	w := newWorld(t)
	list := images("quay.io/a/b:1")
	old := w.up.seed("quay.io/a/b:1", image("old"))
	first := w.sync(list, bare)
	newer := w.up.seed("quay.io/a/b:1", image("new"))
	w.to.Owner = "another-team"
	result := w.copy(list, bare)
	w.wantTag("mirror.test/a/b:1", old.Digest)

	w.down.log = nil
	for range 2 {
		if err := result.Commit(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	w.wantCalls(w.down, 1, "put")
	w.wantTag("mirror.test/a/b:1", newer.Digest)
	w.wantTag("mirror.test/a/b:"+first.Placement.Targets[0].Keep, old.Digest)
	w.wantProblems(w.verify(first), "warning tag-moved quay.io/a/b:1")
}

func TestTagsThatMayNotMove(t *testing.T) {
	copied := func(name string, c content) func(*world) {
		return func(w *world) {
			w.up.seed(name, c)
			w.sync(images(name), bare)
		}
	}
	for name, tc := range map[string]struct {
		before func(*world)
		says   string
	}{
		"another tool's":     {func(w *world) { w.down.seed("mirror.test/a/b:1", image("theirs")) }, "did not copy"},
		"another source's":   {copied("ghcr.io/a/b:1", image("theirs")), "did not copy"},
		"loses a platform":   {copied("quay.io/a/b:1", multiArch("old")), "would lose linux/arm64:"},
		"swaps its platform": {copied("quay.io/a/b:1", imageFor("linux/s390x", "old")), "would lose linux/s390x:"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tc.before(w)
			old, newer := w.down.digest("mirror.test/a/b:1"), w.up.seed("quay.io/a/b:1", image("new"))
			result := w.copy(images("quay.io/a/b:1"), bare)
			w.wantProblems(result.Problems, "failure tag-conflict quay.io/a/b:1")
			if p := result.Problems[0]; !strings.Contains(p.Message, tc.says) || !strings.Contains(p.Hint, "--overwrite-tags") {
				t.Errorf("%v; %s", p, p.Hint)
			}
			if result.Commit(t.Context()) == nil {
				t.Error("a failed copy was committed")
			}
			w.wantTag("mirror.test/a/b:1", old)
			w.sync(images("quay.io/a/b:1"), mirror.Options{OverwriteTags: true})
			w.wantTag("mirror.test/a/b:1", newer.Digest)
		})
	}
}

func TestATagMayGainPlatformsInAStoreThatListsNoTags(t *testing.T) {
	w := newWorld(t)
	w.down.before = failing("list", payload.ErrDenied)
	w.up.seed("quay.io/a/b:1", image("old"))
	w.sync(images("quay.io/a/b:1"), bare)
	newer := w.up.seed("quay.io/a/b:1", multiArch("new"))
	w.sync(images("quay.io/a/b:1"), bare)
	w.wantTag("mirror.test/a/b:1", newer.Digest)
	w.sync(images("quay.io/a/b:1"), bare)
	w.wantCalls(w.down, 0, writeOps...)
}

func TestPinnedTagIsCreatedAndNeverMoved(t *testing.T) {
	w := newWorld(t)
	one, two := w.up.seed("quay.io/a/b:1", image("one")), w.up.seed("quay.io/a/b:1", image("two"))
	w.sync(images("quay.io/a/b:1@"+one.Digest.String()), bare)
	w.sync(images("quay.io/a/b:1@"+two.Digest.String()), mirror.Options{OverwriteTags: true})
	w.wantTag("mirror.test/a/b:1", one.Digest)
}

func TestATagThatAFailedImageOwnsIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	old := w.up.seed("quay.io/a/b:old", image("old"))
	result := w.copy(images("quay.io/a/b:1", "quay.io/a/b:1@"+old.Digest.String()), bare)
	w.wantProblems(result.Problems, "failure not-found quay.io/a/b:1")
	w.wantTag("mirror.test/a/b:1", "")
}

func TestReleaseIsTaggedLast(t *testing.T) {
	w := newWorld(t)
	list := w.release(6)
	w.sync(list, bare)
	for _, img := range list {
		w.up.seed(img.Source.String(), image("rebuilt "+img.Source.String()))
	}
	w.up.seed("quay.io/ocp/release:4.2", image("release"))
	list = append(images("quay.io/ocp/release:4.2"), list...)
	list[0].Kind = payload.KindRelease

	result := w.copy(list, bare)
	w.down.before = failing("put mirror.test/ocp/app0003:1", payload.ErrDenied)
	problems, _ := errors.AsType[payload.Problems](result.Commit(t.Context()))
	w.wantProblems(problems, "failure denied quay.io/ocp/app0003:1")
	w.wantTag("mirror.test/ocp/release:4.2", "")
	w.down.before = nil
	w.sync(list, bare)
}

func TestACommitThatFailsMovesTagsBack(t *testing.T) {
	// Two tags move, and then the release's is refused.
	begin := func(t *testing.T) (w *world, old, next *mirror.Result) {
		w = newWorld(t)
		list := w.release(2)
		old = w.sync(list, bare)
		list = append(list, images("quay.io/ocp/release:4.2")...)
		list[2].Kind = payload.KindRelease
		for _, img := range list {
			w.up.seed(img.Source.String(), image("rebuilt "+img.Source.String()))
		}
		return w, old, w.copy(list, bare)
	}
	refuse := failing("put mirror.test/ocp/release:4.2", payload.ErrDenied)

	t.Run("all", func(t *testing.T) {
		w, old, next := begin(t)
		w.down.before = refuse
		problems, _ := errors.AsType[payload.Problems](next.Commit(t.Context()))
		w.wantProblems(problems, "failure denied quay.io/ocp/release:4.2")
		w.wantProblems(w.verify(old))

		w.down.before = nil
		if err := next.Commit(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.wantProblems(w.verify(next))
	})
	t.Run("or names those that stay", func(t *testing.T) {
		w, old, next := begin(t)
		var refused atomic.Bool
		w.down.before = func(ctx context.Context, c call) error {
			if refused.Load() {
				return failing("put mirror.test/ocp/app0001:1", payload.ErrUnreachable)(ctx, c)
			}
			err := refuse(ctx, c)
			if err != nil {
				refused.Store(true)
			}
			return err
		}
		problems, _ := errors.AsType[payload.Problems](next.Commit(t.Context()))
		w.wantProblems(problems, "failure denied quay.io/ocp/release:4.2", "failure tag-moved quay.io/ocp/app0001:1")
		w.wantProblems(w.verify(old), "warning tag-moved quay.io/ocp/app0001:1")
	})
}

func TestCommitMovesNothingIfATagChangedMeanwhile(t *testing.T) {
	w := newWorld(t)
	list := w.release(2)
	w.sync(list, bare)
	for _, img := range list {
		w.up.seed(img.Source.String(), image("rebuilt"))
	}
	result := w.copy(list, bare)
	w.down.seed("mirror.test/ocp/app0001:1", image("hot fix"))
	w.down.log = nil
	problems, _ := errors.AsType[payload.Problems](result.Commit(t.Context()))
	w.wantProblems(problems, "failure tag-conflict quay.io/ocp/app0001:1")
	w.wantCalls(w.down, 0, writeOps...)
}

func TestCollisionWritesNothing(t *testing.T) {
	w := newWorld(t)
	same := w.up.seed("quay.io/a/b:1", image("one"))
	w.up.seed("ghcr.io/a/b:1", image("two"))
	list := append(w.release(3), images("quay.io/a/b:1", "ghcr.io/a/b:1")...)
	w.wantProblems(w.copy(list, bare).Problems, "bad-input name-collision quay.io/a/b:1", "bad-input name-collision ghcr.io/a/b:1")
	w.wantCalls(w.down, 0, writeOps...)

	w.up.seed("ghcr.io/a/b:1", same)
	w.sync(list, bare)
	w.wantCalls(w.down, 2*3+3, "put")
}

func TestAnImageThatAnotherToolTaggedIsMarkedAsFound(t *testing.T) {
	w := newWorld(t)
	found := func(c content) string {
		keep := w.to.KeepTag(ref("quay.io/a/b").Repo, c.Digest)
		keep.Owner = payload.FoundOwner
		return "mirror.test/a/b:" + keep.String()
	}
	theirs := w.down.seed("mirror.test/a/b:1", w.up.seed("quay.io/a/b:1", image("theirs")))
	ours := w.up.seed("quay.io/a/b:2", image("ours"))
	list := images("quay.io/a/b:1", "quay.io/a/b:2")

	w.down.before = failing(payload.FoundOwner, payload.ErrUnreachable)
	w.wantProblems(w.copy(list, bare).Problems, "failure unreachable quay.io/a/b:1")
	w.down.before = nil
	w.sync(list, bare)
	w.to.Owner = "another-team"
	w.sync(list, bare)
	w.wantTag(found(theirs), theirs.Digest)
	w.wantTag(found(ours), "")
}
