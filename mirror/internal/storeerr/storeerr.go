// Package storeerr has the errors of the registry client that the copy, the records and prune act on, beside the
// public ones in package payload.
package storeerr

import (
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

var (
	// ErrEmptyFile marks a blob, manifest or tag that a registry cannot serve because a full disk has left one of its files
	// empty. A writer treats it as absent: writing it again repairs it, unless the file is the manifest's own.
	ErrEmptyFile = fmt.Errorf("%w: a file in the registry's storage is empty", payload.ErrCorrupt)
	// ErrManifestInvalid marks a manifest that a registry refuses for its content, such as its media types.
	ErrManifestInvalid = errors.New("the registry does not accept the manifest")
	// ErrStillTagged marks a manifest that a registry deletes only once it has no tags.
	ErrStillTagged = errors.New("the manifest still has tags")
)

// TagFolder returns the folder of a tag in distribution's storage.
func TagFolder(ref payload.Ref) string {
	return RepoFolder(ref.Repo) + "/_manifests/tags/" + ref.Tag
}

// RepoFolder returns the folder of a repository in distribution's storage.
func RepoFolder(repo payload.Repo) string { return "docker/registry/v2/repositories/" + repo.Path }

// RemovalHint says how to get rid of a damaged blob or manifest that a registry will not replace.
func RemovalHint(d digest.Digest) string {
	return fmt.Sprintf("delete it from the registry's storage (distribution: docker/registry/v2/blobs/%s/%.2s/%s/data), restart the registry, and run the sync command again with --repair",
		d.Algorithm(), d.Encoded(), d.Encoded())
}
