package release

import (
	"fmt"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// image has a manifest of 1 byte, a layer of its own of 10, and a base layer of 100 that all share.
func image(t *testing.T, name, content string) payload.Image {
	t.Helper()
	ref, err := payload.ParseRef(name)
	if err != nil {
		t.Fatal(err)
	}
	root := payload.Manifest{
		Descriptor: ocispec.Descriptor{Digest: digest.FromString(content), Size: 1},
		Blobs:      []ocispec.Descriptor{{Digest: digest.FromString("layer " + content), Size: 10}, {Digest: digest.FromString("base"), Size: 100}},
	}
	return payload.Image{Source: ref, Digest: root.Digest, Manifests: []payload.Manifest{root}}
}

func withComponents(t *testing.T, images []payload.Image, commits map[string]string) payload.Inventory {
	release := payload.Release{}
	for name, commit := range commits {
		img := image(t, "quay.io/ocp/art@"+digest.FromString(commit).String(), commit)
		images, release.Components = append(images, img), append(release.Components, payload.Component{Name: name, Image: img.Source, Commit: commit})
	}
	return payload.Inventory{Images: images, Releases: []payload.Release{release}}
}

func TestCompare(t *testing.T) {
	older := withComponents(t, []payload.Image{
		image(t, "a.test/same:1", "same"), image(t, "a.test/moved:1", "before"), image(t, "a.test/bumped:1", "one"),
		image(t, "a.test/gone:1", "gone"), image(t, "a.test/many:1", "m1"), image(t, "a.test/many:2", "m2"),
	}, map[string]string{"etcd": "e1", "cli": "c1"})
	newer := withComponents(t, []payload.Image{
		image(t, "a.test/same:1", "same"), image(t, "a.test/moved:1", "after"), image(t, "a.test/bumped:2", "two"),
		image(t, "a.test/many:1", "m1"), image(t, "a.test/many:2", "m2"), image(t, "a.test/many:3", "m2"),
	}, map[string]string{"etcd": "e2", "cli": "c1"})

	d := compareReleases(older, newer)
	var got []string
	for _, c := range d.Changes {
		got = append(got, fmt.Sprint(c.Kind, " ", c.Name))
	}
	want := []string{"changed a.test/bumped", "removed a.test/gone", "added a.test/many", "moved a.test/moved", "changed etcd"}
	if !slices.Equal(got, want) || d.Unchanged != 4 || d.Bytes != 33 {
		t.Fatalf("got %v, %d unchanged, %d bytes", got, d.Unchanged, d.Bytes)
	}
	if etcd := d.Changes[4]; etcd.Old.Commit != "e1" || etcd.New.Commit != "e2" {
		t.Errorf("got the commits %s and %s", etcd.Old.Commit, etcd.New.Commit)
	}
}

func TestCompareOneImage(t *testing.T) {
	whole, trimmed := image(t, "a.test/web:1", "whole"), image(t, "a.test/web:1", "trimmed")
	trimmed.UpstreamDigest = whole.Digest
	pinned := image(t, "a.test/web:1@"+whole.Digest.String(), "whole")
	compare := func(newer payload.Image) *DiffResult {
		return compareReleases(payload.Inventory{Images: []payload.Image{whole}}, payload.Inventory{Images: []payload.Image{newer}})
	}
	if d := compare(trimmed); len(d.Changes) != 1 || d.Changes[0].Kind != ImageChanged || d.Changes[0].New.Digest != trimmed.Digest {
		t.Errorf("another part of the same upstream image: %+v", d)
	}
	if d := compare(pinned); len(d.Changes) != 0 || d.Unchanged != 1 {
		t.Errorf("the same image, now pinned: %+v", d)
	}
}
