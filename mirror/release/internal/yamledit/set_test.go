package yamledit

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	kubeyaml "sigs.k8s.io/yaml"
)

func pathOf(steps string) Path { return strings.Split(strings.ReplaceAll(steps, "|", Inside), ".") }

func TestSetChangesNothingElse(t *testing.T) {
	for name, c := range map[string]struct {
		text, path string
		value      any
		want       string
	}{
		"plain":            {"a:   x   # why\nb: y\n", "0.a", "m/x:1", "a:   m/x:1   # why\nb: y\n"},
		"single quotes":    {"a: 'it''s' # c\n", "0.a", "y", "a: 'y' # c\n"},
		"double quotes":    {"a: \"x\\\"\"\nb: 1\n", "0.a", "y", "a: \"y\"\nb: 1\n"},
		"needs quotes":     {"a: x\n", "0.a", "1.10", "a: \"1.10\"\n"},
		"a boolean's word": {"a: x\n", "0.a", "no", "a: \"no\"\n"},
		"not a string":     {"a: x # c\n", "0.a", true, "a: true # c\n"},
		"anchor":           {"a: &n x\nb: *n\n", "0.a", "z", "a: &n z\nb: *n\n"},
		"alias":            {"a: &n x\nb: *n # c\n", "0.b", "z", "a: &n x\nb: z # c\n"},
		"through an alias": {"a: &n\n  k: x\nb: *n\n", "0.b.k", "z", "a: &n\n  k: z\nb: *n\n"},
		"merged key":       {"a: &n {k: x}\nb:\n  <<: *n\n", "0.b.k", "z", "a: &n {k: x}\nb:\n  <<: *n\n  k: z\n"},
		"repeated key":     {"a: x\na: w\n", "0.a", "z", "a: x\na: z\n"},
		"plain on 2 lines": {"a: one\n  two\nb: 1\n", "0.a", "z", "a: z\nb: 1\n"},
		"second document":  {"# top\n---\na: x\n--- # two\na: x\n", "2.a", "z", "# top\n---\na: x\n--- # two\na: z\n"},
		"after ü":          {"\ufeff{ü: ö, a: x}", "0.a", "z", "\ufeff{ü: ö, a: z}"},
		"not UTF-8":        {"k: {b: \xe9, a: x} # \xe9\n", "0.k.a", "z", "k: {b: \xe9, a: z} # \xe9\n"},

		"new key":           {"s:\n    a: 1 # c\n\n# next\nt: 2\n", "0.s.v.k", "z", "s:\n    a: 1 # c\n    v:\n      k: z\n\n# next\nt: 2\n"},
		"after a list":      {"s:\n  l:\n  - a: 1\n    b:\nt: 2", "0.s.k", "z", "s:\n  l:\n  - a: 1\n    b:\n  k: z\nt: 2"},
		"after a text":      {"s:\n  t: |\n    # a\n\n    b  \n\nu: 2\n", "0.s.k", "z", "s:\n  t: |\n    # a\n\n    b  \n  k: z\n\nu: 2\n"},
		"after a flow":      {"s:\n  t: [a, {b: c}, # ]\n    ]\n", "0.s.k", "z", "s:\n  t: [a, {b: c}, # ]\n    ]\n  k: z\n"},
		"in a list's item":  {"- a: 1\n- a: 2\n", "0.0.k", "z", "- a: 1\n  k: z\n- a: 2\n"},
		"CRLF, no last one": {"s:\r\n  a: 1", "0.s.v.k", "z", "s:\r\n  a: 1\r\n  v:\r\n    k: z"},
		"CR alone":          {"a: 1\r---\rs:\r  a: 1\r", "1.s.k", "z", "a: 1\r---\rs:\r  a: 1\r  k: z\r"},
		"under nothing":     {"s: # c\nt: 2\n", "0.s.k", "z", "s: # c\n  k: z\nt: 2\n"},
		"under {}":          {"s: {} # c\nt: 2\n", "0.s.k", "z", "s: # c\n  k: z\nt: 2\n"},
		"under null":        {"s: null\n", "0.s.k", "z", "s:\n  k: z\n"},
		"in a flow":         {"s: { a: 1 }\n", "0.s.v.k", "a,b", "s: { a: 1, v: {k: \"a,b\"} }\n"},
		"in JSON":           {`{"s": {}, "t": 1}`, "0.s.k", "z", `{"s": {"k": "z"}, "t": 1}`},
		"empty file":        {"# values", "0.k", "z", "# values\nk: z\n"},
		"new item":          {"l: &x\n  - a\nt: 2\n", "0.l.-.k", "z", "l: &x\n  - a\n  - k: z\nt: 2\n"},
		"new list":          {"s: 1\n", "0.l.-", "z", "s: 1\nl:\n- z\n"},
		"whole list":        {"l:\n- a\n- b\nt: 2\n", "0.l", []any{"z"}, "l:\n  - z\nt: 2\n"},

		"inside a text":   {"p: |- # c\n  # d\n  a: x\n\n  b: 1\nt: 2\n", "0.p.|.0.k", "z", "p: |- # c\n  # d\n  a: x\n\n  b: 1\n  k: z\nt: 2\n"},
		"inside, CRLF":    {"p: |\r\n  a: x\r\n  b: 1\r\n", "0.p.|.0.a", "z", "p: |\r\n  a: z\r\n  b: 1\r\n"},
		"inside a string": {`p: "a: x\nb: 1"`, "0.p.|.0.a", "z", `p: "a: z\nb: 1"`},
		"inside nothing":  {"t: 2\n", "0.p.|.0.a", "z", "t: 2\np: |\n  a: z\n"},
		"inside folded":   {"p: >\n  a: x\nt: 2\n", "0.p.|.0.b", "z", "p: \"a: x\\nb: z\\n\"\nt: 2\n"},
	} {
		if got, err := Set(c.text, pathOf(c.path), c.value); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestLines(t *testing.T) {
	const text = "---\na: 1\n---\ns:\n  v:\n    k: 1\n    l: [1,\n      2]\n  p: |\n    x: 1\n    y:\n      z: 1\n  f: {v: 1, w: 2}\n"
	for path, want := range map[string][2]int{"0": {2, 2}, "1.s.v": {6, 8}, "1.s.p.|.0.y": {12, 12}, "1.s.f": {13, 13}, "1.s.f.v": {}, "1.none": {}} {
		if first, last, ok := Lines(text, pathOf(path)); [2]int{first, last} != want || ok != (first > 0) {
			t.Errorf("%q: got %d-%d, %t; want %v", path, first, last, ok, want)
		}
	}
}

// FuzzSet checks that a new key is the only thing that changes in what a document means.
func FuzzSet(f *testing.F) {
	// Kubernetes' parser reads "{}:" as an empty mapping, and ignores the rest.
	collectionAsKey := regexp.MustCompile(`[\]}]\s*:`)
	for _, seed := range []string{"a: 1", "a:\n  - b: |\n      x\n", "a: {b: [c, 'd']} # e\n", "a: >-\n  x\n  z\n\n# c\n", `{"a": "b\""}`, "a: >\n x\n  ", "a: |1\n\n  "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want, got map[string]any
		// Without a last line break, a block scalar gains one. Explicit keys, tags and document markers are not for this test.
		if text += "\n"; kubeyaml.Unmarshal([]byte(text), &want) != nil || want == nil || strings.ContainsAny(text, "?!%+\r") || len(Split(text)) > 1 {
			t.Skip()
		}
		edited, err := Set(text, Path{"0", "added"}, "z")
		if err != nil || collectionAsKey.MatchString(text) {
			t.Skip()
		}
		want["added"] = "z"
		if err := kubeyaml.Unmarshal([]byte(edited), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q became %q: %v", text, edited, err)
		}
	})
}
