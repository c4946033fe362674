package mirror_test

import (
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func attestationOf(subject content) content {
	c := imageFor("unknown/unknown", "provenance of "+subject.Digest.String())
	c.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": subject.Digest.String()}
	return c
}

func TestPlatformsTrimAnIndex(t *testing.T) {
	w := newWorld(t)
	amd, arm := imageFor("linux/amd64", "amd"), imageFor("linux/arm64", "arm")
	whole := w.up.seed("quay.io/a/b:1", index(amd, arm, attestationOf(amd), attestationOf(arm)))
	w.up.seed("quay.io/a/b:"+cosignTag(whole, "sig"), signatures(layer("of the index")))
	w.up.seed("quay.io/a/b:"+cosignTag(arm, "sig"), signatures(layer("of the child")))
	list, opts := images("quay.io/a/b:1"), mirror.Options{Platforms: []string{"linux/arm64/v8"}}
	cold := w.sync(list, opts)
	img := cold.Images[0]
	if want := []digest.Digest{arm.Digest, attestationOf(arm).Digest}; !slices.Equal(img.Manifests[0].Children, want) || img.UpstreamDigest != whole.Digest {
		t.Errorf("trimmed to %+v", img)
	}
	if len(img.Attachments) != 1 || img.Attachments[0].Subject != arm.Digest {
		t.Errorf("attachments: %+v", img.Attachments)
	}

	opts.Known = stored(cold)
	w.wantSameLock(w.sync(list, opts), cold)
	w.wantCalls(w.up, 0, "get", "download")
	w.wantCalls(w.down, 0, writeOps...)

	// Upstream never had the trimmed index, so a run from the lock has to make it again.
	w.down = newStore()
	w.wantSameLock(w.sync(stored(cold), mirror.Options{}), cold)

	opts.Platforms = []string{"linux/arm64", "linux/x86_64"}
	if all := w.sync(list, opts).Images[0]; all.Digest != whole.Digest || all.UpstreamDigest != "" {
		t.Errorf("an index that loses nothing was changed: %+v", all)
	}
}

func TestPlatformsLeavePinnedImagesWhole(t *testing.T) {
	w := newWorld(t)
	whole := multiArch("b")
	list := images("quay.io/a/b:1@"+whole.Digest.String(), "quay.io/a/b:release", "quay.io/a/b:component")
	list[1].Kind, list[2].Kind = payload.KindRelease, payload.KindComponent
	for _, img := range list {
		w.up.seed(img.Source.String(), whole)
	}
	for _, img := range w.sync(list, mirror.Options{Platforms: []string{"linux/amd64"}}).Images {
		if img.Digest != whole.Digest {
			t.Errorf("%s was trimmed", img.Source)
		}
	}
}

func TestNoMatchingPlatformIsAFailure(t *testing.T) {
	w := newWorld(t)
	w.up.seed("quay.io/a/index:1", multiArch("index"))
	w.up.seed("quay.io/a/single:1", image("single"))
	w.up.seed("quay.io/a/chart:1", referrer(image("any"), "application/vnd.cncf.helm.config.v1+json", layer("chart")))
	result := w.copy(images("quay.io/a/index:1", "quay.io/a/single:1", "quay.io/a/chart:1"), mirror.Options{Platforms: []string{"linux/s390x"}})
	w.wantProblems(result.Problems, "failure no-platform quay.io/a/index:1", "failure no-platform quay.io/a/single:1")
}
