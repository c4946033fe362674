package kustomize_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

const pod = "-- pod.yaml --\napiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers: [{name: web, image: web}]\n"

func writeTree(t *testing.T, files string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range txtar.Parse([]byte(files)).Files {
		path := filepath.Join(dir, file.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestBuildListsOnlyTheFilesThatItRead(t *testing.T) {
	dir := writeTree(t, pod+`-- Kustomization --
resources: [pod.yaml, me@work.yaml]
commonAnnotations: {path: "https://docs.test/web"}
configMapGenerator:
- {name: settings, files: [app.conf], literals: ["path=https://api.test"]}
-- me@work.yaml --
{apiVersion: v1, kind: Namespace, metadata: {name: work}}
-- app.conf --
-- unused.yaml --
`)
	if !kustomize.IsTree(dir) || kustomize.IsTree(t.TempDir()) {
		t.Error("IsTree is wrong")
	}
	data, files, err := kustomize.Build(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	for i, file := range files {
		files[i] = filepath.Base(file)
	}
	if want := []string{"Kustomization", "app.conf", "me@work.yaml", "pod.yaml"}; !slices.Equal(files, want) {
		t.Errorf("read %v, want %v", files, want)
	}
	if !strings.HasPrefix(string(data), "apiVersion: v1\nkind: Namespace\n") {
		t.Errorf("the namespace is not first:\n%s", data)
	}
}

func TestBuildReadsFilesAsWindowsSavesThem(t *testing.T) {
	files := pod + "-- kustomization.yaml --\nresources: [pod.yaml]\nimages: [{name: web, newTag: v2}]\n"
	want, _, err := kustomize.Build(t.Context(), writeTree(t, files))
	if err != nil {
		t.Fatal(err)
	}
	for name, encode := range map[string]func(string) (string, error){
		"UTF-8":  unicode.UTF8BOM.NewEncoder().String,
		"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
	} {
		dir := t.TempDir()
		for _, file := range txtar.Parse([]byte(files)).Files {
			text, err := encode(strings.ReplaceAll(string(file.Data), "\n", "\r\n"))
			if err := errors.Join(err, os.WriteFile(filepath.Join(dir, file.Name), []byte(text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		if got, _, err := kustomize.Build(t.Context(), dir); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestBuildRefusesWhatIsNotLocal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was requested", r.URL) }))
	defer server.Close()
	const plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'URL/p.yaml'}"
	for name, test := range map[string]struct{ files, place, fix string }{
		"resource":  {"resources:\n- pod.yaml\n- URL/app.yaml\n", "kustomization.yaml:3", "kustomize localize"},
		"git":       {"bases: ['git::URL/acme/app//base?ref=v1']\n", "kustomization.yaml:1", "kustomize localize"},
		"nested":    {"resources: [base]\n-- base/kustomization.yml --\ncomponents: ['URL/a/b']\n", "base/kustomization.yml:1", "kustomize localize"},
		"patch":     {"patches: [{path: 'URL/p.yaml'}]\n", "kustomization.yaml:1", "kustomize localize"},
		"generator": {"configMapGenerator: [{name: c, files: ['key=URL/c']}]\n", "kustomization.yaml:1", "kustomize localize"},
		"plugin":    {"transformers: [t.yaml]\n-- t.yaml --\n" + plugin + "\n", "t.yaml:1", "kustomize localize"},
		"inline":    {"transformers:\n- |\n  " + plugin + "\n", "kustomization.yaml:", "kustomize localize"},
		"chart":     {"helmCharts:\n- {name: redis, repo: 'URL'}\n", "kustomization.yaml:2", "--chart"},
		"program":   {"generators: [g.yaml]\n-- g.yaml --\n{apiVersion: acme.test/v1, kind: Gen, metadata: {name: g}}\n", "", "external plugins disabled"},
		"missing":   {"resources: [absent.yaml]\n", "", "absent.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := writeTree(t, pod+"-- kustomization.yaml --\n"+strings.ReplaceAll(test.files, "URL", server.URL))
			_, _, err := kustomize.Build(t.Context(), dir)
			problem, ok := errors.AsType[payload.Problem](err)
			text := problem.Error() + problem.Hint
			if !ok || problem.Severity != payload.BadInput || !strings.HasPrefix(text, filepath.ToSlash(filepath.Join(dir, test.place))) || !strings.Contains(text, test.fix) {
				t.Errorf("got %v; hint %q", err, problem.Hint)
			}
		})
	}
}

func TestBuildStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := kustomize.Build(ctx, "testdata/prod"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
