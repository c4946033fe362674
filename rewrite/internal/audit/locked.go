// Package audit holds what an audit knows about names: those of a lock, and those of a cluster's mirror sets.
package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// Locked finds the images of a lock by the names under which a node may pull them.
type Locked struct {
	mirror payload.Mirror
	// images are by repository with a tag, or with a digest, upstream and in the mirror.
	images map[payload.Ref]*payload.Image
	// sources are the upstream repositories of each of the mirror's.
	sources map[payload.Repo][]payload.Repo
}

// NewLocked indexes images as they are placed in m.
func NewLocked(images []payload.Image, m payload.Mirror) *Locked {
	l := &Locked{mirror: m, images: map[payload.Ref]*payload.Image{}, sources: map[payload.Repo][]payload.Repo{}}
	// Whatever collides was refused when the lock was made.
	placement, _ := payload.Place(images, m)
	for i, t := range placement.Targets {
		img, source := &images[i], t.Source.Repo
		l.add(payload.Ref{Repo: source, Digest: t.Digest}, img)
		l.add(payload.Ref{Repo: t.Repo, Digest: t.Digest}, img)
		l.add(payload.Ref{Repo: t.Repo, Tag: t.Keep}, img)
		if m.Holds(source) {
			l.add(payload.Ref{Repo: source, Tag: t.Source.Tag}, img)
		} else if !slices.Contains(l.sources[t.Repo], source) {
			l.sources[t.Repo] = append(l.sources[t.Repo], source)
		}
		for _, tag := range t.Tags {
			l.add(payload.Ref{Repo: t.Repo, Tag: tag.Name}, img)
			// A runtime keeps the tag when it redirects, so a layout that respells it serves no upstream tag.
			if m.Tag(source, tag.Name) == tag.Name {
				l.add(payload.Ref{Repo: source, Tag: tag.Name}, img)
			}
		}
	}
	for i, t := range placement.Targets {
		for _, child := range images[i].Manifests {
			l.add(payload.Ref{Repo: t.Source.Repo, Digest: child.Digest}, &images[i])
			l.add(payload.Ref{Repo: t.Repo, Digest: child.Digest}, &images[i])
		}
	}
	return l
}

// add keeps the first image for each name, except that an upstream image replaces one whose source already names the
// mirror.
func (l *Locked) add(name payload.Ref, img *payload.Image) {
	if first := l.images[name]; (name.Tag != "" || name.Digest != "") && (first == nil || l.mirror.Holds(first.Source.Repo)) {
		l.images[name] = img
	}
}

// Serving returns the image that a pull of ref gets, or nil.
func (l *Locked) Serving(ref payload.Ref) *payload.Image { return l.images[ref.Pulled()] }

// Expected returns the image that the lock has under ref's digest, or else under its tag, or nil.
func (l *Locked) Expected(ref payload.Ref) *payload.Image {
	return cmp.Or(l.Serving(ref), l.images[payload.Ref{Repo: ref.Repo, Tag: ref.Tag}])
}

// Source returns the upstream name from which a sync would make ref, a name in the mirror. It reports false
// if neither the lock nor the layout tells.
func (l *Locked) Source(ref payload.Ref) (payload.Ref, bool) {
	if img := l.Serving(ref); img != nil && !l.mirror.Holds(img.Source.Repo) {
		source := img.Source
		// The tag may have moved since. Upstream does not have the digest of a trimmed index.
		if ref.Digest != "" && img.UpstreamDigest == "" {
			source.Digest = img.Digest
		}
		// The digest alone would not bring a tag back.
		if ref.Digest == "" && source.Tag == "" && slices.Contains(img.Tags, ref.Tag) {
			source.Tag = ref.Tag
		}
		return source, true
	}
	repos := l.sources[ref.Repo]
	if len(repos) == 0 && l.mirror.Layout == payload.LayoutHost {
		host, path, _ := strings.Cut(strings.TrimPrefix(ref.Repo.String(), l.mirror.String()+"/"), "/")
		if repo, err := payload.ParseRepo(strings.ReplaceAll(host, "_", ":") + "/" + path); err == nil {
			repos = []payload.Repo{repo}
		}
	}
	if len(repos) != 1 || l.mirror.Repo(repos[0]) != ref.Repo || l.mirror.Tag(repos[0], ref.Tag) != ref.Tag {
		return ref, false
	}
	ref.Repo = repos[0]
	return ref, true
}

// Running returns the digest in a container status's imageID: an index's, a manifest's or a config's.
func Running(imageID string) (digest.Digest, bool) {
	d := digest.Digest(imageID[strings.LastIndexAny(imageID, "@/")+1:])
	if !strings.Contains(d.String(), ":") {
		d = digest.NewDigestFromEncoded(digest.SHA256, d.String())
	}
	return d, d.Validate() == nil
}

// Is reports whether a node that runs d runs img.
func Is(img *payload.Image, d digest.Digest) bool {
	return d == img.Digest || d == img.UpstreamDigest || slices.ContainsFunc(img.Manifests, func(m payload.Manifest) bool {
		return d == m.Digest || slices.Contains(m.Children, d) || (len(m.Blobs) > 0 && d == m.Blobs[0].Digest)
	})
}
