package mirror

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// maxHints bounds the repositories that are remembered for one digest.
const maxHints = 16

// known indexes what earlier runs resolved. It does not change during a run.
type known struct {
	repos     map[payload.Repo]bool
	manifests map[digest.Digest]payload.Manifest
	// referrers are described as a list of referrers has them.
	referrers map[digest.Digest]payload.Manifest
	trims     map[trimKey]digest.Digest
	// hints are the mirror's repositories that may hold a manifest or a blob.
	hints map[digest.Digest][]payload.Repo
	// moreHints has the pairs that hints has no room for.
	moreHints map[payload.Ref]bool
}

type trimKey struct {
	upstream  digest.Digest
	platforms string
}

func newKnown(images []payload.Image, to *payload.Mirror) *known {
	k := &known{
		repos: map[payload.Repo]bool{}, trims: map[trimKey]digest.Digest{},
		manifests: map[digest.Digest]payload.Manifest{}, referrers: map[digest.Digest]payload.Manifest{},
		hints: map[digest.Digest][]payload.Repo{}, moreHints: map[payload.Ref]bool{},
	}
	for _, img := range images {
		k.add(img)
		if to != nil {
			k.addHints(img, to.Repo(img.Source.Repo))
		}
	}
	return k
}

func (k *known) add(img payload.Image) {
	k.repos[img.Source.Repo] = true
	for m := range img.AllManifests() {
		if platforms, trimmed := m.Annotations[platformsAnnotation]; trimmed && m.Digest == img.Digest {
			k.trims[trimKey{img.UpstreamDigest, platforms}] = m.Digest
		}
		m.Descriptor = manifest.Minimal(m.Descriptor)
		k.manifests[m.Digest] = m
	}
	for _, a := range img.Attachments {
		if a.Tag == "" && len(a.Manifests) > 0 {
			k.referrers[a.Manifests[0].Digest] = a.Manifests[0]
		}
	}
}

// hinted reports whether an earlier run put a manifest or a blob in repo.
func (k *known) hinted(repo payload.Repo, d digest.Digest) bool {
	return slices.Contains(k.hints[d], repo) || k.moreHints[payload.Ref{Repo: repo, Digest: d}]
}

func (k *known) addHints(img payload.Image, repo payload.Repo) {
	hint := func(d digest.Digest) {
		switch {
		case k.hinted(repo, d):
		case len(k.hints[d]) < maxHints:
			k.hints[d] = append(k.hints[d], repo)
		default:
			k.moreHints[payload.Ref{Repo: repo, Digest: d}] = true
		}
	}
	for m := range img.AllManifests() {
		hint(m.Digest)
		for _, b := range m.Blobs {
			hint(b.Digest)
		}
	}
}
