package scan_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

func TestIncidents(t *testing.T) {
	dirs, _ := filepath.Glob("testdata/incidents/*")
	if len(dirs) != 5 {
		t.Fatalf("found %d incidents, want 5", len(dirs))
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			result := mustScan(t, readDir(t, dir+"/input"), scan.Options{})
			expected, err := os.ReadFile(dir + "/expected.txt")
			if err != nil {
				t.Fatal(err)
			}
			if got := names(result); got != string(expected) {
				t.Errorf("images:\n%swant:\n%s", got, expected)
			}
			docs, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "mirror.test", payload.LayoutPath), payload.PinTag))
			if problems = append(problems, result.Problems()...); len(problems) > 0 {
				t.Errorf("problems: %v", problems)
			}
			for i, want := range readDir(t, dir+"/rewritten") {
				if string(docs[i].Data) != string(want.Data) {
					t.Errorf("%s:\n%s\nwant:\n%s", want.Path, docs[i].Data, want.Data)
				}
			}
		})
	}
}
