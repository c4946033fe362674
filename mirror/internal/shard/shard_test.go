package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

func blob(size int64, name ...any) ocispec.Descriptor {
	return ocispec.Descriptor{Digest: digest.FromString(fmt.Sprintln(name...)), Size: size}
}

func image(blobs ...ocispec.Descriptor) payload.Image {
	return payload.Image{Manifests: []payload.Manifest{{Blobs: blobs}}}
}

func TestSharesAreBalancedWhateverTheOrder(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var images []payload.Image
		for i := range 200 {
			images = append(images, image(blob(20_000, "base", random.IntN(5)), blob(1<<random.IntN(16), "own", i)))
		}
		count := 2 + random.IntN(6)
		plan := Divide(images, count)
		random.Shuffle(len(images), func(i, j int) { images[i], images[j] = images[j], images[i] })
		shuffled := Divide(images, count)
		loads := make([]int64, count)
		for _, b := range orderBySharing(images) {
			loads[plan.Owner(b.Digest)] += b.Size
			if plan.Owner(b.Digest) != shuffled.Owner(b.Digest) {
				t.Fatalf("seed %d: the plan depends on the order of images", seed)
			}
		}
		if share := payload.Size(images) / int64(count); slices.Max(loads) > share*115/100 {
			t.Errorf("seed %d: loads %v for a share of %d", seed, loads, share)
		}
	}
}

func TestImagesThatShareLayersStayTogether(t *testing.T) {
	var images []payload.Image
	for i := range 120 {
		images = append(images, image(blob(100, "base", i%4), blob(100, "own", i)))
	}
	plan := Divide(images, 4)
	for i, img := range images {
		if blobs := img.Manifests[0].Blobs; plan.Owner(blobs[0].Digest) != plan.Owner(blobs[1].Digest) {
			t.Errorf("image %d is not with its base", i)
		}
	}
	if owner := plan.Owner(digest.FromString("unplanned")); owner < 0 || owner >= 4 {
		t.Errorf("an unplanned blob goes to shard %d", owner)
	}
}
