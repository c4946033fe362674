package openshift_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

const releaseName = "quay.io/ocp/release:4.20.0-x86_64"

func component(name string) string { return imagetest.Pinned("quay.io/ocp/art", name) }

func imageReferences(version string, components ...string) string {
	var tags []string
	for _, name := range components {
		tags = append(tags, fmt.Sprintf(`{"name": %q, "from": {"kind": "DockerImage", "name": %q}, "annotations": {
			"io.openshift.build.source-location": "https://git.test/%[1]s", "io.openshift.build.commit.id": "c0ffee"}}`, name, component(name)))
	}
	return fmt.Sprintf(`{"kind": "ImageStream", "metadata": {"name": %q}, "spec": {"tags": [%s]}}`, version, strings.Join(tags, ","))
}

// releaseLayer returns the last layer of a release with the components cli and etcd.
func releaseLayer(manifests imagetest.Files) imagetest.Files {
	files := imagetest.Files{"release-manifests/image-references": imageReferences("4.20.0", "cli", "etcd")}
	for name, content := range manifests {
		files["release-manifests/"+name] = content
	}
	return files
}

func read(t *testing.T, name string, manifests imagetest.Files) *openshift.Result {
	t.Helper()
	r := imagetest.New()
	got, err := openshift.Read(t.Context(), r, r.Add(name, releaseLayer(manifests)), openshift.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func tagsOf(images []payload.Image) map[string]string {
	tags := map[string]string{}
	for _, img := range images {
		tags[img.Source.String()] = strings.Join(img.Tags, " ")
	}
	return tags
}

func TestReadTakesTheLastLayerOnly(t *testing.T) {
	r := imagetest.New()
	base := imagetest.Files{"usr/bin/cluster-version-operator": "large"}
	got, err := openshift.Read(t.Context(), r, r.Add(releaseName, base, releaseLayer(nil)), openshift.Options{})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{releaseName: "", component("cli"): "4.20.0-x86_64-cli", component("etcd"): "4.20.0-x86_64-etcd"}
	if tags := tagsOf(got.Images); !maps.Equal(tags, want) {
		t.Errorf("got %v, want %v", tags, want)
	}
	etcd := payload.Component{Name: "etcd", Image: imagetest.Ref(component("etcd")), Repository: "https://git.test/etcd", Commit: "c0ffee"}
	if got.Release.Components[1] != etcd || got.Release.Version != "4.20.0" {
		t.Errorf("got %+v", got.Release)
	}
	if n := r.Reads(base.Layer()); n != 0 {
		t.Errorf("the base layer was read %d times", n)
	}
}

func TestReadTakesEveryPlatformsComponents(t *testing.T) {
	r := imagetest.New()
	other := strings.Replace(imageReferences("4.20.0", "cli", "etcd", "extra"), component("etcd"), component("etcd-arm"), 1)
	index := r.Index(
		r.Image("arm64", ocispec.ImageConfig{}, releaseLayer(imagetest.Files{"image-references": other}).Layer()),
		r.Image("amd64", ocispec.ImageConfig{}, releaseLayer(nil).Layer()))
	ref := imagetest.Ref("quay.io/ocp/release@" + index.Digest.String())
	got := imagetest.Must(openshift.Read(t.Context(), r, ref, openshift.Options{}))
	want := map[string]string{
		ref.String(): "4.20.0-multi", component("cli"): "4.20.0-multi-cli", component("etcd"): "4.20.0-multi-etcd",
		component("etcd-arm"): "4.20.0-multi-etcd-aarch64", component("extra"): "4.20.0-multi-extra",
	}
	if tags := tagsOf(got.Images); !maps.Equal(tags, want) {
		t.Errorf("got %v, want %v", tags, want)
	}
}

func TestReadTakesBootImagesOfEveryStream(t *testing.T) {
	disk := func(seed string) string { return imagetest.Pinned("quay.io/ocp/disk", seed) }
	stream := func(arch, seed string) string {
		return fmt.Sprintf(`{"architectures": {"ppc64le": {"images": {}}, %q: {"images": {"kubevirt": {"image": "quay.io/ocp/disk:%s", "digest-ref": %q}}}}}`, arch, seed, disk(seed))
	}
	streams := fmt.Sprintf(`{"rhel-10": %s, "quoted": %s}`, stream("s390x", "ten"), imagetest.Must(json.Marshal(stream("x86_64", "quoted"))))
	manifest := fmt.Sprintf("kind: ConfigMap\nmetadata: {name: coreos-bootimages}\ndata:\n  stream: '%s'\n  streams: '%s'\n", stream("x86_64", "nine"), streams)
	r := imagetest.New()
	got := imagetest.Must(openshift.Read(t.Context(), r, r.Add(releaseName, releaseLayer(imagetest.Files{"0000_50_boot.yaml": manifest})), openshift.Options{}))
	for seed, want := range map[string]string{"nine": "x86_64", "ten": "rhel-10-s390x", "quoted": "quoted-x86_64"} {
		if tag := tagsOf(got.Images)[disk(seed)]; tag != "4.20.0-x86_64-kube-virt-container-"+want {
			t.Errorf("%s has the tag %q", seed, tag)
		}
	}
	if len(got.Release.Foreign) > 0 {
		t.Errorf("boot images were taken as foreign: %v", imagetest.Names(got.Release.Foreign))
	}
}

func TestOfEqualKeysTheLastWins(t *testing.T) {
	disk := imagetest.Pinned("quay.io/ocp/disk", "disk")
	stream := fmt.Sprintf(`{"architectures": {"x86_64": {"images": {"kubevirt": {"digest-ref": %q}}}}}`, disk)
	for name, text := range map[string]string{
		"boot.yaml": "kind: ConfigMap\nmetadata:\n  name: other\n  name: coreos-bootimages\ndata: {streams: broken}\ndata: {stream: '" + stream + "'}\n" +
			"---\nkind: Other\ndata: [1]\n",
		"boot.json": fmt.Sprintf(`{"kind": "Secret", "kind": "ConfigMap", "metadata": {"name": "coreos-bootimages"},
			"data": {"streams": "broken"}, "data": {"stream": %q}} {"kind": "Other"}`, stream),
	} {
		references := strings.Replace(imageReferences("4.20.0", "cli"), `"metadata": {`, `"metadata": {"name": "old", `, 1)
		got := read(t, releaseName, imagetest.Files{
			name: text, "image-references": references, "pod.yaml": pod("a", included, "ci.test/old:1") + "    image: " + component("cli") + "\n",
		})
		want := map[string]string{releaseName: "", component("cli"): "4.20.0-x86_64-cli", disk: "4.20.0-x86_64-kube-virt-container-x86_64"}
		if tags := tagsOf(got.Images); !maps.Equal(tags, want) || got.Release.Version != "4.20.0" {
			t.Errorf("%s: got release %s with %v", name, got.Release.Version, tags)
		}
	}
}

func TestAllowedSourcesNamesAPayloadsRepositoryOnce(t *testing.T) {
	r := imagetest.New()
	layer := releaseLayer(imagetest.Files{"image-references": imageReferences("4.20.0", "a", "b", "c")})
	got := imagetest.Must(openshift.Read(t.Context(), r, r.Add(releaseName, layer), openshift.Options{}))
	releases, components := []payload.Release{got.Release}, got.Release.Components[0].Image.Repo.String()
	problems := openshift.CheckForeign(got.Images, releases, []payload.Pattern{releaseName})
	if len(problems) != 1 || problems[0].Severity != payload.Finding || !strings.HasSuffix(problems[0].Hint, "add "+components+" to allowedSources") {
		t.Errorf("got %v", problems)
	}
	if problems := openshift.CheckForeign(got.Images, releases, []payload.Pattern{releaseName, payload.Pattern(components)}); len(problems) > 0 {
		t.Errorf("with the hint followed, got %v", problems)
	}
}

func TestComponentTagsStayValidAndDistinct(t *testing.T) {
	long := strings.Repeat("x", 130)
	r := imagetest.New()
	layer := releaseLayer(imagetest.Files{"image-references": imageReferences("4.20.0", long+"a", long+"b", "c+d")})
	got := imagetest.Must(openshift.Read(t.Context(), r, r.Add(releaseName, layer), openshift.Options{}))
	seen := map[string]bool{}
	for _, img := range got.Images {
		for _, tag := range img.Tags {
			if _, err := payload.ParseRef("a.test/b:" + tag); err != nil {
				t.Error(err)
			}
			seen[tag] = true
		}
	}
	if len(seen) != 3 {
		t.Errorf("got the tags %v", seen)
	}
}

func TestReadRefusesWhatIsNoRelease(t *testing.T) {
	for want, files := range map[string]imagetest.Files{
		"not an OpenShift release":  {"bin/sh": ""},
		"it is not an ImageStream":  releaseLayer(imagetest.Files{"image-references": "kind: Pod"}),
		"it names no version":       releaseLayer(imagetest.Files{"image-references": imageReferences("")}),
		"the tag cli:":              releaseLayer(imagetest.Files{"image-references": strings.Replace(imageReferences("4", "cli"), "@", "@@", 1)}),
		"boot.yaml: the stream of":  releaseLayer(imagetest.Files{"boot.yaml": "{kind: ConfigMap, metadata: {name: coreos-bootimages}, data: {stream: x}}"}),
		"larger than the limit of ": releaseLayer(imagetest.Files{"big.yaml": strings.Repeat(" ", 5000)}),
	} {
		r := imagetest.New()
		var opts openshift.Options
		opts.Scan.Limits.FileSize = 4000
		_, err := openshift.Read(t.Context(), r, r.Add(releaseName, files), opts)
		if p, _ := errors.AsType[payload.Problem](err); p.Severity != payload.BadInput || !strings.Contains(p.Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
