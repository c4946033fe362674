package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// PauseImage is the sandbox image of a node whose settings name no other.
const PauseImage = "registry.k8s.io/pause:3.10.1"

var nodePrograms = []string{
	"ip", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl",
	"kubelet", "containerd", "containerd-shim-runc-v2", "ctr", "runc",
}

// NodeOptions are what an admin does to a new node. With none, it pulls from upstream and trusts no
// authority of the lab.
type NodeOptions struct {
	// Files are written below /etc/containerd, by relative path.
	Files map[string]string
	// Settings are TOML documents, merged in order into /etc/containerd/config.toml.
	Settings []string
}

// Containers stay in the test's own cgroup, and ask for no OOM score, which takes a capability that
// a test machine may withhold.
const runtimeSettings = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.snapshotter.v1.aufs"]
grpc = {address = "%[1]s/c.sock"}
[plugins."io.containerd.internal.v1.opt"]
path = "%[1]s/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + PauseImage + `"
disable_cgroup = true
restrict_oom_score_adj = true
cni = {conf_dir = "%[1]s/cni", bin_dir = "%[1]s/cni"}
`

// With these a kubelet writes no sysctl, makes no cgroup and no firewall rule, and evicts nothing.
const kubeletSettings = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%[1]s/c.sock
podLogsDir: %[1]s/logs
volumePluginDir: %[1]s/flex
healthzPort: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
`

// Boot starts the cluster's node, a real containerd and kubelet, with no image on its disk. Its network is
// the lab's proxy, except for [NodeName]. Pods need hostNetwork, and belong in the default namespace.
// When the test ends their workloads are deleted and the node stops, so a subtest can boot the next.
func (c *Cluster) Boot(t testing.TB, opts NodeOptions) {
	t.Helper()
	// Not t.TempDir: what is left mounted here cannot be removed until the namespaces end.
	dir, err := os.MkdirTemp("", "node")
	if err != nil {
		t.Fatal(err)
	}
	if err := install(dir, opts); err != nil {
		t.Fatal(err)
	}
	path := "PATH=" + os.Getenv("PATH")
	runtime := &Containerd{Address: filepath.Join(dir, "c.sock"), ctr: Program(t, "ctr")}
	env := []string{path, "NO_PROXY=" + NodeName, "HTTPS_PROXY=" + c.machine.Proxy.URL.String(), "HTTP_PROXY=" + c.machine.Proxy.URL.String()}
	containerd := startService(t, env, "containerd")
	for !runtime.listens() {
		containerd.mustRun(t)
		time.Sleep(20 * time.Millisecond)
	}
	t.Cleanup(func() { runtime.removeTasks(t) })

	kubelet := startService(t, []string{path}, "kubelet", "--config", filepath.Join(dir, "kubelet.yaml"), "--kubeconfig", c.Kubeconfig,
		"--root-dir", filepath.Join(dir, "kubelet"), "--hostname-override", NodeName, "--node-ip", nodeIP)
	before := c.daemons
	c.daemons = append(slices.Clone(before), containerd, kubelet)
	t.Cleanup(func() {
		defer func() { c.daemons = before }()
		if t.Failed() {
			c.describe(t)
		}
		c.drain(t)
	})
}

func install(dir string, opts NodeOptions) error {
	settings, err := mergeTOML(append([]string{fmt.Sprintf(runtimeSettings, dir)}, opts.Settings...))
	if err != nil {
		return err
	}
	files := map[string]string{
		"/etc/containerd/config.toml": settings,
		dir + "/kubelet.yaml":         fmt.Sprintf(kubeletSettings, dir),
		// A node is not ready without a pod network. No pod uses this one.
		dir + "/cni/lo.conflist": `{"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}`,
	}
	for name, content := range opts.Files {
		files[filepath.Join("/etc/containerd", name)] = content
	}
	if err := os.RemoveAll("/etc/containerd"); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func mergeTOML(documents []string) (string, error) {
	merged := map[string]any{}
	for _, document := range documents {
		var table map[string]any
		if err := toml.Unmarshal([]byte(document), &table); err != nil {
			return "", fmt.Errorf("containerd's settings: %w\n%s", err, document)
		}
		mergeTables(merged, table)
	}
	text, err := toml.Marshal(merged)
	return string(text), err
}

func mergeTables(into, from map[string]any) {
	for key, value := range from {
		have, isTable := into[key].(map[string]any)
		if add, ok := value.(map[string]any); ok && isTable {
			mergeTables(have, add)
		} else {
			into[key] = value
		}
	}
}

// drain deletes every workload while the kubelet still runs, and then their events, so that the next
// node starts with neither.
func (c *Cluster) drain(t testing.TB) {
	t.Helper()
	// Owners come first, and the garbage collector takes any pod that one makes meanwhile.
	const kinds = "cronjobs,deployments,daemonsets,replicasets,jobs,pods"
	if _, err := c.Kubectl(context.Background(), "", "delete", kinds, "--all", "--wait=false"); err != nil {
		t.Fatal(err)
	}
	c.Await(t, func(left string) bool { return left == "" }, "get", kinds, "-o", "name")
	if _, err := c.Kubectl(context.Background(), "", "delete", "--raw", "/api/v1/namespaces/default/events"); err != nil {
		t.Fatal(err)
	}
}

// removeTasks has runc remove the containers that a failed test left running. Their cgroups would outlive
// the namespaces.
func (c *Containerd) removeTasks(t testing.TB) {
	t.Helper()
	tasks, err := c.Ctr(context.Background(), "-n", "k8s.io", "tasks", "list", "--quiet")
	if err != nil {
		t.Error(err)
		return
	}
	for task := range strings.FieldsSeq(tasks) {
		if _, err := c.Ctr(context.Background(), "-n", "k8s.io", "tasks", "delete", "--force", task); err != nil {
			t.Log(err) // containerd may have removed it first
		}
	}
}
