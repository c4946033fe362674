package blockyaml

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// printed has what kubectl prints, all of which must take the fast way.
const printed = `apiVersion: v1
metadata:
  annotations:
    example.test/last: |
      {"a": "b"}

      c: d
    folded: a long line that the printer has
      broken in two
    quoted: "tab\t and
      more"
    single: 'it''s: here'
  creationTimestamp: "2026-01-02T03:04:05Z"
  managedFields:
  - fieldsV1:
      f:spec:
        .: {}
        k:{"name":"a"}: {}
  uid: 7d0c6f0e-5a57-4c0b-9a55-0d6c1c2f3a10
spec:
  args:
  - --v=2
  - -c
  - |-
    echo é
  - - nested
  cpu: 100m
  ip: 10.0.0.1
  mode: 420
  none: []
  on_off: true
  ratio: 0.5
`

func decode(t *testing.T, text []byte) (v any) {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(&v); err != nil || dec.More() {
		t.Fatalf("%q is not one JSON value: %v", text, err)
	}
	return v
}

func TestWhatKubectlPrintsIsConverted(t *testing.T) {
	if _, ok := convert([]byte(printed)); !ok {
		t.Error("it was left to the general parser")
	}
}

// agrees reports whether text was converted here, and fails unless the general parser reads it the same.
func agrees(t *testing.T, text []byte) bool {
	t.Helper()
	got, ok := convert(text)
	if !ok {
		return false
	}
	want, err := yaml.YAMLToJSON(text)
	if err != nil {
		t.Fatalf("%q became %s, and is no YAML: %v", text, got, err)
	}
	if !reflect.DeepEqual(decode(t, got), decode(t, want)) {
		t.Fatalf("%q became\n%s, want\n%s", text, got, want)
	}
	return true
}

var fragments = []string{
	"a", "word", "quay.io/a:1", "0", "1", "7", ".", "-", "--", "e", "0x", "_", "+", ":", ": ", " ", " #", "\n", "\n\n", "\t", "'", `"`, `\`,
	"é", "true", "No", "null", "~", "2026-01-02", "{", "[]", "*", "&", "|", "$(A)", "/", strings.Repeat("long text ", 9),
}

func randomValue(r *rand.Rand, depth int) any {
	text := ""
	for range r.IntN(4) {
		text += fragments[r.IntN(len(fragments))]
	}
	switch kind := r.IntN(8); {
	case depth == 0 || (kind < 2 && depth < 4):
		fields := map[string]any{}
		for range r.IntN(4) {
			fields[[]string{"a", "b", "c.d/e", "f:g", "h", "i", "j", "k" + text}[r.IntN(8)]] = randomValue(r, depth+1)
		}
		return fields
	case kind == 2 && depth < 4:
		return []any{randomValue(r, depth+1), randomValue(r, depth+1)}[:r.IntN(3)]
	case kind == 3:
		return []any{nil, true, 0, -3, 420, 0.5, 1e21, int64(1) << 62}[r.IntN(8)]
	}
	return text
}

func TestAgreesOnWhateverKubectlsPrinterWrites(t *testing.T) {
	const rounds = 3000
	r, converted := rand.New(rand.NewPCG(1, 1)), 0
	for range rounds {
		text, err := yaml.Marshal(randomValue(r, 0))
		if err != nil {
			t.Fatal(err)
		}
		if agrees(t, text) {
			converted++
		}
	}
	if converted < rounds/2 {
		t.Errorf("only %d documents were converted here", converted)
	}
}

func FuzzAgreesWithTheGeneralParser(f *testing.F) {
	for _, seed := range []string{
		printed, "a: 0644\nb: 1e3\nc: 0x1f\nd: 1_000\ne: -1\nf: -.inf\n", "a: yes\nb: Off\nc: ~\nd: NULL\n", "on: 1\n", "1: a\n",
		"a: 1\na: 2\n", "a: &x 1\nb: *x\n", "a: b # c\n# d\ne: f\n", "a:\nb: 1\n", "a: b: c\n", "a: 1\n b: 2\n", "- a\nb: 1\n",
		"a: 2026-01-02\nb: 12:30\n", "a: |+\n  x\n\n\nb: |2\n    y\n", "a: \"x\ny: z\"\n", "a: é\u2028b\n", "a: 1\r\nb: 2\r\n",
		"- a: 1\n  b: 2\n-   c: 3\n", "a: 'x' \n", "a: \"\n", "- - - a\n", "a: b\n---\nc: d\n", "a: -\n", "a: [b,\n  c]\n", "a: é\nb: \x01\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agrees(t, text) })
}
