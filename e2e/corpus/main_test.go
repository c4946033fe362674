package main

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestScore(t *testing.T) {
	tests := map[string]struct {
		labels, line string
		err          error
	}{
		"perfect":   {"# note\n? quay.io/a/absent:1\nquay.io/a/b:1  # container\n", "1 of   1 found, 0 false, 0 left upstream", nil},
		"optional":  {"? quay.io/a/b:1\n", "0 of   0 found, 0 false", nil},
		"miss":      {"quay.io/a/b:1\nquay.io/a/c:1\n", "missed: quay.io/a/c:1", errImperfect},
		"false hit": {"# none\n", "false hit: pod.yaml:1: quay.io/a/b:1", errImperfect},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, fstest.MapFS{
				"case/expected.txt":   {Data: []byte(test.labels)},
				"case/input/pod.yaml": {Data: []byte("containers: [{image: quay.io/a/b:1}]\n")},
			}); err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			if err := run(t.Context(), dir, scoreCase, &out); !errors.Is(err, test.err) || !strings.Contains(out.String(), test.line) {
				t.Errorf("error %v, want %v and %q in:\n%s", err, test.err, test.line, &out)
			}
		})
	}
}

func TestScoreInstall(t *testing.T) {
	const (
		pod     = "containers: [{image: quay.io/a/b:1}]\n"
		unknown = pod + "---\n{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: p}}\n"
	)
	tests := map[string]struct {
		input, labels, line string
		err                 error
	}{
		"complete":      {pod, "quay.io/a/b:1\n", "1 of   1 found", nil},
		"named sources": {pod, "# sources: in.yaml\nquay.io/a/b:1\n", "1 of   1 found", nil},
		"reported miss": {unknown, "quay.io/a/b:1\nquay.io/prometheus/prometheus:v3\n", "missed: quay.io/prometheus", nil},
		"silent miss":   {pod, "quay.io/a/b:1\nquay.io/a/c:1\n", "incomplete, and exits 0", errImperfect},
		"false alarm":   {unknown, "quay.io/a/b:1\n", "complete, and exits 3", errImperfect},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, fstest.MapFS{"case/expected.txt": {Data: []byte(test.labels)}, "case/input/in.yaml": {Data: []byte(test.input)}}); err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			if err := run(t.Context(), dir, scoreInstall, &out); !errors.Is(err, test.err) || !strings.Contains(out.String(), test.line) {
				t.Errorf("error %v, want %v and %q in:\n%s", err, test.err, test.line, &out)
			}
		})
	}
}
