package cluster_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

const (
	yamlDump = `apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      text: |
        - not an item

        items:
    name: a
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: b, namespace: shop}
kind: List
metadata:
  resourceVersion: ""
`
	jsonDump = `{
    "apiVersion": "v1",
    "items": [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"annotations": {"text": "}]\\\"{"}, "name": "a"}},
        {
            "metadata": {"name": "b", "namespace": "shop"},
            "items": [{}], "apiVersion": "apps/v1", "kind": "Deployment"
        }
    ],
    "kind": "List",
    "metadata": {"other": {"a": [{}]}}
}
`
)

func readDump(t *testing.T, text string, limits payload.Limits) (objects []string, err error) {
	err = cluster.ReadDump(t.Context(), "dump", strings.NewReader(text), limits, func(o payload.Object) error {
		objects = append(objects, fmt.Sprint(o.Line, " ", o))
		return nil
	})
	return objects, err
}

func TestReadDump(t *testing.T) {
	const a, b = " Pod a", " Deployment shop/b"
	long := strings.Repeat("x ", 100_000)
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"YAML":              {yamlDump, []string{"3" + a, "12" + b}},
		"from Windows":      {strings.ReplaceAll(yamlDump, "\n", "\r\n"), []string{"3" + a, "12" + b}},
		"joined":            {yamlDump + yamlDump, []string{"3" + a, "12" + b, "20" + a, "29" + b}},
		"and a document":    {yamlDump + "---\napiVersion: v1\nkind: Pod\nmetadata: {name: a}", []string{"3" + a, "12" + b, "19" + a}},
		"a long line":       {strings.Replace(yamlDump, "not an item", long, 1), []string{"3" + a, "12" + b}},
		"JSON":              {jsonDump, []string{"4" + a, "5" + b}},
		"joined JSON":       {jsonDump + jsonDump, []string{"4" + a, "5" + b, "16" + a, "17" + b}},
		"JSON on one line":  {strings.NewReplacer("\n", "", "}]\\", long+"\\").Replace(jsonDump), []string{"1" + a, "1" + b}},
		"JSON without item": {`{"apiVersion": "v1", "items": [], "kind": "List"}`, nil},
	} {
		got, err := readDump(t, test.text, payload.Limits{})
		if !cluster.IsDump([]byte(test.text)) || err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, test.want)
		}
	}
}

func TestADumpThatWasCutShortIsRefused(t *testing.T) {
	for _, text := range []string{yamlDump[:strings.Index(yamlDump, "kind: List")], strings.TrimRight(jsonDump, "}\n")} {
		for end := len("apiVersion: v1\nitems:\n"); end <= len(text); end++ {
			if _, err := readDump(t, text[:end], payload.Limits{}); err == nil {
				t.Errorf("accepted:\n%s", text[:end])
			}
		}
	}
}

func TestABrokenJSONDumpNamesTheLine(t *testing.T) {
	for want, text := range map[string]string{
		"5 does not parse":             strings.Replace(jsonDump, `"name": "b"`, `name: "b"`, 1),
		"4 is not a Kubernetes object": strings.Replace(jsonDump, `"items": [`+"\n", `"items": [`+"\n1,", 1),
		"13 does not parse":            jsonDump + "Error from server",
		"7 ends in the middle":         jsonDump[:strings.Index(jsonDump, `"apps/v1"`)],
	} {
		line, words, _ := strings.Cut(want, " ")
		_, err := readDump(t, text, payload.Limits{})
		if p, ok := errors.AsType[payload.Problem](err); !ok || p.Origins[0].String() != "dump:"+line || !strings.Contains(p.Message, words) {
			t.Errorf("got %v, want line %s", err, want)
		}
	}
}

func TestTheLimitBoundsOneObjectOfADump(t *testing.T) {
	for _, text := range []string{yamlDump, jsonDump} {
		if _, err := readDump(t, strings.Repeat(text, 20), payload.Limits{FileSize: 200}); err != nil {
			t.Error(err)
		}
		_, err := readDump(t, text, payload.Limits{FileSize: 60})
		if p, ok := errors.AsType[payload.Problem](err); !ok || p.Code != payload.CodeLimit {
			t.Errorf("got %v, want a limit", err)
		}
	}
}

func TestObjectsRefusesUTF16WithoutAMark(t *testing.T) {
	_, problems := cluster.Objects(payload.Document{Path: "f", Data: []byte(strings.Join(strings.Split("kind: Pod\n", ""), "\x00"))})
	if problems.Worst() != payload.BadInput || !strings.Contains(problems[0].Message, "byte order mark") {
		t.Errorf("got %v", problems)
	}
}

func TestObjects(t *testing.T) {
	objects, problems := cluster.Objects(payload.Document{Path: "f", Data: []byte("\ufeff" + `# a comment
apiVersion: v1
kind: PodList
items: [{metadata: {name: a}}]
--- {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "b"}}
---
kind: of values file
---
apiVersion: v1
kind: [
---
{apiVersion: acme.test/v1, kind: AllowList, metadata: {name: c}}
`)})
	if got := fmt.Sprint(objects); got != "[Pod a Service b AllowList c]" || objects[0].Line != 2 {
		t.Errorf("got %s", got)
	}
	if len(problems) != 1 || problems[0].Origins[0].Line != 9 {
		t.Errorf("got %v, want a problem at line 9", problems)
	}
}
