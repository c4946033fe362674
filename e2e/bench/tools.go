package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

// The peers look for no signatures unless told to, so relmirror is compared without them. Where
// it has its default flags, its peer is regsync with referrers and digest tags on.
var (
	relmirror       = tool{"relmirror", "relmirror", runRelmirror("--no-attachments")}
	withAttachments = tool{"relmirror, attachments on", "relmirror", runRelmirror()}
	withDefaults    = tool{relmirror.name, "relmirror", runRelmirror()}
	regsyncAttached = tool{"regsync, attachments on", "regsync", runRegsync(true)}

	oc      = tool{"oc", "oc", runOC()}
	oc32    = tool{"oc --max-per-registry=32", "oc", runOC("--max-per-registry=32")}
	regsync = tool{"regsync", "regsync", runRegsync(false)}
	crane   = tool{"crane", "crane", runCrane}
	skopeo  = tool{"skopeo", "skopeo", runSkopeo}
)

// imageList writes the row's images as relmirror reads them, and names the file.
func (t *trial) imageList() (string, error) {
	const file = "images.txt"
	return file, t.write(file, t.images.lines(func(i image) string { return i.on(upstreamHost) }))
}

func runRelmirror(flags ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		list, err := t.imageList()
		if err != nil {
			return err
		}
		return t.exec(ctx, slices.Concat([]string{"sync", list, "--to", t.mirror.Host}, flags, t.opts.extra)...)
	}
}

func runOC(flags ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		mapping := t.images.lines(func(i image) string { return i.on(upstreamHost) + "=" + i.on(t.mirror.Host) })
		if err := t.write("mapping.txt", mapping); err != nil {
			return err
		}
		return t.exec(ctx, append([]string{"image", "mirror", "--keep-manifest-list", "-f", "mapping.txt"}, flags...)...)
	}
}

const regsyncSettings = `version: 1
defaults: {parallel: 16, referrers: %[4]t, digestTags: %[4]t}
creds:
- {registry: %[1]s, reqConcurrent: 32}
- {registry: %[2]s, reqConcurrent: 32}
sync:
%[3]s`

func runRegsync(attachments bool) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		steps := t.images.lines(func(i image) string {
			return fmt.Sprintf("- {type: image, source: %q, target: %q}", i.on(upstreamHost), i.on(t.mirror.Host))
		})
		if err := t.write("regsync.yaml", fmt.Appendf(nil, regsyncSettings, upstreamHost, t.mirror.Host, steps, attachments)); err != nil {
			return err
		}
		return t.exec(ctx, "once", "-c", "regsync.yaml")
	}
}

// runCrane keeps 16 processes going, as xargs -P16 would.
func runCrane(ctx context.Context, t *trial) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, i := range t.images {
		group.Go(func() error { return t.exec(ctx, "copy", i.on(upstreamHost), i.on(t.mirror.Host)) })
	}
	return group.Wait()
}

// runSkopeo names the first part of the path itself: sync keeps only the last.
func runSkopeo(ctx context.Context, t *trial) error {
	tags := map[string][]string{}
	for _, i := range t.images {
		tags[i.repository] = append(tags[i.repository], i.tag)
	}
	config, err := json.Marshal(map[string]any{upstreamHost: map[string]any{"images": tags}})
	if err != nil {
		return err
	}
	if err := t.write("sync.yaml", config); err != nil {
		return err
	}
	return t.exec(ctx, "--insecure-policy", "sync", "--all", "--preserve-digests",
		"--src", "yaml", "--dest", "docker", "sync.yaml", t.mirror.Host+"/bench")
}
