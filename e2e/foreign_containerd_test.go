//go:build e2e

package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// This is the behaviour that sync warns of when it has copied a foreign layer.
func TestContainerdTakesAForeignLayerFromTheMirrorOnlyAfterA404(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
	// containerd checks the certificate of a layer's URL with the system's authorities alone, so this one has no TLS.
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	f.layer.URLs = []string{web.URL + "/base"}
	f.lab.Upstream.Put(windowsImage, lab.NewImage(lab.Image{Layers: []lab.Blob{f.layer}, Docker: true}))
	f.sync(0, "--image", windowsImage, "--ca-file", f.lab.CAFile)
	f.lab.Upstream.Stop()

	hosts := f.Path("out/config/containerd/certs.d")
	if err := f.lab.Containerd(t).Fetch(t.Context(), hosts, windowsImage); err != nil {
		t.Errorf("with a URL that answers 404: %v", err)
	}
	web.Close()
	if err := f.lab.Containerd(t).Fetch(t.Context(), hosts, windowsImage); err == nil {
		t.Error("containerd pulls with the URL unreachable, so the warning is out of date")
	}
}
