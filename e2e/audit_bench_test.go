//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/e2e/internal/cli"
)

const auditedPods = 50_000

// A podMaker fills in a running pod with two containers, in one of the forms in which a cluster gives it.
type podMaker struct {
	form      string
	templates int
}

func (m podMaker) pod(i int) string {
	app, host := i*m.templates/auditedPods, "mirror.test"
	if app%100 == 0 {
		host = "quay.io"
	}
	text := m.form
	for _, fill := range [][2]string{
		{"APP_NAMESPACE", fmt.Sprint("team-", app/20)}, {"APP_NAME", fmt.Sprint("service-", app)},
		{"APP_REPOSITORY", fmt.Sprint(host, "/shop/service-", app%2000)}, {"APP_DIGEST", digest.FromString(strconv.Itoa(app % 2000)).Encoded()},
		{"POD_ID", fmt.Sprintf("%06d", i)}, {"POD_HASH", digest.FromString(strconv.Itoa(i)).Encoded()[1:]},
		{"POD_IP", fmt.Sprintf("10.1.%d.%d", i/256, i%256)}, {"POD_NODE", fmt.Sprint("node-", i%1000)},
	} {
		text = strings.ReplaceAll(text, fill[0], fill[1])
	}
	return text
}

func (m podMaker) write(b *testing.B, name, head, between, tail string, from, to int) string {
	f, err := os.Create(name)
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	for i := from; i < to; i, head = i+1, between {
		fmt.Fprint(w, head, m.pod(i))
	}
	fmt.Fprint(w, tail)
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
	return name
}

// managedFields describes v as a server does in each object that it sends, which adds about half to it.
func managedFields(v any) map[string]any {
	fields := map[string]any{}
	switch v := v.(type) {
	case map[string]any:
		for name, value := range v {
			fields["f:"+name] = managedFields(value)
		}
	case []any:
		for i, element := range v {
			fields[fmt.Sprintf(`k:{"name":"%d"}`, i)] = managedFields(element)
		}
	}
	return fields
}

// serve starts an API server that has nothing but pods, in pages made beforehand, and returns its kubeconfig.
func (m podMaker) serve(b *testing.B) string {
	const pageSize = 500
	dir := b.TempDir()
	for from := 0; from < auditedPods; from += pageSize {
		token := strings.TrimSuffix(strconv.Itoa(from+pageSize), strconv.Itoa(auditedPods))
		head := fmt.Sprintf(`{"kind":"PodList","apiVersion":"v1","metadata":{"continue":%q},"items":[`, token)
		m.write(b, filepath.Join(dir, strconv.Itoa(from)), head, ",", "]}", from, from+pageSize)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/api/v1/pods" {
			from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
			http.ServeFile(w, r, filepath.Join(dir, strconv.Itoa(from)))
			return
		}
		fmt.Fprint(w, map[string]string{
			"/api": `{"versions": ["v1"]}`, "/apis": `{}`, "/api/v1": `{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "verbs": ["list"]}]}`,
		}[r.URL.Path])
	}))
	b.Cleanup(server.Close)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	text := fmt.Sprintf("current-context: c\nclusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]", server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return kubeconfig
}

// BenchmarkAudit runs the binary over 50,000 pods of 2,500 templates, and over as many that all differ.
func BenchmarkAudit(b *testing.B) {
	asYAML, err := os.ReadFile("testdata/pod.yaml.tmpl")
	var items []map[string]any
	if err != nil || yaml.Unmarshal(asYAML, &items) != nil {
		b.Fatal("cannot read the pod: ", err)
	}
	pod := items[0]
	asJSON, _ := json.MarshalIndent(pod, "        ", "    ")
	delete(pod, "apiVersion")
	delete(pod, "kind")
	pod["metadata"].(map[string]any)["managedFields"] = []any{map[string]any{"manager": "kubelet", "fieldsV1": managedFields(pod)}}
	asServed, _ := json.Marshal(pod)

	for _, templates := range []int{2500, auditedPods} {
		b.Run(fmt.Sprint("server/", templates), func(b *testing.B) {
			measureAudit(b, "--cluster", "--kubeconfig", podMaker{string(asServed), templates}.serve(b))
		})
		b.Run(fmt.Sprint("yaml/", templates), func(b *testing.B) {
			measureAudit(b, podMaker{string(asYAML), templates}.write(b, b.TempDir()+"/pods", "apiVersion: v1\nitems:\n", "", "kind: List\n", 0, auditedPods))
		})
		b.Run(fmt.Sprint("json/", templates), func(b *testing.B) {
			measureAudit(b, podMaker{string(asJSON), templates}.write(b, b.TempDir()+"/pods", `{"apiVersion": "v1", "items": [`, ",\n", `], "kind": "List"}`, 0, auditedPods))
		})
	}
}

func measureAudit(b *testing.B, args ...string) {
	binary, err := cli.Binary()
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(b.Context(), binary, append([]string{"audit", "--to", "mirror.test"}, args...)...)
		cmd.Stderr = &stderr
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 3 || !strings.Contains(stderr.String(), "in 50,000 objects") {
			b.Fatalf("%v\n%s", err, &stderr)
		}
		b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB")
	}
}
