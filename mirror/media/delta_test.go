package media_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

func since(opts media.WriteOptions, r *release) media.WriteOptions {
	opts.Since = media.Base{Locks: []*payload.Lock{r.lock()}}
	return opts
}

func TestDeltasOpenWithTheirBases(t *testing.T) {
	eachForm(t, func(t *testing.T, base string, opts media.WriteOptions) {
		one, two, three := shop("1"), shop("2"), shop("2")
		three.add("quay.io/shop/new:1", three.layer("new", 500))
		second, third := t.TempDir(), t.TempDir()
		one.pack(t, base, opts)
		if packed := two.pack(t, second, since(opts, one)); two.fetched != 45_200 || packed.Omitted < 5000 {
			t.Errorf("fetched %d bytes, and packed %+v", two.fetched, packed)
		}
		three.pack(t, third, since(opts, two))
		two.wantOn(t, second, base)
		three.wantOn(t, base, second, third)

		alone := open(t, second)
		if blobs, _ := alone.Omitted(); blobs != 4 || len(must(alone.Verify(t.Context(), media.VerifyOptions{}))) > 0 {
			t.Errorf("alone, it omits %d blobs or is damaged", blobs)
		}
		if got := describe(open(t, third, base).Check()); !strings.HasSuffix(got, "either (3): not found quay.io/shop/web:2") {
			t.Errorf("with a base left out: %s", got)
		}
		_, err := media.Open([]string{base, base}, media.OpenOptions{})
		wantText(t, err, "neither is a delta")

		sound := snapshot(second)
		check(os.Remove(two.webFile(second, opts)))
		if two.pack(t, second, media.WriteOptions{Repair: true}); two.fetched != 45_000 || !maps.Equal(sound, snapshot(second)) {
			t.Errorf("the repair fetched %d bytes, or changed the delta", two.fetched)
		}
		two.pack(t, second, opts)
		two.wantOn(t, second)
	})
}

func TestADeltaThatSharesNothingOpensWithItsBase(t *testing.T) {
	base, delta := t.TempDir(), t.TempDir()
	one := &release{}
	one.add("quay.io/other:1", one.layer("other", 10))
	one.images[0].Manifests[0].Blobs = one.images[0].Manifests[0].Blobs[1:] // not even the configuration
	one.pack(t, base, media.WriteOptions{})
	shop("2").pack(t, delta, since(media.WriteOptions{}, one))
	shop("2").wantOn(t, base, delta)
}

func TestDeltasWithTheSameBlobsAreNewerThanTheirBases(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()}
	shop("1").pack(t, dirs[0], media.WriteOptions{})
	shop("2").pack(t, dirs[1], since(media.WriteOptions{}, shop("1")))
	shop("2").pack(t, dirs[2], since(media.WriteOptions{}, shop("2")))
	shop("3").pack(t, dirs[3], since(media.WriteOptions{}, shop("2")))
	for _, order := range [][]string{{dirs[0], dirs[1], dirs[2], dirs[3]}, {dirs[3], dirs[2], dirs[1], dirs[0]}} {
		if got := open(t, order...).Dir(); got != dirs[3] {
			t.Errorf("the release is %s", got)
		}
	}
}

func TestADeltaCopiedOverItsBaseIsWhole(t *testing.T) {
	base, delta := t.TempDir(), t.TempDir()
	shop("1").pack(t, base, media.WriteOptions{})
	shop("2").pack(t, delta, since(media.WriteOptions{}, shop("1")))
	for name := range snapshot(delta) {
		check(os.Rename(filepath.Join(delta, name), filepath.Join(base, name)))
	}
	shop("2").wantOn(t, base)
}

func TestAListOfMissingBlobsMakesMediaThatCompletesTheMirror(t *testing.T) {
	one, two := shop("1"), shop("2")
	delta, fix := t.TempDir(), t.TempDir()
	two.pack(t, delta, since(media.WriteOptions{}, one))
	// The far side has lost the database's layer.
	lost := shop("1")
	lost.images = lost.images[1:]
	since := must(media.Create(t.Context(), t.TempDir(), media.WriteOptions{}))
	defer since.Close()
	check(lost.copyTo(t.Context(), since))
	to := must(payload.ParseMirror("mirror.test"))

	imp := must(open(t, delta).Locate(t.Context(), since, to, two.images))
	if len(imp.Incomplete) != 1 || imp.Incomplete[0] != two.images[0].Source {
		t.Fatalf("incomplete: %v", imp.Incomplete)
	}
	text := string(must(imp.Missing.MarshalText()))
	list := media.WriteOptions{Since: media.Base{Missing: must(media.ParseMissing([]byte(strings.ToUpper(text))))}}
	if two.pack(t, fix, list); two.fetched != 47_200 {
		t.Errorf("fetched %d bytes for\n%s", two.fetched, text)
	}
	imp = must(open(t, fix).Locate(t.Context(), since, to, two.images))
	if shared := two.images[0].Manifests[0].Blobs[1]; imp.Missing != nil || len(must(read(imp.Blob(t.Context(), payload.Repo{}, shared)))) != 3000 {
		t.Errorf("still missing: %v", imp.Incomplete)
	}

	_, err := shop("3").tryPack(t.Context(), t.TempDir(), list)
	wantText(t, err, "is for release")
	list.Since.Missing = must(media.ParseMissing([]byte(text + "0123456789ab\n")))
	_, err = two.tryPack(t.Context(), t.TempDir(), list)
	wantText(t, err, "has no blob 0123456789ab")
}

func TestParseMissing(t *testing.T) {
	for text, want := range map[string]string{
		`{"formatVersion":1}`:                                              "not a list",
		"relmirror-missing 2 x y":                                          "newer relmirror",
		"relmirror-missing 1":                                              "line 1",
		"relmirror-missing 1 0123456789ab 1\n\n0123\n":                     "line 3",
		"relmirror-missing 1 0123456789ab 1\nheld ../x\n":                  "line 2",
		"relmirror-missing 1 0123456789ab 2\n0cc175b9c0f1\n0cc175b9c0f1\n": "1 of the 2 entries",
	} {
		_, err := media.ParseMissing([]byte(text))
		wantText(t, err, want)
	}
	var wide []byte
	for _, c := range []byte("relmirror: error: x\r\nrelmirror-missing 1 0123456789ab 0\r\n") {
		wide = append(wide, c, 0)
	}
	if got := must(must(media.ParseMissing(append([]byte{0xff, 0xfe}, wide...))).MarshalText()); string(got) != "relmirror-missing 1 0123456789ab 0\n" {
		t.Errorf("from a PowerShell transcript: %s", got)
	}
	sample := must(os.ReadFile(filepath.Join("testdata", "v1", "missing.txt")))
	if got := must(must(media.ParseMissing(sample)).MarshalText()); !strings.Contains(string(got), "held quay.io/shop/old\n") {
		t.Errorf("got %s", got)
	}
}
