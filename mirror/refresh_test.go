package mirror_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func nightly(w *world) (first *mirror.Result, same, rebuilt content) { return nightlyOn(w, "quay.io") }

// nightlyOn mirrors two images, and then gives upstream a new tag for each: one the same, one rebuilt.
func nightlyOn(w *world, host string) (first *mirror.Result, same, rebuilt content) {
	same = w.up.seed(host+"/a/same:1", image("base", "same"))
	w.up.seed(host+"/a/rebuilt:1", image("base", "runtime", "old"))
	first = w.sync(images(host+"/a/rebuilt:1", host+"/a/same:1"), bare)
	w.up.seed(host+"/a/same:2", same)
	return first, same, w.up.seed(host+"/a/rebuilt:2", image("base", "runtime", "new"))
}

func (w *world) lose(repo string, c content) {
	key := w.down.key(ref(repo).Repo, c.Digest)
	delete(w.down.blobs, key)
	delete(w.down.manifests, key)
}

// inFakeTime runs a test in which sleeping takes no time, and waiting for ever fails.
func inFakeTime(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(emptyWorld(t)) })
}

// taking makes each call to a store take d.
func taking(d time.Duration) func(context.Context, call) error {
	return func(context.Context, call) error {
		time.Sleep(d)
		return nil
	}
}

func TestTheNextNightlyFetchesOnlyWhatChanged(t *testing.T) {
	for host, want := range map[string]struct{ heads, gets, mirrorGets int }{
		// Docker Hub counts each GET. The mirror is asked for each image's new tag and for its manifest.
		"docker.io": {heads: 2, gets: 1, mirrorGets: 4},
		// Elsewhere a new tag takes one round trip.
		"quay.io": {heads: 0, gets: 2, mirrorGets: 2},
	} {
		t.Run(host, func(t *testing.T) {
			w := newWorld(t)
			first, same, rebuilt := nightlyOn(w, host)
			next := w.sync(images(host+"/a/same:2", host+"/a/rebuilt:2"), knowing(first))

			w.wantTag("mirror.test/a/same:2", same.Digest)
			w.wantTag("mirror.test/a/rebuilt:2", rebuilt.Digest)
			w.wantCalls(w.up, want.heads, "head")
			w.wantCalls(w.up, want.gets, "get")
			w.wantCalls(w.up, 2, "download")
			w.wantCalls(w.down, want.mirrorGets, "get")
			if s := next.Stats; s.ImagesCopied != 1 || s.ImagesPresent != 1 || s.BlobsPresent != 4 {
				w.Errorf("stats: %+v", s)
			}

			w.sync(images(host+"/a/same:2", host+"/a/rebuilt:2"), knowing(next))
			w.wantCalls(w.up, 0, "get", "download")
		})
	}
}

func TestAnImageWithANewTagIsLookedForWhileUpstreamIsAsked(t *testing.T) {
	inFakeTime(t, func(w *world) {
		first, _, _ := nightly(w)
		w.up.before, w.down.before = taking(5*time.Second), taking(time.Second)
		began, opts := time.Now(), knowing(first)
		var took time.Duration
		opts.Resolved = func([]payload.Image) error {
			took = time.Since(began)
			return nil
		}
		w.sync(images("quay.io/a/same:2"), opts)
		if took != 6*time.Second {
			w.Errorf("resolving took %s, want 1 s for the mirror's list and 5 s for upstream", took)
		}
	})
}

func TestANewTagOfDockerHubIsNotPulledUnderAnotherName(t *testing.T) {
	w := newWorld(t)
	hub := mirror.Relocate(w.up, func(repo payload.Repo) payload.Repo { return payload.Repo{Host: payload.DockerHub, Path: repo.Path} })
	w.up.seed("docker.io/a/app:2", w.up.seed("docker.io/a/app:1", image("app")))
	first := must(mirror.Copy(t.Context(), w.down, hub, images("quay.io/a/app:1"), &w.to, bare))
	w.up.log = nil
	w.wantProblems(must(mirror.Copy(t.Context(), w.down, hub, images("quay.io/a/app:2"), &w.to, knowing(first))).Problems)
	w.wantCalls(w.up, 1, "head")
	w.wantCalls(w.up, 0, "get")
}

func TestARerunGetsNoManifestThoughTheListHidesItsTag(t *testing.T) {
	w := newWorld(t)
	first, _, _ := nightly(w)
	w.down.freezeLists()
	next := w.sync(images("quay.io/a/rebuilt:2"), knowing(first))
	w.sync(images("quay.io/a/rebuilt:2"), knowing(next))
	w.wantCalls(w.up, 0, "get")
}

// manyTags mirrors n images in one repository, and gives upstream n other images under new tags.
func manyTags(w *world, n int) (first *mirror.Result, newNames []string) {
	var oldNames []string
	for i := range n {
		oldNames, newNames = append(oldNames, fmt.Sprint("quay.io/a/app:old", i)), append(newNames, fmt.Sprint("quay.io/a/app:new", i))
		w.up.seed(oldNames[i], image(oldNames[i]))
		w.up.seed(newNames[i], image(newNames[i]))
	}
	return w.sync(images(oldNames...), bare), newNames
}

func TestOneNewTagLooksForOneEarlierImage(t *testing.T) {
	inFakeTime(t, func(w *world) {
		first, newNames := manyTags(w, 20)
		w.up.before = taking(time.Second)
		w.sync(images(newNames[0]), knowing(first))
		w.wantCalls(w.down, 2, "head") // The other is for the new image.
	})
}

func TestEarlierImagesThatTheMirrorCannotServeHoldNothingUp(t *testing.T) {
	for name, answer := range map[string]func(context.Context) error{
		"they fail": func(context.Context) error { return payload.ErrUnreachable },
		"they hang": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(w *world) {
				first, newNames := manyTags(w, 8)
				var asked atomic.Int64
				w.up.before = taking(time.Second)
				w.down.before = func(ctx context.Context, c call) error {
					if !slices.ContainsFunc(first.Images, func(img payload.Image) bool { return img.Digest == c.ref.Digest }) {
						return nil
					}
					asked.Add(1)
					return answer(ctx)
				}
				w.sync(images(newNames...), knowing(first))
				if asked.Load() != 8 {
					w.Errorf("%d earlier images were asked for, want 8", asked.Load())
				}
			})
		})
	}
}

func TestANewImageMountsFromOneThatOnlyGetsANewTag(t *testing.T) {
	for _, noMounts := range []bool{false, true} {
		t.Run(fmt.Sprint(noMounts), func(t *testing.T) {
			w := newWorld(t)
			w.down.noMounts = noMounts
			first, _, _ := nightly(w)
			w.up.seed("quay.io/a/added:2", image("same", "added"))
			w.sync(images("quay.io/a/added:2", "quay.io/a/same:2"), knowing(first))
			w.wantCalls(w.up, 2, "download")
		})
	}
}

func TestTheNextNightlyRestoresWhatTheMirrorLostUnderAKeepTag(t *testing.T) {
	w := newWorld(t)
	first, same, _ := nightly(w)
	w.lose("mirror.test/a/rebuilt", layer("runtime"))
	w.lose("mirror.test/a/same", same)
	w.lose("mirror.test/a/same", layer("same"))
	list, opts := images("quay.io/a/rebuilt:2", "quay.io/a/same:2"), knowing(first)

	for _, opts.DryRun = range []bool{true, false} {
		result := must(mirror.Copy(t.Context(), lenient{w.down}, w.up, list, &w.to, opts))
		if s := result.Stats; s.BlobsFetched != 4 || s.ImagesCopied != 2 {
			t.Errorf("dry run %v: %+v", opts.DryRun, s)
		}
		if !opts.DryRun {
			w.wantProblems(append(result.Problems, w.verify(result)...))
		}
	}
}

// lenient takes a manifest without looking for its blobs.
type lenient struct{ *memStore }

func (s lenient) PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	return s.do(ctx, "put", ref, func() error {
		s.manifests[s.key(ref.Repo, d.Digest)] = body
		s.setTag(ref, d.Digest)
		return nil
	})
}

func TestANewTagThatAnotherToolCopiedIsReadFromTheMirror(t *testing.T) {
	w := newWorld(t)
	first, _, rebuilt := nightly(w)
	w.down.seed("mirror.test/a/rebuilt:2", rebuilt)
	w.sync(images("quay.io/a/rebuilt:2"), knowing(first))
	w.wantCalls(w.up, 0, "get", "download")
}

func TestATagForAChildOfAKeptIndexIsPresent(t *testing.T) {
	w := newWorld(t)
	all := w.up.seed("docker.io/a/app:1", multiArch("1"))
	first := w.sync(images("docker.io/a/app:1"), bare)
	w.up.seed("docker.io/a/app:1-amd64", all.children[0])
	if s := w.sync(images("docker.io/a/app:1-amd64"), knowing(first)).Stats; s.ImagesPresent != 1 {
		t.Errorf("stats: %+v", s)
	}
	w.wantCalls(w.up, 0, "get", "download")
}

// The image resolves when the tag list is old, and somebody writes its tag while its blobs move.
func TestATagWrittenDuringTheCopyIsNotOverwritten(t *testing.T) {
	inFakeTime(t, func(w *world) {
		first, _, _ := nightly(w)
		theirs := image("theirs")
		var once sync.Once
		w.up.before = func(_ context.Context, c call) error {
			switch c.op {
			case "get":
				time.Sleep(31 * time.Second)
			case "download":
				time.Sleep(10 * time.Minute)
				once.Do(func() {
					w.down.mu.Lock()
					defer w.down.mu.Unlock()
					w.down.seed("mirror.test/a/rebuilt:2", theirs)
				})
			}
			return nil
		}
		w.copy(images("quay.io/a/rebuilt:2"), knowing(first))
		w.wantTag("mirror.test/a/rebuilt:2", theirs.Digest)
	})
}

// The deletion comes after all that the run reads of the mirror while it waits for upstream.
func TestAnImageDeletedAfterTheListGetsItsKeepTagBack(t *testing.T) {
	inFakeTime(t, func(w *world) {
		first, same, _ := nightly(w)
		deleted := false
		w.up.before = func(_ context.Context, c call) error {
			if c.op == "get" {
				time.Sleep(time.Second)
				w.down.mu.Lock()
				defer w.down.mu.Unlock()
				w.lose("mirror.test/a/same", same)
				clear(w.down.tags[ref("mirror.test/a/same").Repo])
				deleted = true
			}
			return nil
		}
		w.sync(images("quay.io/a/same:2"), knowing(first))
		w.wantTag("mirror.test/a/same:"+w.to.KeepTag(ref("quay.io/a/same").Repo, same.Digest).String(), same.Digest)
		if !deleted {
			w.Error("the image was never deleted")
		}
	})
}

// Both manifests are refused, and the second looks for its parts after the first has restored them.
func TestTwoManifestsShareABlobThatIsLostDuringTheRun(t *testing.T) {
	inFakeTime(t, func(w *world) {
		w.up.seed("quay.io/a/app:1", index(imageFor("linux/amd64", "shared", "amd64"), imageFor("linux/arm64", "shared", "arm64")))
		var once sync.Once
		var asked atomic.Int64
		w.down.before = func(_ context.Context, c call) error {
			switch {
			case c.op == "put":
				once.Do(func() {
					w.down.mu.Lock()
					defer w.down.mu.Unlock()
					w.lose("mirror.test/a/app", layer("shared"))
				})
			case c.op == "has-blob" && c.ref.Digest == layer("shared").Digest:
				time.Sleep(time.Duration(asked.Add(1)) * time.Second)
			}
			return nil
		}
		w.sync(images("quay.io/a/app:1"), bare)
	})
}
