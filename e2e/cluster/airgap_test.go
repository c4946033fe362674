//go:build e2e && linux

package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// The images of testdata/release, as it spells them.
const (
	cniImage      = "quay.io/calico/cni:v3.28.0"
	nodeImage     = "quay.io/calico/node:v3.28.0"
	pluginImage   = "nfvpe/sriov-device-plugin:v3.2"
	operatorImage = "registry.example:5000/shop/cache-operator:1.4.0"
	operandImage  = "ghcr.io/shop/cache:7.2"
)

// A site is the far side of the air gap.
type site struct {
	*lab.Cluster
	lab  *lab.Lab
	user *cli.User
}

// A store is a registry at the site, and relmirror's output for it.
type store struct {
	host, out string
	login     lab.Login
}

// TestAirGap packs a release, stops upstream, and installs the release in each way that relmirror offers.
// Every subtest boots a node with an empty disk.
func TestAirGap(t *testing.T) {
	t.Parallel()
	prepare(t, "testdata")
	lab.Isolate(t, func(m *lab.Machine) {
		s := &site{Cluster: m.Cluster(t), lab: m.Lab, user: cli.New(t, m.Lab)}
		s.pack(t)
		m.Upstream.Stop()
		m.Upstream.ResetLog()

		mirror := m.Mirror(t, lab.MirrorOptions{Auth: lab.AuthBasic})
		registry := s.importInto(mirror)
		s.withoutUpstream(t, "rewritten manifests from a registry", func(t *testing.T) {
			s.installRewritten(t, registry)
			s.auditPasses(t, "out/manifests/release", "mirrored")
		})
		s.withoutUpstream(t, "original manifests from a registry", func(t *testing.T) {
			s.installOriginal(t, registry)
			s.auditPasses(t, "release", "redirected")
			s.auditNamesPlantedPod(t)
			s.auditNamesRemovedField(t)
		})

		mirror.Stop()
		served := s.serve(t)
		s.withoutUpstream(t, "rewritten manifests from serve", func(t *testing.T) { s.installRewritten(t, served) })
		s.withoutUpstream(t, "original manifests from serve", func(t *testing.T) { s.installOriginal(t, served) })

		t.Run("control without relmirror's output", s.control)
	})
}

func (s *site) pack(t *testing.T) {
	for _, name := range []string{lab.PauseImage, cniImage, nodeImage, pluginImage, operatorImage, operandImage} {
		s.lab.Upstream.Put(name, runnable(t, name))
	}
	if err := os.CopyFS(s.user.Path("release"), os.DirFS("testdata/release")); err != nil {
		t.Fatal(err)
	}
	s.user.Write("node/config.toml", fmt.Sprintf("version = 2\n[plugins.%q]\nsandbox_image = %q\n", criPlugin, lab.PauseImage))
	s.user.Want(0, "pack", "release", "node", "--media", "media")
	// Inside, nobody's system trusts the lab's authority.
	s.user.Env = append(s.user.Env, "SSL_CERT_FILE=", "KUBECONFIG="+s.Kubeconfig)
}

func (s *site) importInto(mirror *lab.Mirror) store {
	s.user.Write("auth.json", authFile(mirror))
	s.user.Env = append(s.user.Env, "RELMIRROR_AUTHFILE=auth.json", "RELMIRROR_CA_FILE="+s.lab.CAFile)
	s.user.Want(0, "sync", "--media", "media", "--to", mirror.Host+"/k8s", "--out", "out")
	return store{host: mirror.Host, out: "out", login: mirror.Login}
}

// serve serves the media with the certificate that relmirror makes for itself.
func (s *site) serve(t *testing.T) store {
	const host = lab.NodeName + ":5000"
	user := cli.New(t, s.lab)
	server := user.Start("serve", s.user.Path("media"), "--listen", ":5000", "--to", host, "--out", s.user.Path("boot"))
	server.Until(func() bool { return strings.Contains(server.Output(), "serving") })
	return store{host: host, out: "boot"}
}

// withoutUpstream runs a subtest, and fails it if anything has tried to reach upstream since it was stopped.
func (s *site) withoutUpstream(t *testing.T, name string, test func(*testing.T)) {
	if !t.Run(name, test) {
		t.FailNow()
	}
	if n := s.lab.Upstream.Connections(); n > 0 {
		t.Fatalf("%s: %d connections to upstream", name, n)
	}
}

// installRewritten redirects nothing. The node gets the pause image's new name, and what any private registry
// takes: its CA and a password.
func (s *site) installRewritten(t *testing.T, from store) {
	own := strings.Replace(from.host, ":5000", "_5000_", 1)
	s.Boot(t, lab.NodeOptions{
		Files:    s.certsDir(t, from, own),
		Settings: []string{s.user.Read(from.out + "/config/containerd/config.toml"), from.credentials()},
	})
	s.install(t, from.out+"/manifests/release")
	for image := range strings.FieldsSeq(s.MustKubectl(t, "", "get", "pods", "-o", "jsonpath={.items[*].spec..image}")) {
		if !strings.HasPrefix(image, from.host+"/") {
			t.Errorf("a pod names %s", image)
		}
	}
}

// installOriginal leaves the pause image its upstream name too, so that every pull depends on a hosts.toml.
func (s *site) installOriginal(t *testing.T, from store) {
	upstreamPause := s.user.Read("node/config.toml")
	s.Boot(t, lab.NodeOptions{
		Files:    s.certsDir(t, from, "."),
		Settings: []string{s.user.Read(from.out + "/config/containerd/config.toml"), from.credentials(), upstreamPause},
	})
	s.install(t, "release")
}

// certsDir returns one folder of the emitted certs.d, or all of it, as files for /etc/containerd.
func (s *site) certsDir(t *testing.T, from store, folder string) map[string]string {
	dir, files := s.user.Path(from.out+"/config/containerd"), map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), path.Join("certs.d", folder), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = s.user.Read(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// credentials follows the comment in the emitted config.toml.
func (from store) credentials() string {
	if from.login == (lab.Login{}) {
		return ""
	}
	return fmt.Sprintf("[plugins.%q.registry.configs.%q.auth]\nusername = %q\npassword = %q\n", criPlugin, from.host, from.login.User, from.login.Password)
}

// install applies the manifests, and hears from each container which image it came from.
func (s *site) install(t *testing.T, manifests string) {
	s.MustKubectl(t, "", "apply", "-f", s.user.Path(manifests))
	// The test does the operator's work, with the name that the running operator was given.
	_, operand, _ := strings.Cut(s.awaitGreeting(t, "deployment/cache-operator", "operator", operatorImage), "operand=")
	s.run(t, "cache", strings.TrimSpace(operand))
	s.awaitGreeting(t, "daemonset/pod-network", "install-cni", cniImage)
	s.awaitGreeting(t, "daemonset/pod-network", "node", nodeImage)
	s.awaitGreeting(t, "daemonset/device-plugin", "plugin", pluginImage)
	s.awaitGreeting(t, "pod/cache", "cache", operandImage)
	s.MustKubectl(t, "", "wait", "pods", "--all", "--for", "condition=Ready", "--timeout", "3m")

	// A kubelet reports an image that it had beforehand in other words.
	s.Await(t, func(messages string) bool { return strings.Count(messages, "Successfully pulled") >= 5 },
		"get", "events", "--field-selector", "reason=Pulled", "-o", "jsonpath={.items[*].message}")
}

func (s *site) run(t *testing.T, pod, image string) {
	s.MustKubectl(t, "", "run", pod, "--image", image, "--overrides", `{"spec": {"hostNetwork": true}}`)
}

func (s *site) awaitGreeting(t *testing.T, workload, container, image string) string {
	t.Helper()
	greeting := s.Await(t, func(log string) bool { return log != "" }, "logs", workload, "--container", container)
	if !strings.HasPrefix(greeting, image) {
		t.Fatalf("%s says %q, want %s", workload, greeting, image)
	}
	return greeting
}

// control shows that the other subtests can fail: on a node as it comes, the pulls go upstream, are counted,
// and nothing starts.
func (s *site) control(t *testing.T) {
	s.Boot(t, lab.NodeOptions{})
	s.MustKubectl(t, "", "apply", "-f", s.user.Path("release"))
	s.Await(t, func(messages string) bool { return strings.Count(messages, "failed to get sandbox image") >= 3 },
		"get", "events", "--field-selector", "reason=FailedCreatePodSandBox", "-o", "jsonpath={.items[*].message}")
	if phases := s.MustKubectl(t, "", "get", "pods", "-o", "jsonpath={.items[*].status.phase}"); phases != "Pending Pending Pending" {
		t.Errorf("the pods are %s", phases)
	}
	if s.lab.Upstream.Connections() == 0 {
		t.Error("no connection to upstream was counted")
	}
}
