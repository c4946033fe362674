package deep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// asLocked returns an upstream that has only the tags of a lock, so that a search confirms what it did when the lock was
// made, whatever upstream has gained since. Nil pins change nothing.
func asLocked(upstream payload.Reader, pins *source.Pins, resources []scan.Unaccounted) payload.Reader {
	if pins == nil {
		return upstream
	}
	return lockedReader{upstream, pins, resources}
}

type lockedReader struct {
	payload.Reader
	pins      *source.Pins
	resources []scan.Unaccounted
}

// isNewVersion reports whether ref is a locked operand in a version that a resource asks for and the lock lacks. Upstream
// confirms that one, so that the run fails for want of its digest, and does not pass with the old version.
func (r lockedReader) isNewVersion(ref payload.Ref) bool {
	var locked []string
	for other := range r.pins.Images {
		if other.Repo == ref.Repo {
			locked = append(locked, other.Tag)
		}
	}
	isNew := func(version string) bool {
		has := func(tag string) bool { return strings.Contains(tag, strings.TrimPrefix(version, "v")) }
		return has(ref.Tag) && !slices.ContainsFunc(locked, has)
	}
	return locked != nil && slices.ContainsFunc(r.resources, func(u scan.Unaccounted) bool { return slices.ContainsFunc(u.Versions, isNew) })
}

func (r lockedReader) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	// An image that the user excluded was confirmed too, and is among the waivers.
	excluded := slices.ContainsFunc(r.pins.Content.Waivers, func(w payload.Waiver) bool { return w.Code == payload.CodeExcluded && w.Image == ref.String() })
	if excluded || r.isNewVersion(ref) {
		return r.Reader.Manifest(ctx, ref)
	}
	desc, body, err := r.pins.Reader(r.Reader).Manifest(ctx, ref)
	if problem, ok := errors.AsType[payload.Problem](err); ok && problem.Code == payload.CodeNotLocked {
		err = fmt.Errorf("%w in the lock", payload.ErrNotFound)
	}
	return desc, body, err
}
