package media_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

func TestDamageIsNamedAndRepaired(t *testing.T) {
	for want, harm := range map[string]func(file string){
		"does not match": func(file string) { flip(file, 1000) },
		"is missing":     func(file string) { check(os.Remove(file)) },
		"is truncated":   func(file string) { check(os.Truncate(file, 1000)) },
	} {
		t.Run(want, func(t *testing.T) {
			eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
				r := shop("1")
				r.pack(t, dir, opts)
				sound, file := snapshot(dir), r.webFile(dir, opts)
				harm(file)
				m := open(t, dir)
				got := describe(must(m.Verify(t.Context(), media.VerifyOptions{})))
				if !strings.HasPrefix(got, filepath.Base(file)) || !strings.Contains(got, want) || !strings.HasSuffix(got, " quay.io/shop/web:1") || strings.Contains(got, "db:1") {
					t.Errorf("Verify: %s", got)
				}
				if quick := describe(m.Check()); want != "does not match" && quick != got {
					t.Errorf("Check: %s", quick)
				}
				data, err := read(m.Blob(t.Context(), payload.Repo{}, r.webLayer()))
				if wantText(t, err, filepath.Base(file)); int64(len(data)) >= r.webLayer().Size {
					t.Error("a whole wrong blob was handed out")
				}
				if r.pack(t, dir, media.WriteOptions{Repair: true}); r.fetched != r.webLayer().Size || !maps.Equal(sound, snapshot(dir)) {
					t.Errorf("the repair fetched %d bytes, or left other files", r.fetched)
				}
			})
		})
	}
}

// No byte of the media goes unchecked, and a repair fixes whichever file it was in.
func TestAFlippedBitInAnyFileIsFound(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		r.pack(t, dir, opts)
		for name := range snapshot(dir) {
			file := filepath.Join(dir, name)
			size := int(must(os.Stat(file)).Size())
			for _, at := range []int{0, size / 2, size - 1} {
				if size == 0 {
					continue
				}
				flip(file, at)
				m, err := media.Open([]string{dir}, media.OpenOptions{})
				if err == nil {
					err = payload.Problem{Message: describe(must(m.Verify(t.Context(), media.VerifyOptions{})))}
					check(m.Close())
				}
				wantText(t, err, filepath.Base(name))
				if flip(file, at); at == 0 {
					flip(file, at)
					r.pack(t, dir, media.WriteOptions{Repair: true})
					r.wantOn(t, dir)
				}
			}
		}
	})
}

func TestAForeignVolumeIsRefusedAndSpared(t *testing.T) {
	dir, other, opts := t.TempDir(), t.TempDir(), media.WriteOptions{VolumeSize: volumeSize}
	r := shop("1")
	r.pack(t, dir, opts)
	shop("2").pack(t, other, opts)
	check(os.Rename(r.webFile(other, opts), r.webFile(dir, opts)))
	if got := describe(open(t, dir).Check()); got != "volume-0002.bin: belongs to other media, or was renamed quay.io/shop/web:1" {
		t.Errorf("Check: %s", got)
	}
	before := snapshot(dir)
	_, err := r.tryPack(t.Context(), dir, opts)
	if wantText(t, err, "belongs to other media"); !maps.Equal(before, snapshot(dir)) {
		t.Error("the directory changed")
	}
	packed := r.pack(t, dir, media.WriteOptions{Repair: true})
	if r.wantOn(t, dir); len(packed.SetAside) != 1 || snapshot(dir)[packed.SetAside[0]] != before["volume-0002.bin"] {
		t.Errorf("the foreign volume was not kept: %v", packed.SetAside)
	}
	check(os.Rename(filepath.Join(dir, "volume-0003.bin"), r.webFile(dir, opts)))
	if got := describe(open(t, dir).Check()); !strings.Contains(got, "it is volume-0003.bin of this media") {
		t.Errorf("Check: %s", got)
	}
	check(os.Remove(r.webFile(dir, opts)))
	_, err = r.tryPack(t.Context(), dir, opts)
	wantText(t, err, "volume-0002.bin: is missing")
}

func TestALostHeadHidesNoOtherDamage(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		r.pack(t, dir, opts)
		sound := snapshot(dir)
		check(os.Remove(filepath.Join(dir, "relmirror.json")))
		flip(r.webFile(dir, opts), 1000)
		got := describe(must(open(t, dir).Verify(t.Context(), media.VerifyOptions{})))
		if !strings.Contains(got, "relmirror.json: is missing") || !strings.Contains(got, "quay.io/shop/web:1") {
			t.Errorf("Verify: %s", got)
		}
		_, err := r.tryPack(t.Context(), dir, opts)
		wantText(t, err, "relmirror.json: is missing")
		if r.pack(t, dir, media.WriteOptions{Repair: true}); r.fetched != r.webLayer().Size || !maps.Equal(sound, snapshot(dir)) {
			t.Errorf("the repair fetched %d bytes, or left other files", r.fetched)
		}
	})
}

// A later pack would rely on it.
func TestAnEarlierReleasesContentIsVerified(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		first := shop("1")
		first.pack(t, dir, opts)
		shop("2").pack(t, dir, opts)
		flip(first.webFile(dir, opts), 1000)
		if got := must(open(t, dir).Verify(t.Context(), media.VerifyOptions{})); len(got) != 1 || len(got[0].Images) > 0 {
			t.Errorf("Verify: %s", describe(got))
		}
	})
}

func TestLinksLeadNowhere(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		r.pack(t, dir, opts)
		outside, file := filepath.Join(t.TempDir(), "outside"), r.webFile(dir, opts)
		check(os.Rename(file, outside))
		if err := os.Symlink(outside, file); err != nil {
			t.Skip(err)
		}
		m := open(t, dir)
		if _, err := read(m.Blob(t.Context(), payload.Repo{}, r.webLayer())); err == nil || len(m.Check()) != 1 {
			t.Errorf("a file outside the media was read: %v", err)
		}
		check(os.WriteFile(outside, []byte("mine"), 0o644))
		_, _ = r.tryPack(t.Context(), dir, media.WriteOptions{Repair: true})
		check(os.Symlink(outside+".new", filepath.Join(dir, "relmirror.busy")))
		_, err := r.tryPack(t.Context(), dir, opts)
		wantText(t, err, "not a regular file")
		if files := snapshot(filepath.Dir(outside)); len(files) != 1 || string(must(os.ReadFile(outside))) != "mine" {
			t.Errorf("a file outside the media was written: %v", files)
		}
	})
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	check(os.WriteFile(filepath.Join(dir, "relmirror.json"), []byte(`{"formatVersion":2,"checksum":[]}`), 0o644))
	_, err := media.Open([]string{dir}, media.OpenOptions{})
	wantError(t, err, payload.ErrNewerFormat)
	_, err = shop("1").tryPack(t.Context(), dir, media.WriteOptions{Repair: true})
	wantError(t, err, payload.ErrNewerFormat)
}

func TestLimits(t *testing.T) {
	dir := t.TempDir()
	r := shop("1")
	small := payload.Limits{FileSize: 3000}
	_, err := r.tryPack(t.Context(), dir, media.WriteOptions{Limits: small})
	wantText(t, err, "larger than the limit")
	r.pack(t, dir, media.WriteOptions{})
	_, err = media.Open([]string{dir}, media.OpenOptions{Limits: small})
	wantText(t, err, "larger than the limit")
	m := must(media.Open([]string{dir}, media.OpenOptions{Limits: payload.Limits{ManifestSize: 10}}))
	defer m.Close()
	_, _, err = m.Manifest(t.Context(), r.images[0].Source)
	wantText(t, err, "larger than 10 bytes")
}

func TestVerifyReportsProgress(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		r.pack(t, dir, opts)
		var last mirror.Progress
		must(open(t, dir).Verify(t.Context(), media.VerifyOptions{Progress: func(p mirror.Progress) { last = p }}))
		if want := payload.Size(r.images); last.Bytes != want || last.BytesDone != want {
			t.Errorf("got %+v, want %d bytes", last, want)
		}
	})
}

func TestADamagedBlobInManyVolumesNamesTheirRange(t *testing.T) {
	dir, r := t.TempDir(), &release{}
	large := r.layer("large", 5*volumeSize)
	r.add("quay.io/large:1", large)
	r.pack(t, dir, media.WriteOptions{VolumeSize: volumeSize})
	flip(filepath.Join(dir, "volume-0003.bin"), 1000)
	_, err := read(open(t, dir).Blob(t.Context(), payload.Repo{}, large))
	wantText(t, err, "one of volume-0001.bin to volume-0006.bin")
}
