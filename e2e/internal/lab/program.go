package lab

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an installed program. Without it the test is
// skipped, or fails if CI is true. Tests that call it carry the build tag e2e.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, name+" is not installed; run .ci/install-tools, then make e2e")
	}
	return path
}

// Root is like [Program], for a test that must run as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "this test must run as root")
	}
}

// Unavailable ends a test that this machine cannot run: skipped, or failed if
// CI is true.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
