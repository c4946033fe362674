package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/payload/scan"
)

// Templates are scanned many to a document, and no image or problem may end up with a neighbour.
func TestEachObjectKeepsItsOwnImages(t *testing.T) {
	const pods, broken = 1500, 700
	for _, limit := range []int64{0, 300} {
		surveyor := cluster.NewSurveyor(scan.Options{Limits: payload.Limits{FileSize: limit}})
		for i := range pods {
			name := fmt.Sprint("p", i)
			image := "quay.io/acme/" + name + ":1"
			if i == broken {
				image = "NOT an image"
			}
			text := fmt.Sprintf("{\"spec\": {\"containers\": [{\"args\": [\"a\\nb\"],\r\n\"name\":\n\"c\", \"lifecycle\": {\n}, \"image\": %q}]}}", image)
			if err := surveyor.Add(t.Context(), payload.Object{APIVersion: "v1", Kind: "Pod", Name: name, File: "f", JSON: []byte(text)}); err != nil {
				t.Fatal(err)
			}
		}
		survey, problems, err := surveyor.Finish(t.Context())
		if err != nil || len(survey.Uses) != pods-1 {
			t.Fatalf("got %v, %v", survey, err)
		}
		for _, use := range survey.Uses {
			if use.Object != "Pod "+strings.TrimPrefix(use.Image.Repo.Path, "acme/") || use.Container != "c" {
				t.Fatalf("got %+v", use)
			}
		}
		if len(problems) != 1 || problems[0].Severity != payload.Finding || problems[0].Origins[0].Object != fmt.Sprint("Pod p", broken) {
			t.Errorf("got %v", problems)
		}
	}
}

func TestAPodIsSearchedWhereverAnImageFits(t *testing.T) {
	objects, _ := cluster.Objects(payload.Document{Path: "f", Data: []byte(`apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  volumes: [{name: v, image: {reference: "quay.io/acme/volume:1"}}]
  initContainers: [{name: i, image: "quay.io/acme/init:1", args: ["--helper-image=quay.io/acme/arg:1"]}]
  ephemeralContainers: [{name: e, image: "quay.io/acme/debug:1"}]
  containers:
  - name: c
    image: quay.io/acme/app:1
    env: [{name: OPERAND_IMAGE, value: "quay.io/acme/env:1"}]
    livenessProbe: {periodSeconds: 5, exec: {command: [check, "--image=quay.io/acme/probe:1"]}}
`)})
	surveyor := cluster.NewSurveyor(scan.Options{})
	if err := surveyor.Add(t.Context(), objects[0]); err != nil {
		t.Fatal(err)
	}
	survey, problems, err := surveyor.Finish(t.Context())
	if err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
	var got []string
	for _, use := range survey.Uses {
		got = append(got, strings.TrimPrefix(use.Image.Repo.Path, "acme/")+":"+use.Container)
	}
	if want := "[app:c arg: debug:e env: init:i probe: volume:]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
