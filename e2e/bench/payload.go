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
	var tags, components []string
	for n := range images {
		name := fmt.Sprint("component-", n)
		images[n].repository, images[n].tag = componentRepository, payloadTag+"-"+name
		components = append(components, fmt.Sprintf("%s/%s@%s", upstreamHost, componentRepository, images[n].Digest))
		tags = append(tags, fmt.Sprintf(`{"name": %q, "from": {"kind": "DockerImage", "name": %q}}`, name, components[n]))
	}
	images = append(images, image{releaseRepository, payloadTag, releaseImage(opts, tags, components)}).publish(l)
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
func releaseImage(opts *options, tags, components []string) lab.Manifest {
	program, err := io.ReadAll(lab.RandomLayer("cluster-version-operator", opts.bytes(8)).Open())
	if err != nil {
		panic(err)
	}
	files := releaseManifests(opts, components)
	files["release-manifests/release-metadata"] = fmt.Sprintf(`{"kind": "cincinnati-metadata-v0", "version": %q}`, payloadVersion)
	files["release-manifests/image-references"] = fmt.Sprintf(
		`{"kind": "ImageStream", "apiVersion": "image.openshift.io/v1", "metadata": {"name": %q}, "spec": {"tags": [%s]}}`,
		payloadVersion, strings.Join(tags, ","))
	return lab.NewImage(lab.Image{
		Layers: []lab.Blob{lab.FileLayer(map[string]string{"usr/bin/cluster-version-operator": string(program)})},
		Labels: map[string]string{"io.openshift.release": payloadVersion},
		Files:  files,
	})
}

// releaseManifests are a Deployment for each component, with a share of 0.4 MB of other text.
// relmirror searches them all for foreign images before it copies, and oc does not.
func releaseManifests(opts *options, components []string) map[string]string {
	const (
		deployment = "apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n      containers:\n      - image: %s\n"
		setting    = "  setting-%d: A line that describes a field of the component's API.\n"
	)
	files := map[string]string{}
	for n, component := range components {
		text := fmt.Appendf(nil, deployment+"---\napiVersion: v1\nkind: ConfigMap\ndata:\n", component)
		for line := 0; int64(len(text)) < opts.bytes(0.4)/int64(len(components)); line++ {
			text = fmt.Appendf(text, setting, line)
		}
		files[fmt.Sprintf("release-manifests/0000_50_component-%d.yaml", n)] = string(text)
	}
	return files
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
