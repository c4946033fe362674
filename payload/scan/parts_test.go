package scan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
	"github.com/relmirror/relmirror/payload/scan/internal/find"
)

// A long file is parsed in parts, which must show nowhere: not in lines, objects or the rewritten bytes.
func TestLongFilesAreCut(t *testing.T) {
	const count = 300
	item := `{"kind": "Pod", "metadata": {"name": "p%d"}, "x": "]\\\"} a && b` + strings.Repeat(" ", 1000) + `", "image": "quay.io/a/b:1"}`
	for name, form := range map[string]struct{ head, before, between, tail string }{
		"list.json":     {head: "\ufeff{\"apiVersion\": \"v1\", \"items\": [\n", between: ",\r\n", tail: `], "kind": "PodList", "metadata": {"n": 1}}`},
		"stream.json":   {head: "\n", between: "\n"},
		"indented.yaml": {head: "kind: List\nitems:\n", before: "  - ", between: "\n", tail: "\napiVersion: v1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			items := make([]string, count)
			for i := range items {
				items[i] = form.before + fmt.Sprintf(item, i)
			}
			text := form.head + strings.Join(items, form.between) + form.tail
			docs := file(name, text)
			if parts := find.Open(docs[0]).Parts; len(parts) < 5 {
				t.Errorf("%d parts", len(parts))
			}
			result := mustScan(t, docs, scan.Options{})
			origins := result.Images()[0].Origins
			last := origins[len(origins)-1]
			if len(origins) != count || last.Line != count+strings.Count(form.head, "\n") || last.Object != "Pod p299" || last.Field != "image" {
				t.Errorf("%d origins, the last %#v", len(origins), last)
			}
			out, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test", payload.LayoutPath), payload.PinTag))
			if len(problems) > 0 || string(out[0].Data) != strings.ReplaceAll(text, "quay.io", "m.test") {
				t.Errorf("rewritten wrongly: %v", problems)
			}
			broken := strings.Replace(text, `"name": "p200"}`, `"apiVersion": "v1" "name": "p200"}`, 1)
			problems = mustScan(t, file(name, broken), scan.Options{}).Problems()
			if problems.Worst() != payload.BadInput {
				t.Errorf("with a broken item: %v", problems)
			}
		})
	}
}
