package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	payloadComponents = 190
	payloadVersion    = "4.20.0"
	payloadTag        = payloadVersion + "-x86_64"
	releaseRepository = "ocp/release"
	// componentRepository holds every component, as OpenShift publishes them.
	componentRepository = "ocp/art"
)

// payloadRows mirrors an OpenShift release from its release image alone.
func payloadRows(l *lab.Lab, opts *options) []row {
	images := newRelease(opts, payloadComponents)
	var tags []string
	for n := range images {
		name := fmt.Sprint("component-", n)
		images[n].repository, images[n].tag = componentRepository, payloadTag+"-"+name
		tags = append(tags, fmt.Sprintf(`{"name": %q, "from": {"kind": "DockerImage", "name": "%s/%s@%s"}}`,
			name, upstreamHost, componentRepository, images[n].Digest))
	}
	images = append(images, image{releaseRepository, payloadTag, releaseImage(images[0], tags)}).publish(l)
	return []row{{
		name: "payload", network: wan, images: images,
		tools: []tool{
			{relmirror.name, "relmirror", syncRelease("--no-attachments")},
			{withAttachments.name, "relmirror", syncRelease()},
			{"oc adm release mirror", "oc", mirrorRelease()},
			{"oc adm release mirror --max-per-registry=32", "oc", mirrorRelease("--max-per-registry=32")},
		},
		targets: []target{faster(2.5), nearFloor(1.2)},
	}}
}

// releaseImage is a component with one more layer, as oc adm release new makes it.
func releaseImage(base image, tags []string) lab.Manifest {
	return lab.NewImage(lab.Image{
		Layers: base.Blobs[1:],
		Labels: map[string]string{"io.openshift.release": payloadVersion},
		Files: map[string]string{
			"release-manifests/release-metadata": fmt.Sprintf(`{"kind": "cincinnati-metadata-v0", "version": %q}`, payloadVersion),
			"release-manifests/image-references": fmt.Sprintf(
				`{"kind": "ImageStream", "apiVersion": "image.openshift.io/v1", "metadata": {"name": %q}, "spec": {"tags": [%s]}}`,
				payloadVersion, strings.Join(tags, ",")),
		},
	})
}

func releaseOn(host string) string {
	return image{repository: releaseRepository, tag: payloadTag}.on(host)
}

func syncRelease(flags ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.exec(ctx, slices.Concat([]string{"sync", "--release", releaseOn(upstreamHost), "--to", t.mirror.Host}, flags, t.opts.extra)...)
	}
}

func mirrorRelease(flags ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.exec(ctx, append([]string{
			"adm", "release", "mirror", "--from", releaseOn(upstreamHost),
			"--to", t.mirror.Host + "/" + componentRepository, "--to-release-image", releaseOn(t.mirror.Host),
		}, flags...)...)
	}
}
