package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

const imageSetHeader = "apiVersion: mirror.openshift.io/v2alpha1\nkind: ImageSetConfiguration\n"

func loadAsFile(t *testing.T, text string) (Settings, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "set.yaml")
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(file)
}

func TestImageSetConfiguration(t *testing.T) {
	s, err := loadAsFile(t, imageSetHeader+`mirror:
  platform:
    graph: false
    kubeVirtContainer: true
    architectures: [amd64, multi]
    channels:
    - {name: stable-4.18, type: ocp, minVersion: 4.18.1, maxVersion: 4.18.10, shortestPath: true}
  operators:
  - catalog: reg.test/index:v4.18
    targetCatalog: mine/index
    targetTag: small
    packages:
    - {name: db, defaultChannel: "4.10", channels: [{name: 4.10, minVersion: 1.0.0}]}
  additionalImages:
  - name: reg.test/ubi:9
  blockedImages:
  - name: alpine
  - name: ^reg\.test/.*-debug
  helm:
    repositories:
    - {name: r, url: "https://charts.test/", charts: [{name: web, version: 1.2.3}]}
`)
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range [][2]string{
		{fmt.Sprint(len(s.Releases), s.Releases[1].InChannel("g"), s.Releases[1].Origin), "2 {stable-4.18 multi 4.18.1 4.18.10 false true g} set.yaml:9"},
		{fmt.Sprint(s.Catalogs[0].Selection, s.Catalogs[0].Tag), "{reg.test/index:v4.18 [{db [{4.10 1.0.0 }]   4.10}] false false false}small"},
		{fmt.Sprint(s.Map, s.Images[0].Ref, s.Exclude), "[{reg.test/index mine/index}] reg.test/ubi:9 [*alpine* reg.test/*-debug*]"},
		{string(s.Charts[0].Chart), "https://charts.test/web:1.2.3"},
	} {
		if check[0] != check[1] {
			t.Errorf("got %s, want %s", check[0], check[1])
		}
	}
}

func TestImageSetChannelsMeanWhatTheyDoToOCMirror(t *testing.T) {
	s, err := loadAsFile(t, imageSetHeader+`mirror:
  platform:
    channels:
    - {name: stable-4.18, shortestPath: true}
    - {name: stable-4.20, maxVersion: 4.20.3, shortestPath: true}
    - {name: stable-4-scos, type: okd}
`)
	if err != nil || len(s.Releases) != 4 || len(s.Releases[3].Joins) != 2 {
		t.Fatalf("got %+v, %v", s.Releases, err)
	}
	for i, want := range []openshift.Channel{
		{Name: "stable-4.18"}, {Name: "stable-4.20", MaxVersion: "4.20.3", Full: true, ShortestPath: true}, {Name: "stable-4-scos", Graph: okdGraph},
	} {
		if got := s.Releases[i].InChannel(""); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestOpenShiftSettingsThatAreRefused(t *testing.T) {
	set := func(mirror string) string { return imageSetHeader + "mirror: {" + mirror + "}" }
	for _, tc := range [][2]string{
		{set("platform: {graph: true}"), `set.yaml:3: the field "graph" is not supported`},
		{set("platform: {kubeVirtContainer: false}"), "kubeVirtContainer"},
		{set("platform: {channels: [{name: a, type: rosa}]}"), "type: rosa"},
		{set("operators: [{catalog: 'oci:///srv/index', targetCatalog: 'Index:v1'}]"), "is not a lower-case path"},
		{"releases: [4.20.2]", "a release is named by its image"},
		{set("samples: [{name: a}]"), `"samples"`},
		{set("operators: [{catalog: a.test/b, targetCatalogSourceTemplate: f}]"), `"targetCatalogSourceTemplate"`},
		{set("operators: [{catalog: a.test/b, packages: [{name: c, bundles: [d]}]}]"), `unknown key "bundles"`},
		{set("additionalImages: [{name: a.test/b, targetTag: 'c:d'}]"), "not a valid tag"},
		{set("additionalImages: [{name: a.test/b, targetRepo: c}, {name: a.test/b, targetRepo: d}]"), "a second targetCatalog or targetRepo"},
		{set("blockedImages: [{name: 'a|b'}]"), "blockedImages"},
		{set("helm: {local: [{path: a, imagePaths: [b]}]}"), `"imagePaths"`},
		{strings.Replace(set(""), "v2alpha1", "v1alpha2", 1), "apiVersion mirror.openshift.io/v2alpha1"},
		{"releases: [{channel: a, nightly: b}]", "exactly one of"},
		{"releases: [{release: a.test/b, minVersion: 1.0.0}]", "with a channel only"},
		{"releases: [{channel: a, minVersion: 4.10}]", `"4.10" is not a whole version`},
		{"catalogs: [{catalog: a.test/b, name: My_Name}]", "lower-case"},
		{"catalogs: [{catalog: a.test/b, packages: [{name: c, minVersion: 2.0.0, maxVersion: 1.0.0}]}]", "is above the highest"},
	} {
		_, err := loadAsFile(t, tc[0])
		if problems := payload.AsProblems(err, payload.Note, ""); problems.Worst() != payload.BadInput || !strings.Contains(problems.Error(), tc[1]) {
			t.Errorf("%s\ngot %v, want %s", tc[0], err, tc[1])
		}
	}
}
