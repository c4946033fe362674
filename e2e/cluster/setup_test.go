//go:build e2e && linux

package cluster

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// criPlugin is the table of containerd's settings that holds the pause image and the registries.
const criPlugin = "io.containerd.grpc.v1.cri"

// greetAndIdle prints the image's own name and the operand that it was told of, if any.
const greetAndIdle = `trap exit TERM; echo "$(cat /name) operand=$RELATED_IMAGE_CACHE"; sleep 86400 & wait`

// runnable returns a multi-platform image that a node can start, and that knows its name.
func runnable(t *testing.T, name string) lab.Manifest {
	t.Helper()
	busybox, err := os.ReadFile(lab.Program(t, "busybox"))
	if err != nil {
		t.Fatal(err)
	}
	shell := lab.FileLayer(map[string]string{
		"bin/busybox": string(busybox), "bin/sh": "-> busybox", "bin/cat": "-> busybox", "bin/sleep": "-> busybox",
	})
	return lab.NewIndex(lab.Sample(name, "windows/amd64").Children[0], lab.NewImage(lab.Image{
		Platform: "linux/" + runtime.GOARCH, Layers: []lab.Blob{shell}, Files: map[string]string{"name": name},
		Env: []string{"PATH=/bin"}, Entrypoint: []string{"sh", "-c", greetAndIdle},
	}))
}

// prepare does what must happen outside the namespaces. It builds relmirror, which may take a download, and
// lists the directories that the test reads, so that go test does not serve a cached result after they change.
func prepare(t *testing.T, inputs ...string) {
	t.Helper()
	if lab.Isolated() {
		return
	}
	if _, err := cli.Binary(); err != nil {
		t.Fatal(err)
	}
	for _, dir := range inputs {
		if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
}

func authFile(mirror *lab.Mirror) string {
	auth := base64.StdEncoding.EncodeToString([]byte(mirror.Login.User + ":" + mirror.Login.Password))
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, mirror.Host, auth)
}
