// Package keeptag looks for the keep tags which show that relmirror copied an image, and so may move a tag off it.
package keeptag

import (
	"context"
	"errors"

	"github.com/relmirror/relmirror/payload"
)

// Find reports whether holds accepts own, or another keep tag for the same digest. list returns the repository's
// tags that start with a prefix. It only supplies names and may be out of date, so holds must read each tag.
func Find(ctx context.Context, own payload.KeepTag, list func(prefix string) ([]string, error), holds func(payload.KeepTag) (bool, error)) (bool, error) {
	if held, err := holds(own); held || err != nil {
		return held, err
	}
	tags, err := list("keep-" + own.Hex)
	if errors.Is(err, payload.ErrUnreachable) || ctx.Err() != nil {
		return false, err
	}
	for _, tag := range tags {
		if keep, ok := payload.ParseKeepTag(tag); ok && keep.Hex == own.Hex && keep != own {
			if held, err := holds(keep); held || err != nil {
				return held, err
			}
		}
	}
	return false, nil
}
