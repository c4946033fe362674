package helm_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

func TestRenderPlacesEachKindOfFile(t *testing.T) {
	c := load(t, writeChart(t, `-- Chart.yaml --
`+demoChart+`annotations:
  artifacthub.io/images: |
    - {name: app, image: quay.io/acme/app:1}
    - {name: broken, image: "not an image"}
dependencies:
- {name: db, version: 1.0.0, alias: store}
- {name: db, version: 1.0.0, alias: spare, condition: spare.enabled}
-- values.yaml --
spare: {enabled: false}
-- crds/things.yaml --
kind: CustomResourceDefinition
-- templates/NOTES.txt --
Thanks.
-- templates/_helpers.tpl --
-- templates/empty.yaml --
# nothing
-- templates/migrate.yaml --
{{ if .Release.IsUpgrade }}kind: Pod{{ end }}
-- templates/other.tpl --
kind: Service
-- templates/mixed.yaml --
kind: ConfigMap
data: {note: helm.sh/hook}
---
{{- "" -}}
kind: Job
metadata:
  annotations: {"helm.sh/hook": pre-install}
-- charts/db/Chart.yaml --
apiVersion: v2
name: db
version: 1.0.0
annotations:
  artifacthub.io/images: "[{image: postgres}]"
-- charts/db/templates/db.yaml --
kind: StatefulSet
`))
	c.Name = "shop"
	rendering := render(t, c)
	var got []string
	for _, document := range rendering.Documents {
		first, _, _ := strings.Cut(string(document.Data), "\n")
		got = append(got, document.Path+" "+first)
	}
	for _, img := range rendering.Images {
		for _, origin := range img.Origins {
			got = append(got, origin.String()+" "+img.Source.String())
		}
	}
	want := []string{
		"shop/charts/store/templates/db.yaml kind: StatefulSet",
		"shop/crds/things.yaml kind: CustomResourceDefinition",
		"shop/hooks/templates/mixed.yaml kind: Job",
		"shop/templates/mixed.yaml kind: ConfigMap",
		"shop/templates/other.tpl.yaml kind: Service",
		"shop/upgrade/templates/migrate.yaml kind: Pod",
		"shop/charts/store/Chart.yaml:5 docker.io/library/postgres:latest",
		"shop/Chart.yaml:7 quay.io/acme/app:1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	wantProblem(t, rendering.Problems, payload.CodeInvalid, "shop/Chart.yaml:8", "not an image")
}

func TestRenderAppliesSettingsInOrder(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
{a: chart, b: chart, c: chart, d: chart}
-- templates/a.yaml --
all: {{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }} {{ .Release.Name }} {{ .Release.Namespace }}
  {{- ""}} {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "acme.test/v1" }} {{ lookup "v1" "Secret" "" "x" }}
`))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("c: zwö\r\nd: zwö\r\n")
	if err != nil {
		t.Fatal(err)
	}
	c.Values = []payload.Document{{Data: []byte("\ufeffb: one\r\nc: one")}, {Data: []byte(wide)}, {}}
	c.Set, c.ReleaseName, c.Namespace, c.KubeVersion, c.APIVersions = []string{"d=set"}, "blue", "prod", "1.30.2", []string{"acme.test/v1"}
	if got, want := string(render(t, c).Documents[0].Data), "all: chart one zwö set blue prod v1.30.2 true map[]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRenderWarnsIfAnUpgradeFails(t *testing.T) {
	c := load(t, writeChart(t, "-- templates/a.yaml --\n{{ if .Release.IsUpgrade }}{{ fail \"give the password\" }}kind: Job{{ end }}\n"))
	problems := render(t, c).Problems
	wantProblem(t, problems, payload.CodeUnreadable, "demo/templates/a.yaml:1", "upgrade", "give the password")
	if problems.Worst() != payload.Warning {
		t.Errorf("got a %s", problems.Worst())
	}
}

func TestRenderedSecretsAreRandom(t *testing.T) {
	c := load(t, writeChart(t, "-- templates/a.yaml --\npassword: {{ randAlphaNum 32 }}\n"))
	if slices.Equal(render(t, c).Documents[0].Data, render(t, c).Documents[0].Data) {
		t.Error("two renderings have one password")
	}
}

func TestRenderNamesThePlaceAndTheFix(t *testing.T) {
	for name, test := range map[string]struct {
		files, values string
		set, want     []string
	}{
		"required":   {files: "-- templates/a.yaml --\na: 1\nb: {{ required \"set b\" .Values.b }}\n", want: []string{"demo/templates/a.yaml:2: ", "set b", "--set"}},
		"syntax":     {files: "-- templates/a.yaml --\n\n\n{{ if }}\n", want: []string{"demo/templates/a.yaml:3: "}},
		"nil":        {files: "-- templates/a.yaml --\n{{ .Values.a.b }}\n", want: []string{"demo/templates/a.yaml:1: ", "nil pointer"}},
		"schema":     {files: "-- values.schema.json --\n{\"required\": [\"size\"]}\n", want: []string{"demo/values.schema.json", "size"}},
		"kubernetes": {files: "-- Chart.yaml --\n" + demoChart + "kubeVersion: <1.20\n", want: []string{"<1.20", "--kube-version"}},
		"library":    {files: "-- Chart.yaml --\n" + demoChart + "type: library\n", want: []string{"library chart"}},
		"values":     {values: "a: 1\nb: [\n", want: []string{"mine.yaml", "line 2"}},
		"set":        {set: []string{"a"}, want: []string{"--set a", "KEY=VALUE"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := load(t, writeChart(t, test.files))
			c.Values, c.Set = []payload.Document{{Path: "mine.yaml", Data: []byte(test.values)}}, test.set
			_, err := helm.Render(t.Context(), c)
			wantProblem(t, err, payload.CodeUnreadable, test.want...)
		})
	}
}

func TestRenderDownloadsNoSchema(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was requested") }))
	defer server.Close()
	render(t, load(t, writeChart(t, "-- values.schema.json --\n{\"$ref\": \""+server.URL+"/schema.json\"}\n")))
}

func TestRenderStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := helm.Render(ctx, load(t, writeChart(t, ""))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRenderNamesANoBreakSpaceInValues(t *testing.T) {
	c := load(t, writeChart(t, ""))
	for _, text := range []string{"title: Shop\nimage:\u00a0a:1\n", "image:\n\u00a0\u00a0tag: 1\n", "image:\n  tag:\u00a0v1\n", "list:\n  -\u00a0a\n"} {
		c.Values = []payload.Document{{Path: "site.yaml", Data: []byte(text)}}
		_, err := helm.Render(t.Context(), c)
		wantProblem(t, err, payload.CodeUnreadable, "site.yaml:2", "U+00A0")
	}
	c.Values[0].Data = []byte("price: 3\u00a0EUR\nbanner: |\n  Note:\u00a0closed\n")
	render(t, c)
}
