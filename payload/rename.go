package payload

import (
	"fmt"

	"github.com/opencontainers/go-digest"
)

// A Pin says what a rewritten reference holds. A digest that the source had is never dropped.
type Pin string

// The pin modes.
const (
	PinBoth   Pin = "both"   // name:tag@digest, which keeps Kubernetes' default pull policy; the default
	PinDigest Pin = "digest" // name@digest
	PinTag    Pin = "tag"    // name:tag
)

// Validate reports whether p is one of the pin modes.
func (p Pin) Validate() error {
	if p != PinBoth && p != PinDigest && p != PinTag {
		return fmt.Errorf("unknown pin mode %q: use both, digest or tag", p)
	}
	return nil
}

// A Renamer gives the name to write in place of each reference of an inventory.
type Renamer struct {
	mirror      Mirror
	pin         Pin
	images      map[Ref]digest.Digest
	repos       map[Repo]bool
	substitutes map[Ref]Ref
}

// NewRenamer returns the renamer for inv's images and substitutions. Images that are not resolved
// keep their own tag and digest.
func NewRenamer(inv *Inventory, m Mirror, pin Pin) *Renamer {
	r := &Renamer{mirror: m, pin: pin, images: map[Ref]digest.Digest{}, repos: map[Repo]bool{}, substitutes: map[Ref]Ref{}}
	for _, img := range inv.Images {
		r.images[img.Source], r.repos[img.Source.Repo] = img.knownDigest(), true
	}
	for _, s := range inv.Substitutions {
		r.substitutes[s.Image] = s.With
	}
	return r
}

// Mirror returns the mirror that r names.
func (r *Renamer) Mirror() Mirror { return r.mirror }

// Rename returns what to write for source. It reports false for a reference that stays as it is:
// one that is excluded, dropped, or already in the mirror.
func (r *Renamer) Rename(source Ref) (Ref, bool) { return r.rename(source, r.pin) }

// RenameByTag is Rename for a field with no room for a digest. The result has a digest only if the
// image is pinned to one at its source, which such a field cannot express.
func (r *Renamer) RenameByTag(source Ref) (Ref, bool) { return r.rename(source, PinTag) }

// RenameRepo returns the mirror's repository for source. It reports false if the inventory has no image
// of source, or if source is already in the mirror.
func (r *Renamer) RenameRepo(source Repo) (Repo, bool) {
	if !r.repos[source] || r.mirror.Holds(source) {
		return source, false
	}
	return r.mirror.Repo(source), true
}

func (r *Renamer) rename(source Ref, pin Pin) (Ref, bool) {
	with, substituted := r.substitutes[source]
	if substituted {
		source = with
	}
	d, known := r.images[source]
	if !known || r.mirror.Holds(source.Repo) {
		return source, substituted
	}
	target := Ref{Repo: r.mirror.Repo(source.Repo), Tag: r.mirror.Tag(source.Repo, source.Tag), Digest: d}
	switch {
	case pin == PinTag && source.Digest == "":
		target.Digest = ""
	case pin == PinDigest && d != "":
		target.Tag = ""
	}
	return target, true
}
