package prune

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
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

// needed returns what locks rely on, where they are placed.
func needed(locks []*payload.Lock) catalogue {
	c := catalogue{}
	for _, lock := range locks {
		if lock.Placement == nil {
			continue
		}
		for img, t := range record.Placed(lock) {
			c.add(img, t)
		}
	}
	return c
}

// pins are what must stay and may have no keep tag of its own to hold it against garbage collection.
// They count in every repository.
type pins struct {
	// images are roots, and manifests all that those reach.
	images, manifests map[digest.Digest]bool
}

// pinned returns all that protected locks name, and what retained ones borrow: references that already named the mirror.
func pinned(retained, protected []*payload.Lock) pins {
	p := pins{images: map[digest.Digest]bool{}, manifests: map[digest.Digest]bool{}}
	pin := func(img payload.Image) {
		p.images[img.Digest], p.images[cmp.Or(img.UpstreamDigest, img.Digest)] = true, true
		for m := range img.AllManifests() {
			p.manifests[m.Digest] = true
		}
	}
	for _, lock := range retained {
		for img, t := range record.Placed(lock) {
			if t.Keep == "" {
				pin(img)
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

// reaches reports whether d is one of wanted, or leads to one.
func (h *holdings) reaches(d digest.Digest, wanted map[digest.Digest]bool) bool {
	seen := map[digest.Digest]bool{}
	var visit func(digest.Digest) bool
	visit = func(d digest.Digest) bool {
		if seen[d] {
			return false
		}
		seen[d] = true
		return wanted[d] || slices.ContainsFunc(slices.Concat(h.children[d], h.attachments[d]), visit)
	}
	return visit(d)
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
