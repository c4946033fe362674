package helm_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

// podTemplate lets a test chart write a pod as {{ include "pod" (list IMAGE...) }}.
const podTemplate = `-- templates/_pod.tpl --
{{- define "pod" -}}
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  {{- range $i, $image := . }}
  - name: c{{ $i }}
    image: {{ $image | quote }}
  {{- end }}
{{- end -}}
`

func imagesOf(t *testing.T, c payload.Chart) []payload.Image {
	t.Helper()
	result, err := scan.Scan(t.Context(), render(t, c).Documents, scan.Options{})
	if err != nil || result.Problems().Worst() > payload.Warning {
		t.Fatal(err, result.Problems())
	}
	return result.Images()
}

func renamerFor(images []payload.Image, layout payload.Layout, pin payload.Pin) *payload.Renamer {
	images = slices.Clone(images)
	for i, img := range images {
		images[i].Digest = cmp.Or(img.Source.Digest, digest.FromString("manifest of "+img.Source.String()))
	}
	return payload.NewRenamer(&payload.Inventory{Images: images}, payload.Mirror{Host: "mirror.test:5000", Path: "k8s", Layout: layout}, pin)
}

// install returns c as someone would install it: with the values file for the mirror, and nothing else.
func install(t *testing.T, c payload.Chart, to *payload.Renamer) (payload.Chart, payload.Problems) {
	t.Helper()
	values, problems, err := helm.Values(t.Context(), c, to, scan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c.Values, c.Set = []payload.Document{{Data: values}}, nil
	return c, problems
}

// TestValuesReachEveryShape takes each chart of testdata/shapes through every layout and pin mode.
// A chart's opening comment says how many images it has, and how many of those have room for a digest.
func TestValuesReachEveryShape(t *testing.T) {
	files, _ := filepath.Glob("testdata/shapes/*.txtar")
	if len(files) == 0 {
		t.Fatal("no charts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			archive := txtar.Parse(text)
			var count, pinnable int
			if _, err := fmt.Sscanf(string(archive.Comment), "%d images, %d with room for a digest", &count, &pinnable); err != nil {
				t.Fatal(err)
			}
			c := load(t, writeChart(t, podTemplate+string(text[len(archive.Comment):])))
			images := imagesOf(t, c)
			if len(images) != count {
				t.Fatalf("the chart has %d images, want %d: %v", len(images), count, images)
			}
			for _, layout := range []payload.Layout{payload.LayoutPath, payload.LayoutHost, payload.LayoutFlat} {
				for _, pin := range []payload.Pin{payload.PinBoth, payload.PinDigest, payload.PinTag} {
					pinned := checkValues(t, c, images, renamerFor(images, layout, pin))
					if pin != payload.PinTag && pinned != pinnable {
						t.Errorf("%s, %s: %d references have a digest, want %d", layout, pin, pinned, pinnable)
					}
				}
			}
		})
	}
}

// checkValues checks that the installed chart pulls each image from the mirror, and counts those pinned.
func checkValues(t *testing.T, c payload.Chart, images []payload.Image, to *payload.Renamer) (pinned int) {
	t.Helper()
	installed, problems := install(t, c, to)
	got := imagesOf(t, installed)
	if len(problems) > 0 || len(got) != len(images) {
		t.Fatalf("%s: %d images; %v\n%s", to.Mirror().Layout, len(got), problems, installed.Values[0].Data)
	}
	for _, img := range images {
		want, _ := to.Rename(img.Source)
		byTag, _ := to.RenameByTag(img.Source)
		at := slices.IndexFunc(got, func(g payload.Image) bool {
			return g.Source == byTag || (want.Digest != "" && g.Source.Repo == want.Repo && g.Source.Digest == want.Digest)
		})
		if at < 0 {
			t.Fatalf("%s is not rendered with:\n%s", want, installed.Values[0].Data)
		}
		if got[at].Source.Digest != "" {
			pinned++
		}
	}
	return pinned
}

func TestValuesNameWhatNoValueReaches(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
image: quay.io/acme/app:1
-- templates/pod.yaml --
{{ include "pod" (list .Values.image "busybox:1.36") }}
-- crds/seed.yaml --
{apiVersion: v1, kind: Pod, spec: {containers: [{name: seed, image: "quay.io/acme/app:1"}]}}
`))
	installed, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinTag))
	if len(problems) != 2 || problems.Worst() != payload.Finding {
		t.Fatalf("got %v", problems)
	}
	wantProblem(t, problems[0], helm.CodeNoValue, "demo/crds/seed.yaml:1: quay.io/acme/app:1")
	wantProblem(t, problems[1], helm.CodeNoValue, "demo/templates/pod.yaml:9: docker.io/library/busybox:1.36", "rendered/", "waive")
	if !bytes.Contains(installed.Values[0].Data, []byte("image: mirror.test:5000/k8s/acme/app:1\n")) {
		t.Errorf("the other image was not renamed:\n%s", installed.Values[0].Data)
	}
}

func TestValuesLeaveASwitchThatLooksLikeAName(t *testing.T) {
	c := load(t, writeChart(t, `-- values.yaml --
imageScanner: scanner
image: quay.io/acme/scanner:1
-- templates/pod.yaml --
{{- if eq .Values.imageScanner "scanner" }}
kind: Pod
spec: {containers: [{image: "{{ .Values.image }}"}]}
{{- end }}
`))
	installed, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinTag))
	if len(problems) > 0 || !bytes.HasSuffix(installed.Values[0].Data, []byte(".\nimage: mirror.test:5000/k8s/acme/scanner:1\n")) {
		t.Errorf("%v, with:\n%s", problems, installed.Values[0].Data)
	}
}

func TestValuesOnlyWarnOfATestHook(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: %q}}, spec: {containers: [{image: "busybox:1"}]}}`
	for events, want := range map[string]payload.Severity{
		"test": payload.Warning, "test-success": payload.Warning, "test, post-install": payload.Finding, "pre-delete": payload.Finding,
	} {
		c := load(t, writeChart(t, "-- templates/hook.yaml --\n"+fmt.Sprintf(pod, events)+"\n"))
		_, problems := install(t, c, renamerFor(imagesOf(t, c), payload.LayoutPath, payload.PinTag))
		if len(problems) != 1 || problems[0].Severity != want || problems[0].Code != helm.CodeNoValue {
			t.Errorf("%s: got %v, want one %s", events, problems, want)
		}
	}
}

func TestValuesLeaveAnExcludedImageWhereItIs(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
registry: quay.io
-- templates/pod.yaml --
{{ include "pod" (list (print .Values.registry "/acme/app:1") (print .Values.registry "/acme/excluded:1")) }}
`))
	images := imagesOf(t, c)
	installed, problems := install(t, c, renamerFor(images[:1], payload.LayoutPath, payload.PinBoth))
	if got := imagesOf(t, installed)[1].Source; got != images[1].Source {
		t.Errorf("the excluded image became %s", got)
	}
	wantProblem(t, problems, helm.CodeNoValue, "quay.io/acme/app:1")
}

func TestValuesWarnOfOtherChanges(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
image: {repository: quay.io/acme/app, tag: "1"}
-- templates/pod.yaml --
{{ include "pod" (list (print .Values.image.repository ":" .Values.image.tag)) }}
-- templates/config.yaml --
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/version: {{ .Values.image.tag | quote }}
`))
	images := imagesOf(t, c)
	if pinned := checkValues(t, c, images, renamerFor(images, payload.LayoutPath, payload.PinBoth)); pinned != 0 {
		t.Error("the digest went into the tag, and so into the label")
	}
	to := renamerFor(images, payload.LayoutFlat, payload.PinBoth)
	installed, problems := install(t, c, to)
	wantProblem(t, problems, helm.CodeSideEffect, "demo/templates/config.yaml:4")
	if want, _ := to.RenameByTag(images[0].Source); problems.Worst() != payload.Warning || imagesOf(t, installed)[0].Source != want {
		t.Errorf("got %v with:\n%s", problems, installed.Values[0].Data)
	}
}

func TestValuesKeepADigestOutOfATagThatGoesElsewhere(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
image: {repository: quay.io/acme/app, tag: latest}
-- templates/pod.yaml --
{{ include "pod" (list (print .Values.image.repository ":" .Values.image.tag)) }}
-- templates/config.yaml --
kind: ConfigMap
data:
  CURRENT_AGENT_VERSION: {{ .Values.image.tag | quote }}
`))
	images := imagesOf(t, c)
	if pinned := checkValues(t, c, images, renamerFor(images, payload.LayoutPath, payload.PinBoth)); pinned != 0 {
		t.Error("the digest went into the tag, and so into the configuration")
	}
}

func TestValuesKeepTheUsersOwn(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
{image: "quay.io/acme/app:1", limits: {cpu: 1, memory: 2}}
-- templates/pod.yaml --
{{ include "pod" (list .Values.image) }}
-- templates/config.yaml --
kind: ConfigMap
data:
  all: '{{ .Values.limits }} {{ .Values.uid }} {{ .Values.answer }} {{ .Values.release }}'
`))
	c.Values = []payload.Document{{Data: []byte("image: ghcr.io/me/fork:2\nlimits: {cpu: null}\nanswer: 'no'\nrelease: '1.10'\n")}}
	c.Set = []string{"uid=1000660000"}
	images := imagesOf(t, c)
	to := renamerFor(images, payload.LayoutPath, payload.PinBoth)
	checkValues(t, c, images, to)
	installed, _ := install(t, c, to)
	if got := string(render(t, installed).Documents[0].Data); !strings.Contains(got, "'map[memory:2] 1000660000 no 1.10'") {
		t.Errorf("got %s", got)
	}
	if again, _ := install(t, installed, to); !bytes.Equal(again.Values[0].Data, installed.Values[0].Data) {
		t.Errorf("a second pass changed the file to:\n%s", again.Values[0].Data)
	}
}

func TestValuesFollowASubstitution(t *testing.T) {
	c := load(t, writeChart(t, podTemplate+`-- values.yaml --
image: {repository: quay.io/acme/app, tag: "1", digest: "`+digest.FromString("old").String()+`"}
-- templates/pod.yaml --
{{- $i := .Values.image }}
{{ include "pod" (list (print $i.repository ":" $i.tag (empty $i.digest | ternary "" "@") $i.digest)) }}
`))
	with := payload.Ref{Repo: payload.Repo{Host: "ghcr.io", Path: "me/fork"}, Tag: "2"}
	inventory := &payload.Inventory{
		Images:        []payload.Image{{Source: with}},
		Substitutions: []payload.Substitution{{Image: imagesOf(t, c)[0].Source, With: with}},
	}
	installed, problems := install(t, c, payload.NewRenamer(inventory, payload.Mirror{Host: "mirror.test"}, payload.PinBoth))
	if got := imagesOf(t, installed)[0].Source.String(); got != "mirror.test/me/fork:2" || len(problems) > 0 {
		t.Errorf("got %s, %v", got, problems)
	}
}
