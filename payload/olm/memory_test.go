package olm_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/olm"
)

// largeLayer returns a catalog of 500 MB in one file: 100 packages of 20 bundles, with manifests inline.
func largeLayer(r *imagetest.Registry, separator string) []byte {
	manifest := "kind: ConfigMap\ndata:\n  text: |\n" + strings.Repeat("    a line of a long description\n", 5700)
	inline := `{"type": "olm.bundle.object", "value": {"data": "` + base64.StdEncoding.EncodeToString([]byte(manifest)) + `"}}`
	const marker = `"inline"`
	var objects []string
	for p := range 100 {
		name := fmt.Sprint("p", p)
		var entries []string
		for v := range 20 {
			entries = append(entries, fmt.Sprintf("1.%d.0>1.%d.0", v+1, v))
			objects = append(objects, bundle(r, name, fmt.Sprintf("1.%d.0", v+1), marker))
		}
		objects = append(objects, pkg(name, "s"), channel(name, "s", entries...))
	}
	write := func(w io.Writer) (size int64) {
		for _, object := range objects {
			size += int64(imagetest.Must(io.WriteString(w, separator+strings.NewReplacer(marker, inline, "\n\t\t", " ").Replace(object))))
		}
		return size
	}
	var out bytes.Buffer
	compressor := imagetest.Must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	archive := tar.NewWriter(compressor)
	imagetest.Must(0, archive.WriteHeader(&tar.Header{Name: "configs/index", Size: write(io.Discard)}))
	write(archive)
	imagetest.Must(0, archive.Close())
	imagetest.Must(0, compressor.Close())
	return out.Bytes()
}

// BenchmarkLargeCatalog takes every channel's head, and reports all that the Go runtime has mapped by then.
func BenchmarkLargeCatalog(b *testing.B) {
	for _, format := range [][2]string{{"JSON", "\n"}, {"YAML", "\n---\n"}} {
		b.Run(format[0], func(b *testing.B) {
			r := imagetest.New()
			sel := olm.Selection{Catalog: r.Tag(catalogName, r.Image("amd64", catalogConfig, largeLayer(r, format[1])))}
			runtime.GC()
			for b.Loop() {
				if got := imagetest.Must(olm.Read(b.Context(), r, sel, olm.Options{})); len(got.Images) != 201 {
					b.Fatalf("got %d images", len(got.Images))
				}
			}
			// This figure never falls, so it is the peak, the test's own registry included.
			mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
			metrics.Read(mapped)
			peak := float64(mapped[0].Value.Uint64()) / 1e6
			if b.ReportMetric(peak, "peak-MB"); peak >= 300 {
				b.Errorf("%.0f MB of memory", peak)
			}
		})
	}
}
