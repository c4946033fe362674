package release

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// DiffOptions are the options of [Diff].
type DiffOptions struct {
	Env      Env
	Old, New Lock
}

// Diff says what changed between two releases.
func Diff(ctx context.Context, opts DiffOptions) (_ *DiffResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	locks, err := s.openLocks(ctx, opts.Old, opts.New)
	if err != nil {
		return nil, err
	}
	d := compareReleases(locks[0].Content, locks[1].Content)
	d.OldOpenShift, d.NewOpenShift = record.OpenShiftVersions(locks[0]), record.OpenShiftVersions(locks[1])
	return d, nil
}

// A ChangeKind is what happened to an image.
type ChangeKind string

// The kinds.
const (
	ImageAdded   ChangeKind = "added"
	ImageRemoved ChangeKind = "removed"
	ImageChanged ChangeKind = "changed" // the release names another version of it, or takes another part
	ImageMoved   ChangeKind = "moved"   // the release names the same tag, which upstream has moved
)

// A DiffResult is the way from one release to another.
type DiffResult struct {
	Changes   []Change `json:"changes"`
	Unchanged int      `json:"unchanged"`
	// Bytes is what a mirror that holds the old lock lacks of the new one.
	Bytes int64 `json:"bytes"`
	// OldOpenShift and NewOpenShift are the OpenShift versions that each release holds.
	OldOpenShift []string `json:"oldOpenshift,omitempty"`
	NewOpenShift []string `json:"newOpenshift,omitempty"`
}

// A Change concerns one image. Old is nil for an added one, and New for a removed one.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Name is the component's name in an OpenShift payload, and otherwise the repository.
	Name string        `json:"name"`
	Old  *ImageVersion `json:"old,omitempty"`
	New  *ImageVersion `json:"new,omitempty"`
}

// An ImageVersion is an image as one lock has it.
type ImageVersion struct {
	Image  payload.Ref   `json:"image"`
	Digest digest.Digest `json:"digest"`
	// Repository and Commit are the source code of a payload's component.
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"`

	// upstream differs from Digest for a trimmed index and a filtered catalog.
	upstream digest.Digest
}

// compareReleases returns the changes in order of their names.
func compareReleases(older, newer payload.Inventory) *DiffResult {
	d := &DiffResult{Changes: []Change{}, Bytes: payload.Size(slices.Concat(older.Images, newer.Images)) - payload.Size(older.Images)}
	before, after := versions(older), versions(newer)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		d.pair(name, before[name], after[name])
	}
	return d
}

// versions groups images by what stays the same across releases. A payload's components share one repository.
func versions(inv payload.Inventory) map[string][]*ImageVersion {
	components := map[payload.Ref][]payload.Component{}
	for _, release := range inv.Releases {
		for _, c := range release.Components {
			components[c.Image] = lists.AppendNew(components[c.Image], c)
		}
	}
	groups := map[string][]*ImageVersion{}
	for _, img := range inv.Images {
		named := components[img.Source]
		if named == nil {
			named = []payload.Component{{Name: img.Source.Repo.String()}}
		}
		for _, c := range named {
			v := &ImageVersion{Image: img.Source, Digest: img.Digest, Repository: c.Repository, Commit: c.Commit, upstream: cmp.Or(img.UpstreamDigest, img.Digest)}
			groups[c.Name] = append(groups[c.Name], v)
		}
	}
	return groups
}

// pair matches one name's versions by reference, then by tag. What is left is a change if it is one for one.
func (d *DiffResult) pair(name string, before, after []*ImageVersion) {
	match := func(same func(a, b payload.Ref) bool) {
		before = slices.DeleteFunc(before, func(older *ImageVersion) bool {
			i := slices.IndexFunc(after, func(newer *ImageVersion) bool { return same(older.Image, newer.Image) })
			if i >= 0 {
				d.compare(name, older, after[i])
				after = slices.Delete(after, i, i+1)
			}
			return i >= 0
		})
	}
	match(func(a, b payload.Ref) bool { return a == b })
	match(func(a, b payload.Ref) bool { return a.Tag != "" && a.Tag == b.Tag })
	if len(before) == 1 && len(after) == 1 {
		d.compare(name, before[0], after[0])
		return
	}
	for _, older := range before {
		d.Changes = append(d.Changes, Change{Kind: ImageRemoved, Name: name, Old: older})
	}
	for _, newer := range after {
		d.Changes = append(d.Changes, Change{Kind: ImageAdded, Name: name, New: newer})
	}
}

func (d *DiffResult) compare(name string, older, newer *ImageVersion) {
	switch {
	case older.Image == newer.Image && older.upstream != newer.upstream:
		d.Changes = append(d.Changes, Change{ImageMoved, name, older, newer})
	case older.Digest == newer.Digest && older.Image.Tag == newer.Image.Tag:
		d.Unchanged++
	default:
		d.Changes = append(d.Changes, Change{ImageChanged, name, older, newer})
	}
}
