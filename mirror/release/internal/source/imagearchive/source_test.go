package imagearchive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// tarOf takes names and contents in turn. Content that starts with "->" makes a symbolic link.
func tarOf(t *testing.T, members ...string) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for i := 0; i < len(members); i += 2 {
		header, content := &tar.Header{Name: members[i], Size: int64(len(members[i+1]))}, members[i+1]
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			header, content = &tar.Header{Name: members[i], Typeflag: tar.TypeSymlink, Linkname: target}, ""
		}
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, content)
	}
	w.Close()
	return buf.Bytes()
}

// read returns nil if the data is not taken for an archive of images.
func read(t *testing.T, data []byte) *source.Yield {
	t.Helper()
	name := filepath.Join(t.TempDir(), "Site Images.tar")
	if err := os.WriteFile(name, data, 0o644); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(name)
	s := Kind.Open(name, info)
	if s == nil {
		return nil
	}
	y, err := s.Read(t.Context(), source.Env{CloseLater: func(c io.Closer) { t.Cleanup(func() { c.Close() }) }})
	y.Report(payload.AsProblems(err, payload.BadInput, payload.CodeUnreadable)...)
	return &y
}

var (
	layer         = strings.Repeat("layer", 1000)
	first, second = strings.Repeat("a", 64), strings.Repeat("b", 64)
)

// dockerSave is the format before Docker 25, with the manifest last and a link for a shared layer.
func dockerSave(t *testing.T, layerPath string) []byte {
	config := fmt.Sprintf(`{"rootfs": {"diff_ids": [%q]}}`, digest.FromString(layer))
	return tarOf(t, first+"/layer.tar", layer, second+"/layer.tar", "->../"+first+"/layer.tar", first+".json", config,
		"manifest.json", fmt.Sprintf(`[{"Config": "%s.json", "RepoTags": ["nginx:1", "shop/web:2"], "Layers": [%q]}]`, first, layerPath))
}

func TestDockerSaveWithALinkedLayer(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	plain := dockerSave(t, second+"/layer.tar")
	for _, data := range [][]byte{plain, encoder.EncodeAll(plain, nil)} {
		y := read(t, data)
		if len(y.Problems) > 0 || len(y.Images) != 2 || y.Images[0].Source.String() != "docker.io/library/nginx:1" || y.Images[1].Source.String() != "docker.io/shop/web:2" {
			t.Fatalf("images %v, problems %v", y.Images, y.Problems)
		}
		got, _ := io.ReadAll(io.NewSectionReader(y.Artifacts[1].Large[digest.FromString(layer)], 0, 1<<20))
		if string(got) != layer {
			t.Errorf("the layer has %d bytes, want %d", len(got), len(layer))
		}
	}
}

func TestBrokenArchivesAreBadInput(t *testing.T) {
	whole := dockerSave(t, first+"/layer.tar")
	index := func(d digest.Digest) string {
		return fmt.Sprintf(`{"manifests": [{"digest": %q, "annotations": {%q: "nginx:1"}}]}`, d, fullNameKey)
	}
	d := digest.FromString("manifest")
	for want, data := range map[string][]byte{
		"cut short":               whole[:2000],
		"neither index.json":      whole[:512+5120],
		"lacks ../../etc/passwd":  dockerSave(t, "../../etc/passwd"),
		"index.json is not valid": tarOf(t, "oci-layout", "{}", "index.json", "{"),
		"lacks " + d.String():     tarOf(t, "oci-layout", "{}", "index.json", index(d)),
		"lacks sha256:../x":       tarOf(t, "oci-layout", "{}", "index.json", index("sha256:../x"), "blobs/x", "{}"),
		"does not match":          tarOf(t, "oci-layout", "{}", "index.json", index(d), "blobs/sha256/"+d.Encoded(), "{}"),
	} {
		if y := read(t, data); y.Problems.Worst() != payload.BadInput || !strings.Contains(y.Problems.Error(), want) || len(y.Images) > 0 {
			t.Errorf("want %q, got %v and images %v", want, y.Problems, y.Images)
		}
	}
}

func TestOtherFilesAreNotTakenForArchives(t *testing.T) {
	for _, data := range [][]byte{nil, []byte("\x1f\x8b"), []byte("nginx:1\n"), tarOf(t, "site/manifest.json", "{}", "site/index.json", "{}")} {
		if read(t, data) != nil {
			t.Errorf("%.20q is taken for an archive of images", data)
		}
	}
}
