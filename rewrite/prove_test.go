package rewrite_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

func provenInventory() *payload.Inventory {
	inv := &payload.Inventory{Images: images(
		"quay.io/acme/app:1.2", "nginx:1.25", "redis:7", "node:20", "nfvpe/multus:v3.2", "rancher.io/tools/x:1",
		"reg.test:5000/team/tool:3", "[fd00::1]:5000/a/b:1", "mirror.test/k8s/own/app:1", "quay.io/acme/foreign:1",
	)}
	inv.Substitutions = []payload.Substitution{{Image: ref("ci.test/origin/etcd:x"), With: ref("quay.io/acme/app:1.2")}}
	inv.Dropped = images("quay.io/acme/guess:1")
	inv.Options.Exclude = []payload.Pattern{"quay.io/skipped"}
	inv.Options.Rules = []payload.Rule{
		{Group: "acme.test", Kind: "Build", Path: "spec.outputs[*].*", Is: payload.IsNotImage},
		{Path: `**["build.env"]`, Is: payload.IsNotImage},
		{Path: "items[0]", Is: payload.IsNotImage},
		{Path: "x", Is: payload.IsImage},
	}
	here := []payload.Origin{{File: "a.yaml", Line: 1}}
	inv.Waivers = []payload.Waiver{
		{Code: payload.CodeExcluded, Image: "quay.io/acme/big:9", Origins: here},
		{Code: payload.CodeForeign, Image: "quay.io/acme/foreign:1", Origins: here},
		{Code: payload.CodeUnresolved, Image: "quay.io/acme/app:${TAG}", Origins: []payload.Origin{{File: "waived.yaml", Line: 1}}},
	}
	return inv
}

func prove(file, text string, limits payload.Limits) payload.Problems {
	docs := []payload.Document{{Path: file, Data: []byte(text)}}
	return rewrite.Prove(context.Background(), docs, provenInventory(), mirror("mirror.test/k8s", payload.LayoutHost), limits)
}

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return buf.String()
}

func base64ed(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func quoted(text string) string { return string(must(json.Marshal(text))) }

func eachByte(format string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		for _, c := range []byte(text) {
			fmt.Fprintf(&out, format, c)
		}
		return `"` + out.String() + `"`
	}
}

func utf16ed(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	return must(unicode.UTF16(order, bom).NewEncoder().String(text))
}

func wrapped(text string, width int, lineEnd string) string {
	var lines []string
	for ; len(text) > width; text = text[width:] {
		lines = append(lines, text[:width])
	}
	return strings.Join(append(lines, text), lineEnd)
}

// encoders turn a text into a YAML value.
var encoders = map[string]func(string) string{
	"json":            quoted,
	"escaped slashes": func(s string) string { return strings.ReplaceAll(quoted(s), "/", `\/`) },
	"unicode escapes": eachByte(`\u%04x`),
	"hex escapes":     eachByte(`\x%02x`),
	"continued lines": func(s string) string { return `"` + wrapped(eachByte(`\x%02x`)(s)[1:], 8, "\\\n    ") },
	"percent":         func(s string) string { return "data:," + url.PathEscape(s) },
	"all percent":     eachByte(`%%%02X`),
	"base64":          base64ed,
	"url base64":      func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte("???>>>\n" + s)) },
	"wrapped base64":  func(s string) string { return "|\n  " + wrapped(base64ed(s), 64, "\n  ") },
	"crlf base64":     func(s string) string { return "|\r\n  " + wrapped(base64ed(s), 76, "\r\n  ") },
	"gzip":            func(s string) string { return "data:;base64," + base64ed(gzipped(s)) },
	"percent gzip":    func(s string) string { return "data:," + url.PathEscape(gzipped(s)) },
	"utf-16":          func(s string) string { return base64ed(utf16ed(unicode.BigEndian, unicode.UseBOM, s)) },
}

// Every pair of encodings, one inside the other, must show an upstream name, and must neither make a finding
// of a comment nor show a piece of a rewritten name.
func TestProveSeesThroughEncodings(t *testing.T) {
	pod := func(line string) string {
		return "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n    " + line + "\n"
	}
	for outerName, outer := range encoders {
		for innerName, inner := range encoders {
			t.Run(innerName+" in "+outerName, func(t *testing.T) {
				embed := func(line string) payload.Problems {
					return prove("a.yaml", "kind: X\n\nvalue: "+outer("nested: "+inner(pod(line))+"\n")+"\nnext: 1\n", payload.Limits{})
				}
				got := embed("image: quay.io/acme/app:1.2")
				if len(got) != 1 || got[0].Severity != payload.Finding || got[0].Image != "quay.io/acme/app:1.2" || got[0].Origins[0].Line < 3 {
					t.Errorf("a planted name gave %v", got)
				}
				if got := embed("# image: quay.io/acme/app:1.2"); len(got) != 1 || got[0].Severity != payload.Note {
					t.Errorf("a comment gave %v", got)
				}
				if got := embed("image: mirror.test/k8s/docker.io/library/nginx:1.25"); len(got) != 0 {
					t.Errorf("a rewritten name gave %v", got)
				}
			})
		}
	}
}

func TestProveReadsEncodedFiles(t *testing.T) {
	const text = "a: 1\r\nb: 2\r\nimage: quay.io/acme/app:1.2\r\n"
	for name, data := range map[string]string{
		"utf-8 with a mark":  "\ufeff" + text,
		"utf-16le":           utf16ed(unicode.LittleEndian, unicode.UseBOM, text),
		"utf-16be":           utf16ed(unicode.BigEndian, unicode.UseBOM, text),
		"utf-16le, no mark":  utf16ed(unicode.LittleEndian, unicode.IgnoreBOM, text),
		"utf-16be, no mark":  utf16ed(unicode.BigEndian, unicode.IgnoreBOM, text),
		"utf-32le":           must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(text)),
		"utf-32be":           must(utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewEncoder().String(text)),
		"utf-16 after utf-8": "a: 1\nb: 2\n" + utf16ed(unicode.LittleEndian, unicode.IgnoreBOM, "image: quay.io/acme/app:1.2"),
		"gzip":               gzipped(text),
		"gzip, cut short":    gzipped(text)[:len(gzipped(text))-8],
	} {
		if got := prove("a.yaml", data, payload.Limits{}); len(got) != 1 || got.Worst() != payload.Finding || got[0].Origins[0].Line != 3 {
			t.Errorf("%s: got %v, want a finding on line 3", name, got)
		}
	}
}

func TestProveFindings(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"repository: quay.io/acme/app", "quay.io/acme/app"},
		{"x: quay.io/never/seen:3", "quay.io/never/seen:3"},
		{"x: quay.io/never/seen@" + sum("a"), "quay.io/never/seen@" + sum("a")},
		{"x: quay.io/never/seen:{{ .Tag }}", "quay.io/never/seen"},
		{"x: QUAY.IO/acme/app:1", "quay.io/acme/app:1"},
		{"x: quay.io:443/acme/app", "quay.io:443/acme/app"},
		{"x: reg.test:5000/team/tool", "reg.test:5000/team/tool"},
		{"x: '[fd00::1]:5000/a/b:2'", "[fd00::1]:5000/a/b:2"},
		{"x: ci.test/origin/etcd", "ci.test/origin/etcd"},
		{"x: quay.io/acme/foreign:1", "quay.io/acme/foreign:1"},
		{"x: quay.io/acme/big:10", "quay.io/acme/big:10"},
		{"x: index.docker.io/nginx", "docker.io/library/nginx"},
		{"run ${IMG:-quay.io/acme/app:1.2} now", "quay.io/acme/app:1.2"},
		{"run ${IMG:-nginx:1.25} now", "docker.io/library/nginx:1.25"},
		{"skopeo inspect docker://quay.io/acme/app", "quay.io/acme/app"},
		{"{image:quay.io/acme/app:1.2}", "quay.io/acme/app:1.2"},
		{"x: mirror.test/k8s/a:1,quay.io/acme/app:1.2", "quay.io/acme/app:1.2"},
		{"Pull quay.io/acme/app:1.2.", "quay.io/acme/app:1.2"},
		{"x: [nginx:1.25]", "docker.io/library/nginx:1.25"},
		{"x: nginx@" + sum("a"), "docker.io/library/nginx@" + sum("a")},
		{"x: nfvpe/multus:v4", "docker.io/nfvpe/multus:v4"},
		{"- image: nginx # web", "docker.io/library/nginx"},
		{`{"initImage":"nginx:other"}`, "docker.io/library/nginx:other"},
		{"image:\n  repository: nfvpe/multus", "docker.io/nfvpe/multus"},
		{"image:\n  repository: acme/app\n  registry: quay.io", "quay.io/acme/app"},
		{"a: {repository: quay.io/acme/, image: app, version: '1.2'}", "quay.io/acme/app"},
		{"a: {registry: quay.io, repository: acme, image: app}", "quay.io/acme/app"},
		{"image:\n  registry: docker.io\n  repository: nfvpe/multus", "docker.io/nfvpe/multus"},
		{"x: quay.io/acme:1", "quay.io/acme:1"},
		{"env:\n- value: nginx\n  name: WEB_IMAGE", "docker.io/library/nginx"},
		{"args: [--helper-image=nginx]", "docker.io/library/nginx"},
		{"docker run --rm nginx", "docker.io/library/nginx"},
		{"from: {kind: DockerImage, name: nginx}", "docker.io/library/nginx"},
		// What surrounds a harmless place is not harmless.
		{"description: a\nimage: quay.io/acme/app", "quay.io/acme/app"},
		{`{"description": "a", "image": "quay.io/acme/app"}`, "quay.io/acme/app"},
		{"{\n\"description\": {\"a\": [1]},\n\"image\": \"quay.io/acme/app\"\n}", "quay.io/acme/app"},
		{"- description: a\n  image: quay.io/acme/app", "quay.io/acme/app"},
		{"kind: A\nstatus: {}\n---\nkind: B\nimage: quay.io/acme/app", "quay.io/acme/app"},
		{"kind: A\nspec:\n  status:\n    image: quay.io/acme/app", "quay.io/acme/app"},
		{"x: \"a # b quay.io/acme/app\"", "quay.io/acme/app"},
		{"x: \"# a\\nimage: quay.io/acme/app\"", "quay.io/acme/app"},
		{"x: \"one\n  two # a\\nimage: quay.io/acme/app\"", "quay.io/acme/app"},
		{"# a\rimage: quay.io/acme/app", "quay.io/acme/app"},
		{"{{/* a */}} image: quay.io/acme/app", "quay.io/acme/app"},
		{"openAPIV3Schema:\n  properties:\n    description:\n      default: quay.io/acme/app:1", "quay.io/acme/app:1"},
		{"apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nimage: quay.io/acme/app", "quay.io/acme/app"},
		{"apiVersion: kyverno.io/v1\nrules:\n- mutate:\n    image: quay.io/acme/app", "quay.io/acme/app"},
		{"apiVersion: kyverno.io/v1\n---\nimage: quay.io/acme/app", "quay.io/acme/app"},
		{"a: |\n  apiVersion: kyverno.io/v1\n  ---\n  image: quay.io/acme/app", "quay.io/acme/app"},
		{"apiVersion: other.test/v1\nkind: Build\nspec:\n  outputs:\n  - to: quay.io/acme/app", "quay.io/acme/app"},
		{"items: [a, quay.io/acme/app]", "quay.io/acme/app"},
		{"[[registry]]\nblocked = true\n[crio.image]\npause = \"quay.io/acme/app\"", "quay.io/acme/app"},
	} {
		got := prove("a.yaml", c.text, payload.Limits{})
		if len(got) != 1 || got[0].Severity != payload.Finding || got[0].Code != payload.CodeUpstream || got[0].Image != c.want {
			t.Errorf("%q: got %v, want a finding for %s", c.text, got, c.want)
		}
	}
}

func TestProveNotes(t *testing.T) {
	for _, c := range []struct{ file, text, why string }{
		{"a.yaml", "a: b # was quay.io/acme/app:1.2", "comment"},
		{"a.yaml", "script: |\n  # quay.io/acme/app:1.2\n  true", "comment"},
		{"a.tpl", "{{/*\nquay.io/acme/app:1.2\n*/}}", "comment"},
		{"docs/README.md", "Run quay.io/acme/app:1.2", "documentation"},
		{"NOTES.txt", "Run quay.io/acme/app:1.2", "documentation"},
		{"a.yaml", "description: |\n  Use this:\n\n  image: quay.io/acme/app:1.2", "description"},
		{"a.json", `{"a":[{"description":"like\tquay.io/acme/app:1.2"}]}`, "description"},
		{"a.yaml", "examples: '[{\"description\": \"quay.io/acme/app:1.2\"}]'", "description"},
		{"a.yaml", "openAPIV3Schema:\n  properties:\n    default:\n      example: quay.io/acme/app:1.2", "schema"},
		{"a.yaml", "items:\n- status:\n    images:\n    - quay.io/acme/app:1.2\n  kind: Node", "status"},
		{"a.json", `{"kind":"Pod","status":{"image":"quay.io/acme/app:1.2"}}`, "status"},
		{"a.yaml", "spec:\n  imageDigestMirrors:\n  - source: quay.io/acme/app", "mirror configuration"},
		{"a.conf", "[[registry]]\n  location = \"quay.io/acme/app\"", "mirror configuration"},
		{"a.yaml", "source: data:," + url.PathEscape("[[registry]]\nprefix = \"quay.io/acme/app\"\n"), "mirror configuration"},
		{"mapping.txt", "quay.io/acme/app:1.2=mirror.test/k8s/a:1", "mirror configuration"},
		{"a.yaml", "allow: ['quay.io/acme/app:*']", "policy"},
		{"a.yaml", "apiVersion: constraints.gatekeeper.sh/v1beta1\nspec:\n  repos: [quay.io/acme/app]", "policy"},
		{"a.yaml", "x: quay.io/skipped/any:1", "excluded"},
		{"a.yaml", "x: quay.io/acme/big:9", "excluded"},
		{"a.yaml", "repository: quay.io/acme/big\ntag: 9", "excluded"},
		{"a.yaml", "x: quay.io/acme/guess:1", "does not have it"},
		{"a.yaml", "apiVersion: acme.test/v1\nkind: Build\nspec:\n  outputs:\n  - to: quay.io/acme/app", "a rule says"},
		{"a.yaml", "data:\n  build.env: |\n    TO=quay.io/acme/app", "a rule says"},
		{"a.yaml", "openAPIV3Schema:\n  default: quay.io/acme/app", "without a tag"},
		{"a.yaml", "kind: BuildConfig\nspec:\n  output:\n    to: {kind: DockerImage, name: quay.io/acme/new:1}", "pushes"},
		{"a.yaml", "kind: Event\nmessage: Pulled quay.io/acme/app:1.2", "history"},
		{"waived.yaml", "image: quay.io/acme/app:${TAG}", "waived"},
	} {
		got := prove(c.file, c.text, payload.Limits{})
		if len(got) != 1 || got[0].Severity != payload.Note || !strings.Contains(got[0].Message, c.why) {
			t.Errorf("%q: got %v, want a note about %s", c.text, got, c.why)
		}
	}
}

func TestAWaiverDoesNotExcuseItsWholeLine(t *testing.T) {
	got := prove("waived.yaml", `["quay.io/acme/app:${TAG}", "quay.io/never/seen:1"]`, payload.Limits{})
	if len(got) != 2 || got[0].Severity != payload.Note || got[1].Severity != payload.Finding || got[1].Image != "quay.io/never/seen:1" {
		t.Errorf("got %v, want a note and a finding", got)
	}
}

func TestProveIsQuiet(t *testing.T) {
	for _, text := range []string{
		"image: mirror.test/k8s/quay.io/acme/app:1.2@" + sum("a"),
		"image: mirror.test/k8s/own/app:1",
		"image: mirror.test/k8s:nginx@" + sum("a"),
		"image: ${REGISTRY}/nfvpe/multus:v3.2",
		"image: other.test/acme/app:1.2",
		"image: my-nginx:1.25",
		"provisioner: rancher.io/local-path",
		"annotations:\n  quay.io/acme/app: 'true'",
		"labels: {app: nginx, image: nginx}",
		"name: nginx\nrepo: nfvpe/multus",
		"home: https://quay.io/acme/app\nsource: https://github.com/nfvpe/multus",
		"path: /var/lib/quay.io/acme/app",
		"addr: redis:6379\nurl: redis://redis:7/0\nuser: system:node:20\nrun: chown nginx:nginx /x",
		"from:\n  kind: ImageStreamTag\n  name: node:20",
		"registry: quay.io\nrepository: acme/unknown",
		"server: quay.io\nname: acme/app",
		"rbd:\n  image: nginx",
		"image:\n  registry: mirror.test/k8s/docker.io\n  repository: nfvpe/multus",
		"driver: {repository: mirror.test/k8s/docker.io/library, image: nginx, version: '1.25'}",
		"printf '%20s %d0' \\d \\",
	} {
		if got := prove("a.yaml", text, payload.Limits{}); len(got) != 0 {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestProveOnTheMirrorsOwnHost(t *testing.T) {
	docs := []payload.Document{{Path: "a", Data: []byte("quay.io/me/acme/app:1\nquay.io/meal/app:1\n")}}
	inv := &payload.Inventory{Images: images("quay.io/acme/app:1")}
	got := rewrite.Prove(t.Context(), docs, inv, mirror("quay.io/me", payload.LayoutPath), payload.Limits{})
	if len(got) != 1 || got[0].Image != "quay.io/meal/app:1" {
		t.Errorf("got %v, want only the name outside the mirror's path", got)
	}
}

func TestProveNamesThePlaceAndTheFix(t *testing.T) {
	text := "kind: Secret\nmetadata:\n  name: s\n  namespace: n\ndata:\n  conf: " + base64ed(gzipped("web:\n  uses: quay.io/acme/app:1.2\n"))
	got := prove("dir/a.yaml", text, payload.Limits{})
	want := payload.Origin{File: "dir/a.yaml", Line: 6, Object: "Secret n/s", Field: "data.conf.web.uses"}
	if len(got) != 1 || got[0].Origins[0] != want {
		t.Fatalf("got %+v, want one problem at %+v", got, want)
	}
	if !strings.Contains(got[0].Message, "gzip in base64") || !strings.Contains(got[0].Hint, "mirror.test/k8s/quay.io/acme/app:1.2") {
		t.Errorf("got %q with the hint %q", got[0].Message, got[0].Hint)
	}
}

func TestProveLimits(t *testing.T) {
	half := base64ed(gzipped(strings.Repeat(" ", 600)))
	for flag, text := range map[string]string{
		"--max-depth":        "\nx: " + base64ed(base64ed(base64ed(base64ed(base64ed("quay.io/acme/app:1.2"))))),
		"--max-decoded-size": "\nx: " + base64ed(half+" "+half),
	} {
		got := prove("a.yaml", text, payload.Limits{Depth: 4, DecodedSize: 1000})
		if len(got) != 1 || got[0].Severity != payload.BadInput || !strings.Contains(got[0].Hint, flag) || got[0].Origins[0].Line != 2 {
			t.Errorf("got %+v, want bad input on line 2 that names %s", got, flag)
		}
	}
	if got := prove("a.yaml", "a: "+half+"\nb: "+half, payload.Limits{DecodedSize: 1000}); len(got) != 0 {
		t.Errorf("two values, each within the limit, gave %v", got)
	}
}

func TestProveBoundsItsMemory(t *testing.T) {
	const name = "image: quay.io/acme/app:1.2\n"
	limits := payload.Limits{ParseMemory: 100 << 10}
	for what, text := range map[string]string{"keys": strings.Repeat("a: b\n", 1000) + name, "hits": strings.Repeat("# "+name, 200)} {
		if got := prove("a.yaml", text, limits); got.Worst() != payload.BadInput || !strings.Contains(got[len(got)-1].Hint, "--max-parse-memory") {
			t.Errorf("many %s gave %v", what, got)
		}
	}
	// A long stream is outlined in sections, each within the limit.
	document := "---\nkind: Pod\nnote: " + strings.Repeat("x ", 20<<10) + "\n"
	got := prove("a.yaml", strings.Repeat(document, 130)+name, limits)
	if len(got) != 1 || got[0].Code != payload.CodeUpstream || got[0].Origins[0].Line != 391 || got[0].Origins[0].Field != "image" {
		t.Errorf("a long stream gave %+v", got)
	}
}

func TestProveStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	got := rewrite.Prove(ctx, []payload.Document{{Path: "a"}}, provenInventory(), mirror("mirror.test", payload.LayoutPath), payload.Limits{})
	if got.Worst() != payload.Failure || !errors.Is(got, context.Canceled) {
		t.Errorf("got %v", got)
	}
}

// No text before it may hide a name that starts a document of its own.
func FuzzProve(f *testing.F) {
	for _, seed := range []string{"a: [", `"\`, "- - 'x", "description: |\n a", "%2", "[a]\nb = 1", "} ] #", "x: " + base64ed(gzipped("nginx:1.25"))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_ = prove("a.yaml", text, payload.Limits{DecodedSize: 1 << 20})
		got := prove("a.yaml", "# start\n"+text+"\n\n---\nimage: quay.io/planted/x:1\n", payload.Limits{DecodedSize: 1 << 20})
		found := got.Worst() == payload.BadInput
		for _, p := range got {
			found = found || (p.Image == "quay.io/planted/x:1" && p.Severity == payload.Finding)
		}
		if !found {
			t.Errorf("the planted name was missed: %v", got)
		}
	})
}

// Bytes a second should not fall between the two sizes, whatever the shape.
func BenchmarkProve(b *testing.B) {
	shapes := map[string]string{
		"manifests": "---\nkind: Deployment\nmetadata:\n  labels:\n    app.kubernetes.io/name: nginx\nspec:\n  containers:\n" +
			"  - name: web\n    image: mirror.test/k8s/quay.io/acme/app:1.2@" + sum("a") + "\n",
		"findings": "quay.io/acme/app:1.2 ", "brackets": "[{a: nginx ", "colons": "nginx:", "escapes": `\n"nginx `, "percent": "%41 ",
		"base64": base64ed("some ordinary text") + " ",
	}
	for name, unit := range shapes {
		for _, size := range []int{1 << 20, 8 << 20} {
			b.Run(fmt.Sprintf("%s/%dMiB", name, size>>20), func(b *testing.B) {
				text := strings.Repeat(unit, size/len(unit))
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					_ = prove("a.yaml", text, payload.Limits{})
				}
			})
		}
	}
}

func TestProveHintsAtTheReplacementOfASubstitutedName(t *testing.T) {
	for text, want := range map[string]string{
		"run ci.test/origin/etcd:x": "write mirror.test/k8s/quay.io/acme/app:1.2 here, which replaces it",
		"run ci.test/origin/etcd":   "write mirror.test/k8s/quay.io/acme/app:1.2 here, which replaces it",
		"run ci.test/origin/etcd:y": "write mirror.test/k8s/ci.test/origin/etcd:y here and mirror the image",
	} {
		if got := prove("run.sh", text, payload.Limits{}); len(got) != 1 || !strings.Contains(got[0].Hint, want) {
			t.Errorf("%s: got %#v, want one hint with %q", text, got, want)
		}
	}
}
