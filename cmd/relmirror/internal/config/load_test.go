package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
)

func load(t *testing.T, text string) (config.Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("relmirror.yaml", []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return config.Load("relmirror.yaml")
}

// The sample stands for files that users have: every later release must read it to the same settings.
func TestFormat1(t *testing.T) {
	s, err := config.Load(filepath.Join("testdata", "format1.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	m, err := s.Mirror()
	if err != nil {
		t.Fatal(err)
	}
	cache := s.SourceMirrors[0]
	for name, c := range map[string][2]any{
		"mirror": {m, payload.Mirror{Host: "mirror.example", Path: "k8s", Layout: "host", Owner: "shop",
			Map: []payload.MapRule{{Source: "ghcr.io/acme", Target: "acme"}}}},
		"sources":       {s.Sources, []config.Path{config.Path(filepath.Join("testdata", "deploy"))}},
		"image":         {s.Images[0].Ref.String() + " " + s.Images[0].Origin.String(), "docker.io/library/busybox:1.37 format1.yaml:9"},
		"short chart":   {s.Charts[0].Chart, config.PathOrRef("oci://ghcr.io/acme/charts/web:1.2.0")},
		"chart version": {s.Charts[1].KubeVersion, "1.30"},
		"vars":          {s.Vars, map[string]string{"TAG": "4.10"}},
		"waive":         {s.Waive, []payload.WaiveRule{{Code: "unresolved", File: "job.yaml", Line: 12, Reason: "set by the pipeline"}}},
		"sizes":         {[]int64{int64(s.LimitRate), s.Limits.Effective().FileSize}, []int64{10e6, 1 << 30}},
		"source mirror": {cache.Upstream.String() + "=" + cache.Mirror.String(), "docker.io=cache.example/hub"},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}

func TestEveryMistakeIsReportedWithItsLine(t *testing.T) {
	_, err := load(t, `exlude: [a]
images:
  - NOT a ref
  -
pin: tags
jobs: 0
charts:
  - {chart: x, kube-version: "1.30"}
allowFallback: maybe
pin: tag
to: [a, b]
`)
	problems, _ := errors.AsType[payload.Problems](err)
	var got []string
	for _, p := range problems.Sorted() {
		got = append(got, p.Error()+" | "+p.Hint)
	}
	want := []string{
		`:1: unknown key "exlude" | did you mean "exclude"?`, `:3: "NOT a ref" is not an image reference`, `:4: this list item is empty`,
		`:5: unknown pin mode "tags"`, `:6: "0" is not a whole number`, `:8: unknown key "kube-version" | did you mean "kubeVersion"?`,
		`:9: expected true or false`, `:10: "pin" is already set on line 5`, `:11: expected a single value`,
	}
	if len(got) != len(want) {
		t.Fatalf("got:\n%s", strings.Join(got, "\n"))
	}
	for i := range want {
		if !strings.HasPrefix(got[i], "relmirror.yaml"+want[i]) {
			t.Errorf("got %s, want %s", got[i], want[i])
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "to: mirror.test\nexclude:\n  - a\n"
	utf16le := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16le = append(utf16le, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          string(utf16le),
		"empty documents": "---\n---\n" + clean + "---\n",
		"JSON":            "{\n\t\"to\": \"mirror.test\",\n\t\"exclude\": [\"a\"]\n}",
		"a list of one":   "to: mirror.test\nexclude: a",
		"a merge key":     "<<: {to: other.test, exclude: [a]}\nto: mirror.test",
	} {
		if s, err := load(t, text); err != nil || s.To != "mirror.test" || !reflect.DeepEqual(s.Exclude, []payload.Pattern{"a"}) {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
}

func TestRefusedFiles(t *testing.T) {
	for text, want := range map[string]string{
		"formatVersion: 2\nfuture: x": "newer relmirror",
		"to: a.test\n---\nto: b.test": "second YAML document",
		"to: [":                       "relmirror.yaml:2: not valid YAML",
		"&self {<<: *self}":           "too many values",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestUTF16WithoutAMarkIsNamed(t *testing.T) {
	text := strings.Join(strings.Split("to: mirror.test\n", ""), "\x00") + "\x00"
	if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "save it as UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestLoadNamesANoBreakSpace(t *testing.T) {
	for _, text := range []string{"name: a\nformatVersion:\u00a01\nimages:\n- nginx:1\n", "limits:\n\u00a0\u00a0depth: 3\n", "images:\n-\u00a0nginx:1\n"} {
		path := filepath.Join(t.TempDir(), config.FileName)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := config.Load(path)
		if problems := payload.AsProblems(err, payload.BadInput, config.CodeUsage); len(problems) == 0 || !strings.HasPrefix(problems[0].Hint, "line 2 has a no-break space") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
