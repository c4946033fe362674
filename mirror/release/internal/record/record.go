// Package record keeps release records in a mirror: OCI artifacts that hold a release's lock and sources.
// A [Store] reads them, and a [Publisher] adds one.
//
// All the records of a mirror share one repository, so that listing them needs no catalog API. Its tags are:
//
//	NAME_VERSION      a published release
//	NAME_FLOAT        a floating tag, such as nightly_latest
//	_staged_NAME_HEX  each record's own, written first: a record with no other tag is not published
//	_held_HEX         the record of a failed run, whose images a sync without a version has come to use
//	_retired_HEX      a record that was replaced or pruned, kept until all the tags that it wrote are gone
//	_prune_NAME_RUN   the [PruneIntent] of a prune that is running, or did not finish
//
// Registries cache tag lists and have no locks. Three kinds of auxiliary tag make up for that:
//
//	sha256-recent.tags  names the tags that a cached list may lack (recent.go)
//	sha256-marker.RUN   shows that a list is current, before a prune trusts it (marker.go)
//	sha256-claim.…      decides between runs that publish one version (claim.go)
package record

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const (
	repositoryName = "relmirror-releases"
	stagedPrefix   = "_staged_"
	heldPrefix     = "_held_"
	retiredPrefix  = "_retired_"
	intentPrefix   = "_prune_"
	// auxiliaryPrefix starts the tags that are no records. Signatures that users attach to records have it too,
	// so every release of relmirror ignores such a tag, provided that it has no underscore.
	auxiliaryPrefix = "sha256-"

	recordType  = "application/vnd.relmirror.release"
	lockType    = "application/vnd.relmirror.lock+json"
	sourcesType = "application/vnd.relmirror.sources.tar"

	nameKey    = "io.relmirror.name"
	contentKey = "io.relmirror.content"
)

// A Record describes one release in a mirror.
type Record struct {
	Name, Version string
	// Created orders the releases of a name.
	Created time.Time
	// Ref names the record: by its version's tag if it is published, and otherwise by digest.
	Ref payload.Ref
	// Floats are the floating tags that point at it.
	Floats []string
	// Published, Retired and Held say that it has its version's tag, a _retired_ tag and a _held_ tag.
	Published, Retired, Held bool
	// Lock is set by [Store.ReadLocks].
	Lock *payload.Lock

	artifact      artifact
	lock, sources ocispec.Descriptor
	// content is equal for records of the same images, sources and names, whenever they were made.
	content digest.Digest
}

func (r *Record) String() string { return r.Name + " " + r.Version }

// Digest is the digest of the record's manifest.
func (r *Record) Digest() digest.Digest { return r.artifact.descriptor.Digest }

// tagOf returns the tag for a version or a floating tag. It is unambiguous because a name has no underscore.
func tagOf(name, suffix string) string { return name + "_" + suffix }

func (r *Record) versionTag() string { return tagOf(r.Name, r.Version) }
func (r *Record) stagedTag() string  { return stagedPrefix + tagOf(r.Name, r.Digest().Encoded()) }
func (r *Record) heldTag() string    { return heldPrefix + r.Digest().Encoded() }
func (r *Record) retiredTag() string { return retiredPrefix + r.Digest().Encoded() }

// addTag notes that tag points at the record.
func (r *Record) addTag(tag string) {
	switch tag {
	case r.stagedTag():
	case r.heldTag():
		r.Held = true
	case r.retiredTag():
		r.Retired = true
	case r.versionTag():
		r.Published, r.Ref = true, payload.Ref{Repo: r.Ref.Repo, Tag: tag}
	default:
		r.Floats = sortedSet(r.Floats, []string{strings.TrimPrefix(tag, tagOf(r.Name, ""))})
	}
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Repo returns the repository of a mirror's records.
func Repo(m payload.Mirror) payload.Repo {
	return payload.Repo{Host: m.Host, Path: path.Join(m.Path, repositoryName)}
}

// MirrorOf returns the host and path of the mirror whose records are in repo, if it is such a repository.
func MirrorOf(repo payload.Repo) (payload.Mirror, bool) {
	prefix, name := path.Split(repo.Path)
	return payload.Mirror{Host: repo.Host, Path: strings.TrimSuffix(prefix, "/")}, name == repositoryName
}

var versionForm = regexp.MustCompile(`^\w[\w.-]{0,79}$`)

// ValidateVersion reports whether a version or a floating tag can be part of a record's tag.
func ValidateVersion(version string) error {
	if !versionForm.MatchString(version) {
		return fmt.Errorf("%q must be at most 80 letters, digits, '.', '_' and '-', and start with neither '.' nor '-'", version)
	}
	return nil
}

// Open reads the record that ref names, without its lock and sources.
func Open(ctx context.Context, from payload.Reader, ref payload.Ref) (r *Record, err error) {
	a, err := readArtifact(ctx, from, ref, recordType, "a release record")
	if err == nil {
		r, err = parseRecord(ref.Repo, a)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return r, nil
}

func parseRecord(repo payload.Repo, a artifact) (*Record, error) {
	created, err := time.Parse(time.RFC3339Nano, a.Annotations[ocispec.AnnotationCreated])
	if err != nil {
		return nil, fmt.Errorf("a damaged release record: %w", err)
	}
	r := &Record{
		Name: a.Annotations[nameKey], Version: a.Annotations[ocispec.AnnotationVersion], Created: created,
		Ref:      payload.Ref{Repo: repo, Digest: a.descriptor.Digest},
		artifact: a, lock: a.layer(lockType), sources: a.layer(sourcesType), content: digest.Digest(a.Annotations[contentKey]),
	}
	if r.lock.Digest == "" || r.sources.Digest == "" || !versionForm.MatchString(r.Name) || !versionForm.MatchString(r.Version) {
		return nil, errors.New("a damaged release record: it lacks its name, version, lock or sources")
	}
	return r, nil
}

// ReadSources returns the release's original sources.
func (r *Record) ReadSources(ctx context.Context, from payload.Reader) (sources *payload.Sources, err error) {
	data, err := readLayer(ctx, from, r.Ref.Repo, r.sources)
	if err == nil {
		sources, err = payload.DecodeSources(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the sources of %s (%s): %w", r, r.Ref, err)
	}
	return sources, nil
}
