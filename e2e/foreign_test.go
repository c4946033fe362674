package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	windowsImage  = "quay.io/acme/agent:1"
	foreignWaiver = "waive: [{code: foreign-layers, reason: the nodes have the base layer}]\n"
)

// A foreignLab has an image upstream whose base layer is not in its registry, but at the second of its URLs.
type foreignLab struct {
	*gap
	layer lab.Blob
	image lab.Manifest
	// content is what that URL serves. If it is nil, the URL answers 404.
	content atomic.Pointer[lab.Blob]
	web     *lab.Server
}

func newForeignLab(t *testing.T, opts lab.MirrorOptions) *foreignLab {
	t.Parallel()
	l := lab.New(t)
	f := &foreignLab{gap: &gap{User: cli.New(t, l), t: t, lab: l, mirror: l.Mirror(t, opts)}, layer: lab.RandomLayer("windows", 200_000)}
	f.layer.MediaType = "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"
	f.layer.URLs = []string{"https://layers.test/gone", "https://layers.test/base"}
	f.content.Store(&f.layer)
	f.image = l.Upstream.Put(windowsImage, lab.NewImage(lab.Image{Layers: []lab.Blob{f.layer}, Files: map[string]string{"agent": "1"}, Docker: true}))
	l.Upstream.Remove("quay.io/acme/agent@" + f.layer.Digest.String())
	var err error
	f.web, err = l.Serve("layers.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content := f.content.Load(); content != nil && r.URL.Path == "/base" {
			http.ServeContent(w, r, "", time.Time{}, content.Open())
		} else {
			http.NotFound(w, r)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *foreignLab) sync(code int, args ...string) string {
	f.t.Helper()
	return f.Want(code, append([]string{"sync", "--to", "mirror.test", "--out", "out"}, args...)...).Stderr
}

// wantMirrored checks that the manifest has its upstream digest, and whether the layer is beside it.
func (f *foreignLab) wantMirrored(withLayer bool) {
	f.t.Helper()
	if got, err := f.mirror.Whole("mirror.test/acme/agent:1"); err != nil || got != f.image.Digest {
		f.t.Errorf("the mirror has %s, want %s: %v", got, f.image.Digest, err)
	}
	if _, err := f.mirror.Blob("mirror.test/acme/agent@" + f.layer.Digest.String()); (err == nil) != withLayer {
		f.t.Errorf("want the layer in the mirror: %t; got %v", withLayer, err)
	}
}

func (f *foreignLab) wantFinding(said string) {
	f.t.Helper()
	if !strings.Contains(said, "finding: ") || !strings.Contains(said, "foreign layer "+f.layer.Digest.String()) {
		f.t.Errorf("want a finding that names the foreign layer:\n%s", said)
	}
}

func TestForeignLayerIsCopiedFromItsURLWithNoCredential(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
	// One URL is on the registry's own host, which has been sent a token for everything else.
	f.layer.URLs = append([]string{"https://quay.io/downloads/base"}, f.layer.URLs...)
	f.image = f.lab.Upstream.Put(windowsImage, lab.NewImage(lab.Image{Layers: []lab.Blob{f.layer}, Docker: true}))
	f.lab.Upstream.Remove("quay.io/acme/agent@" + f.layer.Digest.String())
	var asked atomic.Int32
	watch := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/base") && asked.Add(1) > 0 && r.Header.Get("Authorization") != "" {
				t.Errorf("%s%s was sent a credential", r.Host, r.URL.Path)
			}
			next.ServeHTTP(w, r)
		})
	}
	f.lab.Upstream.Use(watch)
	f.web.Use(watch)
	f.Write("auth.json", `{"auths": {"quay.io": {"username": "me", "password": "pw"}, "layers.test": {"username": "me", "password": "pw"}}}`)
	f.lab.Upstream.RequireLogin("quay.io", lab.Login{User: "me", Password: "pw"})

	if said := f.sync(0, "--image", windowsImage, "--authfile", "auth.json"); !strings.Contains(said, "containerd") || asked.Load() != 2 {
		t.Errorf("want both URLs asked, not %d, and a warning about containerd:\n%s", asked.Load(), said)
	}
	f.wantMirrored(true)

	first := f.Read("out/lock.json")
	f.content.Store(nil)
	if f.sync(0, "--image", windowsImage, "--authfile", "auth.json"); f.Read("out/lock.json") != first {
		t.Error("a second run changed the lock")
	}
	f.Want(0, "verify", "--lock", "out/lock.json", "--rehash")
}

func TestForeignLayerIsTakenFromItsRegistryFirst(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
	f.lab.Upstream.PutBlob("quay.io/acme/agent", f.layer)
	f.sync(0, "--image", windowsImage)
	if f.wantMirrored(true); f.web.Connections() > 0 {
		t.Error("the URL was asked too")
	}
}

func TestForeignLayerThatCannotBeHadIsAFinding(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
	f.content.Store(new(lab.RandomLayer("forged", 200_000)))
	f.wantFinding(f.sync(3, "--image", windowsImage))
	f.content.Store(nil)
	f.wantFinding(f.sync(3, "--image", windowsImage))

	f.sync(0, "--image", windowsImage, "-c", f.Write("waive.yaml", foreignWaiver))
	f.wantMirrored(false)
	if said := f.Want(0, "verify", "--lock", "out/lock.json").Stderr; !strings.Contains(said, "warning: ") {
		t.Errorf("verify does not tell of the waived layer:\n%s", said)
	}
	// Neither the last run's lock nor the manifest in the mirror hides the layer, under either name.
	f.wantFinding(f.sync(3, "--image", windowsImage))
	f.wantFinding(f.sync(3, "--image", "mirror.test/acme/agent:1"))

	f.content.Store(&f.layer)
	f.sync(0, "--image", windowsImage)
	f.wantMirrored(true)
}

func TestMirrorThatRefusesForeignLayersIsAFinding(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{})
	// The waiver is for a layer, and must not hide that the whole image is absent.
	said := f.sync(3, "--image", windowsImage, "-c", f.Write("waive.yaml", foreignWaiver))
	if f.wantFinding(said); !strings.Contains(said, "validation.manifests.urls.allow") || strings.Contains(said, "--repair") {
		t.Errorf("the hint does not name the registry's setting:\n%s", said)
	}
}

func TestForeignLayerCrossesTheGap(t *testing.T) {
	for _, form := range [][]string{nil, {"--volume-size", "100kB"}} {
		t.Run(strings.Join(form, " "), func(t *testing.T) {
			f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
			pack := append([]string{"pack", "--image", windowsImage, "--media", "usb"}, form...)
			f.content.Store(nil)
			f.wantFinding(f.Want(3, pack...).Stderr)
			f.Want(0, append(pack, "-c", f.Write("waive.yaml", foreignWaiver))...)
			f.Want(0, "verify", "--media", "usb")
			f.sync(0, "--media", "usb")
			f.wantMirrored(false)

			f.content.Store(&f.layer)
			f.Want(0, pack...)
			f.lab.Upstream.Stop()
			f.web.Stop()
			f.Want(0, "verify", "--media", "usb")
			f.sync(0, "--media", "usb")
			f.wantMirrored(true)
			_, addr := f.serve("usb")
			if got, err := fetchDigest(http.DefaultClient, "http://"+addr+"/v2/acme/agent/blobs/"+f.layer.Digest.String()); got != f.layer.Digest {
				t.Errorf("serve gives %s: %v", got, err)
			}
		})
	}
}

// Locks of the first release say nothing of foreign layers.
func TestForeignLayerThatALockDoesNotMention(t *testing.T) {
	f := newForeignLab(t, lab.MirrorOptions{ForeignLayers: true})
	f.content.Store(nil)
	f.sync(0, "--image", windowsImage, "-c", f.Write("waive.yaml", foreignWaiver))
	f.Write("old.json", strings.NewReplacer(`"foreign":`, `"a":`, `"waivers":`, `"b":`, `"waive":`, `"c":`).Replace(f.Read("out/lock.json")))
	f.wantFinding(f.Want(3, "verify", "--lock", "old.json").Stderr)

	f.content.Store(&f.layer)
	f.Want(0, "sync", "--lock", "old.json", "--to", "mirror.test", "--out", "repaired", "--repair")
	f.wantMirrored(true)
	f.mirror = f.lab.Mirror(t, lab.MirrorOptions{ForeignLayers: true})
	f.Want(0, "sync", "--lock", "old.json", "--to", "mirror.test", "--out", "fresh")
	f.wantMirrored(true)
}
