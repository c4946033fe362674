package outdir_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror/release/internal/outdir"
	"github.com/relmirror/relmirror/payload"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func doc(path, text string) payload.Document { return payload.Document{Path: path, Data: []byte(text)} }

func write(d outdir.Dir, files []payload.Document, keep ...string) error {
	staged, err := d.Stage(files, keep...)
	if err != nil {
		return err
	}
	defer staged.Close()
	return staged.Commit()
}

// contents lists the files outside the folder's own state as "name=text".
func contents(t *testing.T, d outdir.Dir) string {
	t.Helper()
	var files []string
	must(t, fs.WalkDir(os.DirFS(string(d)), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || strings.HasPrefix(name, ".relmirror/") {
			return err
		}
		data, err := os.ReadFile(d.Join(name))
		files = append(files, name+"="+string(data))
		return err
	}))
	return strings.Join(files, " ")
}

func TestOnlyOwnFilesAreReplacedOrRemoved(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	must(t, write(d, []payload.Document{doc("lock.json", "1"), doc("m/a", "1"), doc("m/old/b", "1"), doc("m/turns", "1")}))
	must(t, os.WriteFile(d.Join("m/notes"), []byte("mine"), 0o644))

	must(t, write(d, []payload.Document{doc("m/a", "2"), doc("m/turns/c", "2")}, "lock.json"))
	if got, want := contents(t, d), "lock.json=1 m/a=2 m/notes=mine m/turns/c=2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := os.Stat(d.Join("m/old")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the emptied folder is still there: %v", err)
	}

	before := contents(t, d)
	err := write(d, []payload.Document{doc("m/a", "3"), doc("m/notes", "3")})
	if err == nil || !strings.Contains(err.Error(), "not written by relmirror") || contents(t, d) != before {
		t.Errorf("got %v and %s", err, contents(t, d))
	}
}

func TestStagingAloneChangesNothing(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	must(t, write(d, []payload.Document{doc("a", "1")}))
	staged, err := d.Stage([]payload.Document{doc("a", "2"), doc("b", "2")})
	must(t, err)
	staged.Close()
	if got := contents(t, d); got != "a=1" {
		t.Errorf("got %s", got)
	}
}

func TestModesAreKept(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	for _, mode := range []fs.FileMode{0o444, 0o777, 0o600} {
		must(t, write(d, []payload.Document{{Path: "a", Mode: mode}}))
		if info, err := os.Stat(d.Join("a")); err != nil || info.Mode() != mode {
			t.Errorf("want %v, got %v, %v", mode, info, err)
		}
	}
}

func TestNothingIsWrittenOutside(t *testing.T) {
	outside := t.TempDir()
	d := outdir.Dir(filepath.Join(outside, "out"))
	must(t, os.Mkdir(string(d), 0o755))
	must(t, os.Symlink(outside, d.Join("link")))
	for _, name := range []string{"link/escaped", "../escaped"} {
		err := write(d, []payload.Document{doc(name, "x")})
		if _, statErr := os.Stat(filepath.Join(outside, "escaped")); err == nil || statErr == nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFileListFormats(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	must(t, os.Mkdir(d.Join(".relmirror"), 0o755))
	must(t, os.WriteFile(d.Join("lock.json"), nil, 0o644))
	for _, byteOrderMark := range []string{"", "\uFEFF"} {
		must(t, os.WriteFile(d.Join(".relmirror/files.json"), []byte(byteOrderMark+`{"formatVersion": 1, "files": ["lock.json"]}`), 0o644))
		must(t, d.Check([]string{"lock.json"}))
	}
	must(t, os.WriteFile(d.Join(".relmirror/files.json"), []byte(`{"formatVersion": 2}`), 0o644))
	if err := d.Check(nil); !errors.Is(err, payload.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestSecondWriterWaits(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	release, err := d.Lock(t.Context(), func() { t.Error("the first writer waited") })
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := d.Lock(ctx, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("a second writer got %v while the first held the lock", err)
	}
	second, err := d.Lock(t.Context(), release)
	must(t, err)
	second()
}

func TestAnObstacleShowsBeforeAnythingIsReplaced(t *testing.T) {
	for want, obstruct := range map[string]func(outdir.Dir) error{
		"config is not a directory": func(d outdir.Dir) error { return os.WriteFile(d.Join("config"), nil, 0o644) },
		"config is a link":          func(d outdir.Dir) error { return os.Symlink(t.TempDir(), d.Join("config")) },
		"c.yaml was not written by": func(d outdir.Dir) error { return os.MkdirAll(d.Join("config/k3s/c.yaml"), 0o755) },
		"notes was not written by":  func(d outdir.Dir) error { return os.WriteFile(d.Join("turns/notes"), nil, 0o644) },
		"unused was not written by": func(d outdir.Dir) error { return os.Mkdir(d.Join("turns/unused"), 0o755) },
		"stale is not a directory": func(d outdir.Dir) error {
			return errors.Join(os.RemoveAll(d.Join("stale")), os.WriteFile(d.Join("stale"), nil, 0o644))
		},
	} {
		d := outdir.Dir(t.TempDir())
		must(t, write(d, []payload.Document{doc("a", "1"), doc("turns/b", "1"), doc("stale/b", "1")}))
		next := []string{"a", "config/k3s/c.yaml", "turns"}
		must(t, d.Check(next))
		must(t, obstruct(d))
		if err := d.Check(next); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAReadOnlyFolderIsRefused(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("permissions do not bind this user")
	}
	parent := t.TempDir()
	must(t, os.Chmod(parent, 0o555))
	if err := outdir.Dir(filepath.Join(parent, "new", "out")).Check(nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
}

func TestAFolderInAStaleFilesPlaceStays(t *testing.T) {
	d := outdir.Dir(t.TempDir())
	must(t, write(d, []payload.Document{doc("a", "1"), doc("stale", "1")}))
	must(t, errors.Join(os.Remove(d.Join("stale")), os.Mkdir(d.Join("stale"), 0o755), os.WriteFile(d.Join("stale/notes"), []byte("mine"), 0o644)))
	must(t, write(d, []payload.Document{doc("a", "2")}))
	if got := contents(t, d); got != "a=2 stale/notes=mine" {
		t.Errorf("got %s", got)
	}
}
