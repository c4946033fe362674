package mirror

import (
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A naming says what images are called at a destination.
type naming interface {
	// Repo, Holds and KeepTag are as in [payload.Mirror].
	Repo(source payload.Repo) payload.Repo
	Holds(repo payload.Repo) bool
	KeepTag(source payload.Repo, d digest.Digest) payload.KeepTag
	// Tag returns the destination's spelling of a tag, or "" if the manifest is stored by digest alone.
	Tag(source payload.Repo, tag string) string
	// place gives each image its tags, and reports the names that two images would own.
	place(images []payload.Image) (*payload.Placement, payload.Problems)
	// scope is equal for repositories that share their content.
	scope(repo payload.Repo) payload.Repo
	// isRegistry reports whether the destination lists tags, and takes a manifest only with its blobs.
	isRegistry() bool
	// adopts reports whether the destination may hold what oc-mirror copied, under these same names.
	adopts() bool
}

// mirrorNames are the names in a registry, where each repository has its own content.
type mirrorNames struct{ payload.Mirror }

func (n mirrorNames) place(images []payload.Image) (*payload.Placement, payload.Problems) {
	return payload.Place(images, n.Mirror)
}
func (mirrorNames) scope(repo payload.Repo) payload.Repo { return repo }
func (mirrorNames) isRegistry() bool                     { return true }
func (n mirrorNames) adopts() bool                       { return n.Layout == payload.LayoutOCMirror }

// mediaNames leave images under their source names, with no tags. Media holds each digest once for all repositories.
type mediaNames struct{}

func (mediaNames) Repo(source payload.Repo) payload.Repo                        { return source }
func (mediaNames) Holds(payload.Repo) bool                                      { return false }
func (mediaNames) KeepTag(payload.Repo, digest.Digest) payload.KeepTag          { return payload.KeepTag{} }
func (mediaNames) Tag(payload.Repo, string) string                              { return "" }
func (mediaNames) place([]payload.Image) (*payload.Placement, payload.Problems) { return nil, nil }
func (mediaNames) scope(payload.Repo) payload.Repo                              { return payload.Repo{} }
func (mediaNames) adopts() bool                                                 { return false }
func (mediaNames) isRegistry() bool                                             { return false }
