//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// packVariety packs an index with a referrer, an image with Docker's media types, and one named by digest.
func (g *gap) packVariety() map[string]digest.Digest {
	up := g.lab.Upstream
	index := up.Seed("quay.io/shop/multi:1", "linux/amd64", "linux/arm64")
	up.PutUntagged("quay.io/shop/multi", lab.NewArtifact("application/vnd.test.sbom", &index, lab.NewBlob("text/plain", []byte("sbom"))))
	docker := up.Put("docker.io/library/redis:7", lab.NewImage(lab.Image{Docker: true, Files: map[string]string{"redis": "7"}}))
	pinned := lab.Sample("pinned")
	images := map[string]digest.Digest{
		"quay.io/shop/multi:1": index.Digest, "docker.io/library/redis:7": docker.Digest, up.PutUntagged("ghcr.io/shop/pinned", pinned): pinned.Digest,
	}
	args := append([]string{"pack", "--media", "usb"}, g.form...)
	for name := range images {
		args = append(args, "--image", name)
	}
	g.Want(0, args...)
	up.Stop()
	up.ResetLog()
	return images
}

func (g *gap) wantSkopeoCopies(from string, want digest.Digest, flags ...string) {
	g.t.Helper()
	g.Program("skopeo", append(append([]string{"--insecure-policy", "copy", "--all", "--preserve-digests"}, flags...), from, "dir:copied")...)
	if got := digest.FromString(g.Read("copied/manifest.json")); got != want {
		g.t.Errorf("%s: got %s", from, got)
	}
}

func TestSkopeoAndOrasReadTheLayout(t *testing.T) {
	g := newGap(t)
	images := g.packVariety()
	for name, want := range images {
		g.wantSkopeoCopies("oci:usb:"+name, want)
	}
	var index ocispec.Index
	if err := json.Unmarshal([]byte(g.Read("usb/index.json")), &index); err != nil {
		t.Fatal(err)
	}
	plain := 0
	for _, entry := range index.Manifests {
		if tag := entry.Annotations[ocispec.AnnotationRefName]; tag != "" && !strings.Contains(tag, ":") {
			plain++
			g.Program("oras", "cp", "--from-oci-layout", "--to-oci-layout", "usb:"+tag, "by-oras:"+tag)
			g.wantSaid(g.Program("oras", "resolve", "--oci-layout", "by-oras:"+tag), entry.Digest.String())
		}
	}
	if plain != 2 {
		t.Errorf("%d images have a plain tag", plain)
	}
	g.wantSaid(g.Program("oras", "discover", "--oci-layout", "usb@"+images["quay.io/shop/multi:1"].String()), "application/vnd.test.sbom")
}

func TestRealClientsPullFromServe(t *testing.T) {
	g := newGap(t, "--volume-size", "16kB")
	images := g.packVariety()
	g.Program("sh", "-c", "cd usb && sha256sum -c SHA256SUMS")
	g.writeHtpasswd()
	_, addr := g.serve("usb", "--tls", "on", "--htpasswd", "htpasswd")
	for name, want := range images {
		_, path, _ := strings.Cut(name, "/")
		g.wantSkopeoCopies("docker://"+addr+"/"+path, want, "--src-cert-dir", "relmirror-tls", "--src-creds", "node:secret")
	}
	g.wantSaid(g.Program("oras", "discover", "--ca-file", "relmirror-tls/ca.crt", "-u", "node", "-p", "secret", addr+"/shop/multi:1"), "application/vnd.test.sbom")
}

func TestContainerdPullsFromServe(t *testing.T) {
	g := newGap(t)
	images := g.packVariety()
	// The emitted configuration, with the generated authority.
	g.serve("usb", "--tls", "on", "--layout", "host", "--out", "boot")
	// A bare mirror entry, under which containerd asks for source names with ?ns=.
	_, addr := g.serve("usb", "--to", "boot.test/elsewhere")
	g.Write("bare/_default/hosts.toml", fmt.Sprintf("[host.\"http://%s\"]\ncapabilities = [\"pull\", \"resolve\"]\n", addr))
	for _, hosts := range []string{"boot/config/containerd/certs.d", "bare"} {
		node := g.lab.Containerd(t)
		for name := range images {
			if err := node.Fetch(t.Context(), g.Path(hosts), name); err != nil {
				t.Error(err)
			}
		}
	}
	if n := g.lab.Upstream.Connections(); n > 0 {
		t.Errorf("upstream was dialled %d times", n)
	}
}

// smallDisk runs in a mount namespace of its own, with relmirror as $0. The release takes 3 MB.
const smallDisk = `
pack() { "$0" pack --image quay.io/shop/web:1 --media disk/usb "$@"; echo "exit $?"; }
mkdir disk && mount -t tmpfs -o size=4m tmpfs disk || exit

head -c 2000000 /dev/zero >disk/filler
pack "$@"
echo left: $(ls disk)
rm disk/filler

pack "$@" --limit-rate 500kB &
until [ -d disk/usb/relmirror.partial ]; do sleep 0.05; done
cat /dev/zero >disk/filler 2>/dev/null
wait
rm disk/filler
"$0" verify --media disk/usb; echo "exit $?"
pack "$@"

mount -o remount,ro disk || exit
"$0" verify --media disk/usb; echo "exit $?"
"$0" sync --media disk/usb --to mirror.test; echo "exit $?"
pack "$@"
`

// inNamespace returns relmirror's path, if this machine lets the test make that kind of namespace.
func inNamespace(t *testing.T, kind string) string {
	lab.Root(t)
	if out, err := exec.Command(lab.Program(t, "unshare"), kind, "true").CombinedOutput(); err != nil {
		lab.Unavailable(t, fmt.Sprintf("unshare %s: %s", kind, out))
	}
	binary, err := cli.Binary()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestFullAndReadOnlyDisk(t *testing.T) {
	binary := inNamespace(t, "--mount")
	eachMediaForm(t, func(t *testing.T, g *gap) {
		result := g.Program("unshare", append([]string{"--mount", "sh", "-c", smallDisk, binary}, g.form...)...)
		if want := "exit 1\nleft: filler\nexit 1\nexit 3\nexit 0\nexit 0\nexit 0\nexit 2\n"; result.Stdout != want {
			t.Errorf("got\n%s\nwant\n%s", result, want)
		}
		g.wantSaid(result, "the release needs 3.0 MB more", "the disk is full", "read-only file system")
	})
}

// beyondLoopback runs in a network namespace of its own, with relmirror as $0.
const beyondLoopback = `
ip link set lo up && ip address add 10.99.0.1/32 dev lo || exit
export NO_PROXY='*' no_proxy='*'
serve() {
	"$0" serve usb "$@" 2>log &
	until grep -q serving log; do kill -0 $! && sleep 0.05 || exit; done
}
pull() { skopeo inspect --raw "$@" >/dev/null 2>&1 && echo pulled || echo refused; }

serve
pull --tls-verify=false docker://127.0.0.1:5000/shop/web:1
pull --tls-verify=false docker://10.99.0.1:5000/shop/web:1
kill $! && wait $! && rm log

"$0" serve usb --listen :5000 --out boot; echo "exit $?"
serve --listen :5000
pull --cert-dir relmirror-tls docker://10.99.0.1:5000/shop/web:1
pull docker://10.99.0.1:5000/shop/web:1
kill $! && wait $!
`

func TestServeStaysOnLoopbackOrUsesTLS(t *testing.T) {
	binary := inNamespace(t, "--net")
	lab.Program(t, "ip")
	lab.Program(t, "skopeo")
	g := newGap(t)
	g.Want(0, g.pack("1")...)
	result := g.Program("unshare", "--net", "sh", "-c", beyondLoopback, binary)
	if want := "pulled\nrefused\nexit 2\npulled\nrefused\n"; result.Stdout != want {
		t.Errorf("got\n%s\nwant\n%s", result, want)
	}
}
