package helm_test

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

// wantValues compares the values file of an installed chart, without its opening comment.
func wantValues(t *testing.T, installed payload.Chart, want string) {
	t.Helper()
	if _, got, _ := strings.Cut(string(installed.Values[0].Data), "\n"); got != want {
		t.Errorf("got the values:\n%s\nwant:\n%s", got, want)
	}
}

// The pod comes first in the search, and could have its digest if the resource did not share its values.
func TestValuesKeepTheFieldsOfAResourceApart(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
toolkit: {repository: nvcr.io/acme/k8s, image: toolkit, version: v1}
-- templates/pod.yaml --
{{ with .Values.toolkit }}{{ include "pod" (list (print .repository "/" .image ":" .version)) }}{{ end }}
-- templates/policy.yaml --
{kind: Policy, metadata: {name: p}, spec: {toolkit: {{ toJson .Values.toolkit }}}}
`))
	installed, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinBoth))
	wantValues(t, installed, "toolkit:\n  repository: mirror.test:5000/k8s/acme/k8s\n")
	if len(problems) > 0 {
		t.Error(problems)
	}
}

// The repository must stay for the excluded image, and the operator would put it before a whole name too.
func TestValuesNeverPutAWholeNameBesideARepository(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
{repository: nvcr.io/acme, image: toolkit}
-- templates/policy.yaml --
kind: Policy
metadata: {name: p}
spec:
  excluded: {repository: {{ .Values.repository }}, image: excluded, version: v1}
  toolkit: {repository: {{ .Values.repository }}, image: {{ .Values.image }}, version: v1}
`))
	installed, problems := install(t, c, renamerFor(imagesOf(t, c)[1:], payload.LayoutPath, payload.PinTag))
	wantValues(t, installed, "{}\n")
	wantProblem(t, problems, helm.CodeNoValue, "nvcr.io/acme/toolkit:v1")
}

func TestValuesObeyATagOnlyRule(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
image: quay.io/acme/db:1
-- templates/db.yaml --
{kind: Database, metadata: {name: d}, spec: {image: "{{ .Values.image }}"}}
`))
	opts := scan.Options{Rules: []payload.Rule{{Kind: "Database", Path: "spec.image", TagOnly: true}}}
	values, problems, err := helm.Values(t.Context(), c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinBoth), opts)
	if err != nil || len(problems) > 0 || !strings.HasSuffix(string(values), "image: mirror.test:5000/k8s/acme/db:1\n") {
		t.Errorf("got %v, %v, with:\n%s", err, problems, values)
	}
}

func TestValuesKeepABaseWithoutATag(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
{db: quay.io/acme/db, cacheImage: redis, unused: quay.io/acme/unused}
-- templates/pod.yaml --
kind: Pod
metadata: {name: operator}
spec:
  containers:
  - args: ["--db-base-image={{ .Values.db }}", "--cache-base-image={{ .Values.cacheImage }}", "--other-base-image={{ .Values.unused }}"]
`))
	var listed []payload.Image
	for _, name := range []string{"quay.io/acme/db:3", "redis:7"} {
		ref, err := payload.ParseRef(name)
		if err != nil {
			t.Fatal(err)
		}
		listed = append(listed, payload.Image{Source: ref})
	}
	installed, problems := install(t, c, renamerFor(listed, payload.LayoutPath, payload.PinBoth))
	wantValues(t, installed, "cacheImage: mirror.test:5000/k8s/library/redis\ndb: mirror.test:5000/k8s/acme/db\n")
	if len(problems) > 0 {
		t.Error(problems)
	}
}

// meshChart keeps its defaults under a key that users must not set, and hands its values to an injector
// that joins hub, image, tag and variant. It also keeps a copy of the values that it was given.
const meshChart = podTemplate + `-- values.yaml --
private:
  global: {hub: gcr.io/mesh, tag: "1.2", variant: "", proxy: {image: proxy}}
-- templates/zz.yaml --
{{- $defaults := .Values.private }}
{{- $_ := unset $.Values "private" }}
{{- $_ := set $.Values "given" (deepCopy $.Values) }}
{{- $_ := set $ "Values" (mustMergeOverwrite $defaults $.Values) }}
-- templates/pod.yaml --
{{- with .Values.global }}
{{ include "pod" (list (print .hub "/control:" .tag (empty .variant | ternary "" "-") .variant)) }}
{{- end }}
-- templates/injector.yaml --
kind: ConfigMap
metadata: {name: injector}
data:
  values: |-
    {{- pick .Values "global" | toPrettyJson | nindent 4 }}
  original-values: |-
    {{- .Values.given | toPrettyJson | nindent 4 }}
`

func TestValuesGoBesideAWrapperOfDefaults(t *testing.T) {
	const hub = "global:\n  hub: mirror.test:5000/k8s/mesh\n"
	for setting, want := range map[string]struct{ values, proxy string }{
		"":                          {hub, "proxy:1.2"},
		"global.variant=distroless": {hub + "  variant: distroless\n", "proxy:1.2-distroless"},
		"global.tag=v2":             {hub + "  tag: v2\n", "proxy:v2"},
		"a=b":                       {"a: b\n" + hub, "proxy:1.2"},
	} {
		c := load(t, writeChart(t, meshChart))
		c.Set = strings.Fields(setting)
		installed, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinBoth))
		wantValues(t, installed, want.values)
		if got := imagesOf(t, installed); len(problems) > 0 || len(got) != 2 || got[1].Source.String() != "mirror.test:5000/k8s/mesh/"+want.proxy {
			t.Errorf("%q: got %v, %v", setting, got, problems)
		}
	}
}

// The scanner would read a tag beside the proxy's image, but the injector knows no such key.
func TestValuesInventNoKeyForAnOperator(t *testing.T) {
	c := load(t, writeChart(t, meshChart))
	installed, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutFlat, payload.PinTag))
	if values := string(installed.Values[0].Data); strings.Contains(values, "    tag:") || problems.Worst() != payload.Finding {
		t.Errorf("got %v, with:\n%s", problems, values)
	}
}
