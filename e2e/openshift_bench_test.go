//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	largePackages = 50
	largeVersions = 5
)

// largeManifests returns the 2 MB of inline definitions that each bundle of the large catalog has.
func largeManifests() string {
	var fields []string
	for n := range 3050 {
		fields = append(fields, fmt.Sprintf(`"field%d":{"type":"string","description":"Sets what the operator does with part %[1]d of its operand."}`, n))
	}
	definition := `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","spec":{"versions":[{"schema":{"openAPIV3Schema":{"properties":{` +
		strings.Join(fields, ",") + "}}}}]}}"
	return strings.Repeat(`, {"type": "olm.bundle.object", "value": {"data": "`+base64.StdEncoding.EncodeToString([]byte(definition))+`"}}`, 5)
}

// largeCatalog returns a layer that has 500 MB of catalog in one file.
func largeCatalog(b *testing.B, upstream *lab.Registry, separator string) lab.Blob {
	manifests := largeManifests()
	var parts []string
	for p := range largePackages {
		var entries []string
		for v := 1; v <= largeVersions; v++ {
			image := upstream.PutUntagged(fmt.Sprintf("registry.test/ops/p%d-bundle", p), lab.Sample(fmt.Sprint(p, v)))
			entries = append(entries, fmt.Sprintf(`{"name": "p%d.v%d", "replaces": "p%[1]d.v%[3]d"}`, p, v, v-1))
			parts = append(parts, separator, fmt.Sprintf(`{"schema": "olm.bundle", "package": "p%d", "name": "p%[1]d.v%d", "image": %q, `+
				`"properties": [{"type": "olm.package", "value": {"packageName": "p%[1]d", "version": "%[2]d.0.0"}}`, p, v, image), manifests, "]}")
		}
		parts = append(parts, separator, fmt.Sprintf(`{"schema": "olm.package", "name": "p%d", "defaultChannel": "s"}`, p),
			separator, fmt.Sprintf(`{"schema": "olm.channel", "package": "p%d", "name": "s", "entries": [%s]}`, p, strings.Join(entries, ",")))
	}
	header := &tar.Header{Name: "configs/index", Mode: 0o644}
	var content []io.Reader
	for _, part := range parts {
		header.Size, content = header.Size+int64(len(part)), append(content, strings.NewReader(part))
	}
	var layer bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&layer, gzip.BestSpeed) // The level is valid.
	archive := tar.NewWriter(compressor)
	started := archive.WriteHeader(header)
	size, err := io.Copy(archive, io.MultiReader(content...))
	if err := errors.Join(started, err, archive.Close(), compressor.Close()); err != nil || size < 500e6 {
		b.Fatalf("a catalog of %d bytes: %v", size, err)
	}
	return lab.NewBlob(ocispec.MediaTypeImageLayerGzip, layer.Bytes())
}

// BenchmarkLargeCatalog has the binary sync a catalog of 500 MB: its heads, and all of it through the filter.
func BenchmarkLargeCatalog(b *testing.B) {
	everything := []string{"--bundles", "all"}
	for p := range largePackages {
		everything = append(everything, "--package", fmt.Sprint("p", p))
	}
	for _, tc := range []struct {
		name, separator string
		flags           []string
	}{{"json/heads", "\n", nil}, {"yaml/heads", "\n---\n", nil}, {"json/all", "\n", everything}} {
		b.Run(tc.name, func(b *testing.B) {
			l := lab.New(b)
			l.Upstream.Put(operatorIndex, lab.NewImage(lab.Image{
				Layers: []lab.Blob{largeCatalog(b, l.Upstream, tc.separator)},
				Labels: map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"},
			}))
			for b.Loop() {
				mirror := l.Mirror(b, lab.MirrorOptions{})
				peak := peakMemory(b, cli.New(b, l), append([]string{"sync", "--catalog", operatorIndex, "--to", mirror.Host}, tc.flags...))
				b.ReportMetric(peak, "peak-MB")
				if err := mirror.AllWhole(mirror.Host + "/ops/index:v4.20"); err != nil || peak == 0 || peak >= 300 {
					b.Errorf("%.0f MB of memory: %v", peak, err)
				}
			}
		})
	}
}

// peakMemory runs relmirror, and returns its peak in MB. It asks /proc, since a child's rusage includes its parent's peak.
func peakMemory(b *testing.B, u *cli.User, args []string) float64 {
	binary, err := cli.Binary()
	if err != nil {
		b.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.Context(), binary, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = u.Dir, u.Env, &stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	var kilobytes float64
	for running := true; running; time.Sleep(20 * time.Millisecond) {
		// A process that has ended keeps its status until it is waited for, but not this line.
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		var figure string
		if _, figure, running = strings.Cut(string(status), "VmHWM:"); running {
			_, _ = fmt.Sscan(figure, &kilobytes)
		}
	}
	if err := cmd.Wait(); err != nil {
		b.Fatalf("%v\n%s", err, &stderr)
	}
	return kilobytes * 1024 / 1e6
}
