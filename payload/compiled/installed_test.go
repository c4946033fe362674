package compiled_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/compiled"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
)

// BenchmarkInstalledPrograms searches large real binaries against an upstream that has no tags, so that
// every candidate is logged as a doubt. Real tag lists can only confirm some of these, never add to them.
func BenchmarkInstalledPrograms(b *testing.B) {
	for _, program := range []string{"oc", "kubelet", "kubeadm"} {
		b.Run(program, func(b *testing.B) {
			path, err := exec.LookPath(program)
			if err != nil {
				b.Skip(err)
			}
			binary := imagetest.Must(os.ReadFile(path))
			r := imagetest.New()
			images := []payload.Image{{Source: r.Add("own.test/tool:v1", imagetest.Files{program: string(binary)})}}
			b.SetBytes(int64(len(binary)))
			var got *compiled.Result
			for b.Loop() {
				got = imagetest.Must(compiled.Find(b.Context(), r, images, compiled.Options{}))
			}
			candidates := imagetest.Names(got.Images)
			for _, p := range got.Problems {
				candidates = append(candidates, p.Image)
			}
			b.ReportMetric(float64(len(candidates)), "candidates")
			b.Logf("%d bytes: %q", len(binary), candidates)
		})
	}
}
