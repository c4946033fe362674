package blockyaml

import (
	"bytes"
	"encoding/json"
	"reflect"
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

func FuzzAgreesWithTheGeneralParser(f *testing.F) {
	for _, seed := range []string{
		printed, "a: 0644\nb: 1e3\nc: 0x1f\nd: 1_000\ne: -1\nf: -.inf\n", "a: yes\nb: Off\nc: ~\nd: NULL\n", "on: 1\n", "1: a\n",
		"a: 1\na: 2\n", "a: &x 1\nb: *x\n", "a: b # c\n# d\ne: f\n", "a:\nb: 1\n", "a: b: c\n", "a: 1\n b: 2\n", "- a\nb: 1\n",
		"a: 2026-01-02\nb: 12:30\n", "a: |+\n  x\n\n\nb: |2\n    y\n", "a: \"x\ny: z\"\n", "a: é\u2028b\n", "a: 1\r\nb: 2\r\n",
		"- a: 1\n  b: 2\n-   c: 3\n", "a: 'x' \n", "a: \"\n", "- - - a\n", "a: b\n---\nc: d\n", "a: -\n", "a: [b,\n  c]\n", "a: é\nb: \x01\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, ok := convert(text)
		if !ok {
			return
		}
		want, err := yaml.YAMLToJSON(text)
		if err != nil {
			t.Fatalf("%q became %s, and is no YAML: %v", text, got, err)
		}
		if !reflect.DeepEqual(decode(t, got), decode(t, want)) {
			t.Errorf("%q became\n%s, want\n%s", text, got, want)
		}
	})
}
