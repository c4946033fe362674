package scan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// A sample is one file of testdata/cases. Its sections start with "=== NAME": input files, then "want"
// with what the scan reports. In the input, «old»«new» is text that rewriting to m.test/k changes, and
// SUM is a digest.
type sample struct {
	name            string
	input, expected []payload.Document
	want            string
}

var (
	section = regexp.MustCompile(`(?m)^=== (.*)\n`)
	change  = regexp.MustCompile(`«([^»]*)»«([^»]*)»`)
	sum     = digest.FromString("sum").String()
)

func samples(t testing.TB) []sample {
	t.Helper()
	paths, _ := filepath.Glob("testdata/cases/*.txt")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	var all []sample
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(string(data), "SUM", sum)
		s := sample{name: strings.TrimSuffix(filepath.Base(path), ".txt")}
		bodies := section.Split(text, -1)[1:]
		for i, header := range section.FindAllStringSubmatch(text, -1) {
			if header[1] == "want" {
				s.want = bodies[i]
				continue
			}
			s.input = append(s.input, file(header[1], change.ReplaceAllString(bodies[i], "$1"))...)
			s.expected = append(s.expected, file(header[1], change.ReplaceAllString(bodies[i], "$2"))...)
		}
		all = append(all, s)
	}
	return all
}

// report gives the images, guesses marked with "?", then the problems.
func report(result *scan.Result) string {
	var b strings.Builder
	for _, img := range result.Images() {
		if img.Guess() {
			b.WriteString("? ")
		}
		fmt.Fprintln(&b, img.Source)
	}
	for _, p := range result.Problems() {
		fmt.Fprintln(&b, strings.TrimSpace(fmt.Sprint(p.Severity, " ", p.Code, " ", p.Origins[0], " ", p.Image)))
	}
	return b.String()
}

func TestCases(t *testing.T) {
	for _, s := range samples(t) {
		t.Run(s.name, func(t *testing.T) {
			result := mustScan(t, s.input, scan.Options{})
			sameText(t, "report", report(result), s.want)
			docs, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test/k", payload.LayoutPath), payload.PinTag))
			if len(problems) > 0 {
				t.Errorf("rewriting: %v", problems)
			}
			for i, want := range s.expected {
				sameText(t, want.Path, string(docs[i].Data), string(want.Data))
			}
		})
	}
}

func sameText(t *testing.T, what, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	for line := range strings.Lines(got) {
		if !strings.Contains("\n"+want, "\n"+line) {
			t.Errorf("%s has %q", what, line)
		}
	}
	for line := range strings.Lines(want) {
		if !strings.Contains("\n"+got, "\n"+line) {
			t.Errorf("%s lacks %q", what, line)
		}
	}
	t.Errorf("%s differs", what)
}

// In every layout and pin mode, each image is renamed or is a finding, and a second rewrite changes nothing.
func TestCasesInEveryMode(t *testing.T) {
	for _, s := range samples(t) {
		result := mustScan(t, s.input, scan.Options{})
		for _, layout := range []payload.Layout{payload.LayoutPath, payload.LayoutHost, payload.LayoutFlat} {
			for _, pin := range []payload.Pin{payload.PinBoth, payload.PinDigest, payload.PinTag} {
				t.Run(fmt.Sprint(s.name, "/", layout, "/", pin), func(t *testing.T) {
					m := mirrorAt(t, "registry.test:5000/k", layout)
					to := renamer(result, m, pin)
					docs, problems := result.Rewrite(t.Context(), to)
					if len(problems) > 0 && layout != payload.LayoutFlat {
						t.Errorf("problems: %v", problems)
					}
					again := mustScan(t, docs, scan.Options{})
					for _, img := range again.Images() {
						if !m.Holds(img.Source.Repo) && !strings.Contains(problems.Error(), img.Source.String()) {
							t.Errorf("%s: %s is upstream, and no finding says so", img.Origins[0], img.Source)
						}
					}
					twice, _ := again.Rewrite(t.Context(), to)
					for i := range docs {
						sameText(t, "the second rewrite", string(twice[i].Data), string(docs[i].Data))
					}
				})
			}
		}
	}
}
