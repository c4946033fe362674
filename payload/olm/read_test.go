package olm_test

import (
	"encoding/base64"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/olm"
)

func TestCatalogFilesAreReadAsOpmWould(t *testing.T) {
	r := imagetest.New()
	lower := imagetest.Files{
		"configs/old/c.json": pkg("old", "s"), "configs/a/README.md": "# prose", "configs/a/objects/x.yaml": "kind: Pod",
		"configs/a/keep.md": channel("a", "s", "1.0.0"), "configs/a/data": bundle(r, "a", "1.0.0"),
	}
	upper := imagetest.Files{
		"configs/.wh.old": "", "configs/.indexignore": "# notes\n*.md\n**/objects/\n/a/data\n", "configs/a/.indexignore": "!keep.md",
		"configs/a/link.json": "-> data",
		"configs/a/z.yaml":    "---\n---\nschema: olm.package\nname: a\ndefaultChannel: s\ndescription: 2020-01-02\n---\n{schema: notes, package: a, 1: one}\n",
	}
	temp := t.TempDir()
	got, err := olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, lower, upper)}, olm.Options{TempDir: temp})
	if err != nil || chosen(got) != "a:1.0.0" {
		t.Fatal(got, err)
	}
	filtered := publish(r, got)
	if reads, left := r.Reads(lower.Layer()), imagetest.Must(os.ReadDir(temp)); reads != 1 || len(left) > 0 {
		t.Errorf("a layer was read %d times, and %v was left behind", reads, left)
	}
	objects := objectsOf(t, imagetest.Must(layers.Open(t.Context(), r, filtered)).Images[0])
	if len(objects) != 4 || objects["olm.package a"].Description != "2020-01-02" {
		t.Errorf("got %+v", objects)
	}
}

func TestOfEqualKeysTheLastWins(t *testing.T) {
	r := imagetest.New()
	// Merged with the entry that it overrides, the second entry would replace a.v2.0.0, and so make a cycle.
	entries := `"entries": [{"name": "x"}, {"name": "x", "replaces": "a.v2.0.0"}], "entries": [{"name": "a.v2.0.0", "replaces": "a.v1.0.0"}, {"name": "a.v1.0.0"}]`
	related := strings.Replace(bundle(r, "a", "2.0.0"), `"relatedImages": [`, `"relatedImages": [{"image": "reg.test/old:1", "image": null}, `, 1)
	objects := []string{
		`{"schema": "olm.package", "name": "a", "defaultChannel": "gone", "defaultChannel": "s"}`,
		`{"schema": "olm.channel", "package": "a", "name": "s", ` + entries + `}`, bundle(r, "a", "1.0.0"), related,
	}
	r.Add("reg.test/a-bundle:2.0.0", imagetest.Files{"manifests/csv.yaml": csv("reg.test/old:2") + "                image: reg.test/a:2.0.0\n"})
	for name, text := range map[string]string{
		"c.json":     strings.Join(objects, "\n"),
		"c.yaml":     "---\n" + strings.ReplaceAll(strings.Join(objects, "\n---\n"), "\t", " "),
		"mixed.yaml": strings.ReplaceAll(strings.Join(objects, "\n---\n"), "\t", " "),
	} {
		got, err := olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/" + name: text})}, olm.Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := []string{"reg.test/a-bundle:2.0.0", "reg.test/a:2.0.0", catalogName}
		if names := slices.Sorted(slices.Values(imagetest.Names(got.Images))); !slices.Equal(names, want) || len(got.Problems) > 0 {
			t.Errorf("%s: got %v, with the problems %v", name, names, got.Problems)
		}
		if filtered := objectsOf(t, imagetest.Must(layers.Open(t.Context(), r, publish(r, got))).Images[0]); filtered["olm.package a"].DefaultChannel != "s" {
			t.Errorf("%s: the filtered catalog has %+v", name, filtered)
		}
	}
}

func TestFilteredCatalogStartsOnEveryPlatform(t *testing.T) {
	r := imagetest.New()
	layer := imagetest.Files{"configs/all.json": pkg("a", "old") + bundles(r, "a", "1.0.0", "2.0.0") +
		channel("a", "old", "1.0.0") + channel("a", "new", "1.0.0", "2.0.0>1.0.0") + pkg("b", "s") +
		`{"schema": "olm.deprecations", "package": "a", "entries": [{"reference": {"schema": "olm.package"}}, {"reference": {"schema": "olm.channel", "name": "old"}},
			{"reference": {"schema": "olm.bundle", "name": "a.v1.0.0"}}, {"reference": {"schema": "olm.bundle", "name": "a.v2.0.0"}}]}
		{"schema": "vendor", "name": "global", "image": 7} {"schema": "vendor", "name": "of-b", "package": "b"}`}.Layer()
	commands := map[string][]string{
		"amd64":   catalogConfig.Cmd,
		"arm64":   {"serve", "--cache-dir", "/tmp/cache", "/configs", "--cache-enforce-integrity=true"},
		"ppc64le": {"serve /configs --cache-dir /tmp/cache"},
	}
	var images []ocispec.Descriptor
	for _, arch := range slices.Sorted(maps.Keys(commands)) {
		config := catalogConfig
		config.Cmd = commands[arch]
		images = append(images, r.Image(arch, config, layer))
	}
	upstream := r.Index(images...)
	sel := olm.Selection{Catalog: r.Tag(catalogName, upstream), Packages: []olm.Package{{Name: "a", Channels: []olm.Channel{{Name: "new"}}}}}
	got := imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{}))
	if again := imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{Jobs: 1})); again.Artifact.Root.Digest != got.Artifact.Root.Digest {
		t.Error("the same input gave another digest")
	}
	if rebuilt := imagetest.Must(olm.Rebuild(t.Context(), r, got.Catalog, upstream.Digest, olm.Options{})); rebuilt.Artifact.Root.Digest != got.Artifact.Root.Digest {
		t.Errorf("%+v gave another digest", got.Catalog)
	}
	root := imagetest.Must(layers.Open(t.Context(), r, publish(r, got)))
	if len(root.Images) != len(commands) || got.Artifact.UpstreamDigest != upstream.Digest || got.Catalog.Name != "index-v4-20" {
		t.Fatalf("got %d platforms of %+v", len(root.Images), got.Catalog)
	}
	for _, img := range root.Images {
		config := imagetest.Must(img.Config(t.Context()))
		if strings.Join(config.Config.Cmd, " ") != "serve /configs" || config.Config.User != "1001" ||
			len(config.RootFS.DiffIDs) != len(img.Manifest.Layers) || img.Descriptor.Platform.Architecture != config.Architecture {
			t.Errorf("got the configuration %s", config.Raw)
		}
		objects := objectsOf(t, img)
		want := []string{"olm.bundle a.v2.0.0", "olm.channel new", "olm.deprecations ", "olm.package a", "vendor global"}
		if names := slices.Sorted(maps.Keys(objects)); !slices.Equal(names, want) {
			t.Fatalf("got %q, want %q", names, want)
		}
		if objects["olm.package a"].DefaultChannel != "new" || len(objects["olm.deprecations "].Entries) != 2 ||
			!strings.Contains(string(objects["olm.channel new"].Entries[0]), "skipRange") {
			t.Errorf("got %s", objects)
		}
	}
}

func TestImagesThatRelatedImagesOmits(t *testing.T) {
	r := imagetest.New()
	operand := func(name string) string {
		return csv("reg.test/"+name+":1.0.0") + "                env:\n                - {name: RELATED_IMAGE_JOB, value: 'reg.test/" + name + "-job:v1'}\n"
	}
	inline := `{"type": "olm.bundle.object", "value": {"data": "` + base64.StdEncoding.EncodeToString([]byte(operand("old"))) + `"}}`
	text := bundle(r, "new", "1.0.0") + bundle(r, "old", "1.0.0", inline) + bundle(imagetest.New(), "lost", "1.0.0") +
		strings.Replace(bundle(r, "typo", "1.0.0"), "reg.test/typo:", "reg.test/Typo:", 1)
	for _, name := range []string{"new", "old", "lost", "typo"} {
		text += pkg(name, "s") + channel(name, "s", "1.0.0")
	}
	r.Add("reg.test/new-bundle:1.0.0", imagetest.Files{"manifests/csv.yaml": operand("new"), "tests/scorecard.yaml": "image: reg.test/scorecard:v1"})
	got := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text})}, olm.Options{}))
	names := imagetest.Names(got.Images)
	if !slices.Contains(names, "reg.test/new-job:v1") || !slices.Contains(names, "reg.test/old-job:v1") || slices.Contains(names, "reg.test/scorecard:v1") {
		t.Errorf("got %v", names)
	}
	for want, severity := range map[string]payload.Severity{
		"reg.test/new-bundle:1.0.0!/manifests/csv.yaml:13: reg.test/new-job:v1: bundle new.v1.0.0 names it and its relatedImages do not": payload.Warning,
		"!/configs/c.json: reg.test/old-job:v1: bundle old.v1.0.0 names it":                                                              payload.Warning,
		"reg.test/lost-bundle:1.0.0: not found":                                                                                          payload.Failure,
		"bundle typo.v1.0.0 cannot pull it":                                                                                              payload.Finding,
	} {
		if !hasProblem(got.Problems, severity, want) {
			t.Errorf("%v\nlacks the %s %q", got.Problems, severity, want)
		}
	}
}

func TestManifestsInFilesBesideABundleAreKept(t *testing.T) {
	r := imagetest.New()
	manifest := csv("reg.test/undeclared:v1")
	files := imagetest.Files{
		"configs/a/.indexignore": "objects",
		"configs/a/catalog.json": pkg("a", "s") + channel("a", "s", "1.0.0") +
			bundle(r, "a", "1.0.0", `{"type": "olm.bundle.object", "value": {"ref": "objects/csv.yaml"}}`),
	}
	_, err := olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, files)}, olm.Options{})
	if !hasProblem(payload.AsProblems(err, payload.Note, ""), payload.BadInput, "bundle a.v1.0.0: the catalog has no file configs/a/objects/csv.yaml") {
		t.Errorf("without the file, got %v", err)
	}

	files["configs/a/objects/csv.yaml"] = manifest
	got := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, files)}, olm.Options{}))
	again := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: publish(r, got), Full: true}, olm.Options{}))
	for _, result := range []*olm.Result{got, again} {
		if names := imagetest.Names(result.Images); !slices.Contains(names, "reg.test/undeclared:v1") {
			t.Errorf("%s has %v", result.Catalog.Source, names)
		}
	}
}

func TestABundlesAnnotationsAreGuesses(t *testing.T) {
	r := imagetest.New()
	text := pkg("a", "s") + channel("a", "s", "1.0.0") + bundle(r, "a", "1.0.0")
	r.Add("reg.test/a-bundle:1.0.0", imagetest.Files{
		"manifests/csv.yaml": csv("reg.test/runs:v1") + "metadata:\n  annotations:\n    containerImage: reg.test/shown:v1\n",
	})
	got := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text})}, olm.Options{}))
	if guesses := imagetest.Names(slices.DeleteFunc(got.Images, func(img payload.Image) bool { return !img.Guess() })); !slices.Equal(guesses, []string{"reg.test/shown:v1"}) {
		t.Errorf("the guesses are %v", guesses)
	}
}

func TestSamplesCanBeLeftOut(t *testing.T) {
	r := imagetest.New()
	text := pkg("a", "s") + channel("a", "s", "1.0.0") + bundle(r, "a", "1.0.0")
	r.Add("reg.test/a-bundle:1.0.0", imagetest.Files{"manifests/csv.yaml": csv("reg.test/runs:v1") + `metadata:
  annotations:
    alm-examples: '[{"kind": "Job", "spec": {"containers": [{"name": "x", "image": "reg.test/sample:v1"}], "image": "reg.test/runs:v1"}}]'
`})
	for _, skip := range []bool{false, true} {
		sel := olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text}), SkipSamples: skip}
		got := imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{}))
		if names := imagetest.Names(got.Images); slices.Contains(names, "reg.test/sample:v1") == skip || !slices.Contains(names, "reg.test/runs:v1") {
			t.Errorf("skipping samples: %t; the images are %v", skip, names)
		}
	}
}

func TestARelatedImageMayHaveAScheme(t *testing.T) {
	r := imagetest.New()
	related := `"relatedImages": [{"image": "oci://reg.test/model:1"}, {"image": "docker://reg.test/tool:1"}, `
	text := pkg("a", "s") + channel("a", "s", "1.0.0") + strings.Replace(bundle(r, "a", "1.0.0"), `"relatedImages": [`, related, 1)
	got := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text})}, olm.Options{}))
	if names := imagetest.Names(got.Images); len(got.Problems) > 0 || !slices.Contains(names, "reg.test/model:1") || !slices.Contains(names, "reg.test/tool:1") {
		t.Errorf("the images are %v: %v", names, got.Problems)
	}
}
