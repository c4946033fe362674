package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The one machine that an isolated test sees.
const (
	NodeName = "lab"
	nodeIP   = "10.99.0.1"
)

// isolatedVariable names the test for which this process was started.
const isolatedVariable = "LAB_ISOLATED"

// A Machine stands for namespaces that are the test's own: loopback is the only network, every process
// ends with the test, and what it writes to /etc, /run, /var/lib and /var/log is thrown away.
type Machine struct{ *Lab }

// Isolate runs a top-level test on a [Machine]. It starts the test's binary again in new namespaces, so
// whatever the test does before the call happens twice. Without root or the programs, see [Program].
func Isolate(t *testing.T, test func(*Machine)) {
	t.Helper()
	Root(t)
	for _, name := range nodePrograms {
		Program(t, name)
	}
	if !Isolated() {
		runAgainIsolated(t)
		return
	}
	if err := furnish(); err != nil {
		t.Fatal(err)
	}
	test(&Machine{New(t)})
}

// Isolated reports whether this process is the one that [Isolate] started.
func Isolated() bool { return os.Getenv(isolatedVariable) != "" && os.Getpid() == 1 }

func runAgainIsolated(t *testing.T) {
	t.Helper()
	// Short enough for a socket's path, and removed from out here, where nothing is mounted on it.
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	args := []string{"-test.v", "-test.run", "^" + regexp.QuoteMeta(t.Name()) + "$"}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, "-test.timeout", (time.Until(deadline) * 9 / 10).String())
	}
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), isolatedVariable+"="+t.Name(), "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS, // Go then makes every mount private.
		Pdeathsig:    syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	if errors.Is(err, syscall.EPERM) {
		Unavailable(t, "this machine does not allow new namespaces")
	}
	t.Logf("in its own namespaces:\n| %s", strings.ReplaceAll(string(out), "\n", "\n| "))
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(out), "--- PASS: "+t.Name()+" (") {
		Unavailable(t, "the test did not run in its own namespaces")
	}
}

// kubeletSysctls are the machine-wide settings that a kubelet insists on. It is shown stand-ins.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// furnish prepares the new namespaces. It stops at the first error, since each step shields the machine
// from the next.
func furnish() error {
	if err := mount("proc", "/proc", "proc", 0, ""); err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		if err := mount("tmpfs", dir, "tmpfs", 0, ""); err != nil {
			return err
		}
	}
	if err := shadowEtc(); err != nil {
		return err
	}
	for name, value := range kubeletSysctls {
		if err := standIn("/proc/sys/"+name, value); err != nil {
			return err
		}
	}
	// A kubelet refuses a loopback address as the node's.
	for _, args := range [][]string{{"link", "set", "lo", "up"}, {"addr", "add", nodeIP + "/32", "dev", "lo"}} {
		if out, err := exec.Command("ip", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %q: %w\n%s", args, err, out)
		}
	}
	return nil
}

func shadowEtc() error {
	if err := errors.Join(os.MkdirAll("/run/etc/upper", 0o755), os.MkdirAll("/run/etc/work", 0o755)); err != nil {
		return err
	}
	if err := mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work"); err != nil {
		return err
	}
	for name, content := range map[string]string{
		"/etc/hosts":       "127.0.0.1 localhost\n" + nodeIP + " " + NodeName + "\n",
		"/etc/resolv.conf": "nameserver 127.0.0.1\n",
	} {
		// It may be a link to a file elsewhere.
		if err := os.RemoveAll(name); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// standIn covers a file, if there is one, with another.
func standIn(name, content string) error {
	if _, err := os.Stat(name); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	cover := filepath.Join("/run", filepath.Base(name))
	if err := os.WriteFile(cover, []byte(content+"\n"), 0o644); err != nil {
		return err
	}
	return mount(cover, name, "", syscall.MS_BIND, "")
}

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := syscall.Mount(source, target, kind, flags, data); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}
