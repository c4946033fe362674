package olm_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/olm"
)

const catalogName = "reg.test/index:v4.20"

var catalogConfig = ocispec.ImageConfig{
	Labels:     map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"},
	Entrypoint: []string{"/bin/opm"}, Cmd: []string{"serve", "/configs", "--cache-dir=/tmp/cache"}, User: "1001",
}

func pkg(name, defaultChannel string) string {
	return fmt.Sprintf(`{"schema": "olm.package", "name": %q, "defaultChannel": %q, "description": "kept"}`, name, defaultChannel)
}

// channel takes entries as "VERSION[>REPLACED][~SKIPPED]...".
func channel(pkg, name string, entries ...string) string {
	var list []string
	for _, e := range entries {
		parts := strings.Split(e, "~")
		version, replaced, replaces := strings.Cut(parts[0], ">")
		text := fmt.Sprintf(`{"name": "%s.v%s", "skipRange": "<0.1.0"`, pkg, version)
		if replaces {
			text += fmt.Sprintf(`, "replaces": "%s.v%s"`, pkg, replaced)
		}
		if len(parts) > 1 {
			text += fmt.Sprintf(`, "skips": ["%s.v%s"]`, pkg, strings.Join(parts[1:], `", "`+pkg+".v"))
		}
		list = append(list, text+"}")
	}
	return fmt.Sprintf(`{"schema": "olm.channel", "package": %q, "name": %q, "entries": [%s]}`, pkg, name, strings.Join(list, ","))
}

// bundle also stores the bundle's image.
func bundle(r *imagetest.Registry, pkg, version string, properties ...string) string {
	r.Add("reg.test/"+pkg+"-bundle:"+version, imagetest.Files{"manifests/csv.yaml": csv("reg.test/" + pkg + ":" + version)})
	properties = append(properties, fmt.Sprintf(`{"type": "olm.package", "value": {"packageName": %q, "version": %q}}`, pkg, version))
	return fmt.Sprintf(`{"schema": "olm.bundle", "package": %q, "name": "%[1]s.v%s", "image": "reg.test/%[1]s-bundle:%[2]s",
		"relatedImages": [{"name": "", "image": "reg.test/%[1]s:%[2]s"}], "properties": [%s]}`, pkg, version, strings.Join(properties, ","))
}

func csv(image string) string {
	return `apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
spec:
  install:
    spec:
      deployments:
      - spec:
          template:
            spec:
              containers:
              - image: ` + image + "\n"
}

func bundles(r *imagetest.Registry, pkg string, versions ...string) (text string) {
	for _, version := range versions {
		text += bundle(r, pkg, version)
	}
	return text
}

func addCatalog(r *imagetest.Registry, files ...imagetest.Files) payload.Ref {
	var blobs [][]byte
	for _, layer := range files {
		blobs = append(blobs, layer.Layer())
	}
	return r.Tag(catalogName, r.Image("amd64", catalogConfig, blobs...))
}

// chosen returns the bundles of a result, as "package:version".
func chosen(result *olm.Result) string {
	var names []string
	for _, img := range result.Images {
		if name, ok := strings.CutSuffix(img.Source.Repo.Path, "-bundle"); ok {
			names = append(names, name+":"+img.Source.Tag)
		}
	}
	return strings.Join(names, " ")
}

// publish stores the filtered catalog, as a mirror would.
func publish(r *imagetest.Registry, result *olm.Result) payload.Ref {
	maps.Copy(r.Content, result.Artifact.Content)
	for d, file := range result.Artifact.Large {
		r.Content[d] = imagetest.Must(io.ReadAll(io.NewSectionReader(file, 0, 1<<30)))
	}
	imagetest.Must(0, result.Close())
	return r.Tag("reg.test/filtered:v1", result.Artifact.Root)
}

type filteredObject struct {
	Schema, Name, DefaultChannel, Description string
	Entries                                   []json.RawMessage
}

// objectsOf returns what a container of the image finds in /configs, by "schema name".
func objectsOf(t *testing.T, img layers.Image) map[string]filteredObject {
	t.Helper()
	objects := map[string]filteredObject{}
	err := img.Walk(t.Context(), func(f layers.File) error {
		if !f.Regular() || !strings.HasPrefix(f.Path, "configs/") {
			return nil
		}
		var o filteredObject
		data, err := io.ReadAll(f)
		err = errors.Join(err, json.Unmarshal(data, &o))
		objects[o.Schema+" "+o.Name] = o
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func hasProblem(problems payload.Problems, severity payload.Severity, text string) bool {
	return slices.ContainsFunc(problems, func(p payload.Problem) bool {
		return p.Severity == severity && strings.Contains(p.Error()+" ("+p.Hint+")", text)
	})
}
