package media_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

func TestPackingAgainFetchesOnlyWhatIsNew(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		first, next := shop("1"), shop("2")
		first.pack(t, dir, opts)
		first.wantOn(t, dir)
		before := snapshot(dir)
		if first.pack(t, dir, media.WriteOptions{}); first.fetched != 0 || !maps.Equal(before, snapshot(dir)) {
			t.Errorf("the same release fetched %d bytes, or changed a file", first.fetched)
		}
		if next.pack(t, dir, opts); next.fetched != 45_200 {
			t.Errorf("the next release fetched %d bytes", next.fetched)
		}
		next.wantOn(t, dir)
		stale := first.webFile(dir, opts)
		if name := must(filepath.Rel(dir, stale)); snapshot(dir)[name] != before[name] {
			t.Error("the earlier release's content was touched")
		}
		// Copying newer media over older leaves the older archive, with its sources.
		const oldArchive, own = "release-0123456789ab.tar.gz", "release-v1.2.3-linux.tar.gz"
		check(errors.Join(os.WriteFile(filepath.Join(dir, oldArchive), nil, 0o644), os.WriteFile(filepath.Join(dir, own), nil, 0o644)))
		opts.Prune = true
		next.pack(t, dir, opts)
		next.wantOn(t, dir)
		if left := snapshot(dir); left[must(filepath.Rel(dir, stale))] != "" || left[oldArchive] != "" || left[own] == "" {
			t.Errorf("pruning left %v", left)
		}
	})
}

func TestVolumesKeepTheirSizeNamesAndSums(t *testing.T) {
	dir := t.TempDir()
	w := must(media.Create(t.Context(), dir, media.WriteOptions{VolumeSize: volumeSize}))
	r := shop("1")
	check(r.copyTo(t.Context(), w))
	chart := make([]byte, 3*volumeSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(chart)
	must(w.Commit(t.Context(), r.lock().Content, &payload.Sources{Charts: []payload.Chart{{Name: "big", Source: ref("quay.io/big:1"), Archive: chart}}}))
	check(w.Close())

	sums := string(must(os.ReadFile(filepath.Join(dir, "SHA256SUMS"))))
	for name, sum := range snapshot(dir) {
		if size := must(os.Stat(filepath.Join(dir, name))).Size(); size > volumeSize || !regexp.MustCompile(`^\w[\w.-]*\w$`).MatchString(name) {
			t.Errorf("%q has %d bytes", name, size)
		}
		if name != "SHA256SUMS" && !strings.Contains(sums, sum.Encoded()+"  "+name+"\n") {
			t.Errorf("SHA256SUMS lacks %s", name)
		}
	}
	if !bytes.Equal(open(t, dir).Sources().Charts[0].Archive, chart) {
		t.Error("the chart did not survive being split")
	}
}

func cutAfter(data []byte, n int) mirror.Opener {
	return func(context.Context, int64) (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(data[:n]), iotest.ErrReader(payload.ErrUnreachable))), nil
	}
}

func abandon(t *testing.T, dir string, opts media.WriteOptions, r *release, written []byte) {
	t.Helper()
	w := must(media.Create(t.Context(), dir, opts))
	wantError(t, w.PutBlob(t.Context(), payload.Repo{}, r.webLayer(), cutAfter(written, 30_000)), payload.ErrUnreachable)
	_, err := w.Commit(t.Context(), r.lock().Content, sources)
	wantText(t, err, "is incomplete")
	check(w.Close())
}

func TestAnUnfinishedPackIsNotCompleteAndContinues(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		first, next := shop("1"), shop("2")
		abandon(t, dir, opts, first, first.content[first.webLayer().Digest])
		_, err := media.Open([]string{dir}, media.OpenOptions{})
		wantError(t, err, media.ErrUnfinished)
		first.pack(t, dir, media.WriteOptions{})

		abandon(t, dir, opts, next, next.content[next.webLayer().Digest])
		if first.wantOn(t, dir); !open(t, dir).Unfinished() {
			t.Error("the unfinished pack does not show")
		}
		if next.pack(t, dir, opts); next.fetched != 15_200 {
			t.Errorf("the rerun fetched %d bytes", next.fetched)
		}
		if next.wantOn(t, dir); open(t, dir).Unfinished() {
			t.Error("it still looks unfinished")
		}
	})
}

func TestWrongBytesAreNeverKept(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		abandon(t, dir, opts, r, make([]byte, 30_000))
		w := must(media.Create(t.Context(), dir, opts))
		layer := r.images[0].Manifests[0].Blobs[1]
		good := r.content[layer.Digest]
		for _, bad := range [][]byte{good[1:], append(bytes.Clone(good), 0), make([]byte, len(good))} {
			err := w.PutBlob(t.Context(), payload.Repo{}, layer, func(_ context.Context, offset int64) (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(bad[offset:])), nil
			})
			if wantError(t, err, payload.ErrCorrupt); must(w.HasBlob(t.Context(), payload.Repo{}, layer)) {
				t.Fatal("the blob was kept")
			}
		}
		wantError(t, w.PutManifest(t.Context(), payload.Ref{}, r.images[0].Manifests[0].Descriptor, []byte("{}")), payload.ErrCorrupt)
		layer.Digest = "sha256:../../outside"
		wantText(t, w.PutBlob(t.Context(), payload.Repo{}, layer, nil), "not a valid descriptor")
		check(w.Close())
		r.pack(t, dir, opts)
		r.wantOn(t, dir)
	})
}

func TestManyBlobsAtOnce(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := &release{}
		for i := range 20 {
			r.add("quay.io/many:"+string(rune('a'+i)), r.layer("shared", 30_000), r.layer(string(rune('a'+i)), i*1500))
		}
		w := must(media.Create(t.Context(), dir, opts))
		var writers sync.WaitGroup
		for _, img := range r.images {
			writers.Go(func() { check((&release{images: []payload.Image{img}, content: r.content}).copyTo(t.Context(), w)) })
		}
		writers.Wait()
		must(w.Commit(t.Context(), r.lock().Content, nil))
		check(w.Close())
		r.wantOn(t, dir)
	})
}

func TestOneWriterAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "media")
	w := must(media.Create(t.Context(), dir, media.WriteOptions{}))
	_, err := media.Create(t.Context(), dir, media.WriteOptions{})
	wantError(t, err, media.ErrBusy)
	check(w.Close())
	_, err = os.Stat(dir)
	wantError(t, err, os.ErrNotExist)
	shop("1").pack(t, dir, media.WriteOptions{})
}

func TestDirectoriesThatCannotBeContinued(t *testing.T) {
	layout, volumes, foreign := t.TempDir(), t.TempDir(), t.TempDir()
	r := shop("1")
	r.pack(t, layout, media.WriteOptions{})
	r.pack(t, volumes, media.WriteOptions{VolumeSize: volumeSize})
	check(os.WriteFile(filepath.Join(foreign, "index.json"), []byte("{}"), 0o644))
	for _, c := range []struct {
		dir  string
		size int64
		want string
	}{{layout, volumeSize, "cannot be converted to volumes"}, {volumes, volumeSize - 1, "already larger"}, {volumes, 100, "too small"}, {foreign, 0, "would replace its index.json"}} {
		before := snapshot(c.dir)
		_, err := r.tryPack(t.Context(), c.dir, media.WriteOptions{VolumeSize: c.size})
		if wantText(t, err, c.want); !maps.Equal(before, snapshot(c.dir)) {
			t.Errorf("%s: the directory changed", c.want)
		}
	}
}

func TestMeasure(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	r := shop("1")
	w := must(media.Create(t.Context(), dir, media.WriteOptions{DryRun: true}))
	defer w.Close()
	usage := must(w.Measure(r.images, sources))
	wantError(t, r.copyTo(t.Context(), w), os.ErrPermission)
	_, err := os.Stat(filepath.Dir(dir))
	wantError(t, err, os.ErrNotExist)
	if packed := r.pack(t, dir, media.WriteOptions{}); packed.Size != usage.Size || usage.Size <= payload.Size(r.images) {
		t.Errorf("measured %d, packed %d", usage.Size, packed.Size)
	}
	huge := &r.images[0].Manifests[0].Blobs[1]
	huge.Digest, huge.Size = digest.FromString("huge"), 1<<59
	_, err = w.Measure(r.images, sources)
	wantError(t, err, media.ErrNoSpace)
}

func TestAFullDiskStopsAllWriting(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has other error numbers")
	}
	r := shop("1")
	w := must(media.Create(t.Context(), t.TempDir(), media.WriteOptions{}))
	defer w.Close()
	full := func(context.Context, int64) (io.ReadCloser, error) { return nil, syscall.ENOSPC }
	wantError(t, w.PutBlob(t.Context(), payload.Repo{}, r.webLayer(), full), media.ErrNoSpace)
	if err := r.copyTo(t.Context(), w); !errors.Is(err, media.ErrNoSpace) || r.fetched != 0 || w.Err() == nil {
		t.Errorf("got %v after fetching %d bytes", err, r.fetched)
	}
}

func TestVolumesThatAnInterruptedPruneLeftAreDeleted(t *testing.T) {
	dir, opts := t.TempDir(), media.WriteOptions{VolumeSize: volumeSize}
	shop("1").pack(t, dir, opts)
	shop("2").pack(t, dir, opts)
	// A folder in the spare's place stops the pack between its commit and its sweep.
	spare := filepath.Join(dir, "relmirror.json.spare")
	check(errors.Join(os.Remove(spare), os.Mkdir(spare, 0o755)))
	if packed, err := shop("1").tryPack(t.Context(), dir, media.WriteOptions{Prune: true}); packed == nil || err == nil {
		t.Fatalf("got %v, %v", packed, err)
	}
	check(os.Remove(spare))
	for _, next := range []string{"1", "3"} {
		again := t.TempDir()
		check(os.CopyFS(again, os.DirFS(dir)))
		packed := shop(next).pack(t, again, opts)
		if left := must(filepath.Glob(filepath.Join(again, "volume-*"))); len(left) != packed.Volumes {
			t.Errorf("release %s has %d volumes, and there are %v", next, packed.Volumes, left)
		}
		shop(next).wantOn(t, again)
	}
}
