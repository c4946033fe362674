package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

var servingAt = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+);`)

// serve starts a server on a free port of loopback, and returns it with its address.
func (g *gap) serve(args ...string) (*cli.Process, string) {
	server := g.Start(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	server.Until(func() bool { return servingAt.MatchString(server.Output()) })
	return server, servingAt.FindStringSubmatch(server.Output())[1]
}

func (g *gap) writeHtpasswd() {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	if err != nil {
		g.t.Fatal(err)
	}
	g.Write("htpasswd", "node:"+string(hash)+"\n")
}

func clientTrusting(t *testing.T, ca string) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// fetchDigest returns the digest of what url gives.
func fetchDigest(client *http.Client, url string) (digest.Digest, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		return "", fmt.Errorf("%s: %s", resp.Status, body)
	}
	return digest.FromReader(resp.Body)
}

func TestServe200PullsAtOnce(t *testing.T) {
	t.Parallel()
	g := newGap(t, "--volume-size", "100kB")
	layer := lab.RandomLayer("pulled", 250_000)
	image := g.lab.Upstream.Put("quay.io/shop/web:3", lab.NewImage(lab.Image{Layers: []lab.Blob{layer}}))
	g.Want(0, g.pack("3")...)
	g.writeHtpasswd()
	server, addr := g.serve("usb", "--tls", "on", "--htpasswd", "htpasswd", "-c", g.Write("relmirror.yaml", "to: mirror.test/for-sync\n"))
	client := clientTrusting(t, g.Read("relmirror-tls/ca.crt"))
	if _, err := fetchDigest(client, "https://"+addr+"/v2/"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("without a password: %v", err)
	}
	wanted := map[string]digest.Digest{"manifests/3": image.Digest}
	for _, b := range image.Blobs {
		wanted["blobs/"+b.Digest.String()] = b.Digest
	}
	var pulls errgroup.Group
	for range 200 {
		pulls.Go(func() error {
			for path, want := range wanted {
				if got, err := fetchDigest(client, "https://node:secret@"+addr+"/v2/shop/web/"+path); err != nil || got != want {
					return fmt.Errorf("%s: got %s: %w", path, got, err)
				}
			}
			return nil
		})
	}
	if err := pulls.Wait(); err != nil {
		t.Error(err)
	}
	client.CloseIdleConnections()
	server.Signal(os.Interrupt)
	server.Want(0)
}

func TestServeWritesItsOwnConfiguration(t *testing.T) {
	t.Parallel()
	g := newGap(t)
	g.Write("pod.yaml", "kind: Pod\nspec:\n  containers:\n  - image: quay.io/shop/web:2\n")
	g.Want(0, g.pack("1")...)
	g.Want(0, "pack", "pod.yaml", "--image", "quay.io/shop/db:1", "--media", "delta", "--since", "usb")
	cert, key, err := g.lab.Certificate("boot.test")
	if err != nil {
		t.Fatal(err)
	}
	given := []string{"delta", "usb", "--tls-cert", g.Write("tls.crt", string(cert)), "--tls-key", g.Write("tls.key", string(key)), "--ca-file", g.lab.CAFile, "--out", "boot"}
	g.wantSaid(g.Want(2, append([]string{"serve", "--listen", "127.0.0.1:0", "--to", "other.test"}, given...)...), "not other.test")

	server, addr := g.serve(append(given, "--to", "boot.test/k8s", "--nodes", "k3s,containerd")...)
	if said := server.Output(); !strings.Contains(said, "note: with config/k3s/registries.yaml") {
		t.Errorf("it serves without the notes that sync would print:\n%s", said)
	}
	if pod := g.Read("boot/manifests/pod.yaml"); !strings.Contains(pod, "boot.test/k8s/shop/web:2@sha256:") {
		t.Errorf("the manifest is\n%s", pod)
	}
	// The server stands in for a mirror: all of its lock is there, byte for byte.
	front := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "https", addr },
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: g.lab.RootCAs(), ServerName: "boot.test"}, DisableKeepAlives: true},
	}
	if _, err := g.lab.Serve("boot.test", front); err != nil {
		t.Fatal(err)
	}
	g.wantSaid(g.Want(0, "verify", "--lock", "boot/lock.json", "--rehash"), "verified 2 images")
}
