package mirror_test

import (
	"encoding/json"
	"slices"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func cosignTag(subject content, suffix string) string {
	return "sha256-" + subject.Digest.Encoded() + "." + suffix
}

func signatures(layers ...content) content {
	return manifestOf(ocispec.Manifest{}, blob(ocispec.MediaTypeImageConfig, `{"rootfs":{}}`), layers...)
}

// signedBy is a layer that differs from other signers' in its annotation alone, as cosign's do.
func signedBy(signer string) content {
	c := layer("payload")
	c.Annotations = map[string]string{"signer": signer}
	return c
}

func (w *world) wantSigners(name string, want ...string) {
	w.Helper()
	var m ocispec.Manifest
	if err := json.Unmarshal(w.down.manifests[w.down.key(ref(name).Repo, w.down.digest(name))], &m); err != nil {
		w.Fatal(err)
	}
	var got []string
	for _, l := range m.Layers {
		got = append(got, l.Annotations["signer"])
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.Errorf("%s is signed by %v, want %v", name, got, want)
	}
}

func TestAttachmentsTravel(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/b:1", multiArch("b"))
	child := img.children[1]
	sbom := w.up.seedReferrer("quay.io/a/b", child, referrer(child, "application/spdx+json", layer("sbom")))
	w.up.seedReferrer("quay.io/a/b", sbom, referrer(sbom, "application/signature", layer("of the sbom")))
	tags := []string{cosignTag(img, "sig"), cosignTag(img, "att"), cosignTag(child, "sbom"), cosignTag(sbom, "sig")}
	for _, tag := range tags {
		w.up.seed("quay.io/a/b:"+tag, signatures(layer(tag), layer(tag)))
	}
	if w.sync(images("quay.io/a/b:1"), bare); len(w.down.manifests) != 3 {
		t.Errorf("without attachments the mirror has %d manifests", len(w.down.manifests))
	}
	if found := w.sync(images("quay.io/a/b:1"), mirror.Options{}).Images[0].Attachments; len(found) != 6 {
		t.Errorf("attachments: %+v", found)
	}
	for _, tag := range tags {
		w.wantTag("mirror.test/a/b:"+tag, w.up.digest("quay.io/a/b:"+tag))
	}
	listed := w.down.referrers[w.down.key(ref("mirror.test/a/b").Repo, child.Digest)]
	if len(listed) != 1 || listed[0].ArtifactType != "application/spdx+json" || listed[0].Annotations["note"] != "kept" {
		t.Errorf("referrers: %+v", listed)
	}
}

func TestSignatureTagsGrowAtCommitAndLoseNobodys(t *testing.T) {
	w := newWorld(t)
	list := images("quay.io/a/b:1")
	tag := cosignTag(w.up.seed("quay.io/a/b:1", image("b")), "sig")
	upstream, mirrored := "quay.io/a/b:"+tag, "mirror.test/a/b:"+tag
	old := w.up.seed(upstream, signatures(signedBy("one")))
	first := w.sync(list, mirror.Options{})

	grown := w.up.seed(upstream, signatures(signedBy("one"), signedBy("two")))
	w.copy(list, mirror.Options{})
	w.wantTag(mirrored, old.Digest)
	w.sync(list, mirror.Options{})
	w.wantTag(mirrored, grown.Digest)
	w.wantTag("mirror.test/a/b:"+w.to.KeepTag(list[0].Source.Repo, old.Digest).String(), old.Digest)

	w.down.seed(mirrored, signatures(signedBy("one"), signedBy("two"), signedBy("site")))
	w.up.seed(upstream, signatures(signedBy("one"), signedBy("three")))
	w.sync(list, mirror.Options{})
	w.wantSigners(mirrored, "one", "site", "three", "two")
	w.wantProblems(w.verify(first))

	w.sync(list, mirror.Options{})
	w.wantCalls(w.down, 0, writeOps...)
	w.wantCalls(w.up, 0, "get")
}

func TestTwoSourcesSignOneImageInAFlatMirror(t *testing.T) {
	w := newWorld(t)
	w.to.Path, w.to.Layout = "all", payload.LayoutFlat
	img := image("b")
	for _, host := range []string{"ghcr.io", "quay.io"} {
		w.up.seed(host+"/a/b:1", img)
		w.up.seed(host+"/a/b:"+cosignTag(img, "sig"), signatures(signedBy(host)))
		w.up.seedReferrer(host+"/a/b", img, referrer(img, "application/signature", layer("same")))
	}
	list := images("ghcr.io/a/b:1", "quay.io/a/b:1")
	w.wantProblems(w.copy(list, mirror.Options{DryRun: true}).Problems)
	w.sync(list, mirror.Options{})
	w.wantSigners("mirror.test/all:"+cosignTag(img, "sig"), "ghcr.io", "quay.io")
	w.wantCalls(w.down, 1, "put-referrers")
}

func TestAttachmentsThatCannotBeHadAreNeverSkippedSilently(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/b:1", image("b"))
	list := images("quay.io/a/b:1")
	w.up.before = failing(".att", payload.ErrUnreachable)
	w.wantProblems(w.copy(list, mirror.Options{}).Problems, "failure unreachable quay.io/a/b:1")
	w.wantTag("mirror.test/a/b:1", "")

	w.up.before = failing(":sha256-", payload.ErrDenied)
	w.wantProblems(w.copy(list, mirror.Options{}).Problems, "warning attachment-skipped quay.io/a/b:1")

	w.up.before = failing(w.up.seedReferrer("quay.io/a/b", img, referrer(img, "a/b", layer("gone"))).Digest.String(), payload.ErrNotFound)
	w.wantProblems(w.copy(list, mirror.Options{}).Problems, "warning attachment-skipped quay.io/a/b:1")
}
