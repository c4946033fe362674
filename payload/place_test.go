package payload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

func testMirror(t *testing.T, layout payload.Layout, rules ...payload.MapRule) payload.Mirror {
	t.Helper()
	m, err := payload.ParseMirror("mirror.test/k8s")
	m.Layout, m.Map = layout, rules
	if err != nil || m.Validate() != nil {
		t.Fatal(err, m.Validate())
	}
	return m
}

func image(t *testing.T, source string, d digest.Digest) payload.Image {
	t.Helper()
	return payload.Image{Source: ref(t, source), Digest: d}
}

func TestParseMirrorRefusesWhatIsNoPlace(t *testing.T) {
	for _, s := range []string{"", "mirror", "https://mirror.test", "mirror.test/K8s", "mirror.test/a:1", "mirror.test//a", "mirror.test/a/../b"} {
		if _, err := payload.ParseMirror(s); err == nil {
			t.Errorf("%q was accepted", s)
		}
	}
}

// The flat tag is a stored format: these values must never change.
func TestRename(t *testing.T) {
	a := "@" + digestA.String()
	rules := []payload.MapRule{{Source: "ghcr.io", Target: "gh"}, {Source: "ghcr.io/acme/app", Target: "shop"}}
	for _, c := range []struct {
		layout       payload.Layout
		pin          payload.Pin
		source, want string
	}{
		{"path", "both", "quay.io/calico/cni:v3", "mirror.test/k8s/calico/cni:v3" + a},
		{"path", "tag", "nginx", "mirror.test/k8s/library/nginx:latest"},
		{"path", "digest", "nginx:1", "mirror.test/k8s/library/nginx" + a},
		{"path", "tag", "nginx:1" + a, "mirror.test/k8s/library/nginx:1" + a},
		{"path", "tag", "nginx" + a, "mirror.test/k8s/library/nginx" + a},
		{"host", "tag", "quay.io/calico/cni:v3", "mirror.test/k8s/quay.io/calico/cni:v3"},
		{"host", "tag", "r.test:443/a:1", "mirror.test/k8s/r.test_443/a:1"},
		{"host", "tag", "[::1]:5000/a:1", "mirror.test/k8s/ip6---1-ip6-5000/a:1"},
		{"host", "tag", "mirror.test/other/a:1", "mirror.test/k8s/mirror.test/other/a:1"},
		{"flat", "tag", "quay.io/calico/cni:v3", "mirror.test/k8s:calico-cni-v3-" + digest.FromString("quay.io/calico/cni:v3").Encoded()[:12]},
		{"flat", "tag", "ghcr.io/x/y:1", "mirror.test/k8s/gh/x/y:1"},
		{"path", "tag", "ghcr.io/acme/app:1", "mirror.test/k8s/shop:1"},
		{"path", "tag", "ghcr.io/acme/application:1", "mirror.test/k8s/gh/acme/application:1"},
	} {
		img := image(t, c.source, digestA)
		renamer := payload.NewRenamer(&payload.Inventory{Images: []payload.Image{img}}, testMirror(t, c.layout, rules...), c.pin)
		if got, ok := renamer.Rename(img.Source); !ok || got != ref(t, c.want) {
			t.Errorf("%s, %s, %s: got %s, want %s", c.source, c.layout, c.pin, got, c.want)
		}
	}
}

func TestRenameLeavesTheMirrorAndStrangersAlone(t *testing.T) {
	inv := &payload.Inventory{Images: []payload.Image{image(t, "mirror.test/k8s/a:1", digestA)}}
	for _, source := range []string{"mirror.test/k8s/a:1", "quay.io/excluded:1"} {
		if got, ok := payload.NewRenamer(inv, testMirror(t, "host"), "both").Rename(ref(t, source)); ok {
			t.Errorf("%s became %s", source, got)
		}
	}
}

func TestFlatTagsStayValidAndDistinct(t *testing.T) {
	m, long := testMirror(t, "flat"), strings.Repeat("x", 127)
	seen := map[string]bool{}
	for _, source := range []string{"a.test/a/b:c", "a.test/a-b:c", "a.test/a:b-c", "b.test/a/b:c", "a.test/a:" + long + "1", "a.test/a:" + long + "2"} {
		r := ref(t, source)
		tag := m.Tag(r.Repo, r.Tag)
		if seen[ref(t, m.String()+":"+tag).Tag] {
			t.Errorf("%s repeats %s", source, tag)
		}
		seen[tag] = true
	}
}

func TestKeepTag(t *testing.T) {
	m := testMirror(t, "path")
	m.Owner = strings.Repeat("o", 38) + "-1"
	keep := m.KeepTag(ref(t, "quay.io/calico/cni").Repo, digestA)
	want := "keep-" + digestA.Encoded() + "-" + digest.FromString("quay.io/calico/cni").Encoded()[:12] + "-" + m.Owner
	if parsed, ok := payload.ParseKeepTag(ref(t, "a:"+want).Tag); keep.String() != want || !ok || parsed != keep {
		t.Errorf("got %s, parsed as %+v; want %s", keep, parsed, want)
	}
	if _, ok := payload.ParseKeepTag("sha256-" + digestA.Encoded()); ok {
		t.Error("the referrers tag passed for a keep tag")
	}
}

func TestPlaceSettlesClaims(t *testing.T) {
	a, b := "@"+digestA.String(), "@"+digestB.String()
	for name, c := range map[string]struct {
		images     []payload.Image
		tags       string
		collisions int
	}{
		"a tag alone owns it":    {[]payload.Image{image(t, "a.test/x:1", digestA), image(t, "a.test/x:1"+b, "")}, "[[{1 own}] []]", 0},
		"a pin creates it":       {[]payload.Image{image(t, "a.test/x:1"+a, "")}, "[[{1 ifAbsent}]]", 0},
		"two pins leave it":      {[]payload.Image{image(t, "a.test/x:1"+a, ""), image(t, "a.test/x:1"+b, "")}, "[[] []]", 0},
		"one image, two hosts":   {[]payload.Image{image(t, "a.test/x:1", digestA), image(t, "b.test/x:1", digestA)}, "[[{1 own}] [{1 own}]]", 0},
		"two images, one name":   {[]payload.Image{image(t, "a.test/x:1", digestA), image(t, "b.test/x:1", digestB)}, "[[{1 own}] [{1 own}]]", 2},
		"unresolved may differ":  {[]payload.Image{image(t, "a.test/x:1", ""), image(t, "b.test/x:1", "")}, "[[{1 own}] [{1 own}]]", 2},
		"the mirror's own image": {[]payload.Image{image(t, "mirror.test/k8s/x:1", digestA)}, "[[]]", 0},
	} {
		placement, problems := payload.Place(c.images, testMirror(t, "path"))
		var tags [][]payload.Tag
		for _, target := range placement.Targets {
			tags = append(tags, target.Tags)
		}
		if fmt.Sprint(tags) != c.tags || len(problems) != c.collisions {
			t.Errorf("%s: got tags %v and problems %v", name, tags, problems)
		}
	}
}

func TestAPasswordInANameReachesNoError(t *testing.T) {
	for _, s := range []string{"bot:hunter2@mirror.test", "https://bot:hunter2@mirror.test/k8s", "bot:a@hunter2/b@mirror:5000/k8s", "bot:hunter2@192.0.2.7:5000/a:1"} {
		_, asMirror := payload.ParseMirror(s)
		_, asRef := payload.ParseRef(s)
		for _, err := range []error{asMirror, asRef} {
			if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "--authfile") {
				t.Errorf("%s: got %v", s, err)
			}
		}
	}
	for _, s := range []string{"nginx:1.25@sha256:123", "nginx:1.25@sha256:abc", "nginx:1.25@latest"} {
		if _, err := payload.ParseRef(s); err == nil || !strings.Contains(err.Error(), "the digest must be") {
			t.Errorf("%s: got %v", s, err)
		}
	}
}

func TestDockerHubsOtherNameIsAMirror(t *testing.T) {
	if m, err := payload.ParseMirror("index.docker.io/me"); err != nil || m.String() != "docker.io/me" {
		t.Errorf("got %s, %v", m, err)
	}
}

func BenchmarkPlaceManyDigestsOfOneTag(b *testing.B) {
	var images []payload.Image
	for i := range 5000 {
		images = append(images, payload.Image{Source: payload.Ref{
			Repo: payload.Repo{Host: "quay.io", Path: "shop/web"}, Tag: "latest", Digest: digest.FromString(fmt.Sprint(i)),
		}})
	}
	for b.Loop() {
		if _, problems := payload.Place(images, payload.Mirror{Host: "mirror.test"}); problems != nil {
			b.Fatal(problems)
		}
	}
}
