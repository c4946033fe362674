package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// Verified is the result of [Run.Verify].
type Verified struct {
	// Store is the mirror or the media that was checked.
	Store  string `json:"store"`
	Images int    `json:"images"`
	Bytes  int64  `json:"bytes"`
	Hashed bool   `json:"hashed"`
	// Defects are the findings among the run's problems.
	Defects payload.Problems `json:"-"`
}

// Verify checks that the mirror holds all of a lock.
func (r *Run) Verify(ctx context.Context, rehash bool) (*Verified, error) {
	if len(r.Media.Dirs) > 0 {
		return r.verifyMedia(ctx)
	}
	if r.Lock == "" {
		return nil, Usagef("nothing to verify: add --lock LOCK or --media DIR")
	}
	stored, err := r.open(ctx, r.Lock)
	if err != nil {
		return nil, err
	}
	placement, err := r.placementOf(stored)
	if err != nil {
		return nil, err
	}
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	images := stored.lock.Content.Images
	problems, err := mirror.Verify(ctx, client, images, placement, mirror.VerifyOptions{Rehash: rehash, Jobs: int(r.Jobs), Progress: r.Progress})
	if err != nil {
		return nil, err
	}
	return r.verified(placement.Mirror.String(), stored.lock.Content, rehash, problems), nil
}

// verified records a check's problems. No waiver covers missing content, but a foreign layer that the release
// gave up when it was copied is only a warning.
func (r *Run) verified(store string, content payload.Inventory, hashed bool, problems payload.Problems) *Verified {
	for i, p := range problems {
		waives := func(w payload.Waiver) bool { return w.Code == p.Code && w.Image == p.Image }
		if p.Code == mirror.CodeForeignLayers && slices.ContainsFunc(content.Waivers, waives) {
			problems[i].Severity, problems[i].Hint = payload.Warning, ""
		}
	}
	r.problems = append(r.problems, problems...)
	v := &Verified{Store: store, Images: len(content.Images), Bytes: payload.Size(content.Images), Hashed: hashed}
	for _, p := range problems.Sorted() {
		if p.Severity == payload.Finding {
			v.Defects = append(v.Defects, p)
		}
	}
	return v
}

// placementOf returns where a lock's images are: where it says, unless --to names another mirror.
func (r *Run) placementOf(stored storedRelease) (*payload.Placement, error) {
	naming, placed := r.Naming, stored.lock.Placement
	if placed != nil {
		if named, _ := payload.ParseMirror(naming.To); naming.To == "" || named.String() == placed.Mirror.String() {
			return placed, nil
		}
		naming = completed(naming, placed.Mirror)
	}
	to, err := naming.Mirror()
	if err != nil {
		return nil, Usagef("%w", err)
	}
	placement, collisions := payload.Place(stored.lock.Content.Images, to)
	if len(collisions) > 0 {
		return nil, collisions
	}
	return placement, nil
}

// completed returns naming with a lock's layout, name and map rules where it has none of its own.
func completed(naming config.Naming, locked payload.Mirror) config.Naming {
	naming.Layout, naming.Name = cmp.Or(naming.Layout, locked.Layout), cmp.Or(naming.Name, locked.Owner)
	if naming.Map == nil {
		naming.Map = locked.Map
	}
	return naming
}
