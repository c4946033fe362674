package helm_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

const endlessLoop = `{{ range 1000000000000 }}{{ end }}`

func chartOf(t *testing.T, template string) payload.Chart {
	t.Helper()
	return load(t, writeChart(t, "-- values.yaml --\nself: '{{ tpl .Values.self . }}'\n-- templates/a.yaml --\n"+template+"\n"))
}

func TestRenderRefusesAChartThatTakesTooLong(t *testing.T) {
	for name, template := range map[string]string{
		"install": endlessLoop,
		"upgrade": `{{ if .Release.IsUpgrade }}image` + endlessLoop + `{{ end }}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := helm.RenderWithin(t.Context(), chartOf(t, template), payload.Limits{RenderTime: time.Second / 2})
			wantProblem(t, err, payload.CodeLimit, "demo", "limit of 0.5s", "--max-render-time")
		})
	}
}

func TestRenderRefusesAChartThatTakesTooMuchMemory(t *testing.T) {
	limits := payload.Limits{RenderMemory: 96 << 20}
	for name, template := range map[string]string{
		"recursive tpl":           `{{ tpl .Values.self . }}`,
		"one large call":          `{{ repeat 500000000 "x" | sha256sum }}`,
		"doubling":                `{{ $s := "x" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`,
		"output":                  `{{ $s := repeat 100000 "x" }}{{ range 100000 }}{{ $s }}{{ end }}`,
		"table that holds itself": `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := helm.RenderWithin(t.Context(), chartOf(t, template), limits)
			wantProblem(t, err, payload.CodeLimit, "demo", "96 MiB", "--max-render-memory")
		})
	}
	t.Run("garbage does not count, nor do the charts beside it", func(t *testing.T) {
		t.Parallel()
		if _, err := helm.RenderWithin(t.Context(), chartOf(t, `{{ range 300 }}{{ $_ := repeat 1000000 "x" }}{{ end }}`), limits); err != nil {
			t.Error(err)
		}
	})
}

func TestValuesStopAtALimitThatOnlyNewValuesReach(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
image: quay.io/acme/app:1
-- templates/pod.yaml --
{{- if ne .Values.image "quay.io/acme/app:1" }}{{ repeat 500000000 "x" | sha256sum }}{{ end }}
kind: Pod
spec: {containers: [{image: "{{ .Values.image }}"}]}
`))
	to := renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinTag)
	_, _, err := helm.Values(t.Context(), c, to, scan.Options{Limits: payload.Limits{RenderMemory: 96 << 20}})
	wantProblem(t, err, payload.CodeLimit, "--max-render-memory")
}

func TestRenderEndsALoopWhenItsContextDoes(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second/4)
	defer cancel()
	if _, err := helm.Render(ctx, chartOf(t, endlessLoop)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTemplatesSeeValuesOfEveryType(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
own: {list: [], table: {}, mixed: [null, [], 1000000, "", false]}
-- templates/a.yaml --
# {{ toJson .Values.own }} {{ toJson .Values.given }} {{ index .Values.own.mixed 2 }} {{ .Values.set }} {{ .Chart.AppVersion }}
kind: ConfigMap
`))
	c.Values, c.Set = []payload.Document{{Data: []byte("given: {list: [], none: [null]}")}}, []string{"set=1000000"}
	const want = `# {"list":[],"mixed":[null,[],1000000,"",false],"table":{}} {"list":[],"none":[null]} 1e+06 1000000 4.5.6`
	if got := string(render(t, c).Documents[0].Data); !strings.HasPrefix(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
