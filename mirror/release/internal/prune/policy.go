// Package prune deletes from a mirror what only the old releases of one name hold. Start with [New].
//
// Its tests are those of package record, since the two share an in-memory registry.
package prune

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// stagedFor is how long a staged record is taken to belong to a sync that is still running, or will be tried again.
const stagedFor = 24 * time.Hour

// A Policy says which releases of a name may be deleted. Every part of it must allow that.
type Policy struct {
	Name string
	// Version, if set, retains every other release.
	Version string
	// Keep retains the newest releases. The newest of all stays, unless it is Version.
	Keep int
	// OlderThan retains the releases published since that long before Now.
	OlderThan time.Duration
	Now       time.Time
	// Protect retains what these locks name, in whichever repository.
	Protect []*payload.Lock
	// ProtectRecords retains the releases that these references name, so that the next prune can name them too.
	ProtectRecords []payload.Ref
	// Clusters retains the releases that they need.
	Clusters []Cluster
}

func (p Policy) protects(r *record.Record) bool {
	return slices.ContainsFunc(p.ProtectRecords, func(ref payload.Ref) bool {
		return ref.Repo == r.Ref.Repo && (ref.Digest == r.Digest() || (ref.Digest == "" && ref.Tag == r.Ref.Tag))
	})
}

// mayDrop reports whether Keep and Version let a published release go that has newer ones after it.
func (p Policy) mayDrop(r *record.Record, newer int) bool {
	if p.Version != "" {
		return r.Version == p.Version && newer >= p.Keep
	}
	return newer >= max(p.Keep, 1)
}

// expired returns the records to delete, from those of a mirror, which are oldest first. damaged are the records
// that other prunes have begun to delete. A record that a floating tag names always stays.
func (p Policy) expired(records []*record.Record, damaged []digest.Digest) map[*record.Record]bool {
	expired := map[*record.Record]bool{}
	newer := 0
	for _, r := range slices.Backward(records) {
		switch age := p.Now.Sub(r.Created); {
		case r.Name != p.Name:
		case slices.Contains(damaged, r.Digest()):
			expired[r] = true
		case r.Published:
			expired[r] = p.mayDrop(r, newer) && (p.OlderThan == 0 || age >= p.OlderThan) && !p.protects(r)
			newer++
		default:
			expired[r] = (r.Retired || (age >= stagedFor && !r.Held)) && !p.protects(r) && (p.Version == "" || r.Version == p.Version)
		}
		expired[r] = expired[r] && len(r.Floats) == 0
	}
	return expired
}
