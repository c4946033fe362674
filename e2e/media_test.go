package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A gap is a lab with two releases upstream, each an image with one large layer, and a small image that they share.
type gap struct {
	*cli.User
	t      *testing.T
	lab    *lab.Lab
	mirror *lab.Mirror
	layers map[string]lab.Blob
	// form is the flags that choose a layout or volumes.
	form []string
}

const gapLayerSize = 3_000_000

func newGap(t *testing.T, form ...string) *gap {
	l := lab.New(t)
	g := &gap{User: cli.New(t, l), t: t, lab: l, mirror: l.Mirror(t, lab.MirrorOptions{}), layers: map[string]lab.Blob{}, form: form}
	l.Upstream.Seed("quay.io/shop/db:1")
	for _, version := range []string{"1", "2"} {
		g.layers[version] = lab.RandomLayer(version, gapLayerSize)
		l.Upstream.Put("quay.io/shop/web:"+version, lab.NewImage(lab.Image{Layers: []lab.Blob{g.layers[version]}}))
	}
	return g
}

func eachMediaForm(t *testing.T, test func(*testing.T, *gap)) {
	t.Parallel()
	for name, form := range map[string][]string{"layout": nil, "volumes": {"--volume-size", "1MB"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newGap(t, form...))
		})
	}
}

func (g *gap) pack(version string, more ...string) []string {
	args := []string{"pack", "--image", "quay.io/shop/db:1", "--image", "quay.io/shop/web:" + version, "--media", "usb"}
	return append(append(args, g.form...), more...)
}

func (g *gap) wantImport(version string) {
	g.t.Helper()
	g.Want(0, "sync", "--media", "usb", "--to", "mirror.test")
	want := g.lab.Upstream.Digest("quay.io/shop/web:" + version)
	if got, err := g.mirror.Whole("mirror.test/shop/web:" + version); err != nil || got != want {
		g.t.Fatalf("the mirror has %s, %v", got, err)
	}
}

func (g *gap) wantSaid(result cli.Result, texts ...string) {
	g.t.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			g.t.Fatalf("it does not say %q:\n%s", text, result)
		}
	}
}

// layerFile returns a file that holds a part of the large layer and nothing else.
func (g *gap) layerFile(version string) string {
	if g.form != nil {
		return filepath.Join("usb", "volume-0002.bin")
	}
	return filepath.Join("usb", "blobs", "sha256", g.layers[version].Digest.Encoded())
}

func (g *gap) mediaSize() (size int64) {
	// A running pack renames files under the walk, which then counts too little.
	_ = filepath.WalkDir(g.Path("usb"), func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// heldWriter lets the first two thirds of a large layer through, and then waits for the client to go.
type heldWriter struct {
	http.ResponseWriter
	gone <-chan struct{}
	sent atomic.Int64
}

func (w *heldWriter) Write(p []byte) (int, error) {
	if w.sent.Add(int64(len(p))) > gapLayerSize*2/3 {
		<-w.gone
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}

// startHeldPack returns a pack that has written most of a layer, and gets no more.
func (g *gap) startHeldPack(version string) *cli.Process {
	remove := g.lab.Upstream.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if lab.Classify(r).Kind == lab.KindCDN {
				w = &heldWriter{ResponseWriter: w, gone: r.Context().Done()}
			}
			next.ServeHTTP(w, r)
		})
	})
	defer remove()
	before := g.mediaSize()
	pack := g.Start(g.pack(version)...)
	pack.Until(func() bool { return g.mediaSize()-before > gapLayerSize*6/10 })
	return pack
}

func TestPackKilled(t *testing.T) {
	eachMediaForm(t, func(t *testing.T, g *gap) {
		kill := func(version string) {
			pack := g.startHeldPack(version)
			g.wantSaid(g.Want(1, g.pack(version)...), "another pack is writing")
			pack.Signal(os.Kill)
			pack.Wait()
		}
		resume := func(version string) {
			g.lab.Upstream.ResetLog()
			g.Want(0, g.pack(version)...)
			if sent := g.lab.Upstream.Log().Kind(lab.KindCDN).BytesSent(); sent > gapLayerSize*2/3 {
				t.Errorf("the rerun fetched %d of %d bytes", sent, gapLayerSize)
			}
		}
		kill("1")
		g.wantSaid(g.Want(3, "verify", "--media", "usb"), "did not finish")
		g.Want(3, "sync", "--media", "usb", "--to", "mirror.test")
		resume("1")

		kill("2")
		g.wantSaid(g.Want(0, "verify", "--media", "usb"), "the last pack to this media did not finish")
		g.wantImport("1")
		resume("2")
		g.wantImport("2")
	})
}

func TestDamagedMedia(t *testing.T) {
	eachMediaForm(t, func(t *testing.T, g *gap) {
		g.Want(0, g.pack("1")...)
		name := g.layerFile("1")
		sound := g.Read(name)
		// The tag moves, and a repair must not follow it.
		g.lab.Upstream.Seed("quay.io/shop/web:1")
		for _, harm := range []struct{ content, says string }{
			{"", "is missing"},
			{sound[:1000], "is truncated"},
			{sound[:1000] + string([]byte{sound[1000] ^ 1}) + sound[1001:], "does not match"},
		} {
			if g.Write(name, harm.content); harm.content == "" {
				os.Remove(g.Path(name))
			}
			verified := g.Want(3, "verify", "--media", "usb")
			if g.wantSaid(verified, name, harm.says, "quay.io/shop/web:1"); strings.Contains(verified.Stdout, "shop/db") {
				t.Errorf("a sound image is named:\n%s", verified)
			}
			g.wantSaid(g.Want(3, "sync", "--media", "usb", "--to", "mirror.test"), filepath.Base(name), harm.says)
			tags, _ := g.mirror.Tags("mirror.test/shop/web")
			if _, err := os.Stat(g.mirror.BlobFile(g.layers["1"].Digest)); err == nil || len(tags) > 0 {
				t.Fatalf("%s: something wrong reached the mirror: %v", harm.says, tags)
			}
			g.lab.Upstream.ResetLog()
			g.Want(0, g.pack("1", "--repair")...)
			if sent := g.lab.Upstream.Log().Kind(lab.KindCDN).BytesSent(); sent != gapLayerSize || g.Read(name) != sound {
				t.Errorf("%s: the repair fetched %d bytes, or left the file wrong", harm.says, sent)
			}
		}
		g.Want(0, "sync", "--media", "usb", "--to", "mirror.test")
	})
}

// Whichever file is harmed, verify names it and a repair brings back every byte, the signature included.
func TestEveryKindOfFileIsRepaired(t *testing.T) {
	eachMediaForm(t, func(t *testing.T, g *gap) {
		g.Want(0, g.pack("1")...)
		g.Want(0, g.pack("2", "--media", "other")...)
		for _, stray := range []string{".DS_Store", "System Volume Information/IndexerVolumeGuid", "._relmirror.json"} {
			g.Write("usb/"+stray, "stray")
		}
		if err := os.CopyFS(g.Path("sound"), os.DirFS(g.Path("usb"))); err != nil {
			t.Fatal(err)
		}
		harm := func(name, content string, repair ...string) {
			t.Helper()
			if g.Write("usb/"+name, content); content == "" {
				os.Remove(g.Path("usb/" + name))
			}
			g.wantSaid(g.Want(3, "verify", "--media", "usb"), name)
			g.Want(0, append(repair, "--repair")...)
			os.Remove(g.Path("usb/" + name + ".foreign"))
			if err := cli.CompareTrees(g.Path("sound"), g.Path("usb")); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		archives, _ := filepath.Glob(g.Path("usb/release-*"))
		harm(filepath.Base(archives[0]), "", g.pack("1")...)
		names := []string{"relmirror.json", "relmirror.json.spare", "index.json"}
		if g.form != nil {
			names = append(names[:2], "SHA256SUMS", "volume-0002.bin")
		}
		for _, name := range names {
			harm(name, "", "pack", "--media", "usb")
			harm(name, g.Read("other/"+name), "pack", "--media", "usb")
		}
	})
}

// A release that cannot fit is refused before its large layer is asked for, however much is free.
func TestPackChecksSpaceFirst(t *testing.T) {
	eachMediaForm(t, func(t *testing.T, g *gap) {
		huge := lab.RandomLayer("huge", 1000)
		huge.Size = 1 << 55
		g.lab.Upstream.Put("quay.io/shop/web:huge", lab.NewImage(lab.Image{Layers: []lab.Blob{huge}}))
		g.wantSaid(g.Want(1, g.pack("huge")...), "not enough space: the release needs 36 PB more")
		if asked := fmt.Sprint(g.lab.Upstream.Log()); strings.Contains(asked, huge.Digest.Encoded()) {
			t.Errorf("the layer was asked for:\n%s", asked)
		}
	})
}

func TestForeignVolumeAndNewerFormat(t *testing.T) {
	t.Parallel()
	g := newGap(t, "--volume-size", "1MB")
	g.Want(0, g.pack("1")...)
	g.Want(0, g.pack("2", "--media", "other")...)
	g.Write("usb/volume-0002.bin", g.Read("other/volume-0002.bin"))
	g.Write("other/relmirror.json", strings.Replace(g.Read("other/relmirror.json"), `"formatVersion":1`, `"formatVersion":2`, 1))
	for dir, want := range map[string]struct {
		exit int
		says string
	}{"usb": {3, "volume-0002.bin: belongs to other media"}, "other": {2, "newer relmirror"}} {
		for _, command := range []string{"sync --to mirror.test --media %s", "verify --media %s", "serve %s --listen 127.0.0.1:0", "pack --image quay.io/shop/db:1 --media %s"} {
			g.wantSaid(g.Want(want.exit, strings.Fields(fmt.Sprintf(command, dir))...), want.says)
		}
	}
	if writes := g.mirror.Log().Writes(); len(writes) > 0 {
		t.Errorf("the mirror was written to:\n%s", writes)
	}
}

// Whatever shapes a lock must come out the same through media: attachments, a trimmed index, a dropped guess, waivers.
func TestImportEqualsDirectSync(t *testing.T) {
	eachMediaForm(t, func(t *testing.T, g *gap) {
		up := g.lab.Upstream
		up.Seed("quay.io/shop/multi:1", "linux/amd64", "linux/arm64")
		signed := up.Seed("quay.io/shop/signed:1")
		sbom := up.PutUntagged("quay.io/shop/signed", lab.NewArtifact("application/vnd.test.sbom", &signed, lab.NewBlob("text/plain", []byte("sbom"))))
		signature := "shop/signed:sha256-" + signed.Digest.Encoded() + ".sig"
		up.Seed("quay.io/" + signature)
		g.Write("app.yaml", `kind: Pod
metadata:
  annotations:
    helper: quay.io/shop/absent:1
spec:
  containers:
  - image: quay.io/shop/multi:1
  - image: quay.io/shop/signed:1
  - image: quay.io/shop/db:${DB}
  - image: quay.io/other/excluded:1
`)
		sources := []string{"app.yaml", "--platform", "linux/amd64", "--var", "DB=1", "--exclude", "quay.io/other"}
		g.Want(0, slices.Concat([]string{"sync", "--to", "mirror.test", "--out", "direct"}, sources)...)
		g.Want(0, slices.Concat([]string{"pack", "--media", "usb"}, sources, g.form)...)
		up.Stop()
		inside := g.lab.Mirror(t, lab.MirrorOptions{})
		g.Want(0, "sync", "--media", "usb", "--to", "mirror.test", "--out", "inside", "--publish", "1.0")
		if err := cli.CompareTrees(g.Path("direct"), g.Path("inside")); err != nil {
			t.Error(err)
		}
		g.wantSaid(cli.Result{Stdout: g.Read("inside/lock.json")}, "platforms-trimmed", `"dropped"`, "excluded")
		if err := inside.AllWhole("mirror.test/"+signature, strings.Replace(sbom, "quay.io", "mirror.test", 1)); err != nil {
			t.Error(err)
		}
		g.Want(0, "verify", "--lock", "inside/lock.json", "--rehash")
	})
}

// A filtered catalog is in no registry, so a repair makes it again, with or without the sources.
func TestReleaseAndCatalogThroughMedia(t *testing.T) {
	o := newOCPLab(t)
	o.putCatalog()
	o.putRelease("4.20.0", nil)
	sources := []string{"--release", ocpRelease + ":4.20.0-multi", "--catalog", operatorIndex, "--package", "db"}
	o.Want(0, append([]string{"sync", "--to", "mirror.test", "--out", "direct"}, sources...)...)
	o.Want(0, append([]string{"pack", "--media", "usb"}, sources...)...)
	head := o.Read("usb/relmirror.json")
	for _, named := range [][]string{sources, nil} {
		o.check(os.RemoveAll(o.Path("usb/blobs")))
		o.Want(0, append([]string{"pack", "--media", "usb", "--repair"}, named...)...)
		if o.Read("usb/relmirror.json") != head {
			t.Error("the repair changed the release")
		}
	}
	o.Upstream.Stop()
	o.Mirror(t, lab.MirrorOptions{})
	o.Want(0, "sync", "--media", "usb", "--to", "mirror.test", "--out", "inside")
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("inside")))
	o.Want(0, "verify", "--lock", "inside/lock.json", "--rehash")
}
