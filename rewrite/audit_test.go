package rewrite_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// auditedDigests spell the digests of lockedApp, and one that it does not have, in the tables below.
var auditedDigests = strings.NewReplacer(
	"INDEX", digest.FromString("index").String(), "CHILD", digest.FromString("child").String(),
	"CONFIG", digest.FromString("config").String(), "LAYER", digest.FromString("layer").String(), "OTHER", digest.FromString("other").String(),
)

func auditedRef(t *testing.T, name string) payload.Ref {
	t.Helper()
	ref, err := payload.ParseRef(auditedDigests.Replace(name))
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func lockedApp(t *testing.T, name string) payload.Image {
	d := func(s string) ocispec.Descriptor { return ocispec.Descriptor{Digest: digest.FromString(s)} }
	return payload.Image{Source: auditedRef(t, name), Digest: d("index").Digest, Manifests: []payload.Manifest{
		{Descriptor: d("index"), Children: []digest.Digest{d("child").Digest}},
		{Descriptor: d("child"), Blobs: []ocispec.Descriptor{d("config"), d("layer")}},
	}}
}

func auditOptions(t *testing.T, layout payload.Layout) rewrite.AuditOptions {
	return rewrite.AuditOptions{
		Mirror: payload.Mirror{Host: "mirror.test", Path: "k8s", Layout: layout},
		Locked: []payload.Image{lockedApp(t, "quay.io/acme/app:1"), lockedApp(t, "quay.io/acme/pinned@INDEX")},
	}
}

func auditOne(t *testing.T, image, imageID string, opts rewrite.AuditOptions, redirects ...payload.Redirect) rewrite.Verdict {
	t.Helper()
	use := payload.Use{Image: auditedRef(t, image), ImageID: auditedDigests.Replace(imageID)}
	verdicts, problems, err := rewrite.Audit(t.Context(), &payload.Survey{Uses: []payload.Use{use}, Redirects: redirects}, opts)
	if err != nil || len(problems) > 0 || len(verdicts) != 1 {
		t.Fatalf("%s: %v, %v, %v", image, verdicts, problems, err)
	}
	return verdicts[0]
}

func TestAuditAgainstALock(t *testing.T) {
	for _, test := range []struct {
		image, imageID string
		want           rewrite.State
	}{
		{"mirror.test/k8s/acme/app:1", "", rewrite.StateMirrored},
		{"mirror.test/k8s-other/acme/app:1", "", rewrite.StateUpstream},
		{"quay.io/acme/app:1", "", rewrite.StateRedirected},
		{"quay.io/acme/app@CHILD", "", rewrite.StateRedirected},
		{"quay.io/acme/app:2", "", rewrite.StateUpstream},
		{"quay.io/acme/app:1@OTHER", "", rewrite.StateUpstream},
		{"quay.io:443/acme/app:1", "", rewrite.StateUpstream},
		{"quay.io/acme/pinned:any@INDEX", "", rewrite.StateRedirected},
		{"quay.io/acme/pinned:any", "", rewrite.StateUpstream},
		{"mirror.test/k8s/acme/app:1", "elsewhere.test/app@INDEX", rewrite.StateMirrored},
		{"mirror.test/k8s/acme/app:1", "docker-pullable://mirror.test/k8s/acme/app@CHILD", rewrite.StateMirrored},
		{"mirror.test/k8s/acme/app:1", "CONFIG", rewrite.StateMirrored},
		{"mirror.test/k8s/acme/app:1", "docker://CONFIG", rewrite.StateMirrored},
		{"mirror.test/k8s/acme/app:1", "LAYER", rewrite.StateChanged},
		{"mirror.test/k8s/acme/app:1@OTHER", "mirror.test/k8s/acme/app@OTHER", rewrite.StateChanged},
		{"quay.io/acme/app:1", "quay.io/acme/app@OTHER", rewrite.StateChanged},
		{"mirror.test/k8s/acme/unlocked:1", "OTHER", rewrite.StateMirrored},
	} {
		if got := auditOne(t, test.image, test.imageID, auditOptions(t, payload.LayoutPath)).State; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	if got := auditOne(t, "quay.io/acme/app:1", "", auditOptions(t, payload.LayoutFlat)).State; got != rewrite.StateUpstream {
		t.Errorf("the flat layout respells tags, and an upstream tag is %s", got)
	}
}

func TestAuditFollowsMirrorSets(t *testing.T) {
	redirects := []payload.Redirect{
		{Source: "a.test", Mirrors: []string{"mirror.test/k8s/a"}, ByTag: true, Object: "tags"},
		{Source: "a.test/narrow", Mirrors: []string{"other.test/n", "mirror.test/k8s/n"}, Object: "digests"},
		{Source: "*.wild.test", Mirrors: []string{"mirror.test/k8s/w"}, Object: "digests"},
		{Source: "self.test", Mirrors: []string{"self.test"}, Object: "digests"},
	}
	for image, want := range map[string]string{
		"a.test/app:1":              "mirror.test/k8s/a/app:1",
		"a.test/app:1@OTHER":        "",
		"a.test/narrower/app:1":     "mirror.test/k8s/a/narrower/app:1",
		"a.test/narrow/app:1":       "",
		"a.test/narrow/app:1@OTHER": "mirror.test/k8s/n/app@OTHER",
		"eu.wild.test/app@OTHER":    "mirror.test/k8s/w/app@OTHER",
		"wild.test/app@OTHER":       "",
		"self.test/app@OTHER":       "",
	} {
		got := auditOne(t, image, "", auditOptions(t, payload.LayoutPath), redirects...)
		if (want == "") != (got.State == rewrite.StateUpstream) || (want != "" && got.Target != auditedRef(t, want)) {
			t.Errorf("%s: got %s to %s, want %q", image, got.State, got.Target, want)
		}
	}
}

func TestMirrorSetsOfTheWrongKindOutweighTheLock(t *testing.T) {
	digests := payload.Redirect{Source: "quay.io/acme/app", Mirrors: []string{"mirror.test/k8s/acme/app"}, Object: "digests"}
	for image, want := range map[string]rewrite.State{
		"quay.io/acme/app:1": rewrite.StateUpstream, "quay.io/acme/app@INDEX": rewrite.StateRedirected, "quay.io/acme/pinned@INDEX": rewrite.StateRedirected,
	} {
		if got := auditOne(t, image, "", auditOptions(t, payload.LayoutPath), digests).State; got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestAuditNamesWhatIsMissingAsSyncTakesIt(t *testing.T) {
	flat := auditOptions(t, payload.LayoutFlat).Mirror.Tag(payload.Repo{Host: "quay.io", Path: "acme/app"}, "1")
	for _, test := range []struct {
		layout      payload.Layout
		image, want string
	}{
		{payload.LayoutPath, "quay.io/acme/app:1", "quay.io/acme/app:1"},
		{payload.LayoutPath, "mirror.test/k8s/acme/app:1", "quay.io/acme/app:1"},
		{payload.LayoutPath, "mirror.test/k8s/acme/app:1@INDEX", "quay.io/acme/app:1@INDEX"},
		{payload.LayoutPath, "mirror.test/k8s/acme/app:2", "quay.io/acme/app:2"},
		{payload.LayoutPath, "mirror.test/k8s/unknown/app:2", "mirror.test/k8s/unknown/app:2"},
		{payload.LayoutHost, "mirror.test/k8s/new.test_443/app:2", "new.test:443/app:2"},
		{payload.LayoutFlat, "mirror.test/k8s:" + flat, "quay.io/acme/app:1"},
	} {
		opts := auditOptions(t, test.layout)
		opts.Check = func(context.Context, payload.Ref) error { return payload.ErrNotFound }
		if got := auditOne(t, test.image, "", opts); got.State != rewrite.StateMissing || got.Lacking != auditedRef(t, test.want) {
			t.Errorf("%+v: got %s, lacking %s", test, got.State, got.Lacking)
		}
	}
}

func TestAuditReportsAnImageThatItCouldNotCheck(t *testing.T) {
	opts := auditOptions(t, payload.LayoutPath)
	opts.Check = func(context.Context, payload.Ref) error { return payload.ErrDenied }
	_, problems, _ := rewrite.Audit(t.Context(), &payload.Survey{Uses: []payload.Use{{Image: auditedRef(t, "mirror.test/k8s/a:1")}}}, opts)
	if problems.Worst() != payload.Failure || !errors.Is(problems, payload.ErrDenied) {
		t.Errorf("got %v", problems)
	}
}

func TestAuditAsksWhetherAMirroredImageIsForeignByItsUpstreamName(t *testing.T) {
	opts := auditOptions(t, payload.LayoutPath)
	opts.Foreign = func(img payload.Image) (payload.Problem, bool) {
		return payload.Problem{}, img.Source.Repo.Host == "quay.io"
	}
	if got := auditOne(t, "mirror.test/k8s/acme/app:1", "", opts).State; got != rewrite.StateForeign {
		t.Errorf("got %s", got)
	}
}

func ExampleAudit() {
	mirror, _ := payload.ParseMirror("mirror.example/k8s")
	var survey payload.Survey // Package cluster makes one from a live cluster or a dump.
	for _, name := range []string{"mirror.example/k8s/acme/app:1", "quay.io/acme/job:1"} {
		ref, _ := payload.ParseRef(name)
		survey.Uses = append(survey.Uses, payload.Use{Image: ref})
	}
	verdicts, _, _ := rewrite.Audit(context.Background(), &survey, rewrite.AuditOptions{Mirror: mirror})
	for _, v := range verdicts {
		fmt.Println(v.State, v.Image)
	}
	// Output:
	// upstream quay.io/acme/job:1
	// mirrored mirror.example/k8s/acme/app:1
}
