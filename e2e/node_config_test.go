//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A syncedNode is a release that sync has mirrored, for a real client to pull through the emitted configuration.
type syncedNode struct {
	lab    *lab.Lab
	mirror *lab.Mirror
	user   *cli.User
	// images are the names that a node asks for, with their digests.
	images map[string]digest.Digest
}

// unmirroredTag is upstream, in a mirrored repository, and not in the release.
const unmirroredTag = "quay.io/shop/web:unmirrored"

func newSyncedNode(t *testing.T, opts lab.MirrorOptions, path string, flags ...string) *syncedNode {
	l := lab.New(t)
	n := &syncedNode{lab: l, mirror: l.Mirror(t, opts), user: cli.New(t, l), images: map[string]digest.Digest{}}
	l.Upstream.Seed(unmirroredTag)
	for _, name := range []string{"quay.io/shop/web:1", "docker.io/library/nginx:1.25", "reg.test:5000/team/tool:2"} {
		n.images[name] = l.Upstream.Seed(name, "linux/amd64", "linux/arm64").Digest
	}
	for _, seed := range []string{"one", "two"} {
		image := lab.Sample(seed)
		n.images[l.Upstream.PutUntagged("quay.io/shop/parts", image)] = image.Digest
	}
	args := []string{"sync", "--to", n.mirror.Host + path, "--out", "out", "--ca-file", l.CAFile}
	if opts.Plain {
		args = append(args, "--plain-http", n.mirror.Host)
	}
	for name := range n.images {
		args = append(args, "--image", name)
	}
	n.user.Want(0, append(args, flags...)...)
	l.Upstream.ResetLog()
	return n
}

// wantUpstream checks whether anything connected to upstream since the sync.
func (n *syncedNode) wantUpstream(t *testing.T, contacted bool) {
	t.Helper()
	up := n.lab.Upstream
	if got := up.Connections() > 0 || len(up.Log()) > 0; got != contacted {
		t.Errorf("upstream had %d connections, want contact to be %v; requests:\n%s", up.Connections(), contacted, up.Log())
	}
}

// eachNodeMirror runs test against each way that a mirror's address can be spelled in a node's configuration.
func eachNodeMirror(t *testing.T, test func(*testing.T, *syncedNode)) {
	for name, c := range map[string]struct {
		opts         lab.MirrorOptions
		path, layout string
	}{
		"path":             {layout: "path"},
		"path with prefix": {layout: "path", path: "/k8s/prod"},
		"host with port":   {layout: "host", path: "/k8s", opts: lab.MirrorOptions{Host: "mirror.test:8443"}},
		"plain HTTP":       {layout: "host", opts: lab.MirrorOptions{Host: "mirror.test:5000", Plain: true}},
	} {
		t.Run(name, func(t *testing.T) { test(t, newSyncedNode(t, c.opts, c.path, "--layout", c.layout)) })
	}
}

// mappingTargets returns the right side of each line of mapping.txt, by the left.
func (n *syncedNode) mappingTargets() map[string]string {
	targets := map[string]string{}
	for _, line := range strings.Fields(n.user.Read("out/mapping.txt")) {
		source, target, _ := strings.Cut(line, "=")
		targets[source] = target
	}
	return targets
}

func TestContainerdPullsThroughHostsTOML(t *testing.T) {
	eachNodeMirror(t, func(t *testing.T, n *syncedNode) {
		containerd, hosts := n.lab.Containerd(t), n.user.Path("out/config/containerd/certs.d")
		rewritten := n.mappingTargets()["quay.io/shop/web@"+n.images["quay.io/shop/web:1"].String()]
		n.images[rewritten] = n.images["quay.io/shop/web:1"]
		for name, want := range n.images {
			if err := containerd.Fetch(t.Context(), hosts, name); err != nil {
				t.Fatal(err)
			}
			if got, err := containerd.Ctr(t.Context(), "images", "list", "name=="+`"`+name+`"`); err != nil || !strings.Contains(got, " "+want.String()) {
				t.Errorf("%s is not %s: %s %v", name, want, got, err)
			}
		}
		if err := containerd.Fetch(t.Context(), hosts, unmirroredTag); err == nil || !strings.Contains(err.Error(), "not found") {
			t.Errorf("an image that the mirror lacks gave %v", err)
		}
		n.wantUpstream(t, false)

		// The control fails, since only hosts.toml named the authority, but not before it has connected.
		_ = containerd.Fetch(t.Context(), t.TempDir(), unmirroredTag)
		n.wantUpstream(t, true)
	})
}

func TestContainerdFallsBackWhenAllowed(t *testing.T) {
	n := newSyncedNode(t, lab.MirrorOptions{}, "/k8s", "--allow-fallback")
	containerd, hosts := n.lab.Containerd(t), n.user.Path("out/config/containerd/certs.d")
	if err := containerd.Fetch(t.Context(), hosts, "quay.io/shop/web:1"); err != nil {
		t.Fatal(err)
	}
	n.wantUpstream(t, false)
	_ = containerd.Fetch(t.Context(), hosts, unmirroredTag) // It does not trust upstream's certificate.
	n.wantUpstream(t, true)
}

func TestContainerdReadsConfigTOML(t *testing.T) {
	l := lab.New(t)
	l.Mirror(t, lab.MirrorOptions{})
	l.Upstream.Seed("registry.k8s.io/pause:3.10")
	user := cli.New(t, l)
	user.Write("node.toml", "[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"registry.k8s.io/pause:3.10\"\n")
	user.Want(0, "sync", "node.toml", "--to", "mirror.test/k8s", "--out", "out")
	dump := user.Program("containerd", "--config", "out/config/containerd/config.toml", "config", "dump").Stdout
	for _, want := range []string{"mirror.test/k8s/pause:3.10", "/etc/containerd/certs.d"} {
		if !strings.Contains(dump, want) {
			t.Errorf("containerd's settings lack %s:\n%s", want, dump)
		}
	}
}

// skopeoPull copies an image as CRI-O and Podman would pull it, and returns the digest of what came.
func (n *syncedNode) skopeoPull(t *testing.T, conf, name string) (digest.Digest, cli.Result) {
	dir := t.TempDir()
	result := n.user.StartProgram("skopeo", "--registries-conf", n.user.Path(conf), "--insecure-policy",
		"copy", "--all", "--preserve-digests", "docker://"+name, "dir:"+dir).Wait()
	if result.Code != 0 {
		return "", result
	}
	return digest.FromString(n.user.Read(dir + "/manifest.json")), result
}

const emittedRegistriesConf = "out/config/containers/registries.conf"

func TestSkopeoPullsThroughRegistriesConf(t *testing.T) {
	eachNodeMirror(t, func(t *testing.T, n *syncedNode) {
		for name, want := range n.images {
			if got, result := n.skopeoPull(t, emittedRegistriesConf, name); got != want {
				t.Errorf("%s is %q, want %s\n%s", name, got, want, result)
			}
		}
		if got, _ := n.skopeoPull(t, emittedRegistriesConf, unmirroredTag); got != "" {
			t.Error("an image that the mirror lacks was pulled")
		}
		n.wantUpstream(t, false)

		if got, result := n.skopeoPull(t, n.user.Write("empty.conf", ""), unmirroredTag); got == "" {
			t.Errorf("the control failed: %s", result)
		}
		n.wantUpstream(t, true)
	})
}

func TestSkopeoPullsDigestsFromFlatMirror(t *testing.T) {
	n := newSyncedNode(t, lab.MirrorOptions{}, "/all", "--layout", "flat")
	for source := range n.mappingTargets() {
		if got, result := n.skopeoPull(t, emittedRegistriesConf, source); got == "" || !strings.HasSuffix(source, got.String()) {
			t.Errorf("%s is %q\n%s", source, got, result)
		}
	}
	n.wantUpstream(t, false)
}

func TestSkopeoFallsBackWhenAllowed(t *testing.T) {
	n := newSyncedNode(t, lab.MirrorOptions{}, "", "--allow-fallback")
	for _, name := range []string{"quay.io/shop/web:1", unmirroredTag} {
		if got, result := n.skopeoPull(t, emittedRegistriesConf, name); got == "" {
			t.Errorf("%s: %s", name, result)
		}
		n.wantUpstream(t, name == unmirroredTag)
	}
}

func TestOCImageMirrorReadsMapping(t *testing.T) {
	for _, layout := range []string{"path", "flat"} {
		t.Run(layout, func(t *testing.T) {
			n := newSyncedNode(t, lab.MirrorOptions{}, "/k8s", "--layout", layout)
			empty := n.lab.Mirror(t, lab.MirrorOptions{})
			n.user.Program("oc", "image", "mirror", "--keep-manifest-list", "-f", "out/mapping.txt")
			var got []digest.Digest
			for source, target := range n.mappingTargets() {
				d, err := empty.Whole(target)
				if err != nil || !strings.HasSuffix(source, "@"+d.String()) || n.mirror.Digest(target) != d {
					t.Errorf("oc made %s %s, and sync %s, from %s: %v", target, d, n.mirror.Digest(target), source, err)
				}
				got = append(got, d)
			}
			for name, want := range n.images {
				if !slices.Contains(got, want) {
					t.Errorf("mapping.txt lacks %s", name)
				}
			}
		})
	}
}
