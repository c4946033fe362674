package pipeline

import (
	"context"

	"github.com/relmirror/relmirror/payload"
)

// Locked is the result of [Run.Resolve].
type Locked struct {
	Lock    *payload.Lock
	Encoded []byte
}

// Resolve pins the sources' images to digests without copying them. There is a result only if all went well.
func (r *Run) Resolve(ctx context.Context) (*Locked, error) {
	rel, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	t, err := r.newTransfer(ctx, rel)
	if err != nil {
		return nil, err
	}
	if err := r.resolve(ctx, t); err != nil || r.has(payload.Finding) {
		return nil, err
	}
	locked := &Locked{Lock: &payload.Lock{Content: rel.inventory}}
	locked.Encoded, err = locked.Lock.Encode()
	return locked, err
}
