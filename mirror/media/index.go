package media

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A contentIndex looks up the manifests, blobs, tags and referrers of a lock's images.
type contentIndex struct {
	manifests map[digest.Digest]payload.Manifest
	blobs     map[digest.Digest]ocispec.Descriptor
	tags      map[payload.Repo]map[string]digest.Digest
	referrers map[digest.Digest][]ocispec.Descriptor
}

func newContentIndex(images []payload.Image) *contentIndex {
	c := &contentIndex{
		manifests: map[digest.Digest]payload.Manifest{}, blobs: map[digest.Digest]ocispec.Descriptor{},
		tags: map[payload.Repo]map[string]digest.Digest{}, referrers: map[digest.Digest][]ocispec.Descriptor{},
	}
	for _, img := range images {
		for m := range img.AllManifests() {
			c.manifests[m.Digest] = m
			for _, b := range m.Blobs {
				c.blobs[b.Digest] = b
			}
		}
		for _, name := range []payload.Ref{img.Source, img.From} {
			c.name(name, img)
		}
		for _, a := range img.Attachments {
			root := a.Manifests[0].Descriptor
			listed := slices.ContainsFunc(c.referrers[a.Subject], func(d ocispec.Descriptor) bool { return d.Digest == root.Digest })
			if a.Tag == "" && !listed {
				c.referrers[a.Subject] = append(c.referrers[a.Subject], root)
			}
		}
	}
	return c
}

func (c *contentIndex) name(name payload.Ref, img payload.Image) {
	if name.IsZero() {
		return
	}
	if c.tags[name.Repo] == nil {
		c.tags[name.Repo] = map[string]digest.Digest{}
	}
	tags := c.tags[name.Repo]
	// A reference by tag alone owns its tag.
	if name.Tag != "" && (name.Digest == "" || tags[name.Tag] == "") {
		tags[name.Tag] = img.Digest
	}
	for _, a := range img.Attachments {
		if a.Tag != "" {
			tags[a.Tag] = a.Manifests[0].Digest
		}
	}
}

func (c *contentIndex) head(ref payload.Ref) (ocispec.Descriptor, error) {
	m, ok := c.manifests[cmp.Or(ref.Digest, c.tags[ref.Repo][ref.Tag])]
	if !ok {
		return ocispec.Descriptor{}, notOnMedia(ref)
	}
	return ocispec.Descriptor{MediaType: m.MediaType, Digest: m.Digest, Size: m.Size}, nil
}

func (c *contentIndex) tagsOf(repo payload.Repo) ([]string, error) {
	tags, ok := c.tags[repo]
	if !ok {
		return nil, notOnMedia(repo)
	}
	return slices.Sorted(maps.Keys(tags)), nil
}

// content returns every manifest and blob once, in the order of their digests.
func (c *contentIndex) content() []ocispec.Descriptor {
	all := maps.Clone(c.blobs)
	for d, m := range c.manifests {
		all[d] = m.Descriptor
	}
	return slices.SortedFunc(maps.Values(all), func(a, b ocispec.Descriptor) int { return cmp.Compare(a.Digest, b.Digest) })
}

func notOnMedia(what fmt.Stringer) error {
	return fmt.Errorf("%s on the media: %w", what, payload.ErrNotFound)
}

// shortID is the first digits of a digest: enough to tell a release's blobs apart, few enough to retype.
func shortID(d digest.Digest) string { return d.Encoded()[:shortIDLength] }

const shortIDLength = 12

// fingerprint identifies a release by its blobs.
func fingerprint(images []payload.Image) string {
	var list strings.Builder
	for _, d := range slices.Sorted(maps.Keys(newContentIndex(images).blobs)) {
		list.WriteString(d.String() + "\n")
	}
	return shortID(digest.FromString(list.String()))
}
