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
			if err := run(t.Context(), dir, &out); !errors.Is(err, test.err) || !strings.Contains(out.String(), test.line) {
				t.Errorf("error %v, want %v and %q in:\n%s", err, test.err, test.line, &out)
			}
		})
	}
}
