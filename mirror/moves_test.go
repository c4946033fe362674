package mirror_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func (w *world) wantMoves(result *mirror.Result, tag string, from, to digest.Digest) {
	w.Helper()
	if want := []mirror.TagMove{{Tag: ref(tag), From: from, To: to}}; !slices.Equal(result.Moves, want) {
		w.Errorf("moves are %v, want %v", result.Moves, want)
	}
}

func TestOnlyExistingTagsThatChangeAreMoves(t *testing.T) {
	w := newWorld(t)
	old := w.up.seed("quay.io/a/b:latest", image("old"))
	w.up.seed("quay.io/a/b:same", image("same"))
	w.sync(images("quay.io/a/b:latest", "quay.io/a/b:same"), bare)
	newer := w.up.seed("quay.io/a/b:latest", image("new"))
	w.up.seed("quay.io/a/release:1", image("release"))
	list := images("quay.io/a/b:latest", "quay.io/a/b:same", "quay.io/a/release:1")
	list[2].Kind = payload.KindRelease

	w.wantMoves(w.copy(list, mirror.Options{DryRun: true}), "mirror.test/a/b:latest", old.Digest, newer.Digest)
	result := w.copy(list, bare)
	if len(result.Moves) > 0 {
		t.Errorf("before the commit: %v", result.Moves)
	}
	for range 2 {
		if err := result.Commit(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.wantMoves(result, "mirror.test/a/b:latest", old.Digest, newer.Digest)
	}
}

func TestACancelledCommitNamesTheTagsThatItMoved(t *testing.T) {
	w := newWorld(t)
	list := w.release(3)
	w.sync(list, bare)
	for _, img := range list {
		w.up.seed(img.Source.String(), image("rebuilt "+img.Source.String()))
	}
	result := w.copy(list, mirror.Options{Jobs: 1})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var written []payload.Ref
	w.down.before = func(_ context.Context, c call) error {
		if c.op == "put" {
			if written = append(written, c.ref); len(written) == 2 {
				cancel()
			}
		}
		return nil
	}

	err := result.Commit(ctx)
	problems, _ := errors.AsType[payload.Problems](err)
	if !errors.Is(err, context.Canceled) || len(problems) != 3 {
		t.Fatalf("want the cancellation and two tags, got:\n%v", err)
	}
	for _, want := range []string{written[0].String() + " has moved from sha256:", written[1].String() + " may have moved from sha256:"} {
		// Callers leave out the problems that only say that the run was cancelled.
		if !slices.ContainsFunc(problems, func(p payload.Problem) bool {
			return p.Code == "tag-moved" && strings.Contains(p.Message, want) && !errors.Is(p, context.Canceled)
		}) {
			t.Errorf("want %q in:\n%v", want, err)
		}
	}
	if len(result.Moves) != 1 || result.Moves[0].Tag != written[0] {
		t.Errorf("moves: %v", result.Moves)
	}

	w.down.before = nil
	if err := result.Commit(t.Context()); err != nil || len(result.Moves) != 3 {
		t.Errorf("the second commit moved %v: %v", result.Moves, err)
	}
}

func TestAMoveWhoseReplyIsLostIsMovedBack(t *testing.T) {
	w := newWorld(t)
	old := w.up.seed("quay.io/a/b:1", image("old"))
	w.sync(images("quay.io/a/b:1"), bare)
	newer := w.up.seed("quay.io/a/b:1", image("new"))
	result := w.copy(images("quay.io/a/b:1"), bare)
	w.down.before = func(_ context.Context, c call) error {
		if c.op != "put" || w.down.digest("mirror.test/a/b:1") != old.Digest {
			return nil
		}
		w.down.setTag(c.ref, newer.Digest)
		return payload.ErrUnreachable
	}
	if err := result.Commit(t.Context()); !errors.Is(err, payload.ErrUnreachable) || len(result.Moves) > 0 {
		t.Errorf("moved %v: %v", result.Moves, err)
	}
	w.wantTag("mirror.test/a/b:1", old.Digest)
}
