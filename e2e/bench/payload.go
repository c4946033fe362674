package main

import (
	"context"
	"fmt"
	"io"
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
	images = append(images, image{releaseRepository, payloadTag, releaseImage(opts, tags)}).publish(l)
	return []row{{
		name: "payload", network: wan, images: images,
		tools: []tool{
			{relmirror.name, "relmirror", syncRelease("--no-attachments")},
			{withAttachments.name, "relmirror", syncRelease()},
			{"oc adm release mirror", "oc", mirrorRelease()},
			{"oc adm release mirror --max-per-registry=32", "oc", mirrorRelease("--max-per-registry=32")},
		},
		targets: []target{faster(2.5)},
	}}
}

// releaseImage is an operator with one more layer, as oc adm release new makes it. Unlike a component's,
// its base must be a real archive, because oc unpacks it.
func releaseImage(opts *options, tags []string) lab.Manifest {
	program, err := io.ReadAll(lab.RandomLayer("cluster-version-operator", opts.bytes(8)).Open())
	if err != nil {
		panic(err)
	}
	return lab.NewImage(lab.Image{
		Layers: []lab.Blob{lab.FileLayer(map[string]string{"usr/bin/cluster-version-operator": string(program)})},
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
