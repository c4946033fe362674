package record

import (
	"context"
	"fmt"

	"github.com/relmirror/relmirror/payload"
)

// MoveFloats moves the floating tags to the version, which is published already, and writes nothing else.
// The error wraps [payload.ErrNotFound] if there is no such version.
func (p *Publisher) MoveFloats(ctx context.Context) (done Result, err error) {
	r, err := p.store.release(ctx, p.to.Owner, p.Version)
	if err != nil {
		return done, err
	}
	if r == nil {
		return done, fmt.Errorf("the release record %s %s: %w", p.to.Owner, p.Version, payload.ErrNotFound)
	}
	if r.Lock, err = r.ReadLock(ctx, p.store.registry); err != nil {
		return done, err
	}
	// The release's images are where its own layout and map rules put them.
	p.to = r.Lock.Placement.Mirror
	if err := p.CheckTags(ctx, r.Lock.Content.Images); err != nil {
		return done, err
	}
	done.Record = r
	err = p.moveFloats(ctx, r.Lock.Content.Images, &done)
	return done, err
}
