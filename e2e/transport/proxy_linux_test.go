//go:build e2e

package transport

import (
	"net"
	"os"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// The usual site: upstream is behind the proxy, and the mirror is not. A name that bypasses the proxy has
// to be resolved, so the test has a network and a hosts file of its own.
func TestNoProxyReachesTheMirrorDirectly(t *testing.T) {
	// Building may take a download, and so comes before the namespaces.
	if _, err := cli.Binary(); err != nil {
		t.Fatal(err)
	}
	lab.Isolate(t, func(m *lab.Machine) {
		if err := os.WriteFile("/etc/hosts", []byte("127.0.0.1 mirror.site.test\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		image, mirror := m.Upstream.Seed("quay.io/shop/web:1"), m.Mirror(t, lab.MirrorOptions{})
		_, port, _ := net.SplitHostPort(mirror.Addr)
		host := "mirror.site.test:" + port
		u := cli.New(t, m.Lab)
		args := []string{"sync", "--image", "quay.io/shop/web:1", "--to", host}

		u.Run(args...)
		if n := mirror.Connections(); n != 0 {
			t.Fatalf("without NO_PROXY, %d connections bypassed the proxy", n)
		}
		m.Upstream.ResetLog()
		u.Env = append(u.Env, "NO_PROXY=.site.test")
		u.Want(0, args...)
		if got, err := mirror.Whole("mirror.test/shop/web:1"); got != image.Digest {
			t.Errorf("the mirror has %q: %v", got, err)
		}
		if proxied := m.Upstream.Log().Host(host); len(proxied) > 0 {
			t.Errorf("the proxy carried:\n%s", proxied)
		}
	})
}
