package compiled_test

import (
	"context"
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

const elf = "\x7fELF\x00"

func upstream(names ...string) *imagetest.Registry {
	r := imagetest.New()
	for _, name := range names {
		r.Add(name)
	}
	return r
}

func search(t *testing.T, r *imagetest.Registry, opts compiled.Options, files ...imagetest.Files) *compiled.Result {
	t.Helper()
	return imagetest.Must(compiled.Find(t.Context(), r, []payload.Image{{Source: r.Add("own.test/operator:v1", files...)}}, opts))
}

func ExampleFind() {
	reader := upstream("quay.io/acme/job:v1", "quay.io/acme/job:v1.2") // Any payload.Reader, such as a registry client.
	operator := reader.Add("quay.io/acme/operator:v1", imagetest.Files{"manager": elf + "cannot connectquay.io/acme/job:v1.2unexpected EOF"})
	result, _ := compiled.Find(context.Background(), reader, []payload.Image{{Source: operator}}, compiled.Options{})
	fmt.Println(result.Images[0].Source, "in", result.Images[0].Origins[0])
	// Output: quay.io/acme/job:v1.2 in quay.io/acme/operator:v1!/manager
}

func TestDefaultsOfACompiledOperator(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "operator")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "./testdata/operator").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := []string{"quay.io/openshift/origin-descheduler:latest", "registry.corp.example:5000/tools/proxy:v1.2.3"}
	r := upstream(want[0], want[1], "registry.corp.example:5000/tools/proxy:v1.2")
	got := search(t, r, compiled.Options{}, imagetest.Files{"usr/bin/operator.exe": string(imagetest.Must(os.ReadFile(binary)))})
	if names := imagetest.Names(got.Images); !slices.Equal(names, want) || got.Problems.Worst() > payload.Note {
		t.Fatalf("got %v, %v", names, got.Problems)
	}
	if o := got.Images[0].Origins[0]; !o.Guess || o.Role != payload.RoleCompiledIn || o.File != "own.test/operator:v1!/usr/bin/operator.exe" {
		t.Errorf("got %+v", o)
	}
}

func TestDefaultsInAnImagesConfiguration(t *testing.T) {
	want := []string{"quay.io/a/argument:v2", "quay.io/a/variable:v1"}
	r := upstream(want...)
	config := ocispec.ImageConfig{Env: []string{"PATH=/usr/bin:/bin", "HELPER=" + want[1]}, Cmd: []string{"--helper=" + want[0]}}
	operator := r.Tag("own.test/operator:v1", r.Image("amd64", config))
	got := imagetest.Must(compiled.Find(t.Context(), r, []payload.Image{{Source: operator}}, compiled.Options{}))
	if names := imagetest.Names(got.Images); !slices.Equal(names, want) || got.Images[0].Origins[0].File != "own.test/operator:v1!/(configuration)" {
		t.Errorf("got %+v, %v", got.Images, got.Problems)
	}
}

func TestWhereAReferenceBeginsAndEnds(t *testing.T) {
	pinned := imagetest.Pinned("quay.io/a/b", "")
	for _, tc := range []struct{ text, want, asked, warning string }{
		{text: "failedquay.io/a/b:v1.2then", want: "quay.io/a/b:v1.2", asked: "quay.io/a/b"},
		{text: "quay.io/a/b:v1k8s.gcr.io/c:v2x", want: "k8s.gcr.io/c:v2 quay.io/a/b:v1", asked: "k8s.gcr.io/c quay.io/a/b"},
		{text: "quay.io/untaggedquay.io/a/b:v1", want: "quay.io/a/b:v1", asked: "quay.io/a/b"},
		{text: "github.com/x/yquay.io/a/b:v1 docker://quay.io/a/b:v1.2", want: "quay.io/a/b:v1 quay.io/a/b:v1.2", asked: "quay.io/a/b"},
		{text: "x" + pinned + "abc", want: pinned},
		{text: "gluedown.test/job:v1x", want: "own.test/job:v1", asked: "own.test/job"},
		{text: "gluedregistry.corp.example/a:v1x", want: "registry.corp.example/a:v1", asked: "registry.corp.example/a"},
		{text: "\x00myregistry.corp.example/b:v1", want: "myregistry.corp.example/b:v1", asked: "myregistry.corp.example/b registry.corp.example/b"},
		{text: "  image: quay.io/a/b\n", want: "quay.io/a/b:latest", asked: "quay.io/a/b"},
		{text: "quay.io/retired/job:v3.1more", want: "quay.io/retired/job:v3.1", asked: "quay.io/retired/job"},
		{text: "ghcr.io/private/job:v3.1more", want: "ghcr.io/private/job:v3.1", asked: "ghcr.io/private/job", warning: "cannot be listed"},
		{text: "quay.io/a/b:v1.3.0", asked: "quay.io/a/b", warning: "no such tag"},
		{text: "nobody.test/a:v1", asked: "nobody.test/a", warning: "no registry at that host"},
		{text: "help.example/a:v1", asked: "help.example/a"},
		{text: "quay.io/a/c:%s", warning: "chooses its tag at run time"},
		{text: "quay.io/a/b:%s", want: "quay.io/a/b:v1"},
		{text: "https://docs.example/a:b s3://files.test/a:b k8s.io/api/core:v1 main.go/x:1 10.1.2.3/a:b localhost:5000/a:b quay.io/a/b: text"},
	} {
		r := upstream("quay.io/a/b:v1", "quay.io/a/b:v1.2", "quay.io/a/b:latest", "k8s.gcr.io/c:v2", "own.test/job:v1",
			"registry.corp.example/a:v1", "myregistry.corp.example/b:v1")
		r.Refuse["ghcr.io"] = payload.ErrDenied
		got := search(t, r, compiled.Options{Known: []payload.Ref{imagetest.Ref("quay.io/retired/job:v3.1")}}, imagetest.Files{"m": elf + tc.text})
		names, asked := strings.Join(imagetest.Names(got.Images), " "), strings.Join(r.Listed(), " ")
		warned := got.Problems.Worst() == payload.Warning
		if names != tc.want || asked != tc.asked || warned != (tc.warning != "") || !strings.Contains(got.Problems.Error(), tc.warning) {
			t.Errorf("%q: got %q, after asking for %q; problems: %v", tc.text, names, asked, got.Problems)
		}
	}
}

func TestNoReferenceIsLostBetweenWindows(t *testing.T) {
	// The names stand end to end over several windows, so every edge falls inside one.
	var text strings.Builder
	const count = 8000
	for i := range count {
		text.WriteString(imagetest.Pinned("quay.io/a/b", fmt.Sprint(i)))
	}
	if got := search(t, upstream(), compiled.Options{}, imagetest.Files{"m": elf + text.String()}); len(got.Images) != count {
		t.Errorf("found %d of %d", len(got.Images), count)
	}
}

func TestOnlyVisibleFilesCountAndSharedLayersAreReadOnce(t *testing.T) {
	r := upstream("quay.io/a/base:v1", "quay.io/a/deleted:v1", "quay.io/a/arm:v1", "quay.io/a/prose:v1")
	base := imagetest.Files{"base": elf + "quay.io/a/base:v1", "old": elf + "quay.io/a/deleted:v1", "usr/share/doc/x.sh": "quay.io/a/prose:v1"}.Layer()
	top := imagetest.Files{
		".wh.old": "", "assets/job.yaml": "kind: Pod\nspec:\n  containers:\n  - image: quay.io/a/bundled:v1\n",
		"manifests/deployment.yaml": "image: quay.io/a/placeholder:v1\n",
	}.Layer()
	index := r.Index(r.Image("amd64", ocispec.ImageConfig{}, base, top),
		r.Image("arm64", ocispec.ImageConfig{}, base, top, imagetest.Files{"m": elf + "quay.io/a/arm:v1"}.Layer()))
	images := []payload.Image{
		{Source: r.Tag("own.test/one:v1", index), Kind: payload.KindComponent},
		{Source: r.Tag("own.test/two:v1", index), Kind: payload.KindComponent},
		{Source: imagetest.Ref("own.test/absent:v1")},
	}
	got := imagetest.Must(compiled.Find(t.Context(), r, images, compiled.Options{}))
	if names, want := imagetest.Names(got.Images), []string{"quay.io/a/arm:v1", "quay.io/a/base:v1", "quay.io/a/bundled:v1"}; !slices.Equal(names, want) {
		t.Fatalf("got %v, want %v", names, want)
	}
	if r.Reads(base) != 1 || len(got.Images[1].Origins) != 2 || got.Images[2].Origins[0].Line != 4 || got.Digests[images[0].Source] != index.Digest {
		t.Errorf("the base was read %d times; got %+v", r.Reads(base), got)
	}
	if len(got.Problems) != 1 || got.Problems[0].Severity != payload.Failure || got.Problems[0].Image != "own.test/absent:v1" {
		t.Errorf("got %v", got.Problems)
	}
}

func TestLooksLikeOperator(t *testing.T) {
	for _, tc := range []struct {
		name   string
		origin payload.Origin
		want   bool
	}{
		{name: "a.test/descheduler-operator:v1", want: true},
		{name: "a.test/operators/nginx:v1"},
		{name: "a.test/etcd-operator-bundle:v1"},
		{name: "a.test/art:x", origin: payload.Origin{Role: payload.RoleComponent, Field: "cluster-dns-operator"}, want: true},
		{name: "a.test/x:v1", origin: payload.Origin{Role: payload.RoleContainer, Object: "Deployment ns/x-controller-manager"}, want: true},
		{name: "a.test/x:v1", origin: payload.Origin{Role: payload.RoleContainer, Object: "Deployment operators/web"}},
	} {
		if got := compiled.LooksLikeOperator(payload.Image{Source: imagetest.Ref(tc.name), Origins: []payload.Origin{tc.origin}}); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}
