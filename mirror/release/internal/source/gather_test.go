package source_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/local"
	"github.com/relmirror/relmirror/payload"
)

// A web is sources with one-letter names. Each yields a file of its name, and the sources that links gives it.
type web struct {
	links map[string]string
	// before, if set, is called by each read, and may delay it or fail it.
	before func(name string) error

	mu    sync.Mutex
	reads []string
}

type page struct {
	*web
	name string
}

func (p page) Key() string { return p.name }

func (p page) Read(context.Context, source.Env) (source.Yield, error) {
	p.mu.Lock()
	p.reads = append(p.reads, p.name)
	p.mu.Unlock()
	if p.before != nil {
		if err := p.before(p.name); err != nil {
			return source.Yield{}, err
		}
	}
	return source.Yield{Files: []source.File{{Document: payload.Document{Path: p.name}}}, Further: p.pages(p.links[p.name])}, nil
}

func (w *web) pages(names string) (pages []source.Source) {
	for _, name := range strings.Split(names, "") {
		pages = append(pages, page{w, name})
	}
	return pages
}

func paths(y source.Yield) (joined string) {
	for _, f := range y.Files {
		joined += f.Path
	}
	return joined
}

func TestEachSourceIsReadOnceAndComesBeforeThoseThatItNames(t *testing.T) {
	for name, c := range map[string]struct {
		roots string
		links map[string]string
		want  string
	}{
		"a tree":                {"ba", map[string]string{"a": "cd", "b": "e", "c": "f"}, "beacfd"},
		"a cycle":               {"a", map[string]string{"a": "b", "b": "c", "c": "a"}, "abc"},
		"a source names itself": {"a", map[string]string{"a": "a"}, "a"},
		"two name one":          {"ab", map[string]string{"a": "c", "b": "c"}, "acb"},
		"a root is named again": {"aba", map[string]string{"a": "b"}, "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			// Which read ends first must not matter.
			for _, slow := range c.want {
				synctest.Test(t, func(t *testing.T) {
					w := &web{links: c.links, before: func(name string) error {
						if name == string(slow) {
							time.Sleep(time.Second)
						}
						return nil
					}}
					y, err := source.Gather(t.Context(), source.Env{}, w.pages(c.roots)...)
					if err != nil || paths(y) != c.want || len(w.reads) != len(c.want) {
						t.Errorf("got %q and %v after the reads %v, want %q", paths(y), err, w.reads, c.want)
					}
				})
			}
		})
	}
}

func failing(name string, err error) func(string) error {
	return func(read string) error {
		if read == name {
			return err
		}
		return nil
	}
}

func TestASourceThatFailsIsReportedAndTheOthersAreRead(t *testing.T) {
	w := &web{links: map[string]string{"b": "c"}, before: failing("a", payload.ErrUnreachable)}
	y, err := source.Gather(t.Context(), source.Env{}, w.pages("ab")...)
	if err != nil || paths(y) != "bc" || !y.Partial || len(y.Problems) != 1 || y.Problems[0].Code != payload.CodeUnreachable {
		t.Errorf("got %+v and %v", y, err)
	}
}

func TestALimitEndsTheGatheringAtOnce(t *testing.T) {
	w := &web{links: map[string]string{"b": "c"}}
	large := filepath.Join(t.TempDir(), "large.yaml")
	write(t, large, "more than ten bytes")
	_, err := source.Gather(t.Context(), source.Env{Files: files.NewReader(nil, 10)}, local.Path(large), page{w, "b"})
	problem, _ := errors.AsType[payload.Problem](err)
	if problem.Code != payload.CodeLimit || !strings.Contains(problem.Hint, "--max-file-size") || slices.Contains(w.reads, "c") {
		t.Errorf("got %v after the reads %v", err, w.reads)
	}
}

func TestACancelledGatheringReturnsTheContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := source.Gather(ctx, source.Env{}, page{&web{}, "a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// A bundle is a new kind of source, made by the recipe in docs/architecture.md. It is a file named *.bundle, whose
// words are images or further bundles. A manifest can name one too, in a line "bundle: PATH".
type bundle string

var bundleKind = source.Kind{
	Open: func(path string, _ fs.FileInfo) source.Source {
		if filepath.Ext(path) == ".bundle" {
			return bundle(path)
		}
		return nil
	},
	Follow: func(read source.Yield) (found []source.Source) {
		for _, f := range read.Files {
			if path, ok := strings.CutPrefix(string(f.Data), "bundle: "); ok {
				found = append(found, bundle(path))
			}
		}
		return found
	},
}

func (b bundle) Key() string { return string(b) }

func (b bundle) Read(_ context.Context, env source.Env) (y source.Yield, _ error) {
	data, err := env.Files.Read(string(b))
	if err != nil {
		return y, err
	}
	for word := range strings.FieldsSeq(string(data)) {
		if filepath.Ext(word) == ".bundle" {
			y.Further = append(y.Further, bundle(word))
			continue
		}
		ref, err := payload.ParseRef(word)
		if err != nil {
			return y, err
		}
		y.Images = append(y.Images, payload.Image{Source: ref})
	}
	return y, nil
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func TestANewKindIsFoundAmongPathsAndInManifests(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "deploy/app.yaml", "bundle: named.bundle")
	write(t, "deploy/own.bundle", "quay.io/shop/own:1 nested.bundle")
	write(t, "named.bundle", "quay.io/shop/named:1 nested.bundle")
	write(t, "nested.bundle", "quay.io/shop/nested:1 named.bundle")
	write(t, "deploy/other.yaml", "bundle: other.bundle")
	write(t, "other.bundle", "quay.io/shop/other:1")
	y, err := source.Gather(t.Context(), source.Env{Kinds: []source.Kind{bundleKind}, Files: files.NewReader(nil, 1<<10)}, local.Path("deploy"))
	if err != nil || len(y.Problems) > 0 {
		t.Fatal(err, y.Problems)
	}
	var images []string
	for _, img := range y.Images {
		images = append(images, img.Source.Repo.Path)
	}
	if want := []string{"shop/own", "shop/nested", "shop/named", "shop/other"}; !slices.Equal(images, want) {
		t.Errorf("got %v, want %v", images, want)
	}
	if got := paths(y); got != "deploy/app.yamldeploy/other.yaml" {
		t.Errorf("a bundle should not be read as a file too: %s", got)
	}
}
