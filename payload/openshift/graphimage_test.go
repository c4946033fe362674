package openshift_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

// graphData packs "NAME=CONTENT" entries in order, with a time and an owner that depend on seed.
func graphData(seed int, entries ...string) []byte {
	var zipped bytes.Buffer
	compressor := gzip.NewWriter(&zipped)
	archive := tar.NewWriter(compressor)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		imagetest.Must(0, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600, Uid: seed, ModTime: time.Unix(int64(seed), 0)}))
		imagetest.Must(archive.Write([]byte(content)))
	}
	imagetest.Must(0, archive.Close())
	imagetest.Must(0, compressor.Close())
	return zipped.Bytes()
}

func TestGraphImage(t *testing.T) {
	registry := imagetest.New()
	base := registry.Add("reg.test/ubi:9", imagetest.Files{"bin/bash": "shell"})
	build := func(data []byte) (*payload.Artifact, error) {
		return openshift.GraphImage(t.Context(), registry, imagetest.Ref("local.test/graph:latest"), base, data)
	}
	image := imagetest.Must(build(graphData(1, "version=1.1.0", "channels/stable-4.20.yaml=a")))
	if same := imagetest.Must(build(graphData(2, "./channels/stable-4.20.yaml=a", "./version=1.1.0"))); same.Root.Digest != image.Root.Digest {
		t.Error("the same files, packed at another time, give another digest")
	}
	if other := imagetest.Must(build(graphData(1, "version=1.1.0", "channels/stable-4.20.yaml=b"))); other.Root.Digest == image.Root.Digest {
		t.Error("other data gives the same digest")
	}

	var manifest ocispec.Manifest
	var config ocispec.Image
	imagetest.Must(0, json.Unmarshal(image.Content[image.Root.Digest], &manifest))
	imagetest.Must(0, json.Unmarshal(image.Content[manifest.Config.Digest], &config))
	if want := []string{"/bin/bash", "-c", "exec cp -rp /var/lib/cincinnati-graph-data/* /var/lib/cincinnati/graph-data"}; !slices.Equal(config.Config.Cmd, want) {
		t.Errorf("the command is %q", config.Config.Cmd)
	}
	top := manifest.Layers[1]
	archive := tar.NewReader(imagetest.Must(gzip.NewReader(io.NewSectionReader(image.Large[top.Digest], 0, top.Size))))
	var listed []string
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		listed = append(listed, header.FileInfo().Mode().String()+" "+strings.TrimPrefix(header.Name, "var/lib/cincinnati-graph-data"))
	}
	// The service runs under an arbitrary user, who must be able to read it all.
	if want := []string{"drwxr-xr-x /", "drwxr-xr-x /channels/", "-rw-r--r-- /channels/stable-4.20.yaml", "-rw-r--r-- /version"}; !slices.Equal(listed, want) {
		t.Errorf("the layer has %q", listed)
	}

	whole := graphData(1, "channels/a.yaml=a")
	for want, data := range map[string][]byte{
		"not a gzipped tar archive": []byte("<html>Sign in to the proxy</html>"),
		"no channels folder":        graphData(1, "graph-data-master/channels/a.yaml=a"),
		"unexpected EOF":            whole[:len(whole)-4],
	} {
		if _, err := build(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
