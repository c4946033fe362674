package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

var bare, withAttachments = mirror.Options{NoAttachments: true}, mirror.Options{}

func knowing(result *mirror.Result) mirror.Options {
	return mirror.Options{NoAttachments: true, Known: stored(result)}
}

func TestColdCopyMakesTheFewestRequests(t *testing.T) {
	w := newWorld(t)
	const n, distinct = 30, 3 + 2*30
	var last mirror.Progress
	result := w.sync(w.release(n), mirror.Options{NoAttachments: true, Progress: func(p mirror.Progress) { last = p }})

	w.wantCalls(w.up, distinct, "download")
	w.wantCalls(w.up, n, "get", "head")
	w.wantCalls(w.down, distinct, "upload")
	w.wantCalls(w.down, 3*n, "mount")
	w.wantCalls(w.down, 1, "has-blob")
	w.wantCalls(w.down, n, "list")
	w.wantCalls(w.down, n, "head", "get") // One for each new tag.
	w.wantCalls(w.down, 2*n, "put")
	s := result.Stats
	if s.ImagesCopied != n || s.BlobsFetched != distinct || s.BlobsMounted != n-3 || s.BlobsPresent != 0 || s.TagsCreated != 2*n {
		t.Errorf("stats: %+v", s)
	}
	if want := (mirror.Progress{Images: n, ImagesResolved: n, ImagesDone: n, Bytes: s.BytesFetched, BytesDone: s.BytesFetched}); last != want {
		t.Errorf("last progress is %+v, want %+v", last, want)
	}
}

func TestUnchangedRefreshWritesNothingAndGivesTheSameLock(t *testing.T) {
	w := newWorld(t)
	multi := w.up.seed("quay.io/a/multi:1", multiArch("multi"))
	w.up.seed("quay.io/a/multi:"+cosignTag(multi, "sig"), signatures(layer("signature")))
	w.up.seedReferrer("quay.io/a/multi", multi.children[1], referrer(multi.children[1], "application/spdx+json", layer("sbom")))
	list := append(w.release(4), images("quay.io/a/multi:1")...)
	cold := w.sync(list, mirror.Options{})

	for _, known := range [][]payload.Image{nil, stored(cold)} {
		warm := w.sync(list, mirror.Options{Known: known})
		w.wantCalls(w.up, 0, "get", "download")
		w.wantCalls(w.down, 0, writeOps...)
		w.wantSameLock(warm, cold)
		if warm.Stats.ImagesPresent != len(list) {
			t.Errorf("stats: %+v", warm.Stats)
		}
	}
	w.wantCalls(w.down, 0, "get")
	w.wantSameLock(must(mirror.Resolve(t.Context(), w.up, list, mirror.Options{})), cold)
}

func TestPinnedDigestInTheMirrorNeedsNoUpstream(t *testing.T) {
	w := newWorld(t)
	name := "quay.io/a/b@" + w.up.seed("quay.io/a/b:1", multiArch("b")).Digest.String()
	w.sync(images(name), bare)
	w.sync(images(name), bare)
	w.wantCalls(w.up, 0)
}

func TestLockedTagIsNeverAskedFor(t *testing.T) {
	w := newWorld(t)
	old := w.up.seed("quay.io/a/b:1", image("old"))
	w.up.seed("quay.io/a/b:1", image("new"))
	list := images("quay.io/a/b:1")
	list[0].Digest = old.Digest
	w.up.before = failing("b:1", payload.ErrUnreachable)
	w.sync(list, mirror.Options{})
	w.wantTag("mirror.test/a/b:1", old.Digest)
}

func TestResolvedImagesAreOnlyRead(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/b:1", multiArch("b"))
	w.up.seed("quay.io/a/b:"+cosignTag(img, "sig"), signatures(layer("signature")))
	resolved := must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), mirror.Options{}))
	w.wantSameLock(w.sync(stored(resolved), mirror.Options{}), resolved)
	for _, c := range w.up.calls() {
		if c.ref.Tag != "" || (c.op != "get" && c.op != "download") {
			t.Errorf("looked something up: %v", c)
		}
	}
}

func TestKnownIsNotTrustedForTagsOrPresence(t *testing.T) {
	w := newWorld(t)
	list := w.release(4)
	first := w.sync(list, bare)
	moved := w.up.seed("quay.io/ocp/app0000:1", image("base 0", "rebuilt"))
	w.down = newStore()
	w.sync(list, knowing(first))
	w.wantTag("mirror.test/ocp/app0000:1", moved.Digest)
}

func TestMountsFromWhatAnEarlierRunFilled(t *testing.T) {
	w := newWorld(t)
	w.up.seed("quay.io/z/old:1", image("base", "old"))
	first := w.sync(images("quay.io/z/old:1"), bare)
	for _, name := range []string{"quay.io/a/one:1", "quay.io/a/two:1", "quay.io/z/old:2"} {
		w.up.seed(name, image("base", name))
	}
	w.sync(images("quay.io/a/one:1", "quay.io/z/old:1"), bare) // The old image is in the run.
	w.wantCalls(w.up, 2, "download")
	w.sync(images("quay.io/a/two:1"), knowing(first)) // It is in the previous lock.
	w.wantCalls(w.up, 2, "download")
	next := w.sync(images("quay.io/z/old:2"), bare) // It is in the same repository.
	w.wantCalls(w.up, 2, "download")
	if s := next.Stats; s.BlobsPresent != 1 || s.BytesPresent != int64(len("base")) {
		t.Errorf("stats: %+v", s)
	}
}

func TestContentThatTheSourceOmitsComesFromTheMirror(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/old:1", image("base"))
	w.up.seed("quay.io/a/pruned:1", img)
	base := w.sync(images("quay.io/a/pruned:1", "quay.io/a/old:1"), bare)
	delete(w.down.blobs, w.down.key(ref("mirror.test/a/pruned").Repo, layer("base").Digest))
	renamed := stored(base)[:1]
	renamed[0].Source = ref("quay.io/a/new:1")
	w.up = newStore()
	w.sync(renamed, knowing(base))
}

func TestWithoutMountsEachBlobIsStillDownloadedOnce(t *testing.T) {
	w := newWorld(t)
	w.down.noMounts = true
	list := w.release(9)
	w.sync(list, bare)
	w.wantCalls(w.up, 3+2*9, "download")

	w.up.log, w.down = nil, newStore()
	result := must(mirror.Copy(t.Context(), withoutMounter{w.down}, w.up, list, &w.to, bare))
	w.wantProblems(append(result.Problems, w.verify(result)...))
	w.wantCalls(w.up, 3+2*9, "download")
}

func TestRerunAfterAKillRepeatsNoWrite(t *testing.T) {
	for _, noMounts := range []bool{false, true} {
		for killAt := int64(1); killAt < 50; killAt += 3 {
			t.Run(fmt.Sprint(noMounts, killAt), func(t *testing.T) {
				w := newWorld(t)
				w.down.noMounts = noMounts
				w.up.seed("quay.io/a/multi:1", multiArch("multi"))
				list := append(w.release(7), images("quay.io/a/multi:1")...)
				ctx, kill := context.WithCancel(t.Context())
				defer kill()
				var writes atomic.Int64
				w.down.before = func(_ context.Context, c call) error {
					if slices.Contains(writeOps, c.op) && writes.Add(1) == killAt {
						kill()
					}
					return nil
				}
				if _, err := mirror.Copy(ctx, w.down, w.up, list, &w.to, mirror.Options{NoAttachments: true, Jobs: 1}); err == nil {
					t.Fatal("the killed run returned no error")
				}
				had := map[digest.Digest]bool{}
				for key := range w.down.blobs {
					had[key.Digest] = true
				}
				hadManifests := maps.Clone(w.down.manifests)
				w.sync(list, bare)
				for _, c := range w.up.calls("download") {
					if had[c.ref.Digest] {
						t.Errorf("fetched again: %v", c)
					}
				}
				for _, c := range w.down.calls("put") {
					if hadManifests[c.ref] != nil {
						t.Errorf("stored again: %v", c)
					}
				}
			})
		}
	}
}

// until is a hook's way to wait for another call. A scheduler that never makes that call fails the test.
func until(ctx context.Context, happened <-chan struct{}) error {
	select {
	case <-happened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(30 * time.Second):
		return errors.New("the awaited call never came")
	}
}

func signal(text string) (hook func(context.Context, call) error, happened <-chan struct{}) {
	done := make(chan struct{})
	once := sync.OnceFunc(func() { close(done) })
	return func(_ context.Context, c call) error {
		if strings.Contains(c.op+" "+c.ref.String(), text) {
			once()
		}
		return nil
	}, done
}

func TestBlobsFlowWhileAttachmentsAreLookedFor(t *testing.T) {
	w := newWorld(t)
	var uploaded <-chan struct{}
	w.down.before, uploaded = signal("upload")
	w.up.before = func(ctx context.Context, c call) error {
		if c.op == "referrers" {
			return until(ctx, uploaded)
		}
		return nil
	}
	w.sync(w.release(1), withAttachments)
}

func TestAnErrorFromResolvedLeavesNothingWritten(t *testing.T) {
	w := newWorld(t)
	full := errors.New("no room")
	_, err := mirror.Copy(t.Context(), w.down, w.up, w.release(300), &w.to, mirror.Options{Resolved: func([]payload.Image) error { return full }})
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	w.wantCalls(w.down, 0, writeOps...)
}

func TestTheMirrorIsAskedWhileImagesResolve(t *testing.T) {
	w := newWorld(t)
	list := w.release(1)
	w.sync(list, bare)
	var asked <-chan struct{}
	w.down.before, asked = signal("head mirror.test/ocp/app0000:1")
	w.up.before = func(ctx context.Context, _ call) error { return until(ctx, asked) }
	w.sync(list, bare)
	w.wantCalls(w.down, 2, "head") // The tag and the keep tag.
}

func TestAnImageIsPublishedWhileOthersTransfer(t *testing.T) {
	w := newWorld(t)
	var published <-chan struct{}
	w.down.before, published = signal("put mirror.test/ocp/app0001:1")
	w.up.before = func(ctx context.Context, c call) error {
		if c.ref.Digest == layer("own 0").Digest {
			return until(ctx, published)
		}
		return nil
	}
	w.sync(w.release(2), bare)
}

func TestJobsBoundTransfersEvenWithoutMounts(t *testing.T) {
	w := newWorld(t)
	w.down.noMounts = true
	var open atomic.Int64
	hook := func(_ context.Context, c call) error {
		switch c.op {
		case "download":
			if open.Add(1) > 2 {
				return errors.New("a third transfer")
			}
			time.Sleep(time.Millisecond)
		case "upload":
			open.Add(-1)
		}
		return nil
	}
	w.up.before, w.down.before = hook, hook
	w.sync(w.release(20), mirror.Options{Jobs: 2})
	w.wantCalls(w.up, 3+2*20, "download")
}

func TestMediaHoldsADigestOnceAndNoTags(t *testing.T) {
	w := newWorld(t)
	w.down.shared = true
	img := w.up.seed("quay.io/a/b:1", multiArch("b"))
	w.up.seed("ghcr.io/a/b:1", img)
	w.up.seed("quay.io/a/b:"+cosignTag(img, "sig"), signatures(layer("signature")))
	list := append(w.release(6), images("quay.io/a/b:1", "ghcr.io/a/b:1")...)
	pack := func() *mirror.Result {
		w.down.log = nil
		result := must(mirror.Copy(t.Context(), withoutMounter{w.down}, w.up, list, nil, mirror.Options{}))
		w.wantProblems(append(result.Problems, w.verify(result)...))
		return result
	}
	if result := pack(); result.Placement != nil || len(w.down.tags) > 0 {
		t.Errorf("placement %v, tags %v", result.Placement, w.down.tags)
	}
	w.wantCalls(w.down, len(w.down.blobs), "upload")
	w.wantCalls(w.down, len(w.down.manifests), "put")
	delete(w.down.blobs, w.down.key(payload.Repo{}, layer("own 3").Digest))
	pack()
	w.wantCalls(w.down, 1, writeOps...)
}

func TestDryRunPredictsTheRun(t *testing.T) {
	w := newWorld(t)
	list := w.release(8)
	w.sync(list[:4], bare)
	w.up.seed("quay.io/ocp/app0000:1", image("base 1", "rebuilt"))
	dry := w.copy(list, mirror.Options{DryRun: true})
	if err := dry.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.wantCalls(w.down, 0, writeOps...)
	done := w.sync(list, mirror.Options{})
	if !reflect.DeepEqual(dry.Stats, done.Stats) || done.Stats.TagsToMove != 1 || done.Stats.ImagesPresent != 3 {
		t.Errorf("dry run %+v\nreal run %+v", dry.Stats, done.Stats)
	}
}

func TestShardsFetchEachBlobOnceAndPublishNothing(t *testing.T) {
	w := newWorld(t)
	list := stored(must(mirror.Resolve(t.Context(), w.up, w.release(24), bare)))
	fetched := 0
	for i := range 4 {
		result := w.copy(list, mirror.Options{Shard: mirror.Shard{Index: i, Count: 4}})
		w.wantProblems(result.Problems)
		if err := result.Commit(t.Context()); err != nil || result.Stats.BlobsFetched == 0 {
			t.Errorf("shard %d: %v, %+v", i, err, result.Stats)
		}
		w.wantCalls(w.down, 0, "put", "put-referrers")
		fetched += len(w.up.calls("download"))
	}
	if want := 3 + 2*24; fetched != want {
		t.Errorf("the shards fetched %d blobs, want %d", fetched, want)
	}
	w.sync(list, bare)
	w.wantCalls(w.up, 0, "download")
}

func TestFromArtifactsAndRelocate(t *testing.T) {
	w := newWorld(t)
	fork := w.up.seed("cache.test/me/fork:dev", image("fork"))
	catalog := w.up.seed("cache.test/a/catalog:1", image("catalog base"))
	made := image("catalog base", "filtered")
	list := images("quay.io/a/b:1", "quay.io/a/catalog:1")
	list[0].From = ref("ghcr.io/me/fork:dev")
	artifact := payload.Artifact{Source: list[1].Source, Root: made.Descriptor, UpstreamDigest: catalog.Digest, Content: map[digest.Digest][]byte{}}
	for _, c := range []content{made, made.blobs[0], made.blobs[2]} {
		artifact.Content[c.Digest] = c.data
	}
	cached := mirror.Relocate(w.up, func(repo payload.Repo) payload.Repo { return payload.Repo{Host: "cache.test", Path: repo.Path} })
	result := must(mirror.Copy(t.Context(), w.down, cached, list, &w.to, mirror.Options{Artifacts: []payload.Artifact{artifact}}))
	w.wantProblems(append(result.Problems, w.verify(result)...))
	w.wantTag("mirror.test/a/b:1", fork.Digest)
	w.wantTag("mirror.test/a/catalog:1", made.Digest)
	if got := result.Images[1].UpstreamDigest; got != catalog.Digest {
		t.Errorf("the catalog's upstream digest is %q", got)
	}
}

func TestPromotionWithinOneRegistryOnlyMounts(t *testing.T) {
	w := newWorld(t)
	w.to.Path = "staging"
	staging, list := w.to, stored(w.sync(w.release(4), bare))
	w.to.Path, w.down.log = "production", nil
	result := must(mirror.Copy(t.Context(), w.down, mirror.Relocate(w.down, staging.Repo), list, &w.to, bare))
	w.wantProblems(append(result.Problems, w.verify(result)...))
	w.wantCalls(w.down, 0, "download", "upload")
}

func TestNamesOfTheMirrorAreOnlyChecked(t *testing.T) {
	w := newWorld(t)
	own := w.down.seed("mirror.test/own/tool:1", multiArch("tool"))
	result := w.sync(images("mirror.test/own/tool:1"), mirror.Options{})
	w.wantCalls(w.up, 0)
	w.wantCalls(w.down, 0, writeOps...)
	if result.Images[0].Digest != own.Digest || result.Stats.ImagesPresent != 1 {
		t.Errorf("result: %+v", result)
	}

	w.up.seed("quay.io/a/b:1", image("b"))
	if both := w.sync(images("mirror.test/a/b:1", "quay.io/a/b:1"), bare); len(both.Placement.Targets) != 2 {
		t.Errorf("placement: %+v", both.Placement)
	}

	delete(w.down.manifests, w.down.key(ref("mirror.test/own/tool").Repo, own.children[1].Digest))
	w.wantProblems(w.copy(images("mirror.test/own/tool:1", "mirror.test/own/tool:2"), knowing(result)).Problems,
		"failure missing mirror.test/own/tool:1", "failure not-found mirror.test/own/tool:2")
}

func TestExpiryIsWarnedOf(t *testing.T) {
	w := newWorld(t)
	config := blob(ocispec.MediaTypeImageConfig, `{"os":"linux","architecture":"amd64","config":{"Labels":{"quay.expires-after":"2w"}}}`)
	w.up.seed("quay.io/a/b:1", manifestOf(ocispec.Manifest{}, config, layer("own")))
	result := w.copy(images("quay.io/a/b:1"), mirror.Options{Platforms: []string{"linux/amd64"}})
	w.wantProblems(result.Problems, "warning expires quay.io/a/b:1")
	w.wantProblems(w.verify(result))
	w.wantCalls(w.up, 2, "download")
}

func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			w := &world{up: newStore(), to: must(payload.ParseMirror("mirror.test"))}
			list := w.release(n)
			for b.Loop() {
				w.up.log = nil
				if result := must(mirror.Copy(b.Context(), newStore(), w.up, list, &w.to, mirror.Options{})); result.Stats.ImagesCopied != n {
					b.Fatal(result.Problems)
				}
			}
		})
	}
}
