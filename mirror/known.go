package mirror

import (
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// known indexes what earlier runs resolved. It does not change during a run.
type known struct {
	names     map[payload.Ref]bool
	repos     map[payload.Repo]bool
	manifests map[digest.Digest]payload.Manifest
	// referrers have the artifact type and annotations that a list of referrers gives them.
	referrers map[digest.Digest]payload.Manifest
	// trims has the digest of each trimmed index.
	trims map[trimKey]digest.Digest
}

type trimKey struct {
	upstream  digest.Digest
	platforms string
}

func newKnown(images []payload.Image) *known {
	k := &known{
		names: map[payload.Ref]bool{}, repos: map[payload.Repo]bool{}, trims: map[trimKey]digest.Digest{},
		manifests: map[digest.Digest]payload.Manifest{}, referrers: map[digest.Digest]payload.Manifest{},
	}
	for _, img := range images {
		k.names[img.Source], k.repos[img.Source.Repo] = true, true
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
	return k
}
