package helm_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

const demoChart = "apiVersion: v2\nname: demo\nversion: 1.2.3\nappVersion: 4.5.6\n"

// writeChart makes a directory of a txtar archive's files, with demoChart unless they have a Chart.yaml.
func writeChart(t *testing.T, files string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range txtar.Parse([]byte("-- Chart.yaml --\n" + demoChart + files)).Files {
		path := filepath.Join(dir, file.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t *testing.T, path string) payload.Chart {
	t.Helper()
	c, err := helm.Load(t.Context(), path, payload.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func render(t *testing.T, c payload.Chart) *helm.Rendering {
	t.Helper()
	rendering, err := helm.Render(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return rendering
}

// wantProblem checks that err is a problem whose text and hint hold each of parts.
func wantProblem(t *testing.T, err error, code payload.Code, parts ...string) {
	t.Helper()
	problem, ok := errors.AsType[payload.Problem](err)
	if !ok || problem.Code != code {
		t.Fatalf("got %v (%s), want a problem with code %s", err, problem.Code, code)
	}
	for _, part := range parts {
		if text := problem.Error() + "\n" + problem.Hint; !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
