// Package diff says what changed between two locks.
package diff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A Kind is what happened to an image.
type Kind string

// The kinds.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed" // the release names another version of it, or takes another part
	Moved   Kind = "moved"   // the release names the same tag, which upstream has moved
)

// A Diff is the way from one lock to another.
type Diff struct {
	Changes   []Change `json:"changes"`
	Unchanged int      `json:"unchanged"`
	// Bytes is what a mirror that holds the old lock lacks of the new one.
	Bytes int64 `json:"bytes"`
}

// A Change concerns one image. Old is nil for an added one, and New for a removed one.
type Change struct {
	Kind Kind `json:"kind"`
	// Name is the component's name in an OpenShift payload, and otherwise the repository.
	Name string   `json:"name"`
	Old  *Version `json:"old,omitempty"`
	New  *Version `json:"new,omitempty"`
}

// A Version is an image as one lock has it.
type Version struct {
	Image  payload.Ref   `json:"image"`
	Digest digest.Digest `json:"digest"`
	// Repository and Commit are the source code of a payload's component.
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"`

	// upstream differs from Digest for a trimmed index and a filtered catalog.
	upstream digest.Digest
}

// Compare returns the changes in order of their names.
func Compare(older, newer payload.Inventory) *Diff {
	d := &Diff{Changes: []Change{}, Bytes: payload.Size(slices.Concat(older.Images, newer.Images)) - payload.Size(older.Images)}
	before, after := versions(older), versions(newer)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		d.pair(name, before[name], after[name])
	}
	return d
}

// versions groups images by what stays the same across releases. A payload's components share one repository.
func versions(inv payload.Inventory) map[string][]*Version {
	components := map[payload.Ref][]payload.Component{}
	for _, release := range inv.Releases {
		for _, c := range release.Components {
			if !slices.Contains(components[c.Image], c) {
				components[c.Image] = append(components[c.Image], c)
			}
		}
	}
	groups := map[string][]*Version{}
	for _, img := range inv.Images {
		named := components[img.Source]
		if named == nil {
			named = []payload.Component{{Name: img.Source.Repo.String()}}
		}
		for _, c := range named {
			v := &Version{Image: img.Source, Digest: img.Digest, Repository: c.Repository, Commit: c.Commit, upstream: cmp.Or(img.UpstreamDigest, img.Digest)}
			groups[c.Name] = append(groups[c.Name], v)
		}
	}
	return groups
}

// pair matches one name's versions by reference, then by tag. What is left is a change if it is one for one.
func (d *Diff) pair(name string, before, after []*Version) {
	match := func(same func(a, b payload.Ref) bool) {
		before = slices.DeleteFunc(before, func(older *Version) bool {
			i := slices.IndexFunc(after, func(newer *Version) bool { return same(older.Image, newer.Image) })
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
		d.Changes = append(d.Changes, Change{Kind: Removed, Name: name, Old: older})
	}
	for _, newer := range after {
		d.Changes = append(d.Changes, Change{Kind: Added, Name: name, New: newer})
	}
}

func (d *Diff) compare(name string, older, newer *Version) {
	switch {
	case older.Image == newer.Image && older.upstream != newer.upstream:
		d.Changes = append(d.Changes, Change{Moved, name, older, newer})
	case older.Digest == newer.Digest && older.Image.Tag == newer.Image.Tag:
		d.Unchanged++
	default:
		d.Changes = append(d.Changes, Change{Changed, name, older, newer})
	}
}
