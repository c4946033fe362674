package e2e

import (
	"strings"
	"testing"
)

func TestOddFileNamesSurviveRerunsMediaAndRecords(t *testing.T) {
	t.Parallel()
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: db}\nspec: {containers: [{name: db, image: quay.io/shop/db:1}]}\n"
	// The first two differ only in a byte that is not UTF-8.
	names := []string{"caf\xe9.yaml", "caf\xe8.yaml", `sub\pod.yaml`, "d\xfc/pod.yaml"}
	for what, kustomization := range map[string]string{"plain": "", "with a Kustomize tree": "resources: [pod.yaml]\n"} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			g := newGap(t)
			for _, name := range names {
				g.Write("in/"+name, pod)
			}
			if kustomization != "" {
				g.Write("in/app/kustomization.yaml", kustomization)
				g.Write("in/app/pod.yaml", pod)
			}
			for range 2 {
				g.Want(0, "sync", "in", "--to", "mirror.test/a", "--publish", "1", "--out", "direct")
			}
			g.Want(0, "pack", "in", "--media", "usb")
			for range 2 {
				g.Want(0, "sync", "--media", "usb", "--to", "mirror.test/b", "--out", "media")
			}
			g.Want(0, "sync", "--from", "mirror.test/a/relmirror-releases:default_1", "--to", "mirror.test/c", "--out", "record")
			for _, out := range []string{"direct", "media", "record"} {
				for _, name := range names {
					if got := g.Read(out + "/manifests/in/" + name); !strings.Contains(got, "image: mirror.test/") {
						t.Errorf("%s has %q as %q", out, name, got)
					}
				}
			}
		})
	}
}
