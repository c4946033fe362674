package prune

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// holdings is what a set of records names in one repository.
type holdings struct {
	// children holds every manifest, with those that it lists.
	children map[digest.Digest][]digest.Digest
	// attachments holds the roots of each subject's attachments.
	attachments map[digest.Digest][]digest.Digest
	// attached holds those roots.
	attached map[digest.Digest]bool
	// tags holds each digest that a record gives the tag.
	tags map[string][]digest.Digest
}

// A catalogue is holdings by repository.
type catalogue map[payload.Repo]*holdings

func (c catalogue) in(repo payload.Repo) *holdings {
	if c[repo] == nil {
		c[repo] = &holdings{
			children: map[digest.Digest][]digest.Digest{}, attachments: map[digest.Digest][]digest.Digest{},
			attached: map[digest.Digest]bool{}, tags: map[string][]digest.Digest{},
		}
	}
	return c[repo]
}

// add enters an image. Its attachments' tags are not entered: they live and die with their subjects.
func (c catalogue) add(img payload.Image, t payload.Target) {
	h := c.in(t.Repo)
	for m := range img.AllManifests() {
		h.children[m.Digest] = m.Children
	}
	for _, a := range img.Attachments {
		h.attachments[a.Subject] = appendNew(h.attachments[a.Subject], a.Manifests[0].Digest)
		h.attached[a.Manifests[0].Digest] = true
	}
	_, tags := record.Names(img, t)
	for _, tag := range tags {
		h.tags[tag.Tag] = appendNew(h.tags[tag.Tag], t.Digest)
	}
}

func appendNew(list []digest.Digest, d digest.Digest) []digest.Digest {
	if slices.Contains(list, d) {
		return list
	}
	return append(list, d)
}

// written returns what records put into the mirror. A reference that already named the mirror was only
// checked, and is somebody else's.
func written(records []*record.Record) catalogue {
	c := catalogue{}
	for _, r := range records {
		for img, t := range record.Placed(r.Lock) {
			if t.Keep != "" {
				c.add(img, t)
			}
		}
	}
	return c
}

// needed returns what locks rely on. A lock of another mirror, or of none, counts as if it were placed in this one.
func needed(locks []*payload.Lock, m payload.Mirror) catalogue {
	c := catalogue{}
	for _, lock := range locks {
		if lock.Placement == nil || lock.Placement.Mirror.Host != m.Host {
			placement, _ := payload.Place(lock.Content.Images, m) // Colliding names are all spared.
			lock = &payload.Lock{Content: lock.Content, Placement: placement}
		}
		for img, t := range record.Placed(lock) {
			c.add(img, t)
		}
	}
	return c
}

// parentsFirst orders manifests so that no index outlives what it lists, nor an image its signatures.
func (h *holdings) parentsFirst(manifests []digest.Digest) []digest.Digest {
	wanted := map[digest.Digest]bool{}
	for _, d := range manifests {
		wanted[d] = true
	}
	var order []digest.Digest
	var visit func(digest.Digest)
	visit = func(d digest.Digest) {
		if !wanted[d] {
			return
		}
		delete(wanted, d)
		for _, below := range slices.Concat(h.children[d], h.attachments[d]) {
			visit(below)
		}
		order = append(order, d)
	}
	for _, d := range slices.Sorted(slices.Values(manifests)) {
		visit(d)
	}
	slices.Reverse(order)
	return order
}
