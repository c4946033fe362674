package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A Draft is a release about to be published.
type Draft struct {
	Version string
	// Published orders the releases of a name.
	Published time.Time
	// Lock has a placement, whose owner is the release's name.
	Lock *payload.Lock
	// Sources is the encoded sources archive.
	Sources []byte
}

// Content identifies what a draft publishes. Signatures are left out: one added upstream makes no other release.
func (d Draft) Content() (digest.Digest, error) {
	identity := struct {
		Sources digest.Digest
		Mirror  payload.Mirror
		Options payload.Options
		Images  map[string]digest.Digest
	}{digest.FromBytes(d.Sources), d.Lock.Placement.Mirror, d.Lock.Content.Options, map[string]digest.Digest{}}
	for _, img := range d.Lock.Content.Images {
		identity.Images[img.Source.String()] = img.Digest
	}
	data, err := json.Marshal(identity)
	return digest.FromBytes(data), err
}

// Stage stores a record without listing it. From then on, a prune that starts spares what it names.
func (s *Shelf) Stage(ctx context.Context, d Draft) (*Record, error) {
	lock, lockErr := d.Lock.Encode()
	content, contentErr := d.Content()
	if err := errors.Join(lockErr, contentErr); err != nil {
		return nil, err
	}
	a, err := s.upload(ctx, recordType, map[string]string{
		nameKey:                   d.Lock.Placement.Mirror.Owner,
		contentKey:                content.String(),
		ocispec.AnnotationVersion: d.Version,
		ocispec.AnnotationCreated: d.Published.UTC().Format(time.RFC3339Nano),
	}, layer{lockType, "lock.json", lock}, layer{sourcesType, "sources.tar", d.Sources})
	if err != nil {
		return nil, fmt.Errorf("storing the release record in %s: %w", s.repo, err)
	}
	r, err := parseRecord(s.repo, a)
	if err != nil {
		return nil, err
	}
	return r, s.point(ctx, r.stagedTag(), r)
}

// point never repeats a write, which a registry with immutable tags would refuse.
func (s *Shelf) point(ctx context.Context, tag string, r *Record) error {
	present, err := s.digestOf(ctx, tag)
	if err == nil && present == r.Digest() {
		return nil
	}
	if err == nil {
		err = s.store.PutManifest(ctx, s.tag(tag), r.manifest, r.body)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.tag(tag), err)
	}
	_, err = s.announce(ctx, tag)
	return err
}

// replace stores an artifact under a tag that may hold an earlier one.
func (s *Shelf) replace(ctx context.Context, tag string, a artifact) error {
	refused := s.store.PutManifest(ctx, s.tag(tag), a.descriptor, a.body)
	if !isRefusal(ctx, refused) {
		return refused
	}
	// Where tags are immutable, the earlier one has to go first.
	if earlier, _ := s.digestOf(ctx, tag); earlier == "" || s.delete(ctx, payload.Ref{Repo: s.repo, Digest: earlier}) != nil {
		return refused
	}
	return s.store.PutManifest(ctx, s.tag(tag), a.descriptor, a.body)
}

// isRefusal reports whether the registry answered a write, and did not take it.
func isRefusal(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, payload.ErrUnreachable)
}

// Delete removes a record with all its tags.
func (s *Shelf) Delete(ctx context.Context, r *Record) error {
	return s.delete(ctx, payload.Ref{Repo: s.repo, Digest: r.Digest()})
}

// Retire marks a record whose version is about to name another, so that a prune still finds what it holds.
func (s *Shelf) Retire(ctx context.Context, r *Record) error { return s.point(ctx, r.retiredTag(), r) }

// Unlist retires a record and takes its version's tag away.
func (s *Shelf) Unlist(ctx context.Context, r *Record) error {
	if err := s.Retire(ctx, r); err != nil || !r.Listed {
		return err
	}
	// The version may have been published anew since the prune began.
	present, err := s.store.Head(ctx, r.Ref)
	if errors.Is(err, payload.ErrNotFound) || (err == nil && present.Digest != r.Digest()) {
		return nil
	}
	if err == nil {
		err = s.delete(ctx, r.Ref)
	}
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// This registry deletes only whole manifests.
	if err := s.Delete(ctx, r); err != nil {
		return err
	}
	return s.point(context.WithoutCancel(ctx), r.retiredTag(), r)
}

func (s *Shelf) delete(ctx context.Context, ref payload.Ref) error {
	if err := s.store.Delete(ctx, ref); err != nil && !errors.Is(err, payload.ErrNotFound) {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}
