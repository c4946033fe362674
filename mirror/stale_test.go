package mirror_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

// freezeLists makes the store go on listing the tags that it has now.
func (s *memStore) freezeLists() {
	s.frozen = map[payload.Repo]map[string]bool{}
	for repo, tags := range s.tags {
		s.frozen[repo] = map[string]bool{}
		for tag := range tags {
			s.frozen[repo][tag] = true
		}
	}
}

func (s *memStore) listed(repo payload.Repo) []string {
	if s.frozen != nil {
		return slices.Sorted(maps.Keys(s.frozen[repo]))
	}
	return slices.Sorted(maps.Keys(s.tags[repo]))
}

// inStaleWorlds runs a test on a repository whose list is empty, and on one whose list has an older image.
func inStaleWorlds(t *testing.T, test func(*world)) {
	for _, name := range []string{"empty", "in use"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if name == "in use" {
				w.down.seed("mirror.test/a/b:0", image("older"))
			}
			w.down.freezeLists()
			test(w)
		})
	}
}

func (w *world) keepTag(c content, owner string) string {
	keep := w.to.KeepTag(ref("quay.io/a/b").Repo, c.Digest)
	keep.Owner = owner
	return "mirror.test/a/b:" + keep.String()
}

func TestATagThatTheListLacksIsNotOverwritten(t *testing.T) {
	inStaleWorlds(t, func(w *world) {
		theirs, ours := w.down.seed("mirror.test/a/b:1", image("theirs")), w.up.seed("quay.io/a/b:1", image("ours"))
		w.wantProblems(w.copy(images("quay.io/a/b:1"), bare).Problems, "failure tag-conflict quay.io/a/b:1")
		w.sync(images("quay.io/a/b:1@"+ours.Digest.String()), bare)
		w.wantTag("mirror.test/a/b:1", theirs.Digest)
	})
}

func TestSignaturesThatTheListLacksAreKept(t *testing.T) {
	inStaleWorlds(t, func(w *world) {
		img := w.up.seed("quay.io/a/b:1", image("signed"))
		tag := cosignTag(img, "sig")
		w.up.seed("quay.io/a/b:"+tag, signatures(layer("vendor's")))
		theirs := w.down.seed("mirror.test/a/b:"+tag, signatures(layer("site's")))
		result := w.sync(images("quay.io/a/b:1"), withAttachments)
		w.wantTag(w.keepTag(theirs, payload.DefaultOwner), theirs.Digest)
		w.wantMoves(result, "mirror.test/a/b:"+tag, theirs.Digest, w.down.digest("mirror.test/a/b:"+tag))
	})
}

func TestOurOwnTagMovesThoughTheListLacksItsKeepTag(t *testing.T) {
	inStaleWorlds(t, func(w *world) {
		old := w.up.seed("quay.io/a/b:1", image("old"))
		first := w.sync(images("quay.io/a/b:1"), bare)
		w.sync(images("quay.io/a/b:1"), bare)
		w.wantTag(w.keepTag(old, payload.FoundOwner), "")

		w.up.seed("quay.io/a/b:1", image("new"))
		next := w.copy(images("quay.io/a/b:1"), bare)
		w.wantProblems(next.Problems)
		w.wantTag("mirror.test/a/b:1", old.Digest)
		if err := next.Commit(w.Context()); err != nil {
			w.Fatal(err)
		}
		w.wantProblems(w.verify(first), "warning tag-moved quay.io/a/b:1")
	})
}

func TestAnImageThatTheListLacksIsMarkedAsFound(t *testing.T) {
	inStaleWorlds(t, func(w *world) {
		theirs := w.down.seed("mirror.test/a/b:2", w.up.seed("quay.io/a/b:2", image("theirs")))
		w.up.seed("quay.io/a/b:1", theirs)
		w.sync(images("quay.io/a/b:1", "quay.io/a/b:2"), bare)
		w.wantTag(w.keepTag(theirs, payload.FoundOwner), theirs.Digest)
	})
}

func TestAKeepTagThatIsOnlyListedCountsForNothing(t *testing.T) {
	begin := func(t *testing.T) (*world, content) {
		w := newWorld(t)
		img := w.up.seed("quay.io/a/b:1", image("one"))
		w.sync(images("quay.io/a/b:1"), bare)
		w.down.freezeLists()
		keep := ref(w.keepTag(img, payload.DefaultOwner))
		delete(w.down.tags[keep.Repo], keep.Tag)
		return w, img
	}
	t.Run("it is written again", func(t *testing.T) {
		w, img := begin(t)
		w.sync(images("quay.io/a/b:1"), bare)
		w.wantTag(w.keepTag(img, payload.DefaultOwner), img.Digest)
	})
	t.Run("it lets no tag move", func(t *testing.T) {
		w, _ := begin(t)
		w.up.seed("quay.io/a/b:1", image("two"))
		w.wantProblems(w.copy(images("quay.io/a/b:1"), bare).Problems, "failure tag-conflict quay.io/a/b:1")
	})
}

func TestNewTagsAreReadOnce(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/b:1", image("one"))
	w.up.seed("quay.io/a/b:"+cosignTag(img, "sig"), signatures(layer("signature")))
	w.sync(images("quay.io/a/b:1"), withAttachments)
	w.wantCalls(w.down, 2, "get", "head")
}
