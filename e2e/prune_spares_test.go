package e2e

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const records = "mirror.test/relmirror-releases"

// A release whose manifests were rewritten already has no keep tags, so it relies on those of the release that goes.
func TestPruneSparesWhatAReleaseOnlyRefersTo(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	byDigest, byChild, byTag := h.put("web", "1", "one"), h.put("db", "1", "child", "sibling"), h.put("api", "1", "api")
	h.publish("red", slices.Concat(byDigest, byChild, byTag), "web:1", "db:1", "api:1")
	h.user.Want(0, "sync", "--to", "mirror.test", "--name", "blue", "--out", "blue", "--publish", "1",
		"--image", byDigest[1], "--image", byChild[0], "--image", "mirror.test/shop/api:1")
	h.published("blue", slices.Concat(byDigest, byChild[:1], byTag))
	h.publish("red", h.put("web", "2", "two"), "web:2")
	h.prune("red", 1)
	h.check(false)
	h.user.Want(0, "verify", "--lock", records+":blue_1")
	if err := h.mirror.AllWhole("mirror.test/shop/api:1"); err != nil {
		t.Error(err)
	}

	h.publish("blue", h.put("web", "2", "two"), "web:2")
	h.prune("blue", 1)
	h.prune("red", 1)
	h.check(true)
}

// The tag that blue names points at an image of red's, which outlives red's release.
func TestATagCanStillMoveAfterAPrune(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("blue", h.put("web", "1", "first"), "web:1")
	h.publish("red", h.put("web", "1", "second"), "web:1")
	h.publish("red", h.put("db", "1", "db"), "db:1")
	h.prune("red", 1)
	h.user.Want(0, "verify", "--lock", records+":blue_1")
	h.publish("blue", h.put("web", "1", "third"), "web:1")
	h.prune("red", 1)
	h.check(true)
}

func TestProtectTakesARecordAndALockOfAnywhere(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	promoted := h.put("web", "1", "promoted")
	h.publish("red", promoted, "web:1")
	h.user.Want(0, "sync", "--from", records+":red_1", "--to", "mirror.test/prod", "--out", "prod")
	h.publish("red", h.put("web", "2", "recorded"), "web:2")
	h.publish("red", h.put("web", "3", "newest"), "web:3")
	// As from a timer: the second prune must still find what it is told to protect.
	for range 2 {
		h.user.Want(0, append(pruneArgs("red", 1), "--protect", "prod/lock.json", "--protect", records+":red_2")...)
	}
	h.releases["red"] = [][]string{slices.Concat(promoted, h.releases["red"][1]), h.releases["red"][2]}
	h.check(true)
}

// The records of a replica name the registry that they were published to.
func TestPruneOfAReplicaLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	old := h.put("web", "1", "old")
	h.publish("red", old, "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(h.mirror.Dir)); err != nil {
		t.Fatal(err)
	}
	replica := h.lab.Mirror(t, lab.MirrorOptions{Host: "replica.test", Dir: dir})
	h.mirror.ResetLog()
	h.user.Want(0, "prune", "--to", "replica.test", "--name", "red", "--keep", "1", "--yes")
	h.user.Want(0, "sync", "--to", "replica.test", "--name", "red", "--publish", "3", "--image", "quay.io/shop/web:2")
	if asked := h.mirror.Log(); len(asked) > 0 {
		t.Errorf("the original was asked:\n%s", asked)
	}
	if replica.Digest("replica.test/shop/web:1") != "" || replica.Digest("replica.test/shop/web:2") == "" {
		t.Error("the replica should have lost web:1 alone")
	}
}

// backdate makes red's unlisted records two days old.
func (h *history) backdate() {
	h.Helper()
	defer h.cache.Expire()
	tags, _ := h.mirror.Tags(records)
	listed := map[string]bool{}
	for _, tag := range tags {
		if !strings.HasPrefix(tag, "_") {
			listed["_staged_red_"+h.mirror.Digest(records+":"+tag).Encoded()] = true
		}
	}
	for _, tag := range tags {
		if !strings.HasPrefix(tag, "_staged_") || listed[tag] {
			continue
		}
		m, err := h.mirror.Manifest(records + ":" + tag)
		if err != nil {
			h.Fatal(err)
		}
		const key = `"org.opencontainers.image.created":"`
		before, rest, _ := strings.Cut(string(m.Body), key)
		body := before + key + time.Now().AddDate(0, 0, -2).Format(time.DateOnly) + rest[len(time.DateOnly):]
		older := lab.RawManifest(m.MediaType, []byte(body))
		if err := errors.Join(h.mirror.Remove(records+"@"+m.Digest.String()), h.mirror.Put(records+":_staged_red_"+older.Digest.Encoded(), older)); err != nil {
			h.Fatal(err)
		}
	}
}

func TestPruneFreesWhatAFailedPublicationCopied(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("red", h.put("web", "1", "base", "one"), "web:1")
	unpublished := h.put("db", "1", "unpublished")
	h.user.Want(0, "sync", "--to", "mirror.test", "--name", "red", "--image", "quay.io/shop/db:1")
	h.releases["red"][0] = append(h.releases["red"][0], unpublished...)
	left := h.put("web", "1", "base", "two")
	h.user.Want(1, h.syncArgs("red", "web:1", "db:1", "absent:1")...)

	// For a day they stay, so that a rerun continues.
	h.prune("red", 1)
	if err := h.mirror.AllWhole(left...); err != nil {
		t.Fatal(err)
	}
	for _, ref := range left {
		h.ever[ref] = true
	}
	h.backdate()
	h.prune("red", 1)
	h.check(true)
	if tags := h.recordTags(); len(tags) != 2 {
		t.Errorf("want the tags of one record, got %v", tags)
	}
}

func TestPruneSparesAFailedPublicationThatAPlainSyncCompleted(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("red", h.put("web", "1", "one"), "web:1")
	h.releases["red"][0] = append(h.releases["red"][0], h.put("web", "2", "two")...)
	h.user.Want(1, h.syncArgs("red", "web:2", "absent:1")...)
	h.backdate()
	h.user.Want(0, "sync", "--to", "mirror.test", "--name", "red", "--image", "quay.io/shop/web:2")
	h.prune("red", 1)
	h.check(true)
}

func TestFailedPruneCanBeRerunWhereTagsAreImmutable(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.mirror.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked := lab.Classify(r)
			if r.Method == http.MethodPut && asked.Kind == lab.KindManifest && !strings.Contains(asked.Reference, ":") &&
				h.mirror.Digest("mirror.test/"+asked.Repository+":"+asked.Reference) != "" {
				lab.WriteError(w, http.StatusBadRequest, "TAG_INVALID", "the tag is immutable")
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	h.publish("red", h.put("web", "1", "a", "b"), "web:1")
	h.publish("red", h.put("web", "2", "b", "c"), "web:2")
	isDeletion := lab.Match(func(r lab.Request) bool { return r.Method == http.MethodDelete && r.Repository == "shop/web" })
	h.mirror.Inject(isDeletion.Every(3).First(1), lab.Refuse(http.StatusConflict, "CONFLICT"))
	h.user.Want(1, pruneArgs("red", 1)...)
	h.prune("red", 1)
	h.check(true)
}

// holdFirst holds the first request that matches until resume is called.
func (h *history) holdFirst(method, pathPart string) (held func() bool, resume func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	first := make(chan struct{}, 1)
	first <- struct{}{}
	h.onRequest(func(r *http.Request) {
		if r.Method != method || !strings.Contains(r.URL.Path, pathPart) {
			return
		}
		select {
		case <-first:
			close(arrived)
			<-released
		default:
		}
	})
	resume = sync.OnceFunc(func() { close(released) })
	h.Cleanup(resume)
	return closed(arrived), resume
}

func TestFloatingAnOldReleaseWhileItIsPrunedFailsLoudly(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	old := h.put("web", "1", "old")
	args := append(h.syncArgs("red", "web:1"), "--float", "stable")
	h.user.Want(0, args[:len(args)-2]...)
	h.published("red", old)
	h.publish("red", h.put("web", "2", "new"), "web:2")
	held, resume := h.holdFirst(http.MethodPut, "/red_stable")
	run := h.user.Start(args...)
	run.Until(held)
	h.prune("red", 1)
	resume()
	if result := run.Want(1); !strings.Contains(result.Stderr, "red 1 was pruned during this run") {
		t.Error(result)
	}
	h.user.Want(0, args...)
	h.published("red", old)
	h.check(true)
}

func TestSyncNoticesALostSignature(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	needs := h.put("web", "1", "signed")
	h.publish("red", needs, "web:1")
	held, resume := h.holdFirst(http.MethodPut, "/_staged_")
	run := h.user.Start(h.syncArgs("red", "web:1")...)
	run.Until(held)
	if err := h.mirror.Remove(needs[2]); err != nil {
		t.Fatal(err)
	}
	resume()
	if result := run.Want(1); !strings.Contains(result.Stderr, needs[2]+" was deleted during this run") {
		t.Error(result)
	}
}

func TestTwoRunsCannotBothPublishOneVersion(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.put("web", "1", "slow")
	held, resume := h.holdFirst(http.MethodPut, "/_staged_")
	slow := h.user.Start("sync", "--to", "mirror.test", "--name", "red", "--publish", "1", "--image", "quay.io/shop/web:1")
	slow.Until(held)
	h.publish("red", h.put("web", "2", "quick"), "web:2")
	first := h.mirror.Digest(records + ":red_1")
	resume()
	if result := slow.Want(1); !strings.Contains(result.Stderr, "already published") || h.mirror.Digest(records+":red_1") != first {
		t.Error(result)
	}
}
