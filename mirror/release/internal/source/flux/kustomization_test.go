package flux

import (
	"slices"
	"testing"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/payload"
)

func TestAFolderWithoutAKustomizationIsBuiltAsTheControllerDoes(t *testing.T) {
	const manifest = "apiVersion: v1\nkind: Pod"
	var files []payload.Document
	for name, text := range map[string]string{
		"all.yaml": manifest, "a/b.yml": manifest, "a/c.json": manifest, "a/values.yaml": "image: x", "a/.sops.yaml": manifest,
		"a/.sourceignore": "/old.yaml", "a/old.yaml": manifest, "old.yaml": manifest, "docs/sample.yaml": manifest,
		"a/app/kustomization.yaml": "", "a/app/unlisted.yaml": manifest,
	} {
		files = append(files, payload.Document{Path: name, Data: []byte(text)})
	}
	for dir, want := range map[string][]string{".": {"a/app", "a/b.yml", "all.yaml", "old.yaml"}, "a": {"app", "b.yml"}} {
		if got, err := resourcesIn(checkout.Artifact(files, nil), dir, "/docs"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", dir, got, err, want)
		}
	}
}
