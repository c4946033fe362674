//go:build e2e && linux

package cluster

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const imageTool = "../../bin/e2e/image"

// followed is what examples/refresh/relmirror.yaml selects, beside the pause image.
var followed = []string{
	"quay.io/calico/node:v3.29.0", "quay.io/calico/node:v3.29.1", "quay.io/calico/node:v3.30.0",
	"docker.io/library/postgres:17.1-alpine", "docker.io/library/postgres:17.2-alpine",
}

// An admin follows docs/scheduled-refresh.md, in a directory with the files from examples.
type admin struct {
	*lab.Cluster
	*cli.User
	upstream *lab.Registry
	mirror   *lab.Mirror
}

// TestShippedJobs runs the Indexed Job, the Job that commits and the CronJob, from the image that `make image` packs.
func TestShippedJobs(t *testing.T) {
	t.Parallel()
	prepare(t, "../image", "../../docs", "../../examples")
	if !lab.Isolated() {
		if out, err := exec.Command("go", "build", "-o", imageTool, "../image").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	lab.Isolate(t, func(m *lab.Machine) {
		a := newAdmin(t, m)
		a.follow(t, "## With Kubernetes", 0)
		// It must not start by itself, whatever the time of day.
		a.MustKubectl(t, "", "patch", "cronjob/relmirror", "--patch", `{"spec": {"suspend": true}}`)
		a.copyInShards(t)
		a.commit(t)
		a.refresh(t)
	})
}

func newAdmin(t *testing.T, m *lab.Machine) *admin {
	a := &admin{User: cli.New(t, m.Lab), upstream: m.Upstream, mirror: m.Mirror(t, lab.MirrorOptions{Host: "mirror.example", Auth: lab.AuthBasic})}
	m.Upstream.Put(lab.PauseImage, runnable(t, lab.PauseImage))
	for _, name := range followed {
		m.Upstream.Put(name, lab.NewImage(lab.Image{Layers: []lab.Blob{lab.RandomLayer(name, 1<<20)}}))
	}
	binary, err := cli.Binary()
	if err != nil {
		t.Fatal(err)
	}
	a.Write("auth.json", authFile(a.mirror))
	a.Write(filepath.Join(a.Home, ".docker/config.json"), authFile(a.mirror))
	a.pushImage(t, binary, m.CAFile)

	restartPolicy := regexp.MustCompile(`(?m)^( +)restartPolicy:`)
	for _, name := range []string{"refresh/relmirror.yaml", "refresh/cronjob.yaml", "shards/shards.yaml", "shards/commit.yaml"} {
		example := a.Read(absolute(t, "../../examples/"+name))
		a.Write(filepath.Base(name), restartPolicy.ReplaceAllString(example, "${1}hostNetwork: true\n$0"))
	}

	a.Cluster = m.Cluster(t)
	a.Env = append(a.Env, "KUBECONFIG="+a.Kubeconfig, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	a.MustKubectl(t, "", "create", "configmap", "relmirror-env", "--from-literal", "HTTPS_PROXY="+m.Proxy.URL.String())
	// The node trusts the lab, and has no password of its own.
	a.Boot(t, lab.NodeOptions{
		Files:    map[string]string{"certs.d/mirror.example/ca.crt": a.Read(m.CAFile), "certs.d/_default/ca.crt": a.Read(m.CAFile)},
		Settings: []string{`plugins."` + criPlugin + `".registry.config_path = "/etc/containerd/certs.d"`},
	})
	return a
}

// pushImage gives the image the lab's authority as its bundle, which is all that the pods then trust.
func (a *admin) pushImage(t *testing.T, binary, bundle string) {
	a.Program(absolute(t, imageTool), "-binary", binary, "-ca-bundle", bundle,
		"-tag", "mirror.example/tools/relmirror:latest", "-push", "-archive", "image.tar")
	user := a.Program("skopeo", "inspect", "--config", "--tmpdir", a.Dir, "--format", "{{.Config.User}}", "docker-archive:image.tar")
	if strings.TrimSpace(user.Stdout) != "65532:65532" {
		t.Errorf("the image's user: %s", user)
	}
}

func absolute(t *testing.T, name string) string {
	t.Helper()
	name, err := filepath.Abs(name)
	if err != nil {
		t.Fatal(err)
	}
	return name
}

// follow runs the guide's nth block of commands after a heading.
func (a *admin) follow(t *testing.T, heading string, n int) {
	t.Helper()
	_, section, _ := strings.Cut(a.Read(absolute(t, "../../docs/scheduled-refresh.md")), "\n"+heading+"\n")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, n+1)
	if len(blocks) <= n {
		t.Fatalf("the guide has no block %d after %q", n, heading)
	}
	a.Program("bash", "-euxc", blocks[n][1])
}

// downloads returns the blobs that relmirror, not the node, has fetched from upstream.
func (a *admin) downloads() lab.Log {
	return a.upstream.Log().Kind(lab.KindBlob, lab.KindCDN).Method(http.MethodGet).Where(func(r lab.Request) bool {
		return !strings.HasPrefix(r.Header.Get("User-Agent"), "containerd")
	})
}

func (a *admin) copyInShards(t *testing.T) {
	a.mirror.ResetLog()
	a.follow(t, "### As a Kubernetes Job", 0)
	if done := a.MustKubectl(t, "", "get", "job/relmirror-shards", "-o", "jsonpath={.status.completedIndexes} failed={.status.failed}"); done != "0-3 failed=" {
		t.Errorf("the shards: %s", done)
	}
	logs := a.MustKubectl(t, "", "logs", "--selector", "job-name=relmirror-shards")
	for _, shard := range []string{"0/4", "1/4", "2/4", "3/4"} {
		if !strings.Contains(logs, "shard "+shard) {
			t.Errorf("no pod was shard %s:\n%s", shard, logs)
		}
	}
	if puts := a.mirror.Log().Kind(lab.KindManifest).Writes(); len(puts) > 0 {
		t.Errorf("the shards wrote manifests:\n%s", puts)
	}
	// No two of these images share a layer, so the shares must not overlap.
	layers := a.downloads().Where(func(r lab.Request) bool { return r.Sent == 1<<20 })
	if len(layers) != len(followed) {
		t.Errorf("the shards fetched %d layers, want %d:\n%s", len(layers), len(followed), a.downloads())
	}
}

func (a *admin) commit(t *testing.T) {
	// What upstream publishes after the lock waits for the next refresh.
	a.upstream.Seed("quay.io/calico/node:v3.31.0")
	a.upstream.ResetLog()
	a.follow(t, "### As a Kubernetes Job", 1)
	if blobs := a.downloads(); len(blobs) > 0 {
		t.Errorf("the final run fetched blobs:\n%s", blobs)
	}
	for _, name := range append(followed, lab.PauseImage) {
		a.wantMirrored(t, name)
	}
	a.wantReleases(t, "20260301")
}

func (a *admin) refresh(t *testing.T) {
	a.MustKubectl(t, "", "create", "job", "tonight", "--from", "cronjob/relmirror")
	a.MustKubectl(t, "", "wait", "job/tonight", "--for", "condition=Complete", "--timeout", "3m")
	a.wantMirrored(t, "quay.io/calico/node:v3.31.0")
	a.wantReleases(t, "20260301", "tonight-")
}

func (a *admin) wantMirrored(t *testing.T, source string) {
	t.Helper()
	_, path, _ := strings.Cut(source, "/")
	if got, err := a.mirror.Whole("mirror.example/k8s/" + path); err != nil || got != a.upstream.Digest(source) {
		t.Errorf("%s is %s in the mirror: %v", source, got, err)
	}
}

func (a *admin) wantReleases(t *testing.T, versions ...string) {
	t.Helper()
	listed := a.Want(0, "releases", "-c", "relmirror.yaml")
	for _, version := range versions {
		if !strings.Contains(listed.Stdout, version) {
			t.Errorf("no release %s: %s", version, listed)
		}
	}
}
