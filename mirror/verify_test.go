package mirror_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func TestVerifyNamesEachPieceAndRepairMendsIt(t *testing.T) {
	img := index(image("shared", "own"), imageFor("linux/arm64", "arm"))
	sig, sbom := signatures(layer("signature")), referrer(img, "application/spdx+json", layer("sbom"))
	repo := ref("mirror.test/a/b").Repo
	at := func(c content) payload.Ref { return payload.Ref{Repo: repo, Digest: c.Digest} }
	keep := must(payload.ParseMirror("mirror.test")).KeepTag(ref("quay.io/a/b").Repo, img.Digest).String()
	for name, tc := range map[string]struct {
		damage    func(*memStore)
		says      string
		downloads int
	}{
		"layer":            {func(s *memStore) { delete(s.blobs, at(layer("own"))) }, "blob " + layer("own").Digest.String() + " is missing", 1},
		"child":            {func(s *memStore) { delete(s.manifests, at(img.children[1])) }, img.children[1].Digest.String() + " is missing", 0},
		"root":             {func(s *memStore) { delete(s.manifests, at(img)) }, img.Digest.String() + " is missing", 0},
		"rotten manifest":  {func(s *memStore) { s.manifests[at(img)] = []byte("{}") }, img.Digest.String() + " is damaged", 0},
		"tag":              {func(s *memStore) { delete(s.tags[repo], "1") }, "tag 1 is missing", 0},
		"keep tag":         {func(s *memStore) { delete(s.tags[repo], keep) }, keep + " is missing", 0},
		"signature's blob": {func(s *memStore) { delete(s.blobs, at(layer("signature"))) }, "attachment blob", 1},
		"signature's tag":  {func(s *memStore) { delete(s.tags[repo], cosignTag(img, "sig")) }, ".sig is missing", 0},
		"signature lost":   {func(s *memStore) { s.seed("mirror.test/a/b:"+cosignTag(img, "sig"), signatures(layer("other"))) }, "under the tag", 0},
		"referrer":         {func(s *memStore) { delete(s.manifests, at(sbom)) }, "attachment manifest", 0},
		"referrer's entry": {func(s *memStore) { delete(s.referrers, at(img)) }, "among the referrers", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.seed("quay.io/a/b:1", img)
			w.up.seed("quay.io/a/b:"+cosignTag(img, "sig"), sig)
			w.up.seedReferrer("quay.io/a/b", img, sbom)
			w.up.seed("quay.io/a/sound:1", image("shared"))
			list := images("quay.io/a/b:1", "quay.io/a/sound:1")
			result := w.sync(list, mirror.Options{})
			tc.damage(w.down)
			problems := w.verify(result)
			stray := func(p payload.Problem) bool { return p.Severity != payload.Finding || p.Image != "quay.io/a/b:1" }
			if !strings.Contains(problems.Error(), tc.says) || slices.ContainsFunc(problems, stray) {
				t.Errorf("want a finding with %q, got:\n%v", tc.says, problems)
			}
			if stats := w.sync(list, mirror.Options{Repair: true}).Stats; stats.ImagesPresent == 0 {
				t.Errorf("stats: %+v", stats)
			}
			w.wantCalls(w.up, tc.downloads, "download")
		})
	}
}

func TestRehashReadsEachBlobOnceAndNamesEveryImage(t *testing.T) {
	w := newWorld(t)
	result := w.sync(w.release(5), bare)
	for key := range w.down.blobs {
		if key.Digest == layer("base 0").Digest {
			w.down.blobs[key] = []byte("rotten")
		}
	}
	verify := func(opts mirror.VerifyOptions) payload.Problems {
		w.down.log = nil
		return must(mirror.Verify(t.Context(), w.down, result.Images, result.Placement, opts))
	}
	w.wantProblems(verify(mirror.VerifyOptions{}))
	w.wantCalls(w.down, 0, "download")
	w.wantProblems(verify(mirror.VerifyOptions{Rehash: true}), "finding damaged quay.io/ocp/app0000:1", "finding damaged quay.io/ocp/app0003:1")
	w.wantCalls(w.down, 3+2*5+1, "download") // Wrong bytes are read once more.
}

func TestVerifyTellsAStrangersTagFromAnOutage(t *testing.T) {
	w := newWorld(t)
	result := w.sync(w.release(2), bare)
	w.down.seed("mirror.test/ocp/app0000:1", image("stranger"))
	w.down.before = failing("app0001", payload.ErrDenied)
	w.wantProblems(must(mirror.Verify(t.Context(), w.down, result.Images, result.Placement, mirror.VerifyOptions{})),
		"finding tag-moved quay.io/ocp/app0000:1", "failure denied quay.io/ocp/app0001:1")
	if _, err := mirror.Verify(t.Context(), w.down, images("quay.io/a/b:1"), nil, mirror.VerifyOptions{}); err == nil {
		t.Error("an unresolved image was verified")
	}
}
