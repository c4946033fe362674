// Command demo mirrors examples/release with the real binary, from a fake
// upstream to a real registry on loopback, and shows what changed. It leaves
// no process and no output behind. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const target = "mirror.test/k8s"

// images gives each image of the release and its place under target. Listing
// them here, instead of asking relmirror, lets the demo fail if one is missed.
var images = map[string]string{
	"quay.io/calico/cni:v3.28.0":                 "calico/cni:v3.28.0",
	"quay.io/calico/node:v3.28.0":                "calico/node:v3.28.0",
	"busybox:1.36":                               "library/busybox:1.36",
	"nfvpe/sriov-device-plugin:v3.2":             "nfvpe/sriov-device-plugin:v3.2",
	"registry.example/shop/cache-operator:1.4.0": "shop/cache-operator:1.4.0",
	"registry.example/shop/cache:7.2":            "shop/cache:7.2",
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	binary, dir string
	lab         *lab.Lab
	mirror      *lab.Mirror
	// pinned holds what each image must become: name:tag@digest in the mirror.
	pinned []string
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "relmirror-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Start(dir)
	if err != nil {
		return err
	}
	defer l.Close()

	d := &demo{dir: dir, lab: l}
	if err := d.setUp(); err != nil {
		return err
	}
	fmt.Println("# Every registry here is on loopback: a fake upstream, and distribution as mirror.test.")
	if err := d.relmirror(ctx, "list", "release"); err != nil {
		return err
	}
	if err := d.relmirror(ctx, "sync", "release", "--to", target); err != nil {
		return err
	}
	fmt.Println("\n# What changed between release and relmirror-out/manifests/release:")
	changed, err := showChanges(filepath.Join(dir, "release"), filepath.Join(dir, "relmirror-out", "manifests", "release"))
	if err != nil {
		return err
	}
	return d.check(changed)
}

func (d *demo) setUp() error {
	root, err := cli.Root()
	if err != nil {
		return err
	}
	if d.binary, err = cli.Binary(); err != nil {
		return err
	}
	if d.mirror, err = d.lab.StartMirror(lab.MirrorOptions{}); err != nil {
		return err
	}
	for source, place := range images {
		image := d.lab.Upstream.Put(source, standIn(source))
		d.pinned = append(d.pinned, fmt.Sprintf("%s/%s@%s", target, place, image.Digest))
	}
	return os.CopyFS(filepath.Join(d.dir, "release"), os.DirFS(filepath.Join(root, "examples", "release")))
}

// standIn makes an image for two platforms, on a base that all images share.
func standIn(source string) lab.Manifest {
	var children []lab.Manifest
	for _, platform := range []string{"linux/amd64", "linux/arm64"} {
		layers := []lab.Blob{lab.RandomLayer(platform, 4<<20), lab.RandomLayer(source+platform, 1<<20)}
		children = append(children, lab.NewImage(lab.Image{Platform: platform, Layers: layers}))
	}
	return lab.NewIndex(children...)
}

func (d *demo) relmirror(ctx context.Context, args ...string) error {
	fmt.Println("\n$ relmirror", strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, d.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, os.Stdout, os.Stderr
	cmd.Env = append(cli.Env(d.dir, d.lab.Env()...), "TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR"))
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("relmirror %s: %w", args[0], err)
	}
	return nil
}

// check holds the changed lines and the mirror against upstream's digests.
func (d *demo) check(changed string) error {
	errs := []error{d.mirror.AllWhole(d.pinned...)}
	for _, ref := range d.pinned {
		if !strings.Contains(changed, ref) {
			errs = append(errs, fmt.Errorf("no rewritten line names %s", ref))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Printf("\n# Read back from the mirror: all %d images are whole, under upstream's digests.\n", len(d.pinned))
	return nil
}
