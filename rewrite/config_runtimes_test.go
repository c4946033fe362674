package rewrite_test

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

const talosReset = "machine: {registries: {mirrors: {$patch: delete}}}\n---\n"

func TestRuntimesWithPrefixAndCA(t *testing.T) {
	chart := image("charts.test/a/chart:1", payload.RoleChart)
	chart.Kind = payload.KindChart
	list := append(images("nginx:1", "reg.test:443/a/b:1", "m.test:5000/k8s/held:1"), chart, image("registry.k8s.io/pause:3.10", payload.RolePause))
	e := configure(t, rewrite.ConfigOptions{CA: []byte("\ufeff" + testCA)}, placed(mirror("m.test:5000/k8s", payload.LayoutHost), list...))

	e.want("config/containers/registries.conf", `
aliases: {nginx: docker.io/library/nginx, library/nginx: docker.io/library/nginx}
registry:
- {location: docker.io/library/nginx, blocked: true, mirror: [{location: "m.test:5000/k8s/docker.io/library/nginx"}]}
- {location: "reg.test:443/a/b", blocked: true, mirror: [{location: "m.test:5000/k8s/reg.test_443/a/b"}]}
- {location: registry.k8s.io/pause, blocked: true, mirror: [{location: "m.test:5000/k8s/registry.k8s.io/pause"}]}`)
	e.want("config/containerd/certs.d/reg.test_443_/hosts.toml", `
server: https://m.test:5000/v2/k8s/reg.test_443
capabilities: [pull, resolve]
ca: ca.crt
override_path: true
host: {"https://m.test:5000/v2/k8s/reg.test_443": {capabilities: [pull, resolve], ca: ca.crt, override_path: true}}`)
	e.want("config/containerd/certs.d/m.test_5000_/hosts.toml", `
server: https://m.test:5000
capabilities: [pull, resolve]
ca: ca.crt
host: {"https://m.test:5000": {capabilities: [pull, resolve], ca: ca.crt}}`)
	if e.files["config/containerd/certs.d/docker.io/ca.crt"] != testCA {
		t.Error("the CA is not beside hosts.toml")
	}
	const pause, registry = `"m.test:5000/k8s/registry.k8s.io/pause:3.10"`, `registry: {config_path: /etc/containerd/certs.d}`
	e.want("config/containerd/config.toml", `{version: 2, plugins: {io.containerd.grpc.v1.cri: {sandbox_image: `+pause+`, `+registry+`}}}`)
	e.want("config/containerd/config-v3.toml", `{version: 3, plugins: {io.containerd.cri.v1.images: {pinned_images: {sandbox: `+pause+`}, `+registry+`}}}`)
	e.want("config/containers/crio.conf", `crio: {image: {pause_image: `+pause+`}}`)
	e.want("config/k3s/registries.yaml", `
mirrors:
  docker.io: {endpoint: ["https://m.test:5000"], rewrite: {"^(.*)$": "k8s/docker.io/${1}"}}
  reg.test:443: {endpoint: ["https://m.test:5000"], rewrite: {"^(.*)$": "k8s/reg.test_443/${1}"}}
  registry.k8s.io: {endpoint: ["https://m.test:5000"], rewrite: {"^(.*)$": "k8s/registry.k8s.io/${1}"}}
configs: {"m.test:5000": {tls: {ca_file: /etc/rancher/relmirror-ca.crt}}}`)
	e.want("config/talos/registries.yaml", talosReset+`
machine:
  registries:
    mirrors:
      docker.io: {endpoints: ["https://m.test:5000/v2/k8s/docker.io"], overridePath: true, skipFallback: true}
      reg.test:443: {endpoints: ["https://m.test:5000/v2/k8s/reg.test_443"], overridePath: true, skipFallback: true}
      registry.k8s.io: {endpoints: ["https://m.test:5000/v2/k8s/registry.k8s.io"], overridePath: true, skipFallback: true}
    config: {"m.test:5000": {tls: {ca: `+base64.StdEncoding.EncodeToString([]byte(testCA))+`}}}`)
	e.absent("config/docker", "config/containerd/certs.d/charts.test")
	e.told(payload.Note, rewrite.CodeFormatOmitted, "daemon.json", "path")
	e.told(payload.Note, rewrite.CodeFallback, "k3s", "still tries the upstream registry")
}

func TestRuntimesWithPlainHTTPAndFallback(t *testing.T) {
	lock := placed(mirror("192.0.2.1:9001", payload.LayoutPath), images("nfvpe/multus:v3.2", "docker.io/a.b/c:1")...)
	e := configure(t, rewrite.ConfigOptions{PlainHTTP: true, AllowFallback: true}, lock)
	e.want("config/containers/registries.conf", `
aliases: {nfvpe/multus: docker.io/nfvpe/multus}
registry:
- {location: docker.io/a.b/c, mirror: [{location: "192.0.2.1:9001/a.b/c", insecure: true}]}
- {location: docker.io/nfvpe/multus, mirror: [{location: "192.0.2.1:9001/nfvpe/multus", insecure: true}]}
- {location: "192.0.2.1:9001", insecure: true}`)
	e.want("config/containerd/certs.d/docker.io/hosts.toml", `host: {"http://192.0.2.1:9001": {capabilities: [pull, resolve]}}`)
	e.want("config/containerd/certs.d/192.0.2.1_9001_/hosts.toml",
		`{server: "http://192.0.2.1:9001", capabilities: [pull, resolve], host: {"http://192.0.2.1:9001": {capabilities: [pull, resolve]}}}`)
	e.want("config/k3s/registries.yaml", `mirrors: {docker.io: &e {endpoint: ["http://192.0.2.1:9001"]}, "192.0.2.1:9001": *e}`)
	e.want("config/talos/registries.yaml", talosReset+`machine: {registries: {mirrors: {docker.io: &e {endpoints: ["http://192.0.2.1:9001"]}, "192.0.2.1:9001": *e}}}`)
	e.want("config/docker/daemon.json", `{registry-mirrors: ["http://192.0.2.1:9001"], insecure-registries: ["192.0.2.1:9001"]}`)
	e.told(payload.Note, rewrite.CodeNodeSetup, "OpenShift")
	e.told(payload.Note, rewrite.CodeNodeSetup, "talos", "removes any other registry mirrors")
	if len(e.problems) != 2 {
		t.Errorf("fallback is allowed, and got %v", e.problems)
	}
}

func TestFlatRedirectsDigestsOnly(t *testing.T) {
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("m.test/all", payload.LayoutFlat), images("quay.io/a/b.c:1")...))
	e.want("config/containers/registries.conf",
		`registry: [{location: quay.io/a/b.c, blocked: true, mirror: [{location: m.test/all, pull-from-mirror: digest-only}]}]`)
	e.want("config/k3s/registries.yaml", `mirrors: {quay.io: {endpoint: ["https://m.test"], rewrite: {'^a/b[.]c$': all}}}`)
	e.absent("config/containerd", "config/talos", "config/docker", "config/openshift/itms.yaml")
	for _, format := range []string{"containerd", "talos", "itms"} {
		e.told(payload.Note, rewrite.CodeFormatOmitted, format, "flat")
	}
}

// k3s writes each rewrite into hosts.toml as "PATTERN" = "REPLACEMENT", with no escaping.
func TestK3sRewritesSurviveItsTemplate(t *testing.T) {
	const source = "a.b/c__d--e.f"
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("m.test/all", payload.LayoutFlat), images("quay.io/"+source+":1")...))
	var file struct {
		Mirrors map[string]struct{ Rewrite map[string]string }
	}
	if err := json.Unmarshal([]byte(e.json("config/k3s/registries.yaml")[0]), &file); err != nil {
		t.Fatal(err)
	}
	var hosts string
	for pattern, replacement := range file.Mirrors["quay.io"].Rewrite {
		hosts += `"` + pattern + `" = "` + replacement + "\"\n"
	}
	var rewrites map[string]string
	if err := toml.Unmarshal([]byte(hosts), &rewrites); err != nil || len(rewrites) != 1 {
		t.Fatalf("%s gives %v: %v", hosts, rewrites, err)
	}
	for pattern := range rewrites {
		if re := regexp.MustCompile(pattern); !re.MatchString(source) || re.MatchString("axb/c__d--e.f") {
			t.Errorf("%s does not match exactly %s", pattern, source)
		}
	}
}

func TestMapRulesAndWholeHosts(t *testing.T) {
	m := mirror("m.test", payload.LayoutPath)
	list := images("quay.io/a/b:1", "quay.io/c/d:1")
	m.Map = []payload.MapRule{{Source: "quay.io", Target: "quay"}}
	configure(t, rewrite.ConfigOptions{}, placed(m, list...)).want("config/talos/registries.yaml",
		talosReset+`machine: {registries: {mirrors: {quay.io: {endpoints: ["https://m.test/v2/quay"], overridePath: true, skipFallback: true}}}}`)

	// The second keeps the source's path as a suffix, though not at a slash.
	for _, target := range []string{"vendor/c", "abc"} {
		m.Map = []payload.MapRule{{Source: "quay.io/c", Target: target}}
		e := configure(t, rewrite.ConfigOptions{}, placed(m, list...))
		e.absent("config/containerd", "config/talos")
		e.told(payload.Note, rewrite.CodeFormatOmitted, "containerd", "quay.io/c/d")
		e.want("config/k3s/registries.yaml", `mirrors: {quay.io: {endpoint: ["https://m.test"], rewrite: {^a/b$: a/b, ^c/d$: `+target+`/d}}}`)
	}
}

func TestSourceHostIsTheMirrors(t *testing.T) {
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("quay.io/me", payload.LayoutPath), images("quay.io/a/b:1")...))
	e.absent("config/containerd", "config/talos", "config/k3s")
	for _, format := range []string{"containerd", "talos", "k3s"} {
		e.told(payload.Note, rewrite.CodeFormatOmitted, format, "also the mirror's")
	}
	e.want("config/containers/registries.conf", `registry: [{location: quay.io/a/b, blocked: true, mirror: [{location: quay.io/me/a/b}]}]`)
}

func TestThePauseImageOfKubeadmsList(t *testing.T) {
	listed := func(file string, names ...string) (list []payload.Image) {
		for _, name := range names {
			img := image(name, payload.RoleListed)
			img.Origins[0].File = file
			list = append(list, img)
		}
		return list
	}
	kubeadm := listed("images.txt", "registry.k8s.io/kube-apiserver:v1.26.0", "registry.k8s.io/pause:3.9")
	for want, others := range map[string][]payload.Image{
		"3.9":  append(listed("other.txt", "registry.k8s.io/pause:3.10"), image("registry.k8s.io/pause:3.11", payload.RoleContainer)),
		"3.10": listed("next.txt", "registry.k8s.io/kube-apiserver:v1.31.0", "registry.k8s.io/pause:3.10"),
		"3.6":  {image("registry.k8s.io/pause:3.6", payload.RolePause)},
	} {
		e := configure(t, rewrite.ConfigOptions{}, placed(mirror("m.test", payload.LayoutPath), payload.Merge(kubeadm, others)...))
		e.want("config/containerd/config.toml", `{version: 2, plugins: {io.containerd.grpc.v1.cri: {
			sandbox_image: "m.test/pause:`+want+`", registry: {config_path: /etc/containerd/certs.d}}}}`)
	}
}

func TestMissingPauseImage(t *testing.T) {
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("m.test", payload.LayoutPath), images("registry.k8s.io/etcd:3")...))
	e.told(payload.Note, rewrite.CodeNodeSetup, "pause")
}

func TestNodesLimitFilesAndNotes(t *testing.T) {
	lock := placed(mirror("m.test", payload.LayoutPath), images("nginx:1")...)
	for nodes, want := range map[payload.NodeType]string{
		payload.NodesOpenShift: "install-config.yaml openshift openshift-legacy", payload.NodesContainerd: "containerd",
		payload.NodesCRIO: "containers", payload.NodesK3s: "k3s", payload.NodesTalos: "talos", payload.NodesDocker: "docker",
	} {
		e := configure(t, rewrite.ConfigOptions{Nodes: []payload.NodeType{nodes}}, lock)
		var parts []string
		for file := range e.files {
			if inConfig, ok := strings.CutPrefix(file, "config/"); ok {
				parts = append(parts, strings.Split(inConfig, "/")[0])
			}
		}
		slices.Sort(parts)
		if got := strings.Join(slices.Compact(parts), " "); got != want {
			t.Errorf("%s: got %s, want %s", nodes, got, want)
		}
		for _, p := range e.problems {
			if !strings.Contains(p.Message, "config/"+string(nodes)) {
				t.Errorf("%s: a note on other nodes: %v", nodes, p)
			}
		}
	}
	flat := placed(mirror("m.test/all", payload.LayoutFlat), images("nginx:1")...)
	configure(t, rewrite.ConfigOptions{Nodes: []payload.NodeType{payload.NodesTalos}}, flat).told(payload.Warning, rewrite.CodeFormatOmitted, "talos")
	configure(t, rewrite.ConfigOptions{Nodes: []payload.NodeType{"rkt"}}, lock).told(payload.BadInput, payload.CodeUnreadable, "rkt")
}
