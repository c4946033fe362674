package scan_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
)

func TestOriginLeadsThroughEmbedding(t *testing.T) {
	const list = `apiVersion: v1
kind: List
items:
- kind: ConfigMap
  metadata: {name: c, namespace: n}
  data:
    pod.yaml: |
      kind: Pod
      metadata: {name: inner}
      spec:
        initContainers:
        - image: busybox
`
	got := mustScan(t, file("l.yaml", list), scan.Options{}).Images()[0].Origins[0]
	want := payload.Origin{
		File: "l.yaml", Line: 12, Object: "ConfigMap n/c", Field: `data["pod.yaml"].spec.initContainers[0].image`,
		Role: payload.RoleInitContainer, Why: "it is a container's image",
	}
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// Large files are cut into parts, which must not show in lines, objects or output.
func TestLargeFiles(t *testing.T) {
	const pods = 3000
	forms := map[string][3]string{
		"stream": {"# start\n#\n", "---\nkind: Pod\nmetadata: {name: p%d}\nspec: {containers: [{image: quay.io/a/b:1}]}\n", ""},
		"list":   {"apiVersion: v1\nitems:\n", "- apiVersion: v1\n  kind: Pod\n  metadata: {name: p%d}\n  spec: {containers: [{image: quay.io/a/b:1}]}\n", "kind: List\n"},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			var b strings.Builder
			for i := range pods {
				fmt.Fprintf(&b, form[1], i)
			}
			text := form[0] + b.String() + form[2]
			origins := mustScan(t, file("a.yaml", text), scan.Options{}).Images()[0].Origins
			if len(origins) != pods {
				t.Fatalf("%d origins, want %d", len(origins), pods)
			}
			for i, o := range origins {
				if o.Line != 6+4*i || o.Object != fmt.Sprint("Pod p", i) || o.Field != "spec.containers[0].image" {
					t.Fatalf("origin %d = %#v", i, o)
				}
			}
			if rewritten(t, file("a.yaml", text), scan.Options{}) != strings.ReplaceAll(text, "quay.io", "m.test/k") {
				t.Error("the output differs from the input in more than the host")
			}
		})
	}
}

func TestPinning(t *testing.T) {
	const input = "a: {image: nginx}\nb: {image: {repository: a/b, tag: v1}}\n"
	pinned := digest.FromString("docker.io/library/nginx:latest").String()
	for pin, want := range map[payload.Pin]string{payload.PinTag: "", payload.PinBoth: ":latest@" + pinned, payload.PinDigest: "@" + pinned} {
		result := mustScan(t, file("a.yaml", input), scan.Options{})
		out, _ := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test", payload.LayoutPath), pin))
		sameText(t, string(pin), string(out[0].Data), "a: {image: m.test/library/nginx"+want+"}\nb: {image: {repository: m.test/a/b, tag: v1}}\n")
	}
}

func TestFlatLayoutInSplitFields(t *testing.T) {
	m := mirrorAt(t, "m.test/k", payload.LayoutFlat)
	result := mustScan(t, file("a.yaml", "a: {image: {registry: quay.io, repository: a/b, tag: v1}}\nb: {registry: quay.io, image: a/c}\n"), scan.Options{})
	out, problems := result.Rewrite(t.Context(), renamer(result, m, payload.PinBoth))
	tag := m.Tag(payload.Repo{Host: "quay.io", Path: "a/b"}, "v1")
	sameText(t, "the output", string(out[0].Data), "a: {image: {registry: m.test, repository: k, tag: "+tag+"}}\nb: {registry: quay.io, image: a/c}\n")
	if len(problems) != 1 || problems[0].Code != scan.CodeNotRewritable || problems[0].Image != "quay.io/a/c:latest" {
		t.Errorf("problems = %v, want one for the image with no tag field", problems)
	}
}

func TestSharedValueConflictsWithExcludedImage(t *testing.T) {
	const input = "global: {hub: quay.io/a, tag: v1}\nx: {image: one}\ny: {image: two}\n"
	result := mustScan(t, file("a.yaml", input), scan.Options{})
	to := payload.NewRenamer(&payload.Inventory{Images: result.Images()[:1]}, mirrorAt(t, "m.test", payload.LayoutPath), payload.PinTag)
	out, problems := result.Rewrite(t.Context(), to)
	sameText(t, "the output", string(out[0].Data), input)
	if len(problems) != 1 || problems[0].Code != payload.CodeConflict || problems[0].Severity != payload.Finding {
		t.Errorf("problems = %v, want one conflict", problems)
	}
}

func TestVars(t *testing.T) {
	docs := file("a.yaml", "containers:\n- image: ${REGISTRY}/b:$TAG\n- image: {{ .Values.side }}\n- image: APP_IMAGE\n")
	opts := scan.Options{Vars: map[string]string{"REGISTRY": "quay.io/a", "TAG": "1", "side": "a/side:2", "APP_IMAGE": "a/app:3"}}
	sameText(t, "the report", report(mustScan(t, docs, opts)), "docker.io/a/app:3\ndocker.io/a/side:2\nquay.io/a/b:1\n")
	sameText(t, "the output", rewritten(t, docs, opts), "containers:\n- image: m.test/k/a/b:1\n- image: m.test/k/a/side:2\n- image: m.test/k/a/app:3\n")
}

func TestUserRules(t *testing.T) {
	docs := file("a.yaml", `apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: p}
spec:
  home: quay.io/a
  driver: {repository: nvcr.io/nvidia, image: driver, version: "550"}
  agents: [{runs: tool}]
  sample: {image: quay.io/a/sample:1}
  plugin: {what: plugin, when: v2}
status: {wanted: a/status, image: a/other}
`)
	opts := scan.Options{Rules: []payload.Rule{
		{Kind: "ClusterPolicy", Path: "spec.driver", TagSuffixes: []string{"-rhel9", "ubuntu22.04"}},
		{Path: "spec.agents[*].runs", Is: payload.IsImage},
		{Group: "nvidia.com", Path: "**.sample", Is: payload.IsNotImage},
		{Kind: "Other", Path: "spec", Is: payload.IsNotImage},
		{Path: "spec.plugin", Join: "{$.spec.home}/gpu-{what}:{when}"},
		{Path: "status.wanted", Is: payload.IsImage},
	}}
	result := mustScan(t, docs, opts)
	sameText(t, "the report", report(result), "docker.io/a/status:latest\ndocker.io/library/tool:latest\n"+
		"nvcr.io/nvidia/driver:550-rhel9\nnvcr.io/nvidia/driver:550-ubuntu22.04\nquay.io/a/gpu-plugin:v2\n")
	out, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test", payload.LayoutPath), payload.PinDigest))
	for _, want := range []string{"home: m.test/a\n", `{repository: m.test/nvidia, image: driver, version: "550"}`, "{what: plugin, when: v2}"} {
		if !strings.Contains(string(out[0].Data), want) || len(problems) > 0 {
			t.Errorf("the output lacks %q, or has problems (%v):\n%s", want, problems, out[0].Data)
		}
	}
}

func TestRulesAreValidated(t *testing.T) {
	for _, rule := range rules.Builtin() {
		if err := rule.Validate(); err != nil {
			t.Errorf("built-in %+v: %v", rule, err)
		}
	}
	for _, rule := range []payload.Rule{
		{Is: payload.IsImage}, {Path: "a"}, {Path: "a..b", Is: payload.IsImage}, {Path: "a", Is: "picture"},
		{Path: "a", Join: "{a"}, {Path: "a", Is: payload.IsImage, Join: "{a}"}, {Path: "a", TagSuffixes: []string{""}},
		{Path: "a", Is: payload.IsNotImage, TagOnly: true},
	} {
		if _, err := scan.Scan(t.Context(), nil, scan.Options{Rules: []payload.Rule{rule}}); err == nil {
			t.Errorf("%+v was accepted", rule)
		}
	}
}

func TestCancelled(t *testing.T) {
	docs := file("a.yaml", "image: a/b\n")
	result := mustScan(t, docs, scan.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scan.Scan(ctx, docs, scan.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("Scan: %v", err)
	}
	out, problems := result.Rewrite(ctx, renamer(result, mirrorAt(t, "m.test", payload.LayoutPath), payload.PinTag))
	if out != nil || !errors.Is(problems, context.Canceled) {
		t.Errorf("Rewrite: %v, %v", out, problems)
	}
}

func TestLastKeyWins(t *testing.T) {
	for name, text := range map[string]string{
		"value.yaml":   "image: quay.io/a/old:1\nimage: quay.io/a/new:1\n",
		"mapping.yaml": "a:\n  image: quay.io/a/old:1\na:\n  other: {image: quay.io/a/new:1}\n",
		"null.yaml":    "a: {image: quay.io/a/old:1, image: null}\nimage: quay.io/a/new:1\n",
		"anchor.yaml":  "a: &a {image: quay.io/a/old:1, image: quay.io/a/new:1}\na: {<<: *a}\n",
		"list.json":    `{"a": [{"image": "quay.io/a/old:1"}], "a": [{"image": "quay.io/a/old:1", "image": "quay.io/a/new:1"}]}`,
	} {
		if got := names(mustScan(t, file(name, text), scan.Options{LastKeyWins: true})); got != "quay.io/a/new:1\n" {
			t.Errorf("%s: got %q", name, got)
		}
	}
	const branches = "{{ if .A }}\nimage: quay.io/a/a:1\n{{ else }}\nimage: quay.io/a/b:1\n{{ end }}\n"
	if got := names(mustScan(t, file("t.yaml", branches), scan.Options{LastKeyWins: true})); got != "quay.io/a/a:1\nquay.io/a/b:1\n" {
		t.Errorf("a template's branches: got %q", got)
	}
}
