package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A history publishes and prunes releases, and knows what must be in the mirror afterwards.
type history struct {
	*testing.T
	lab    *lab.Lab
	mirror *lab.Mirror
	user   *cli.User
	// cache is nil if the mirror's tag lists are current.
	cache *lab.TagCache
	// releases holds each name's retained releases, oldest first, as references by digest.
	releases map[string][][]string
	ever     map[string]bool
	versions int
}

// newHistory is on a mirror that caches its tag lists as Quay does, and never refreshes one.
func newHistory(t *testing.T) *history {
	h := newUncachedHistory(t)
	h.cache = h.mirror.CacheTagsLikeQuay()
	return h
}

func newUncachedHistory(t *testing.T) *history {
	l := lab.New(t)
	return &history{T: t, lab: l, mirror: l.Mirror(t, lab.MirrorOptions{}), user: cli.New(t, l), releases: map[string][][]string{}, ever: map[string]bool{}}
}

// put gives upstream's app:tag an index of the named parts, signed in both of cosign's forms, and returns
// what the mirror then needs for it.
func (h *history) put(app, tag string, parts ...string) (needs []string) {
	var children []lab.Manifest
	for _, part := range parts {
		children = append(children, lab.Sample(part))
	}
	repo := "quay.io/shop/" + app
	index := h.lab.Upstream.Put(repo+":"+tag, lab.NewIndex(children...))
	signature := h.lab.Upstream.Put(repo+":sha256-"+index.Digest.Encoded()+".sig", lab.Sample("signature of "+index.Digest.String()))
	bundle := lab.NewArtifact("application/vnd.dev.sigstore.bundle.v0.3+json", &index, lab.NewBlob("application/json", []byte(index.Digest)))
	h.lab.Upstream.PutUntagged(repo, bundle)
	for _, m := range append(children, index, signature, bundle) {
		needs = append(needs, "mirror.test/shop/"+app+"@"+m.Digest.String())
	}
	return needs
}

func (h *history) syncArgs(name string, images ...string) []string {
	h.versions++
	return []string{"sync", "--to", "mirror.test", "--name", name, "--out", name, "--publish", fmt.Sprint(h.versions),
		"--image", "quay.io/shop/" + strings.Join(images, ",quay.io/shop/")}
}

func (h *history) publish(name string, needs []string, images ...string) {
	h.Helper()
	h.user.Want(0, h.syncArgs(name, images...)...)
	h.published(name, needs)
}

func (h *history) published(name string, needs []string) {
	h.releases[name] = append(h.releases[name], needs)
	for _, ref := range needs {
		h.ever[ref] = true
	}
}

func pruneArgs(name string, keep int) []string {
	return []string{"prune", "--to", "mirror.test", "--name", name, "--keep", fmt.Sprint(keep), "--yes"}
}

func (h *history) prune(name string, keep int) {
	h.Helper()
	h.user.Want(0, pruneArgs(name, keep)...)
	h.releases[name] = h.releases[name][max(0, len(h.releases[name])-keep):]
}

// check collects garbage, and wants every retained manifest whole. With exact set, it wants all others gone.
func (h *history) check(exact bool) {
	h.Helper()
	if err := h.mirror.CollectGarbage(h.Context()); err != nil {
		h.Fatal(err)
	}
	retained, count := map[string]bool{}, 0
	for _, releases := range h.releases {
		count += len(releases)
		for _, ref := range slices.Concat(releases...) {
			retained[ref] = true
		}
	}
	if err := h.mirror.AllWhole(slices.Collect(maps.Keys(retained))...); err != nil {
		h.Fatalf("retained content is lost: %v", err)
	}
	for ref := range h.ever {
		if _, err := h.mirror.Manifest(ref); exact && !retained[ref] && err == nil {
			h.Errorf("%s is still there", ref)
		}
	}
	if listed := h.user.Want(0, "releases", "--to", "mirror.test", "-o", "name").Stdout; strings.Count(listed, "\n") != count {
		h.Errorf("want %d releases, got:\n%s", count, listed)
	}
}

func TestRandomHistoriesOfSyncAndPrune(t *testing.T) {
	names, apps := []string{"red", "blue"}, []string{"web", "db"}
	for seed, begin := range []func(*testing.T) *history{newUncachedHistory, newHistory, newHistoryWithoutHead} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h, random := begin(t), rand.New(rand.NewPCG(uint64(seed), 7))
			for range 12 {
				name := names[random.IntN(2)]
				if len(h.releases[name]) > 1 && random.IntN(2) == 0 {
					h.prune(name, 1+random.IntN(2))
					h.check(false)
					continue
				}
				// Few parts and tags, so that releases share children, digests come back, and tags move.
				var needs, images []string
				for _, app := range apps[:1+random.IntN(2)] {
					tag := fmt.Sprint("v", random.IntN(3))
					needs = append(needs, h.put(app, tag, fmt.Sprint("a", random.IntN(3)), fmt.Sprint("b", random.IntN(2)))...)
					images = append(images, app+":"+tag)
				}
				h.publish(name, needs, images...)
			}
			// A tag that a retained release names holds whatever it points at, so the last releases have new ones.
			for _, name := range names {
				h.publish(name, h.put("web", name, name), "web:"+name)
			}
			// What two names held together goes once each has pruned after the other.
			for _, name := range slices.Concat(names, names) {
				h.prune(name, 1)
			}
			h.check(true)
		})
	}
}

func TestPruneSparesWhatOtherToolsTagged(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	// One image was there before relmirror, under the very tag that the release wants.
	found := h.put("found", "1", "found")
	if err := h.mirror.Put("mirror.test/shop/found:1", lab.NewIndex(lab.Sample("found"))); err != nil {
		t.Fatal(err)
	}
	h.publish("red", slices.Concat(found, h.put("web", "1", "shared", "old")), "found:1", "web:1")
	// Another tool's index lists one child of an image that goes.
	theirs := lab.NewIndex(lab.Sample("shared"))
	if err := h.mirror.Put("mirror.test/shop/web:theirs", theirs); err != nil {
		t.Fatal(err)
	}
	h.publish("red", h.put("web", "2", "new"), "web:2")
	h.prune("red", 1)

	h.releases["red"][0] = slices.Concat(h.releases["red"][0], found,
		[]string{"mirror.test/shop/found:1", "mirror.test/shop/web:theirs", "mirror.test/shop/web@" + lab.Sample("shared").Digest.String()})
	h.check(true)
}

// onRequest calls act for each request to the mirror, before it is served.
func (h *history) onRequest(act func(*http.Request)) (remove func()) {
	return h.mirror.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			act(r)
			next.ServeHTTP(w, r)
		})
	})
}

// marker is the manifest by which a prune tests a tag list. It is a stored format: a killed prune leaves it to the next.
const marker = "sha256:a9b10f19e33f1a93512fd56c42522615552853e8fa555a8cbe3b0de6277e83e1"

func deletesImage(r *http.Request) bool {
	return r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/v2/shop/") && !strings.HasSuffix(r.URL.Path, marker)
}

// recordTags returns the tags among the records, less the one that makes up for cached lists.
func (h *history) recordTags() []string {
	tags, _ := h.mirror.Tags(records)
	return slices.DeleteFunc(tags, func(tag string) bool { return tag == recentTag })
}

func TestKilledPruneCanBeRerun(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("red", h.put("web", "1", "a", "b"), "web:1")
	h.publish("red", h.put("web", "2", "b", "c"), "web:2")
	var deletions atomic.Int32
	killed := make(chan struct{})
	remove := h.onRequest(func(r *http.Request) {
		if deletesImage(r) && deletions.Add(1) == 3 {
			<-killed
		}
	})
	run := h.user.Start(pruneArgs("red", 1)...)
	run.Until(func() bool { return deletions.Load() >= 3 })
	run.Signal(os.Kill)
	run.Wait()
	close(killed)
	remove()

	// The half-deleted release is no longer listed, and even a more generous policy finishes it.
	h.releases["red"] = h.releases["red"][1:]
	h.check(false)
	h.prune("red", 5)
	h.check(true)
}

// A sync takes up an old image again while a prune of it is held at each of its steps.
func TestSyncDuringPruneLosesNothingOrFailsLoudly(t *testing.T) {
	for name, c := range map[string]struct {
		holdAt func(*http.Request) bool
		exit   int
	}{
		"before its intent": {func(r *http.Request) bool {
			return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/_prune_red_")
		}, 0},
		"after its intent": {deletesImage, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHistory(t)
			old := h.put("web", "1", "old")
			h.publish("red", old, "web:1")
			h.publish("red", h.put("web", "2", "new"), "web:2")
			held, resume := make(chan struct{}), make(chan struct{})
			announce := sync.OnceFunc(func() { close(held) })
			h.onRequest(func(r *http.Request) {
				if c.holdAt(r) {
					announce()
					<-resume
				}
			})
			prune := h.user.Start(pruneArgs("red", 1)...)
			prune.Until(closed(held))
			args := h.syncArgs("blue", "web:1")
			result := h.user.Run(args...)
			close(resume)
			prune.Want(0)
			if result.Code != c.exit || (c.exit != 0 && !strings.Contains(result.Stderr, `a prune with --name red is deleting`)) {
				t.Fatal(result)
			}
			if c.exit != 0 {
				h.user.Want(0, args...)
			}
			h.releases["red"] = h.releases["red"][1:]
			h.published("blue", old)
			h.check(true)
		})
	}
}

// The prune runs whole between the sync's seeing an image and its staging the record.
func TestSyncNoticesAFinishedPrune(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	old := h.put("web", "1", "old")
	h.publish("red", old, "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	held, resume := make(chan struct{}), make(chan struct{})
	var once sync.Once
	h.onRequest(func(r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/_staged_") {
			once.Do(func() { close(held); <-resume })
		}
	})
	args := h.syncArgs("red", "web:1")
	run := h.user.Start(args...)
	run.Until(closed(held))
	h.prune("red", 1)
	close(resume)
	if result := run.Want(1); !strings.Contains(result.Stderr, "was deleted during this run") {
		t.Error(result)
	}
	h.check(true)
	h.user.Want(0, args...)
	h.published("red", old)
	h.check(true)
}

// The first prune is slow, not dead: it must not go on deleting once the second has let syncs in again.
func TestALaterPruneStopsAnEarlierOne(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	old := h.put("web", "1", "a", "b")
	h.publish("red", old, "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	var served atomic.Bool
	held, resume := make(chan struct{}), make(chan struct{})
	h.mirror.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r)
			if deletesImage(r) && !served.Swap(true) {
				close(held)
				select {
				case <-resume:
				case <-r.Context().Done():
				}
			}
		})
	})
	slow := h.user.Start(pruneArgs("red", 1)...)
	slow.Until(closed(held))
	h.prune("red", 1)
	h.publish("blue", old, "web:1")
	close(resume)
	if result := slow.Want(1); !strings.Contains(result.Stderr, "another prune with the same --name started later and has taken the work over") {
		t.Error(result)
	}
	h.check(true)
}

// Neither prune sees the other when it plans. The end of one must not let a sync in under the other.
func TestTwoPrunesThatStartTogetherEachWarnSyncs(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("red", h.put("db", "1", "oldest"), "db:1")
	old := h.put("web", "1", "old")
	h.publish("red", old, "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	planned, post := h.holdFirst(http.MethodPut, "/_prune_red")
	generous := h.user.Start(pruneArgs("red", 2)...)
	generous.Until(planned)
	deleting, resume := h.holdFirst(http.MethodDelete, "/shop/web/")
	strict := h.user.Start(pruneArgs("red", 1)...)
	strict.Until(deleting)
	post()
	generous.Want(0)
	if listed := h.user.Want(0, "releases", "--to", "mirror.test", "-o", "name").Stdout; listed != records+":red_3\n" {
		t.Errorf("a release that is being deleted is listed:\n%s", listed)
	}
	args := h.syncArgs("blue", "web:1")
	h.user.Want(1, args...)
	resume()
	strict.Want(0)
	h.user.Want(0, args...)
	h.releases["red"] = h.releases["red"][2:]
	h.published("blue", old)
	h.check(true)
}

func TestPruneThatMayNotDeleteChangesNothing(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.publish("red", h.put("web", "1", "old"), "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	h.mirror.Inject(lab.Is(http.MethodDelete, lab.KindManifest), lab.Refuse(http.StatusForbidden, "DENIED"))
	h.mirror.ResetLog()
	if result := h.user.Want(1, pruneArgs("red", 1)...); !strings.Contains(result.Stderr, "deletion denied") || len(h.mirror.Log().Writes()) != 1 {
		t.Errorf("%s\n%s", result, h.mirror.Log().Writes())
	}
}
