package e2e

import (
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// testdata/record-1 stands for the records in users' mirrors: every later release must open it.
func TestRecordFormat1Opens(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	const record = "mirror.test/relmirror-releases:shop_1.0"
	put := func(manifest string) {
		blobs := []lab.Blob{lab.NewBlob("", []byte("{}"))}
		for _, name := range []string{"lock.json", "sources.tar"} {
			blobs = append(blobs, lab.NewBlob("", []byte(fileText(t, "testdata/record-1/"+name))))
		}
		if err := mirror.Put(record, lab.RawManifest(ocispec.MediaTypeImageManifest, []byte(manifest), blobs...)); err != nil {
			t.Fatal(err)
		}
	}
	manifest := fileText(t, "testdata/record-1/manifest.json")
	put(manifest)
	if listed := user.Want(0, "releases", "--to", "mirror.test", "-o", "name").Stdout; listed != record+"\n" {
		t.Errorf("listed %q", listed)
	}
	user.Want(0, "rewrite", "--lock", record, "--to", "mirror.test", "--out", "out")
	if got := user.Read("out/manifests/pod.yaml"); !strings.Contains(got, "image: mirror.test/shop/web:1@sha256:") {
		t.Errorf("got:\n%s", got)
	}

	put(strings.Replace(manifest, `"io.relmirror.format":"1"`, `"io.relmirror.format":"2"`, 1))
	if result := user.Want(2, "verify", "--lock", record); !strings.Contains(result.Stderr, "newer relmirror") {
		t.Error(result)
	}
}
