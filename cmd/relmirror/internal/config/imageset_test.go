package config

import (
	"cmp"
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
		{fmt.Sprint(s.Map, s.Images[0].Ref, s.Exclude), "[{reg.test/index mine/index}] reg.test/ubi:9 [regexp=alpine regexp=^reg\\.test/.*-debug]"},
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
		{set("platform: {channels: [{name: a, type: rosa}]}"), "type: rosa"},
		{set("operators: [{catalog: 'oci:///srv/index', targetCatalog: 'Index:v1'}]"), "is not a lower-case path"},
		{set("blockedImages: [{name: 'a('}]"), "not a regular expression"},
		{set("helm: {local: [{path: a, imagePaths: ['{.a[?(@.b==1)].c}']}]}"), "under imagePaths"},
		{set("operators: [{catalog: a.test/b, packages: [{name: c, minBundle: first}]}]"), "give its version as minVersion"},
		{imageSetHeader + "archiveSize: -1", "expected a whole number"},
		{strings.Replace(set(""), "v2alpha1", "v1alpha1", 1), "needs the apiVersion"},
		{strings.Replace(set(""), "kind: ", "kind: Delete", 1), "does not support a DeleteImageSetConfiguration"},
		{"releases: [4.20.2]", "an OpenShift release is named by its image"},
		{set("operators: [{catalog: a.test/b, packages: [{name: c, bundles: [d]}]}]"), `unknown key "bundles"`},
		{set("additionalImages: [{name: a.test/b, targetTag: 'c:d'}]"), "not a valid tag"},
		{set("additionalImages: [{name: a.test/b, targetRepo: c}, {name: a.test/b, targetRepo: d}]"), "a second targetCatalog or targetRepo"},
		{"releases: [{channel: a, nightly: b}]", "exactly one of"},
		{"releases: [{release: a.test/b, minVersion: 1.0.0}]", "with a channel only"},
		{"releases: [{channel: a, minVersion: 4.10}]", `"4.10" is not a full version`},
		{"catalogs: [{catalog: a.test/b, name: My_Name}]", "lower-case"},
		{"catalogs: [{catalog: a.test/b, packages: [{name: c, minVersion: 2.0.0, maxVersion: 1.0.0}]}]", "is above the highest"},
	} {
		_, err := loadAsFile(t, tc[0])
		if problems := payload.AsProblems(err, payload.Note, ""); problems.Worst() != payload.BadInput || !strings.Contains(problems.Error(), tc[1]) {
			t.Errorf("%s\ngot %v, want %s", tc[0], err, tc[1])
		}
	}
}

func TestImageSetOfOCMirrorV1(t *testing.T) {
	s, err := loadAsFile(t, `apiVersion: mirror.openshift.io/v1alpha2
kind: ImageSetConfiguration
archiveSize: 4
storageConfig:
  registry: {imageURL: mirror.test/metadata, skipTLS: true}
mirror:
  platform:
    graph: true
    kubeVirtContainer: false
    platforms: [{os: linux, architecture: arm64}]
    channels: [{name: stable-4.14}]
  operators:
  - catalog: reg.test/redhat/index:v4.14
    targetName: my.index
    packages: [{name: db, channels: [{name: stable, minBundle: db-operator.v1.2.3-1}]}]
  - catalog: reg.test/redhat/other:v4.14
  - catalog: reg.test/redhat/other:v4.15
  additionalimages:
  - name: docker://reg.test/ubi:9
  blockedImages:
  - name: (aws|gcp)-
  helm:
    repositories: [{name: all, url: "https://charts.test"}]
    local: [{name: web, path: /web.tgz, imagePaths: ["{.spec.agents[*].ref}", "{..tool}"]}]
`)
	if err != nil {
		t.Fatal(err)
	}
	blocked := func(name string) bool {
		ref, _ := payload.ParseRef(name)
		return s.Exclude[0].Match(ref)
	}
	for _, check := range [][2]string{
		{fmt.Sprint(s.VolumeSize, s.Graph, s.NoBootImages, s.Releases[0].Architecture), "4294967296 true truemulti"},
		{fmt.Sprint(len(s.Notes), s.Notes[0].Origins[0].Line, strings.HasPrefix(s.Notes[0].Message, "storageConfig is not needed")), "1 4 true"},
		{fmt.Sprint(s.Map, s.Catalogs[0].Packages[0].Channels[0].MinVersion), "[{reg.test/redhat/index redhat/my.index}]1.2.3-1"},
		{s.Catalogs[0].Name + " " + s.Catalogs[1].Name + " " + s.Catalogs[2].Name, "cs-my-index cs-other cs-other-1"},
		{fmt.Sprint(s.Images[0].Ref, blocked("reg.test/gcp-driver:1"), blocked("reg.test/gcp:1")), "reg.test/ubi:9 true false"},
		{string(s.Charts[0].Chart) + " " + s.Rules[0].Path + " " + s.Rules[1].Path, "https://charts.test/* spec.agents[*].ref **.tool"},
	} {
		if check[0] != check[1] {
			t.Errorf("got %s, want %s", check[0], check[1])
		}
	}
}

func TestFilesMerge(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"a.yaml":      "to: a.test\nname: shop\nallowFallback: true\nvars: {A: a, B: a}\nimages: a.test/a:1\nmap: [{source: reg.test/ubi, target: first}]\nhelm: {namespace: shop}",
		"set.yaml":    imageSetHeader + "mirror: {additionalImages: [{name: reg.test/ubi:9, targetRepo: second}]}",
		"site/b.yaml": "to: b.test\nallowFallback: false\nvars: {B: b}\nsources: deploy\nwaive: {code: foreign}\nhelm: {set: a=b}",
		"bad.yaml":    "too: x",
		"empty.yaml":  "",
	} {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Load("a.yaml", "set.yaml", "site/b.yaml", "./set.yaml")
	got := fmt.Sprintln(s.To, s.Name, s.AllowFallback, s.Vars, len(s.Images), s.Map, s.Sources, len(s.Waive), s.Helm.Namespace, s.Helm.Set, err)
	if want := "b.test shop false map[A:a B:b] 2 [{reg.test/ubi second} {reg.test/ubi first}] [site/deploy] 1 shop [a=b] <nil>\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if s, _ := Load("empty.yaml", "a.yaml"); s.Notes.Worst() != payload.Warning {
		t.Errorf("an empty file got %v", s.Notes)
	}
	if _, err := Load("bad.yaml", "a.yaml", "gone.yaml"); err == nil || !strings.Contains(err.Error(), "bad.yaml:1") || !strings.Contains(err.Error(), "gone.yaml") {
		t.Errorf("got %v, want the mistakes of every file", err)
	}
}
