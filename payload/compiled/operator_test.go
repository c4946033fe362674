package compiled_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/compiled"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
)

const operatorImage = "own.test/acme/operator:v1.8.0"

// build compiles a program of testdata as operators are released: stripped, and with a version set by the linker.
func build(t *testing.T, program, arch string, flags ...string) imagetest.Files {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "manager")
	args := slices.Concat([]string{"build", "-ldflags=-s -w -X main.exporterTag=0.15.0", "-o", binary}, flags, []string{"./testdata/" + program})
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return imagetest.Files{"manager": string(imagetest.Must(os.ReadFile(binary)))}
}

// withTags returns an upstream in which each of repos has each of tags, so that the registry's answer chooses nothing.
func withTags(repos, tags string) *imagetest.Registry {
	r := imagetest.New()
	for repo := range strings.FieldsSeq(repos) {
		for tag := range strings.FieldsSeq(tags) {
			r.Add(repo + ":" + tag)
		}
	}
	return r
}

// unasked searches cautiously, and fails if that lists any tags.
func unasked(t *testing.T, r *imagetest.Registry, files imagetest.Files, resources ...compiled.Resource) *compiled.Result {
	t.Helper()
	operator := r.Add(operatorImage, files)
	opts := compiled.Options{Cautious: true, Resources: map[payload.Ref][]compiled.Resource{operator: resources}}
	got := imagetest.Must(compiled.Find(t.Context(), r, []payload.Image{{Source: operator}}, opts))
	if listed := r.Listed(); len(listed) > 0 {
		t.Errorf("it listed the tags of %v", listed)
	}
	return got
}

func wantImages(t *testing.T, got *compiled.Result, want, why string) {
	t.Helper()
	if names := strings.Join(imagetest.Names(got.Images), " "); names != want {
		t.Fatalf("got  %s\nwant %s\nproblems: %v", names, want, got.Problems)
	}
	if !slices.ContainsFunc(got.Images, func(img payload.Image) bool { return strings.Contains(img.Origins[0].Why, why) }) {
		t.Errorf("no image is explained by %q: %+v", why, got.Images)
	}
}

func wantProblems(t *testing.T, got *compiled.Result, want ...string) {
	t.Helper()
	if len(got.Problems) != len(want) || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(got.Problems.Error(), text) }) {
		t.Errorf("got the problems\n%v\nwant %q", got.Problems, want)
	}
}

func resource(kind string, versions ...string) compiled.Resource {
	return compiled.Resource{Kind: kind, Versions: versions}
}

func TestATagInASeparateConstant(t *testing.T) {
	// The agent's v2.4.0 is an example in a help text, which must not hide the real default.
	const want = "docker.io/acme/proxy:distroless-v1.39.0 ghcr.io/acme/exporter:0.15.0 quay.io/acme/agent:v2.3.0 quay.io/acme/agent:v2.4.0 quay.io/acme/scanner:1.1.0 quay.io/acme/webhook:1.2.0"
	registry := func() *imagetest.Registry {
		return withTags("quay.io/acme/agent docker.io/acme/proxy ghcr.io/acme/exporter quay.io/acme/scanner quay.io/acme/webhook",
			"v2.3.0 v2.4.0 distroless-v1.39.0 0.15.0 1.1.0 1.2.0 v1.8.0 latest")
	}
	for name, args := range map[string][]string{"amd64": {"amd64"}, "arm64": {"arm64"}, "position-independent": {"amd64", "-buildmode=pie"}} {
		t.Run(name, func(t *testing.T) {
			files := build(t, "constant", args[0], args[1:]...)
			for _, got := range []*compiled.Result{unasked(t, registry(), files), search(t, registry(), compiled.Options{}, files)} {
				wantImages(t, got, want, "a constant that the program uses beside its name")
				wantProblems(t, got)
			}
		})
	}
}

func TestATagFromTheResourcesVersion(t *testing.T) {
	files := build(t, "version", "amd64")
	registry := func() *imagetest.Registry {
		r := withTags("quay.io/acme/store", "v7.0.1-ubi9 v7.2.5-ubi9 v7.4.0-ubi9 v8.0.2-ubi9 v7.2.5 latest")
		r.Add("quay.io/acme/backup:0.9.1")
		r.Add("quay.io/acme/backup:7.2.5")
		return r
	}
	const backup, store = "quay.io/acme/backup:0.9.1 ", "quay.io/acme/store:"
	asked := resource("StoreCluster", "7.2.5")
	wantImages(t, unasked(t, registry(), files, asked), backup+store+"v7.2.5-ubi9", "the version that a resource asks for")
	wantImages(t, unasked(t, registry(), files, resource("StoreCluster", "8.0")), backup+store+"v8.0.2-ubi9", "the version that a resource asks for")
	wantImages(t, unasked(t, registry(), files, asked, resource("StoreCluster", "v7.0.1")), backup+store+"v7.0.1-ubi9 "+store+"v7.2.5-ubi9", "")
	wantImages(t, unasked(t, registry(), files, asked, resource("StoreCluster")), backup+store+"v7.2.5-ubi9 "+store+"v7.4.0-ubi9", "")
	wantImages(t, unasked(t, registry(), files, resource("StoreCluster")), backup+store+"v7.4.0-ubi9", "")
	wantProblems(t, unasked(t, registry(), files, asked))
	wantProblems(t, unasked(t, registry(), files, resource("StoreCluster", "9.9")), "a StoreCluster asks for version 9.9", "its tag is a guess")
}

func TestTheOperatorsOwnTag(t *testing.T) {
	files := build(t, "owntag", "amd64")
	got := unasked(t, withTags("quay.io/acme/daemon", "v1.7.0 1.8.0 v1.9.0 latest"), files)
	wantImages(t, got, "quay.io/acme/daemon:1.8.0", "the operator's own tag")
	if got.Digests[got.Images[0].Source] == "" {
		t.Error("the confirmed tag would be resolved a second time")
	}

	got = unasked(t, withTags("quay.io/acme/daemon", "v1.7.0 latest"), files)
	if wantProblems(t, got, "quay.io/acme/daemon: the operator chooses its tag at run time"); len(got.Images) > 0 {
		t.Errorf("no registry confirms %v", got.Images)
	}

	down := imagetest.New()
	down.Refuse["quay.io"] = payload.ErrUnreachable
	got = unasked(t, down, files)
	if wantProblems(t, got, "could not be asked"); len(got.Images) > 0 || got.Problems[0].Code != payload.CodeUnreachable || len(down.Asked()) != 2 {
		t.Errorf("got %+v after asking for %v", got, down.Asked())
	}
}

func TestOfficialImagesWithoutAHost(t *testing.T) {
	r := withTags("memcached acme/sidecar busybox postgres redis node monitoring/grafana", "1.6.26-alpine v1.4 latest 16.4 6379 http")
	got := unasked(t, r, build(t, "official", "amd64"), resource("Database", "16.4"))
	const hub = "docker.io/library/"
	wantImages(t, got, "docker.io/acme/sidecar:v1.4 "+hub+"busybox:latest "+hub+"memcached:1.6.26-alpine "+hub+"postgres:16.4", "without a host")
	wantProblems(t, got)
}

func TestOneVersionOfAnOperandAndOnlyKnownHosts(t *testing.T) {
	files := build(t, "table", "amd64")
	registry := func() *imagetest.Registry {
		r := withTags("ghcr.io/acme/db", "15.9 16.4 17.2 17.10 tools-2")
		for _, host := range []string{"registry.vendor.test", "quay.io:8443"} {
			r.Add(host + "/acme/agent:v1")
		}
		r.Add("own.test/acme/helper:v1")
		return r
	}
	const others = " ghcr.io/acme/db:tools-2 own.test/acme/helper:v1"
	left := []string{"registry.vendor.test/acme/agent:v1: it looks like an image, but its host was not contacted", "quay.io:8443/acme/agent:v1",
		"quay.io/acme/retired:v1: it looks like an image, but its registry does not confirm it"}

	r := registry()
	got := unasked(t, r, files, resource("Cluster", "16"))
	wantImages(t, got, "ghcr.io/acme/db:16.4"+others, "")
	wantProblems(t, got, left...)
	if asked, want := strings.Join(r.Asked(), " "), "ghcr.io/acme/db:16.4"+others+" "+operatorImage+" quay.io/acme/retired:v1"; asked != want {
		t.Errorf("it asked for %s, not %s", asked, want)
	}

	got = unasked(t, registry(), files, resource("Cluster"))
	wantImages(t, got, "ghcr.io/acme/db:17.10"+others, "")
	wantProblems(t, got, append(left, "names 4 versions")...)

	if got := search(t, registry(), compiled.Options{}, files); len(got.Images) != 8 {
		t.Errorf("a search that was asked for takes every version and host, not %v", imagetest.Names(got.Images))
	}
}

func TestTagsForTheRepositoriesThatARuleKnows(t *testing.T) {
	r := withTags("quay.io/mesh/node quay.io/mesh/cni quay.io/mesh/unnamed quay.io/mesh/optional", "v3.23.1 v3.32.1 v1.0.0")
	installation := resource("Installation")
	for _, name := range []string{"node", "cni", "unnamed"} {
		installation.Repositories = append(installation.Repositories, payload.Repo{Host: "quay.io", Path: "mesh/" + name})
	}
	got := unasked(t, r, build(t, "parts", "amd64"), installation)
	wantImages(t, got, "quay.io/mesh/cni:v3.32.1 quay.io/mesh/node:v3.32.1 quay.io/mesh/unnamed:v3.32.1", "holds elsewhere")
	wantProblems(t, got, "quay.io/mesh/unnamed:v3.32.1: its tag is a guess")
}

func TestACautiousSearchOfOtherFiles(t *testing.T) {
	r := upstream("quay.io/a/glued:v1.2", "quay.io/a/script:v1.8.0", "quay.io/a/bundled:v1", "quay.io/a/cut:v1", "other.test/a/bundled:v1")
	got := unasked(t, r, imagetest.Files{
		"rust":     elf + "failedquay.io/a/glued:v1.2unexpected",
		"start.sh": "run quay.io/a/script:${TAG} quay.io/a/cut:v1-debug",
		"job.yaml": "a: {image: quay.io/a/bundled:v1}\nb: {image: quay.io/a/absent:v1}\nc: {image: other.test/a/bundled:v1}\n",
	})
	wantImages(t, got, "quay.io/a/bundled:v1 quay.io/a/glued:v1.2 quay.io/a/script:v1.8.0", "")
	wantProblems(t, got, "quay.io/a/absent:v1", "quay.io/a/cut:v1-debug", "other.test/a/bundled:v1")
}

func TestACautiousSearchReadsOnePlatformAndNeverFails(t *testing.T) {
	r, arm := upstream(), imagetest.Files{"m": "arm"}.Layer()
	index := r.Index(r.Image("arm64", ocispec.ImageConfig{}, arm), r.Image("amd64", ocispec.ImageConfig{}, []byte("no archive")))
	got := imagetest.Must(compiled.Find(t.Context(), r, []payload.Image{{Source: r.Tag(operatorImage, index)}}, compiled.Options{Cautious: true}))
	if r.Reads(arm) > 0 || len(got.Problems) != 1 || got.Problems.Worst() != payload.Warning {
		t.Errorf("it read the other platform %d times, and reported %v", r.Reads(arm), got.Problems)
	}
}

func TestADamagedProgramIsSearchedAsBytes(t *testing.T) {
	whole := build(t, "table", "amd64")["manager"]
	for _, damaged := range []string{whole[:len(whole)*2/3], whole[:64] + strings.Repeat("\xff", 4096) + whole[64+4096:]} {
		got := unasked(t, upstream("quay.io/a/b:v1.2"), imagetest.Files{"manager": damaged + "\x00quay.io/a/b:v1.2"})
		if !strings.Contains(fmt.Sprint(imagetest.Names(got.Images)), "quay.io/a/b:v1.2") {
			t.Errorf("got %v, %v", got.Images, got.Problems)
		}
	}
}
