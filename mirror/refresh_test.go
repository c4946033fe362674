package mirror_test

import (
	"slices"
	"testing"

	"github.com/relmirror/relmirror/mirror"
)

// nightly mirrors two images, and then gives upstream a new tag for each: one the same, one rebuilt.
func nightly(w *world) (first *mirror.Result, same, rebuilt content) {
	same = w.up.seed("quay.io/a/same:1", image("base", "same"))
	w.up.seed("quay.io/a/rebuilt:1", image("base", "runtime", "old"))
	first = w.sync(images("quay.io/a/rebuilt:1", "quay.io/a/same:1"), bare)
	w.up.seed("quay.io/a/same:2", same)
	return first, same, w.up.seed("quay.io/a/rebuilt:2", image("base", "runtime", "new"))
}

func TestTheNextNightlyAsksOnlyAboutWhatIsNew(t *testing.T) {
	w := newWorld(t)
	first, same, rebuilt := nightly(w)
	next := w.sync(images("quay.io/a/rebuilt:2", "quay.io/a/same:2"), knowing(first))

	w.wantTag("mirror.test/a/same:2", same.Digest)
	w.wantTag("mirror.test/a/rebuilt:2", rebuilt.Digest)
	w.wantCalls(w.up, 1, "get")
	w.wantCalls(w.up, 2, "download")
	w.wantCalls(w.down, 0, "head")
	w.wantCalls(w.down, 1, "get")
	w.wantCalls(w.down, 2, "mount")
	if s := next.Stats; s.ImagesCopied != 1 || s.ImagesPresent != 1 || s.BlobsPresent != 4 {
		t.Errorf("stats: %+v", s)
	}
}

func TestTheNextNightlyRestoresWhatTheMirrorLostUnderAKeepTag(t *testing.T) {
	w := newWorld(t)
	first, same, _ := nightly(w)
	delete(w.down.blobs, w.down.key(ref("mirror.test/a/rebuilt").Repo, layer("runtime").Digest))
	repo := ref("mirror.test/a/same").Repo
	delete(w.down.manifests, w.down.key(repo, same.Digest))
	delete(w.down.blobs, w.down.key(repo, layer("same").Digest))

	w.sync(images("quay.io/a/rebuilt:2", "quay.io/a/same:2"), knowing(first))
	w.wantCalls(w.up, 4, "download")
}

func TestAnEarlierLockVouchesForNoBlobWithoutItsKeepTag(t *testing.T) {
	w := newWorld(t)
	first, _, rebuilt := nightly(w)
	w.down = newStore()
	w.up.seed("quay.io/a/rebuilt:0", image("unrelated"))
	w.sync(images("quay.io/a/rebuilt:0"), bare)

	opts := knowing(first)
	opts.DryRun = true
	if got := w.copy(images("quay.io/a/rebuilt:2"), opts).Stats.BlobsFetched; got != len(rebuilt.blobs) {
		t.Errorf("%d blobs would be fetched, want %d", got, len(rebuilt.blobs))
	}
}

func TestANewTagThatAnotherToolCopiedIsReadFromTheMirror(t *testing.T) {
	w := newWorld(t)
	first, _, rebuilt := nightly(w)
	w.down.seed("mirror.test/a/rebuilt:2", rebuilt)
	w.sync(images("quay.io/a/rebuilt:2"), knowing(first))
	w.wantCalls(w.up, 0, "get", "download")
}

func TestRepairTakesNoKeepTagsWord(t *testing.T) {
	w := newWorld(t)
	first, _, _ := nightly(w)
	opts := knowing(first)
	opts.Repair = true
	w.sync(images("quay.io/a/rebuilt:2"), opts)
	if !slices.ContainsFunc(w.down.calls("has-blob"), func(c call) bool { return c.ref.Digest == layer("runtime").Digest }) {
		t.Errorf("the shared layer was not looked for: %v", w.down.calls())
	}
}
