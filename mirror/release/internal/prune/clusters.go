package prune

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// A Cluster is one whose images must stay.
type Cluster struct {
	Name string
	// Images are as the cluster names them: by upstream's name or the mirror's.
	Images []payload.Ref
}

// usage has the clusters that use each digest, in whichever repository, and each tag.
type usage struct {
	byDigest map[digest.Digest][]string
	byTag    map[payload.Ref][]string
}

func usageOf(clusters []Cluster) usage {
	u := usage{map[digest.Digest][]string{}, map[payload.Ref][]string{}}
	for _, c := range clusters {
		for _, ref := range c.Images {
			if ref.Digest != "" {
				u.byDigest[ref.Digest] = lists.AppendNew(u.byDigest[ref.Digest], c.Name)
			} else {
				u.byTag[ref] = lists.AppendNew(u.byTag[ref], c.Name)
			}
		}
	}
	return u
}

// in returns the clusters that use each manifest and tag of a release, under its name in the mirror.
func (u usage) in(lock *payload.Lock) map[payload.Ref][]string {
	used := map[payload.Ref][]string{}
	add := func(name payload.Ref, clusters []string) {
		if len(clusters) > 0 {
			used[name] = lists.AppendNew(used[name], clusters...)
		}
	}
	for _, img := range record.Placed(lock) {
		for _, m := range img.Manifests {
			add(payload.Ref{Repo: img.Target.Repo, Digest: m.Digest}, u.byDigest[m.Digest])
		}
		for _, tag := range record.Tags(img.Target) {
			add(tag, u.byTag[tag])
			add(tag, u.byTag[payload.Ref{Repo: img.Source.Repo, Tag: tag.Tag}])
		}
	}
	return used
}

// usedRecords returns those of the expired records that the clusters need, with the clusters that need each. records
// are oldest first, and have their locks.
//
// For each image in use that no retained release has, the newest record that has it is needed whole. A cluster needs
// more than it runs at one moment: the rest of its OpenShift release, and all that its catalog offers.
func (p Policy) usedRecords(records []*record.Record, expired map[*record.Record]bool) map[*record.Record][]string {
	needed := map[*record.Record][]string{}
	if len(p.Clusters) == 0 {
		return needed
	}
	u, safe := usageOf(p.Clusters), map[payload.Ref]bool{}
	for _, r := range records {
		if r.Name == p.Name && r.Published && !expired[r] {
			for name := range u.in(r.Lock) {
				safe[name] = true
			}
		}
	}
	// An unpublished record is the last resort, since the node configuration does not cover it.
	for _, published := range []bool{true, false} {
		for _, r := range slices.Backward(records) {
			if !expired[r] || r.Published != published {
				continue
			}
			for name, clusters := range u.in(r.Lock) {
				if !safe[name] {
					safe[name], needed[r] = true, lists.AppendNew(needed[r], clusters...)
				}
			}
			slices.Sort(needed[r])
		}
	}
	return needed
}
