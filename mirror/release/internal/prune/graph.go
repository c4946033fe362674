package prune

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// A graph is the manifests and tags that some locks name in one repository.
type graph struct {
	// children has every manifest, with those that it lists.
	children map[digest.Digest][]digest.Digest
	// attachments has the signatures and referrers of each subject, and isAttachment has all of those.
	attachments  map[digest.Digest][]digest.Digest
	isAttachment map[digest.Digest]bool
	// tags has each digest that a lock gives the tag. Attachments' tags are left out: they follow their subjects.
	tags map[string][]digest.Digest
}

type graphsByRepo map[payload.Repo]graph

func (graphs graphsByRepo) add(img record.PlacedImage) {
	g, found := graphs[img.Target.Repo]
	if !found {
		g = graph{map[digest.Digest][]digest.Digest{}, map[digest.Digest][]digest.Digest{}, map[digest.Digest]bool{}, map[string][]digest.Digest{}}
		graphs[img.Target.Repo] = g
	}
	for m := range img.AllManifests() {
		g.children[m.Digest] = m.Children
	}
	for _, a := range img.Attachments {
		g.attachments[a.Subject] = lists.AppendNew(g.attachments[a.Subject], a.Manifests[0].Digest)
		g.isAttachment[a.Manifests[0].Digest] = true
	}
	for _, ref := range record.Tags(img.Target) {
		g.tags[ref.Tag] = lists.AppendNew(g.tags[ref.Tag], img.Target.Digest)
	}
}

// reachable returns roots with all their children and attachments, each before those that it leads to.
func (g graph) reachable(roots ...digest.Digest) (order []digest.Digest) {
	seen := map[digest.Digest]bool{}
	var visit func(manifests []digest.Digest)
	visit = func(manifests []digest.Digest) {
		for _, d := range manifests {
			if !seen[d] {
				seen[d] = true
				visit(slices.Concat(g.children[d], g.attachments[d]))
				order = append(order, d)
			}
		}
	}
	visit(roots)
	slices.Reverse(order)
	return order
}

// copiedBy returns what the syncs of records copied. An image without a keep tag is somebody else's: its
// reference already named the mirror.
func copiedBy(records []*record.Record) graphsByRepo {
	graphs := graphsByRepo{}
	for _, r := range records {
		for _, img := range record.Placed(r.Lock) {
			if img.Target.Keep != "" {
				graphs.add(img)
			}
		}
	}
	return graphs
}

// neededBy returns what locks rely on, where they are placed.
func neededBy(locks []*payload.Lock) graphsByRepo {
	graphs := graphsByRepo{}
	for _, lock := range locks {
		for _, img := range record.Placed(lock) {
			graphs.add(img)
		}
	}
	return graphs
}

// pinnedImages must stay, in whichever repository, and may have no keep tag of their own. The tags of dropped
// releases that lead to them stay too, or garbage collection would take them.
type pinnedImages struct{ roots, manifests map[digest.Digest]bool }

// pinnedBy returns the images of protected locks, and those of retained ones whose references already named the mirror.
func pinnedBy(retained, protected []*payload.Lock) pinnedImages {
	p := pinnedImages{roots: map[digest.Digest]bool{}, manifests: map[digest.Digest]bool{}}
	pin := func(img payload.Image) {
		p.roots[img.Digest], p.roots[cmp.Or(img.UpstreamDigest, img.Digest)] = true, true
		for m := range img.AllManifests() {
			p.manifests[m.Digest] = true
		}
	}
	for _, lock := range retained {
		for _, img := range record.Placed(lock) {
			if img.Target.Keep == "" {
				pin(img.Image)
			}
		}
	}
	for _, lock := range protected {
		for _, img := range lock.Content.Images {
			pin(img)
		}
	}
	return p
}
