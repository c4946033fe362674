// Package cli runs the real relmirror binary against a lab, for tests written
// in Go and for the demo and the benchmark.
//
//	l := lab.New(t)
//	l.Upstream.Seed("quay.io/shop/web:1")
//	l.Mirror(t, lab.MirrorOptions{})
//	user := cli.New(t, l)
//	result := user.Want(0, "sync", "--image", "quay.io/shop/web:1", "--to", "mirror.test")
//
// The binary is built from ./cmd/relmirror, with the race detector if the
// caller has it. E2E_BINARY names another to use: a released one, for instance.
package cli

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Binary returns the path of the program under test, which it builds at most
// once a process.
func Binary() (string, error) { return binary() }

// Root returns the directory of the checkout.
func Root() (string, error) { return root() }

var root = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(gomod))), nil
})

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("E2E_BINARY"); path != "" {
		if !filepath.IsAbs(path) {
			return "", fmt.Errorf("E2E_BINARY is %q; give an absolute path", path)
		}
		return exec.LookPath(path)
	}
	checkout, err := Root()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(checkout); err != nil {
		return "", err
	}
	return build(checkout)
})

// build keeps the binary in the checkout, so that test packages share one link.
func build(checkout string) (string, error) {
	dir, race, cgo := filepath.Join(checkout, "bin", "e2e"), "-race=false", "CGO_ENABLED=0"
	if raceDetector() {
		dir, race, cgo = dir+"-race", "-race", "CGO_ENABLED=1"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", race, "-o", dir, "./cmd/relmirror")
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), cgo, "GOMAXPROCS=")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building relmirror: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "relmirror"))
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources lists the product's directories. go test notes what a test
// opens, and so will not serve a cached result after the product has changed.
func dependOnSources(checkout string) error {
	for _, dir := range []string{"cmd", "mirror", "payload", "rewrite"} {
		err := filepath.WalkDir(filepath.Join(checkout, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	return nil
}

// Env returns the whole environment of a user at home, who has no credentials
// or settings but those put there, with extra on top.
func Env(home string, extra ...string) []string {
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"XDG_RUNTIME_DIR=" + home,
		"GOMAXPROCS=" + os.Getenv("GOMAXPROCS"),
	}
	if testing.Testing() {
		// The race detector's pause at exit, and parsing the system's authorities, would each take longer than most runs do.
		env = append(env, "GORACE=atexit_sleep_ms=0", "SSL_CERT_DIR="+filepath.Join(home, "no-authorities"))
	}
	return append(env, extra...)
}
