package scan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// A generator writes a random document whose images are on one host. The same seed with another host of
// the same length gives the bytes that rewriting must give, with no help from the scanner.
type generator struct {
	*rand.Rand
	host   string
	images []string
}

var noise = []string{"", "é ü", "it's", `a "b" \c`, "redis:6379", "# no", "a\tb", "😀", "https://x.example/a:1", "two\nlines", strings.Repeat("long ", 30)}

func (g *generator) object(depth int) map[string]any {
	object := map[string]any{"a": noise[g.IntN(len(noise))], "z": g.IntN(9)}
	name, tag := fmt.Sprint(g.host, "/a/i", len(g.images)), fmt.Sprint("v", g.IntN(9))
	g.images = append(g.images, name+":"+tag+"\n")
	switch g.IntN(4) {
	case 0:
		object["containers"] = []any{map[string]any{"image": name + ":" + tag}}
	case 1:
		object["image"] = map[string]any{"repository": name, "tag": tag}
	case 2:
		object["args"] = []any{"--image=" + name + ":" + tag}
	default:
		object["run"] = "set -e\n\n  pull '" + name + ":" + tag + "' \"é\"\n"
	}
	for i := range g.IntN(depth + 1) {
		object[fmt.Sprint("m", i)] = g.embedded(depth - 1)
	}
	return object
}

func (g *generator) embedded(depth int) any {
	switch g.IntN(6) {
	case 0:
		return g.object(depth)
	case 1:
		return b64(g.document(depth))
	case 2:
		return "data:;base64," + b64(gzipped(g.document(depth)))
	case 3:
		return "data:," + url.PathEscape(g.document(depth))
	}
	return g.document(depth)
}

func (g *generator) document(depth int) string {
	object := g.object(depth)
	if g.IntN(3) == 0 {
		data, _ := json.MarshalIndent(object, "", "\t")
		return string(data)
	}
	var root yaml.Node
	_ = root.Encode(object)
	g.restyle(&root)
	data, _ := yaml.Dump(&root, yaml.WithLineWidth(20+g.IntN(80)), yaml.WithUnicode(g.IntN(2) == 0))
	return string(data)
}

func (g *generator) restyle(n *yaml.Node) {
	styles := []yaml.Style{0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle, yaml.LiteralStyle, yaml.FoldedStyle}
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if style := styles[g.IntN(len(styles))]; child.Kind != yaml.ScalarNode && style == 0 {
			child.Style = yaml.FlowStyle
		} else if child.Tag == "!!str" && !isKey {
			child.Style = style
		}
		g.restyle(child)
	}
}

func generate(seed uint64, host string) (text string, images []string) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 1)), host: host}
	text = g.document(3)
	slices.Sort(g.images)
	return text, g.images
}

func TestProperties(t *testing.T) {
	for seed := range uint64(80) {
		input, images := generate(seed, "quay.io")
		result := mustScan(t, file("a.yaml", input), scan.Options{})
		if got, want := report(result), strings.Join(images, ""); strings.ReplaceAll(got, "? ", "") != want {
			t.Fatalf("seed %d: report:\n%swant:\n%sin:\n%s", seed, got, want, input)
		}
		to := renamer(result, mirrorAt(t, "acr.net", payload.LayoutPath), payload.PinTag)
		out, problems := result.Rewrite(t.Context(), to)
		want, _ := generate(seed, "acr.net")
		if len(problems) > 0 || !sameTree(t, string(out[0].Data), want) {
			t.Fatalf("seed %d: problems %v, or another tree:\n%s\nwant:\n%s", seed, problems, out[0].Data, want)
		}
		if string(out[0].Data) != want {
			t.Fatalf("seed %d: more than the names changed:\n%s\nwant:\n%s", seed, out[0].Data, want)
		}
		if twice, _ := mustScan(t, out, scan.Options{}).Rewrite(t.Context(), to); string(twice[0].Data) != want {
			t.Fatalf("seed %d: the second rewrite changed something", seed)
		}
	}
}

func sameTree(t *testing.T, a, b string) bool {
	t.Helper()
	var trees [2]any
	for i, text := range []string{a, b} {
		if json.Unmarshal([]byte(text), &trees[i]) != nil && yaml.Unmarshal([]byte(text), &trees[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(trees[0], trees[1])
}

// FuzzScan checks that no input crashes the scanner, that an image always has a line, and that a
// document with nothing to rename comes back as it was.
func FuzzScan(f *testing.F) {
	for _, s := range samples(f) {
		for _, doc := range s.input {
			f.Add(doc.Path, doc.Data)
		}
	}
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		result, err := scan.Scan(t.Context(), file(name, string(data)), scan.Options{Limits: payload.Limits{DecodedSize: 1 << 20}})
		if err != nil {
			return
		}
		for _, img := range result.Images() {
			if img.Origins[0].Line < 1 {
				t.Errorf("%s has no line", img.Source)
			}
		}
		m := mirrorAt(t, "m.test/k", payload.LayoutPath)
		if out, _ := result.Rewrite(t.Context(), payload.NewRenamer(&payload.Inventory{}, m, payload.PinBoth)); string(out[0].Data) != string(data) {
			t.Errorf("changed with nothing to rename: %q", out[0].Data)
		}
		out, _ := result.Rewrite(t.Context(), renamer(result, m, payload.PinBoth))
		if after := mustScan(t, out, scan.Options{}).Problems(); after.Worst() == payload.BadInput && result.Problems().Worst() < payload.BadInput {
			t.Errorf("rewriting broke it: %v", after)
		}
	})
}
