package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The accounts of a control plane. The guest may do nothing until a test binds a role to it.
const (
	KubeAdmin = "admin"
	KubeGuest = "guest"
)

// A ControlPlane is a real kube-apiserver and its etcd on loopback. No controller and no scheduler runs,
// so a Deployment makes no pods, and a pod needs no service account.
type ControlPlane struct {
	URL string
	// Kubeconfig is a file with a context for each account, named after it. The admin's is current.
	Kubeconfig string

	dir, kubectl string
	tokens       map[string]string
}

const kubeconfigText = `apiVersion: v1
kind: Config
current-context: admin
clusters:
- {name: lab, cluster: {server: %q, certificate-authority-data: %q}}
users:
- {name: admin, user: {token: %q}}
- {name: guest, user: {token: %q}}
contexts:
- {name: admin, context: {cluster: lab, user: admin}}
- {name: guest, context: {cluster: lab, user: guest}}
`

// ControlPlane starts a control plane that ends with the test, and waits until it is ready. The flags are
// added to the API server's. Without the programs, see [Program].
func (l *Lab) ControlPlane(t testing.TB, flags ...string) *ControlPlane {
	t.Helper()
	etcd, apiserver := Program(t, "etcd"), Program(t, "kube-apiserver")
	ports := freePorts(t, 3)
	client, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	c := &ControlPlane{
		URL: "https://127.0.0.1:" + ports[2], dir: t.TempDir(), kubectl: Program(t, "kubectl"),
		tokens: map[string]string{KubeAdmin: rand.Text(), KubeGuest: rand.Text()},
	}
	cert, key, err := l.Certificate("127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	certFile, keyFile := c.write(t, "tls.crt", string(cert)), c.write(t, "tls.key", string(key))
	accounts := fmt.Sprintf("%s,admin,1,system:masters\n%s,guest,2\n", c.tokens[KubeAdmin], c.tokens[KubeGuest])
	ca := base64.StdEncoding.EncodeToString(l.ca.pem())
	c.Kubeconfig = c.write(t, "kubeconfig", fmt.Sprintf(kubeconfigText, c.URL, ca, c.tokens[KubeAdmin], c.tokens[KubeGuest]))

	store := startDaemon(t, etcd, "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync", "--log-level", "warn",
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	server := startDaemon(t, apiserver, append([]string{
		"--etcd-servers", client, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", ports[2],
		"--tls-cert-file", certFile, "--tls-private-key-file", keyFile, "--cert-dir", c.dir, "--endpoint-reconciler-type", "none",
		"--token-auth-file", c.write(t, "tokens.csv", accounts), "--authorization-mode", "RBAC",
		"--service-account-key-file", certFile, "--service-account-signing-key-file", keyFile, "--service-account-issuer", "https://lab.test",
		"--service-cluster-ip-range", "10.96.0.0/16", "--allow-privileged", "--disable-admission-plugins", "ServiceAccount",
	}, flags...)...)

	transport := l.Transport()
	transport.Proxy = nil
	defer transport.CloseIdleConnections()
	for !c.answers(t.Context(), transport, "/readyz") || !c.answers(t.Context(), transport, "/api/v1/namespaces/default") {
		store.mustRun(t)
		server.mustRun(t)
		time.Sleep(100 * time.Millisecond)
	}
	return c
}

func (c *ControlPlane) write(t testing.TB, name, content string) string {
	t.Helper()
	name = filepath.Join(c.dir, name)
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func (c *ControlPlane) answers(ctx context.Context, transport http.RoundTripper, path string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, nil)
	if err != nil {
		return false
	}
	req.Header.Set("Authorization", "Bearer "+c.tokens[KubeAdmin])
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Kubectl runs kubectl as the admin with the given standard input, and returns its standard output.
// An error includes its standard error.
func (c *ControlPlane) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.kubectl, args...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.dir}
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %q: %w\n%s", args, err, &stderr)
	}
	return string(out), err
}

// MustKubectl is Kubectl for a command that has to succeed.
func (c *ControlPlane) MustKubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), stdin, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// freePorts returns different loopback ports that nothing listens on. They lie below the range that the kernel
// hands out, where another connection could take one before its program has started.
func freePorts(t testing.TB, n int) (ports []string) {
	t.Helper()
	for tries := 1; len(ports) < n; tries++ {
		port := strconv.Itoa(20000 + mathrand.IntN(12000))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			defer listener.Close()
			ports = append(ports, port)
		} else if tries > 100 {
			t.Fatal(err)
		}
	}
	return ports
}

// A daemon is a program that is killed when the test ends.
type daemon struct {
	name  string
	log   bytes.Buffer
	ended chan struct{}
}

func startDaemon(t testing.TB, program string, args ...string) *daemon {
	t.Helper()
	d := &daemon{name: filepath.Base(program), ended: make(chan struct{})}
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &d.log, &d.log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // An early end is reported by mustRun, with the log.
		close(d.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		<-d.ended
	})
	return d
}

func (d *daemon) mustRun(t testing.TB) {
	t.Helper()
	select {
	case <-d.ended:
		t.Fatalf("%s ended:\n%s", d.name, &d.log)
	default:
	}
}
