package layers_test

import (
	"errors"
	"io"
	"maps"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

func filesOf(t *testing.T, r *imagetest.Registry, blobs ...[]byte) func() (imagetest.Files, error) {
	t.Helper()
	ref := r.Tag("a.test/b:c", r.Image("amd64", ocispec.ImageConfig{}, blobs...))
	root := imagetest.Must(layers.Open(t.Context(), r, ref))
	return func() (imagetest.Files, error) {
		files := imagetest.Files{}
		return files, root.Images[0].Walk(t.Context(), func(f layers.File) error {
			data, err := io.ReadAll(f)
			files[f.Path] = string(data)
			return err
		})
	}
}

func TestWalkAppliesWhiteoutsInEveryCompression(t *testing.T) {
	bottom := imagetest.Files{"a/old": "1", "b/gone": "1", "b/kept": "1", "./c": "1", "d/e/f": "1"}.Layer()
	middle := imagetest.Files{"a/.wh..wh..opq": "", "a/new": "2", "b/.wh.gone": ""}.Tar()
	top := imagetest.Must(zstd.NewWriter(nil)).EncodeAll(imagetest.Files{"/c": "3", ".wh.d": ""}.Tar(), nil)
	got, err := filesOf(t, imagetest.New(), bottom, middle, top)()
	if want := (imagetest.Files{"a/new": "2", "b/kept": "1", "c": "3"}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestDamagedTransferIsNotBadInput(t *testing.T) {
	layer := imagetest.Files{"a": "the content"}.Layer()
	for name, served := range map[string][]byte{"cut": layer[:len(layer)/2], "swapped": imagetest.Files{"a": "another"}.Layer()} {
		r := imagetest.New()
		walk := filesOf(t, r, layer)
		r.Content[digest.FromBytes(layer)] = served
		_, err := walk()
		if p := layers.Problem(payload.Image{}, err); p.Severity != payload.Failure || p.Code != payload.CodeDamaged {
			t.Errorf("%s: got %s %s: %v", name, p.Severity, p.Code, p)
		}
	}
	if _, err := filesOf(t, imagetest.New(), layer[:len(layer)/2])(); !errors.Is(err, layers.ErrMalformed) {
		t.Errorf("a layer that was pushed cut short: got %v", err)
	}
}
