package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// packRows packs the release of wan, as a layout and in volumes, and then the next nightly as a delta.
func packRows(l *lab.Lab, opts *options) []row {
	first := newRelease(opts, releaseImages).publish(l)
	next := nextNightly(first).publish(l)
	unique := first.distinctBytes()
	changed := slices.Concat(first, next).distinctBytes() - unique
	var layout, volumes, delta int64
	return []row{
		{
			name: "pack volumes", network: wan, images: first,
			tools:   []tool{packer("media", "--volume-size", fmt.Sprint(max(opts.bytes(100), mb)))},
			check:   checkPacked(&volumes, "media"),
			targets: []target{nearFloor(1.2), sizeAtMost(&volumes, unique, 0, "unique")},
		},
		{
			name: "pack", network: wan, images: first,
			tools:   []tool{packer("media"), {oc32.name, "oc", runOCToFile("--max-per-registry=32")}, {oc.name, "oc", runOCToFile()}},
			check:   checkPacked(&layout, "media"),
			targets: []target{nearFloor(1.2), sizeAtMost(&layout, unique, 0, "unique")},
		},
		{
			name: "pack delta", network: wan, images: next, after: first,
			tools:   []tool{packer("delta", "--since", "media")},
			check:   checkPacked(&delta, "delta", "media"),
			targets: []target{sizeAtMost(&delta, changed, 200_000, "changed")},
		},
	}
}

// packHugeRows is for memory. The media goes to the system's temporary directory, which needs 5 GB free.
func packHugeRows(l *lab.Lab, opts *options) []row {
	huge := lab.NewImage(lab.Image{Layers: []lab.Blob{lab.RandomLayer("huge", opts.bytes(5000))}})
	run := func(ctx context.Context, t *trial) error {
		dir, err := os.MkdirTemp("", "relmirror-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := packer(dir).run(ctx, t); err != nil {
			return err
		}
		return t.exec(ctx, "verify", "--media", dir)
	}
	return []row{{
		name: "pack and verify 5 GB", images: release{{"bench/huge", "v1", huge}}.publish(l),
		tools: []tool{{relmirror.name, "relmirror", run}},
		check: func(t *trial) error {
			if sent := t.lab.Upstream.Log().BytesSent(); sent < t.images.distinctBytes() {
				return fmt.Errorf("only %d bytes were fetched", sent)
			}
			return nil
		},
	}}
}

func packer(dir string, flags ...string) tool {
	return tool{relmirror.name, "relmirror", func(ctx context.Context, t *trial) error {
		list, err := t.imageList()
		if err != nil {
			return err
		}
		return t.exec(ctx, slices.Concat([]string{"pack", list, "--media", dir, "--no-attachments"}, flags, t.opts.extra)...)
	}}
}

func runOCToFile(flags ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		mapping := t.images.lines(func(i image) string { return i.on(upstreamHost) + "=" + i.on("file:/") })
		if err := t.write("mapping.txt", mapping); err != nil {
			return err
		}
		return t.exec(ctx, append([]string{"image", "mirror", "--keep-manifest-list", "--dir", "media", "-f", "mapping.txt"}, flags...)...)
	}
}

// checkPacked wants every image whole in the directories, and notes the size of relmirror's first one.
// relmirror's media is imported into the row's mirror and checked there.
func checkPacked(size *int64, dirs ...string) func(*trial) error {
	return func(t *trial) error {
		files, total, err := hashFiles(filepath.Join(t.dir, dirs[0]))
		if err != nil {
			return err
		}
		if t.program != t.opts.programs["relmirror"] {
			return t.images.checkFiles(files)
		}
		*size = total
		args := []string{"sync", "--to", t.mirror.Host}
		for _, dir := range dirs {
			args = append(args, "--media", dir)
		}
		if err := t.exec(context.Background(), args...); err != nil {
			return err
		}
		return t.images.check(t.mirror)
	}
}

func (r release) checkFiles(files map[digest.Digest]bool) error {
	for _, i := range r {
		if !files[i.Digest] || slices.ContainsFunc(i.Blobs, func(b lab.Blob) bool { return !files[b.Digest] }) {
			return fmt.Errorf("the directory lacks a part of %s", i.repository)
		}
	}
	return nil
}

// hashFiles returns the digests of the files under dir, and their size.
func hashFiles(dir string) (files map[digest.Digest]bool, size int64, err error) {
	files = map[digest.Digest]bool{}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		files[digest.FromBytes(data)], size = true, size+int64(len(data))
		return err
	})
	return files, size, err
}

// sizeAtMost allows 2% and slack bytes over the blobs' own.
func sizeAtMost(size *int64, blobs, slack int64, kind string) target {
	text := "size within 2% of the " + kind + " bytes"
	if slack > 0 {
		text += fmt.Sprintf(" plus %d kB", slack/1000)
	}
	return target{text, func(*outcome, *result) (string, bool) {
		return fmt.Sprintf("%.1f MB + %d kB", float64(blobs)/mb, (*size-blobs)/1000), *size <= blobs+blobs/50+slack
	}}
}
