package lab

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A Containerd is a real containerd that keeps its files and sockets to itself. It can fetch images; it is
// not set up to run them, so it changes nothing on the machine.
type Containerd struct {
	// Address is the path of its socket.
	Address string

	ctr string
	env []string
}

const containerdSettings = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.overlayfs"]
grpc = {address = "%[1]s/c.sock"}
[plugins."io.containerd.internal.v1.opt"]
path = "%[1]s/opt"
`

// Containerd starts a containerd that ends with the test. Its network is the lab's proxy. It does not trust
// the lab's authority, so a hosts.toml must name it. Without root or the programs, see [Program].
func (l *Lab) Containerd(t testing.TB) *Containerd {
	t.Helper()
	Root(t)
	program, ctr := Program(t, "containerd"), Program(t, "ctr")
	// A socket's path must be shorter than a test's own directory often is.
	dir, err := os.MkdirTemp("", "containerd")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	config := filepath.Join(dir, "config.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, containerdSettings, dir), 0o644); err != nil {
		t.Fatal(err)
	}
	c := &Containerd{Address: filepath.Join(dir, "c.sock"), ctr: ctr, env: append(l.Env(), "SSL_CERT_FILE=", "PATH="+os.Getenv("PATH"))}

	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "--config", config)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.env, &log, &log, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // An early end is reported below, with the log.
		close(ended)
	}()
	t.Cleanup(func() { <-ended })
	for !c.listens() {
		select {
		case <-ended:
			t.Fatalf("containerd ended:\n%s", &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return c
}

func (c *Containerd) listens() bool {
	conn, err := net.Dial("unix", c.Address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Ctr runs containerd's client, and returns what it printed. An error includes that too.
func (c *Containerd) Ctr(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.ctr, append([]string{"--address", c.Address}, args...)...)
	cmd.Env = c.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("ctr %q: %w\n%s", args, err, out)
	}
	return string(out), err
}

// Fetch pulls every platform of an image through the certs.d tree at hostsDir, without unpacking it.
func (c *Containerd) Fetch(ctx context.Context, hostsDir, ref string) error {
	_, err := c.Ctr(ctx, "content", "fetch", "--all-platforms", "--hosts-dir", hostsDir, ref)
	return err
}
