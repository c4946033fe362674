package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const recentTag = "sha256-recent.tags"

// newFrozenHistory is on a mirror whose cached lists no query gets past.
func newFrozenHistory(t *testing.T) *history {
	t.Parallel()
	h := newUncachedHistory(t)
	h.cache = h.mirror.CacheTagsByRepository()
	return h
}

// startWaitingPrune starts a prune of red that can get no current list.
func (h *history) startWaitingPrune() *cli.Process {
	h.Helper()
	run := h.user.Start(pruneArgs("red", 1)...)
	run.Until(func() bool {
		return strings.Contains(run.Output(), "waiting for mirror.test to refresh its cached tag lists")
	})
	return run
}

// pruneAsListsExpire lets each list that a prune waits for be old at first, and then catch up.
func (h *history) pruneAsListsExpire() {
	h.Helper()
	// A prune looks for its marker between two lists.
	remove := h.onRequest(func(r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/sha256-marker.") {
			h.cache.Expire()
			h.warm("shop/web")
		}
	})
	defer remove()
	h.user.Want(0, pruneArgs("red", 1)...)
}

// warm has the cache take a repository's list as it is now.
func (h *history) warm(repo string) {
	reply, err := h.lab.Client().Get("https://mirror.test/v2/" + repo + "/tags/list")
	if err != nil {
		h.Error(err)
		return
	}
	reply.Body.Close()
}

func (h *history) wantWhole(refs ...string) {
	h.Helper()
	if err := h.mirror.AllWhole(refs...); err != nil {
		h.Error(err)
	}
}

func (h *history) wantReleases(want ...string) {
	h.Helper()
	listed := strings.ReplaceAll(h.user.Want(0, "releases", "--to", "mirror.test", "-o", "name").Stdout, records+":", "")
	if got := strings.Fields(listed); !slices.Equal(got, want) {
		h.Errorf("the releases are %v, want %v", got, want)
	}
}

// publishThree publishes two releases, calls between, and publishes a third that has the image of the first.
func (h *history) publishThree(between func()) (reused []string) {
	h.Helper()
	reused = h.put("web", "1", "reused")
	h.publish("red", reused, "web:1")
	h.publish("red", h.put("web", "2", "dropped"), "web:2")
	between()
	h.publish("red", reused, "web:1")
	return reused
}

func TestPruneRightAfterAPublicationOnQuayWaitsForNothing(t *testing.T) {
	t.Parallel()
	h := newUncachedHistory(t)
	h.publishThree(func() { h.mirror.CacheTagsLikeQuay() })
	h.prune("red", 1)
	h.check(true)
}

func TestPruneRightAfterAPublicationThatNoListShows(t *testing.T) {
	h := newFrozenHistory(t)
	h.publishThree(h.cache.Expire)
	h.pruneAsListsExpire()
	h.releases["red"] = h.releases["red"][2:]
	h.check(true)
}

// Earlier releases of relmirror write no recent tags.
func TestPruneSparesAPublicationThatNothingAnnounces(t *testing.T) {
	h := newFrozenHistory(t)
	h.publishThree(h.cache.Expire)
	if err := h.mirror.Remove(records + ":" + recentTag); err != nil {
		t.Fatal(err)
	}
	h.pruneAsListsExpire()
	h.releases["red"] = h.releases["red"][1:] // The first plan took the second release for the newest.
	h.check(true)
}

func TestPruneSparesWhatTagsThatNoListShowsHold(t *testing.T) {
	h := newFrozenHistory(t)
	pinned, borrowed := h.put("web", "1", "pinned"), h.put("web", "2", "borrowed")
	h.publish("red", slices.Concat(pinned, borrowed), "web:1", "web:2")
	h.publish("red", h.put("web", "3", "new"), "web:3")
	h.cache.Expire()
	h.warm("shop/web")
	if err := h.mirror.Put("mirror.test/shop/web:theirs", lab.NewIndex(lab.Sample("pinned"))); err != nil {
		t.Fatal(err)
	}
	h.user.Want(0, "sync", "--to", "mirror.test", "--name", "blue", "--image", "quay.io/shop/web:2")
	h.pruneAsListsExpire()
	h.wantReleases("red_2")
	h.wantWhole(slices.Concat(pinned, borrowed, []string{"mirror.test/shop/web:theirs", "mirror.test/shop/web:2"})...)
}

// The list has blue's readable tag and lacks its keep tag, so red's seems to be the image's last.
func TestPruneRemovesItsKeepTagThoughTheFirstListLackedAnothers(t *testing.T) {
	h := newFrozenHistory(t)
	shared := h.put("web", "1", "same")
	h.publish("red", shared, "web:1")
	h.publish("red", h.put("web", "2", "red"), "web:2")
	h.publish("blue", h.put("web", "stable", "same"), "web:stable")
	tags, _ := h.mirror.Tags("mirror.test/shop/web")
	stale := `{"tags": ["` + strings.Join(slices.DeleteFunc(tags, func(tag string) bool { return strings.HasSuffix(tag, "-blue") }), `", "`) + `"]}`
	firstList := lab.Match(func(r lab.Request) bool { return r.Kind == lab.KindTags && r.Repository == "shop/web" }).First(1)
	h.mirror.Inject(firstList, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte(stale)) })
	h.pruneAsListsExpire()
	if tags := strings.Join(h.recordTags(), " "); strings.Contains(tags, "_retired_") {
		t.Errorf("red's first release still has tags in the mirror: %s", tags)
	}
	h.wantWhole(shared...)
}

func TestAPruneThatIsStoppedWhileItWaitsLeavesAllAsItWas(t *testing.T) {
	h := newFrozenHistory(t)
	reused := h.publishThree(h.cache.Expire)
	run := h.startWaitingPrune()

	// The list lacks the intent too, and a sync heeds it all the same.
	if said := h.user.Want(1, "sync", "--to", "mirror.test", "--name", "blue", "--image", "quay.io/shop/web:2").Stderr; !strings.Contains(said, `a prune with --name red is deleting`) {
		t.Error(said)
	}
	run.Signal(os.Interrupt)
	run.Want(130)
	h.wantReleases("red_1", "red_2", "red_3")
	h.wantWhole(reused...)
	if tags := strings.Join(h.recordTags(), " "); strings.Contains(tags, "marker") {
		t.Errorf("a marker is left: %s", tags)
	}
}

func TestReadersSeeWhatWasPublishedAndPrunedSinceTheList(t *testing.T) {
	h := newFrozenHistory(t)
	h.mirror.Adopt(lab.HeadFindsNothing())
	h.publish("red", h.put("web", "1", "web"), "web:1")
	h.publish("red", h.put("db", "1", "db"), "db:1")
	h.publish("blue", h.put("api", "1", "api"), "api:1")
	h.publish("red", h.put("web", "2", "newer"), "web:2")
	h.wantReleases("blue_3", "red_1", "red_2", "red_4")
	h.user.Want(0, "config", "--to", "mirror.test", "--out", "all")
	for file, repo := range map[string]string{"red": "quay.io/shop/db", "all": "quay.io/shop/api"} {
		if config := h.user.Read(file + "/config/openshift/idms.yaml"); !strings.Contains(config, repo) {
			t.Errorf("the configuration in %s does not cover %s:\n%s", file, repo, config)
		}
	}

	h.pruneAsListsExpire()
	h.wantReleases("blue_3", "red_4")
	h.user.Want(0, "config", "--to", "mirror.test", "--out", "all")
	h.user.Want(0, pruneArgs("red", 1)...)
	h.publish("red", h.put("db", "1", "db"), "db:1")
	h.user.Want(0, "verify", "--lock", records+":red_5")
}

func TestAFailedRunThatNoListShowsIsHeldForAPlainSync(t *testing.T) {
	h := newFrozenHistory(t)
	h.publish("red", h.put("web", "1", "one"), "web:1")
	takenUp := h.put("web", "2", "two")
	h.user.Want(1, h.syncArgs("red", "web:2", "absent:1")...)
	h.user.Want(0, "sync", "--to", "mirror.test", "--name", "red", "--image", "quay.io/shop/web:2")
	h.cache.Expire()
	if tags := strings.Join(h.recordTags(), " "); !strings.Contains(tags, "_held_") {
		t.Errorf("nothing holds %s: %s", takenUp[1], tags)
	}
}

func TestVersionsAndFloatsThatNoListShowsKeepTheirTags(t *testing.T) {
	h := newFrozenHistory(t)
	h.publish("red", h.put("web", "1", "one"), "web:1")
	h.user.Want(0, append(h.syncArgs("red", "web:1"), "--float", "stable")...)
	if err := h.mirror.Remove(records + ":" + recentTag); err != nil {
		t.Fatal(err)
	}
	h.mirror.ResetLog()
	h.user.Want(2, append(h.syncArgs("red", "web:1"), "--float", "2")...)
	h.user.Want(2, "sync", "--to", "mirror.test", "--name", "red", "--publish", "stable", "--image", "quay.io/shop/web:1")
	if writes := h.mirror.Log().Writes(); len(writes) > 0 {
		t.Errorf("it wrote:\n%s", writes)
	}
}

func TestARecordThatIsListedAndLostStopsAPrune(t *testing.T) {
	t.Parallel()
	h := newUncachedHistory(t)
	reused := h.publishThree(func() {})
	lost := h.mirror.Digest(records + ":red_3")
	h.mirror.Inject(lab.Is("", lab.KindManifest).About("red_3", "_staged_red_"+lost.Encoded()), lab.Refuse(http.StatusNotFound, "MANIFEST_UNKNOWN"))
	if said := h.user.Want(1, pruneArgs("red", 1)...).Stderr; !strings.Contains(said, "nothing is deleted while a record cannot be read") {
		t.Error(said)
	}
	h.wantWhole(reused...)
	if said := h.user.Want(0, "releases", "--to", "mirror.test").Stderr; !strings.Contains(said, "warning: skipped the release records") || !strings.Contains(said, "red_3") {
		t.Error(said)
	}
}

func TestAMirrorWithCurrentListsKeepsOnlyTheRecordsTags(t *testing.T) {
	t.Parallel()
	h := newUncachedHistory(t)
	h.publishThree(func() {})
	h.prune("red", 1)
	if tags, _ := h.mirror.Tags(records); len(tags) != 2 {
		t.Errorf("want the tags of one record, got %v", tags)
	}
}

func newHistoryWithoutHead(t *testing.T) *history {
	h := newUncachedHistory(t)
	h.mirror.Adopt(lab.HeadFindsNothing())
	return h
}

func TestAnotherPartysTagIsRefusedWhateverTheMirrorHides(t *testing.T) {
	for name, hide := range map[string]func(*lab.Mirror){
		"404 to HEAD":  func(m *lab.Mirror) { m.Adopt(lab.HeadFindsNothing()) },
		"cached lists": func(m *lab.Mirror) { m.CacheTagsByRepository() },
		"both":         func(m *lab.Mirror) { m.CacheTagsByRepository(); m.Adopt(lab.HeadFindsNothing()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newUncachedHistory(t)
			hide(h.mirror)
			h.put("web", "0", "earlier")
			h.put("web", "1", "ours")
			h.user.Want(0, "sync", "--to", "mirror.test", "--image", "quay.io/shop/web:0")
			h.warm("shop/web")
			theirs := lab.Sample("theirs")
			if err := h.mirror.Put("mirror.test/shop/web:1", theirs); err != nil {
				t.Fatal(err)
			}
			if said := h.user.Want(1, syncWeb...).Stderr; !strings.Contains(said, "--overwrite-tags") || h.mirror.Digest("mirror.test/shop/web:1") != theirs.Digest {
				t.Error(said)
			}
			h.user.Want(0, append(slices.Clone(syncWeb), "--overwrite-tags")...)
			h.user.Want(0, "verify", "--lock", "relmirror-out/lock.json")
			h.mirror.ResetLog()
			h.user.Want(0, syncWeb...)
			if writes := h.mirror.Log().Writes(); len(writes) > 0 {
				t.Errorf("an unchanged run wrote:\n%s", writes)
			}
		})
	}
}

func TestAnUnchangedRunGetsNoManifest(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1", "linux/amd64", "linux/arm64")
	pinned := "quay.io/shop/db@" + l.Upstream.Seed("quay.io/shop/db:1").Digest.String()
	for i, args := range [][]string{{"--image", "quay.io/shop/web:1"}, {"--image", pinned}, {"--image", pinned, "--name", "red"}, {"--image", pinned}} {
		if i == 3 { // The last runs find another name's record in the mirror.
			user.Want(0, "sync", "--to", "mirror.test", "--image", pinned, "--name", "blue", "--publish", "1")
		}
		args = append([]string{"sync", "--to", "mirror.test"}, args...)
		user.Want(0, args...)
		mirror.ResetLog()
		l.Upstream.ResetLog()
		user.Want(0, args...)
		log := slices.Concat(mirror.Log(), l.Upstream.Log())
		if costly := slices.Concat(log.Writes(), log.Kind(lab.KindManifest).Method("GET")); len(costly) > 0 {
			t.Errorf("%v:\n%s", args, costly)
		}
	}
}
