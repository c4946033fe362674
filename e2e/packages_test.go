package e2e

import (
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// inTheGap packs sources, and syncs the media to a second mirror with upstream stopped.
func (o *ocpLab) inTheGap(sources ...string) {
	o.t.Helper()
	o.Want(0, append([]string{"pack", "--media", "media"}, sources...)...)
	o.Upstream.Stop()
	o.mirror = o.Mirror(o.t, lab.MirrorOptions{Host: "gap.test"})
	o.contains(o.Want(0, "sync", "--media", "media", "--to", "gap.test", "--out", "gap").Stderr, "!implied-images", "!warning")
}

func (o *ocpLab) putCrossplanePackage(ref, dependsOn string) lab.Manifest {
	base := lab.FileLayer(map[string]string{
		"package.yaml": "kind: CustomResourceDefinition\n---\napiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\nspec:\n  dependsOn: " + dependsOn + "\n",
	})
	base.Annotations = map[string]string{"io.crossplane.xpkg": "base"}
	return o.Upstream.Put(ref, lab.NewIndex(lab.NewImage(lab.Image{Layers: []lab.Blob{base, lab.FileLayer(map[string]string{"package.yaml": "{"})}})))
}

const crossplaneProvider = "apiVersion: pkg.crossplane.io/v1\nkind: Provider\nmetadata: {name: bucket}\nspec: {package: xpkg.test/acme/bucket:v1.6.0}\n"

func TestCrossplaneDependenciesAreFollowed(t *testing.T) {
	o := newOCPLab(t)
	pinned := o.putCrossplanePackage("xpkg.test/acme/pinned:old", "[]")
	family := o.putCrossplanePackage("xpkg.test/acme/family:v1.10.0", `[{provider: xpkg.test/acme/bucket, version: ">=v1.0.0"},
    {apiVersion: pkg.crossplane.io/v1, kind: Function, package: xpkg.test/acme/pinned, version: "`+pinned.Digest.String()+`"}]`)
	for _, tag := range []string{"v1.9.0", "v1.11", "v2.0.0"} {
		o.putCrossplanePackage("xpkg.test/acme/family:"+tag, "[]")
	}
	o.putCrossplanePackage("xpkg.test/acme/bucket:v1.6.0", `[{provider: xpkg.test/acme/family, version: ">=v1.6.0, <v2.0.0"}]`)
	o.putCrossplanePackage("xpkg.test/acme/bucket:v1.7.0", "[]")
	o.Write("provider.yaml", crossplaneProvider)

	o.contains(o.Want(0, "list", "provider.yaml", "--why", "*/family").Stdout, "family:v1.10.0", "bucket:v1.6.0!/package.yaml", "a Crossplane package depends on")
	o.contains(o.Want(0, "list", "provider.yaml", "-o", "name").Stdout, "pinned@", "!v1.7.0", "!v1.9.0", "!v1.11", "!v2.0.0")
	o.contains(o.Want(0, "sync", "provider.yaml", "--to", "mirror.test").Stderr, "installs a second copy")
	o.holds("mirror.test/acme/family:v1.10.0", family)
	o.contains(o.Read("relmirror-out/config/crossplane/imageconfigs.yaml"), "prefix: xpkg.test/acme/family", "prefix: mirror.test/acme/family")

	o.putCrossplanePackage("xpkg.test/acme/family:v1.12.0", "[]")
	o.contains(o.Want(0, "list", "provider.yaml", "--lock", "relmirror-out/lock.json", "-o", "name").Stdout, "family:v1.10.0", "!v1.12.0")
	o.inTheGap("provider.yaml", "--lock", "relmirror-out/lock.json")
	o.holds("gap.test/acme/pinned@"+pinned.Digest.String(), pinned)
}

func TestAPackageThatCannotBeFollowedIsAFinding(t *testing.T) {
	o := newOCPLab(t)
	o.putCrossplanePackage("xpkg.test/acme/bucket:v1.6.0", `[{provider: xpkg.test/acme/family, version: v3.0.0}]`)
	o.putCrossplanePackage("xpkg.test/acme/family:v1.0.0", "[]")
	o.Write("provider.yaml", crossplaneProvider)
	sync := []string{"sync", "provider.yaml", "--to", "mirror.test"}
	o.contains(o.Want(3, sync...).Stderr, "none of the 1 tags of xpkg.test/acme/family is in that range", "--exclude xpkg.test/acme/family")
	o.Want(0, append(sync, "--exclude", "xpkg.test/acme/family")...)
	o.contains(o.Want(3, append(sync, "--offline")...).Stderr, "Provider bucket cannot be followed")
	o.contains(o.Want(0, "list", "--strict", "--offline", "provider.yaml").Stderr, "warning", "Provider bucket cannot be followed")
}

func tektonLayer(layer lab.Blob, kind, name string) lab.Blob {
	layer.Annotations = map[string]string{"dev.tekton.image.apiVersion": "v1", "dev.tekton.image.kind": kind, "dev.tekton.image.name": name}
	return layer
}

func TestTektonBundlesAreFollowed(t *testing.T) {
	o := newOCPLab(t)
	builder := o.Upstream.Seed("quay.io/example/builder:3.1")
	task := "apiVersion: tekton.dev/v1\nkind: Task\nmetadata: {name: build}\nspec:\n  steps:\n  - {name: compile, image: \"quay.io/example/builder:3.1\"}\n"
	reference := func(bundle string) string {
		return "{resolver: bundles, params: [{name: bundle, value: \"" + bundle + "\"}, {name: name, value: build}]}"
	}
	pipeline := "apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: build}\nspec:\n  tasks:\n  - {name: a, taskRef: " + reference("quay.io/vendor/tasks:v1.0") + "}\n"
	o.Upstream.Put("quay.io/vendor/tasks:v1.0", lab.NewImage(lab.Image{Layers: []lab.Blob{tektonLayer(lab.FileLayer(map[string]string{"build": task}), "task", "build")}}))
	o.Upstream.Put("quay.io/vendor/pipeline:v1.0", lab.NewArtifact("application/x.tekton", nil, tektonLayer(lab.NewBlob("application/yaml", []byte(pipeline)), "pipeline", "build")))
	o.Write("run.yaml", "apiVersion: tekton.dev/v1\nkind: TaskRun\nmetadata: {name: build}\nspec:\n  taskRef: "+reference("quay.io/vendor/tasks:v1.0")+"\n")
	o.Write("outer.yaml", "apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: build}\nspec:\n  pipelineRef: "+reference("quay.io/vendor/pipeline:v1.0")+"\n")

	o.contains(o.Want(0, "list", "run.yaml", "--why", "*/builder").Stdout, "tasks:v1.0!/task/build.yaml:6", "a Tekton bundle holds it", "certain")
	o.Want(0, "sync", "run.yaml", "--to", "mirror.test")
	o.holds("mirror.test/example/builder:3.1", builder)

	o.contains(o.Want(3, "sync", "outer.yaml", "--to", "mirror.test").Stderr, "Tekton will fetch it from upstream", `waive: [{code: nested-bundle, image: "quay.io/vendor/tasks"}]`)
	o.Write("waive.yaml", `waive: [{code: nested-bundle, image: "quay.io/vendor/tasks"}]`)
	o.inTheGap("outer.yaml", "-c", "waive.yaml")
	o.holds("gap.test/example/builder:3.1", builder)
	o.contains(o.Read("gap/lock.json"), `"reason": "waived in the configuration"`)
}

func TestCarvelBundlesAreFollowed(t *testing.T) {
	o := newOCPLab(t)
	bundle := func(ref, id, locked string, files map[string]string) string {
		files[".imgpkg/images.yml"] = "kind: ImagesLock\nimages:\n- annotations: {kbld.carvel.dev/id: '" + id + "'}\n  image: " + locked + "\n"
		return o.Upstream.Put(ref, lab.NewImage(lab.Image{Files: files, Labels: map[string]string{"dev.carvel.imgpkg.bundle": "true"}})).Digest.String()
	}
	fetch := func(kind, image string) string {
		return "apiVersion: kappctrl.k14s.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: a}\nspec:\n  fetch:\n  - imgpkgBundle: {image: '" + image + "'}\n"
	}
	web := o.Upstream.Seed("quay.io/shop/web:1")
	inner := bundle("quay.io/shop/bundle:1", "web", "quay.io/shop/web@"+web.Digest.String(), map[string]string{"config/a.yml": "image: web"})
	bundle("quay.io/shop/repo:1", "quay.io/shop/bundle:gone", "quay.io/shop/bundle@"+inner, map[string]string{"packages/a/1.yml": fetch("Package", "quay.io/shop/bundle:gone")})
	o.Write("app.yaml", fetch("App", "quay.io/shop/bundle:1"))
	o.Write("repo.yaml", fetch("PackageRepository", "quay.io/shop/repo:1"))

	o.contains(o.Want(0, "list", "repo.yaml", "--why", "*/web").Stdout, "/.imgpkg/images.yml", "a Carvel bundle lists it")
	o.contains(o.Want(3, "sync", "repo.yaml", "--to", "mirror.test").Stderr, "kapp-controller will fetch it from upstream", "!gone")
	o.inTheGap("app.yaml")
	o.holds("gap.test/shop/web@"+web.Digest.String(), web)
}
