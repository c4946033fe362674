package helm_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

func TestPackagingIgnoresTimesModesAndIgnoredFiles(t *testing.T) {
	const files = "-- .helmignore --\n*.bak\nscratch/\n-- values.yaml --\na: 1\n"
	first, second := writeChart(t, files), writeChart(t, files+"-- old.bak --\nx\n-- scratch/notes --\nx\n")
	values := filepath.Join(second, "values.yaml")
	if err := errors.Join(os.Chtimes(values, time.Unix(1e9, 0), time.Unix(1e9, 0)), os.Chmod(values, 0o600)); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(load(t, first).Archive, load(t, second).Archive) {
		t.Error("the archives differ")
	}
	if bytes.Equal(load(t, first).Archive, load(t, writeChart(t, files+"-- kept.txt --\nx\n")).Archive) {
		t.Error("a file that is not ignored was left out")
	}
}

func TestLoadNamesTheChart(t *testing.T) {
	c := load(t, writeChart(t, "-- Chart.yaml --\napiVersion: v2\nname: MyApp\nversion: 1.0.0+build.7\n"))
	if want := "relmirror.invalid/charts/myapp:1.0.0_build.7"; c.Name != "myapp" || c.Source.String() != want {
		t.Errorf("got %s as %s, want myapp as %s", c.Name, c.Source, want)
	}
}

func TestArchivesAreKnownByContentAndKeptAsTheyAre(t *testing.T) {
	dir := writeChart(t, "")
	packaged, archive := load(t, dir), filepath.Join(t.TempDir(), "download.bin")
	if err := os.WriteFile(archive, packaged.Archive, 0o644); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		dir: true, archive: true, filepath.Dir(archive): false, filepath.Join(dir, "Chart.yaml"): false, "absent": false,
	} {
		if got := helm.IsChart(path); got != want {
			t.Errorf("IsChart(%s) = %v", path, got)
		}
	}
	if !bytes.Equal(load(t, archive).Archive, packaged.Archive) {
		t.Error("the archive was changed")
	}
	_, err := helm.Load(t.Context(), archive, payload.Limits{FileSize: 10})
	wantProblem(t, err, payload.CodeLimit, "--max-file-size")
}

func TestLoadExplainsABrokenChart(t *testing.T) {
	for files, parts := range map[string][]string{
		"-- Chart.yaml --\n" + demoChart + "dependencies: [{name: redis, version: 1.0.0}]\n": {"redis", "helm dependency build"},
		"-- Chart.yaml --\nname: demo\n": {"version"},
		"-- values.yaml --\na: [\n":      {"values.yaml", "line"},
	} {
		_, err := helm.Load(t.Context(), writeChart(t, files), payload.Limits{})
		wantProblem(t, err, payload.CodeUnreadable, parts...)
	}
}

func TestArtifactHoldsTheArchiveUnderHelmsMediaTypes(t *testing.T) {
	c := load(t, writeChart(t, ""))
	artifact, err := helm.Artifact(c)
	if err != nil {
		t.Fatal(err)
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(artifact.Content[artifact.Root.Digest], &manifest); err != nil {
		t.Fatal(err)
	}
	if manifest.Config.MediaType != "application/vnd.cncf.helm.config.v1+json" || !bytes.Contains(artifact.Content[manifest.Config.Digest], []byte(`"1.2.3"`)) {
		t.Errorf("config: %+v", manifest.Config)
	}
	if layer := manifest.Layers[0]; layer.MediaType != "application/vnd.cncf.helm.chart.content.v1.tar+gzip" || !bytes.Equal(artifact.Content[layer.Digest], c.Archive) {
		t.Errorf("layer: %+v", layer)
	}
	if again, _ := helm.Artifact(c); again.Root.Digest != artifact.Root.Digest {
		t.Error("the digest varies")
	}
}
