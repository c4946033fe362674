package scan_test

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// memoryCap bounds all that a scan of a bomb allocates, freed or not, which is stricter than a cap on its peak.
const memoryCap = 32 << 20

func scanUnderCap(t *testing.T, text string, limits payload.Limits) error {
	t.Helper()
	docs := file("a.yaml", text)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := scan.Scan(t.Context(), docs, scan.Options{Limits: limits})
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > memoryCap {
		t.Errorf("allocated %d MiB", used>>20)
	}
	return err
}

// laughs returns levels of ten references each to the level below.
func laughs(levels int, first, form, reference string) string {
	text := first
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf(form, i, strings.Repeat(fmt.Sprintf(reference, i-1), 10))
	}
	return text
}

func aliasBomb(levels int) string {
	return laughs(levels, "a0: &a0 {image: a/b}\n", "a%[1]d: &a%[1]d [%s]\n", "*a%d, ")
}

func TestLimits(t *testing.T) {
	nested := `{"image": "a/b"}`
	for range 17 {
		nested = b64(nested)
	}
	// Gzip members may follow each other, which makes a bomb without compressing one.
	gzipBomb := strings.Repeat(gzipped(strings.Repeat("a", 1<<20)), 300)
	tests := map[string]struct {
		text   string
		limits payload.Limits
		flag   string
	}{
		"aliases":          {text: aliasBomb(12), flag: "--max-decoded-size"},
		"embedded aliases": {text: "a: " + strconv.Quote(aliasBomb(12)), flag: "--max-decoded-size"},
		"merge keys":       {text: laughs(12, "a0: &a0 {a: b}\n", "a%[1]d: &a%[1]d {<<: [%s]}\n", "*a%d, "), flag: "--max-decoded-size"},
		"gzip":             {text: "a: data:;base64," + b64(gzipBomb), flag: "--max-decoded-size"},
		"many small gzips": {
			text:   "a: " + b64(gzipped(strings.Repeat("- "+b64(gzipped(strings.Repeat(" ", 100<<10)))+"\n", 1000))),
			limits: payload.Limits{DecodedSize: 1 << 20}, flag: "--max-decoded-size",
		},
		"a dense gzipped document": {text: "a: " + b64(strings.Repeat(gzipped(strings.Repeat("- a\n", 1<<18)), 16)), flag: "--max-parse-memory"},
		"a dense document":         {text: "a: [" + strings.Repeat("a,", 4<<20) + "]", flag: "--max-parse-memory"},
		"dense JSON":               {text: `{"a": [` + strings.Repeat("1,", 9<<20) + "1]}", flag: "--max-parse-memory"},
		"values that are each within the limit": {
			text:   strings.Repeat("- "+b64(gzipped("run quay.io/a/b:1"+strings.Repeat(" ", 200<<10)+"x"))+"\n", 10),
			limits: payload.Limits{ParseMemory: 1 << 20}, flag: "--max-parse-memory",
		},
		"a long list": {text: strings.Repeat("quay.io/a/b:1\n", 1000), limits: payload.Limits{ParseMemory: 128 << 10}, flag: "--max-parse-memory"},
		"many documents with images": {
			text:   strings.Repeat("---\nimage: quay.io/a/b:1\nnote: "+strings.Repeat("x ", 400)+"\n", 1100),
			limits: payload.Limits{ParseMemory: 128 << 10}, flag: "--max-parse-memory",
		},
		"depth":     {text: "a: " + nested, flag: "--max-depth"},
		"file size": {text: "a: b\n", limits: payload.Limits{FileSize: 4}, flag: "--max-file-size"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			err := scanUnderCap(t, test.text, test.limits)
			p, _ := errors.AsType[payload.Problem](err)
			if p.Code != payload.CodeLimit || p.Severity != payload.BadInput || !strings.Contains(p.Message, test.flag) {
				t.Errorf("error = %v, want a limit that names %s", err, test.flag)
			}
		})
	}
	if got := names(mustScan(t, file("a.yaml", "a: "+nested), scan.Options{Limits: payload.Limits{Depth: 20}})); got != "docker.io/a/b:latest\n" {
		t.Errorf("with the depth raised, images = %q", got)
	}
}

func TestDocumentsCountAgainstTheMemoryLimitOneAtATime(t *testing.T) {
	stream := strings.Repeat("---\na: [b, c, d]\n", 2000) + "---\nimage: quay.io/a/b:1\n"
	for _, text := range []string{stream, "a: " + b64(gzipped(stream))} {
		result := mustScan(t, file("a.yaml", text), scan.Options{Limits: payload.Limits{ParseMemory: 256 << 10}})
		if got := names(result); got != "quay.io/a/b:1\n" {
			t.Errorf("images = %q", got)
		}
	}
}

func TestExpansionsBelowTheLimitsStayCheap(t *testing.T) {
	for name, text := range map[string]string{
		"aliases":      strings.Repeat("---\n"+aliasBomb(5), 20),
		"variables":    laughs(12, "image: '{{ a12 }}'\na0: x\n", "a%d: '%s'\n", "{{ a%d }}"),
		"circular":     "image: '{{ a }}'\na: '{{ b }}'\nb: '{{ a }}'\n",
		"own anchor":   "a: &a [*a]\n",
		"deep nesting": "a: " + strings.Repeat("[", 20000),
	} {
		t.Run(name, func(t *testing.T) {
			if err := scanUnderCap(t, text, payload.Limits{}); err != nil {
				t.Error(err)
			}
		})
	}
}
