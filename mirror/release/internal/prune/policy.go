// Package prune deletes from a mirror what only the old releases of one name hold.
package prune

import (
	"slices"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// stagedFor is how long a staged record is taken to belong to a sync that is still running, or will be tried again.
const stagedFor = 24 * time.Hour

// A Policy says which releases of a name may go. A release goes only if every part allows it.
type Policy struct {
	Name string
	// Keep retains the newest releases. The newest of all always stays.
	Keep int
	// OlderThan retains the releases published since that long before Now.
	OlderThan time.Duration
	Now       time.Time
	// Protect retains what these locks name, in whichever repository.
	Protect []*payload.Lock
	// ProtectRecords retains the releases that these references name, so that the next prune can name them too.
	ProtectRecords []payload.Ref
}

func (p Policy) protects(r *record.Record) bool {
	return slices.ContainsFunc(p.ProtectRecords, func(ref payload.Ref) bool {
		return ref.Repo == r.Ref.Repo && (ref.Digest == r.Digest() || (ref.Digest == "" && ref.Tag == r.Ref.Tag))
	})
}

// dropped picks from a mirror's records, which are oldest first. A release that a floating tag names stays.
func (p Policy) dropped(records []*record.Record, unfinished record.Notices) map[*record.Record]bool {
	drop := map[*record.Record]bool{}
	newer := 0
	for _, r := range slices.Backward(records) {
		if r.Name != p.Name {
			continue
		}
		age := p.Now.Sub(r.Published)
		switch {
		case unfinished.Cover(r):
			drop[r] = true
		case r.Listed:
			drop[r] = newer >= max(p.Keep, 1) && (p.OlderThan == 0 || age >= p.OlderThan) && !p.protects(r)
			newer++
		default:
			drop[r] = (r.Retired || (age >= stagedFor && !r.Held)) && !p.protects(r)
		}
		drop[r] = drop[r] && len(r.Floats) == 0
	}
	return drop
}
