package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A Publisher is one sync's work on the records of its name. Set its fields, and call [Publisher.ReadEarlier] and the
// checks before the copy. After the copy, call [Publisher.Stage] and [Publisher.Publish], or [Publisher.RecordFailure].
type Publisher struct {
	// Version is empty for a sync that publishes nothing.
	Version string
	// Floats are moved to the record, and to each OpenShift release image.
	Floats []string
	// Force replaces a version that has other content.
	Force bool
	// OverwriteTags moves a release image's floating tag whoever wrote it.
	OverwriteTags bool

	store *Store
	to    payload.Mirror
	// earlier are the name's releases when the run began, oldest first. existing is the one with Version, if any.
	earlier  []*Record
	existing *Record
}

// NewPublisher returns a publisher for the owner of the mirror to.
func NewPublisher(registry Registry, to payload.Mirror) *Publisher {
	return &Publisher{store: NewStore(registry, to), to: to}
}

// UseNames replaces the mirror by the same one with further map rules, which a layout may derive from the release.
func (p *Publisher) UseNames(to payload.Mirror) { p.to = to }

// ReadEarlier reads the releases that the name has already.
func (p *Publisher) ReadEarlier(ctx context.Context) (warnings payload.Problems, err error) {
	c, err := p.store.Releases(ctx, p.to.Owner)
	if err == nil {
		err = p.store.ReadLocks(ctx, c.Records)
	}
	if err != nil {
		return nil, p.hintAtDepth(err)
	}
	p.earlier = c.Records
	if i := slices.IndexFunc(p.earlier, func(r *Record) bool { return r.Version == p.Version }); i >= 0 {
		p.existing = p.earlier[i]
	}
	if p.existing != nil && p.Force {
		// A floating tag follows its version, or it would be left on a record that is not published.
		p.Floats = sortedSet(p.Floats, p.existing.Floats)
	}
	return c.Warnings, nil
}

// hintAtDepth adds to the hint for records that cannot be read: some registries deny a path that has too many parts.
func (p *Publisher) hintAtDepth(err error) error {
	if !errors.Is(err, payload.ErrDenied) || !strings.Contains(p.to.Path, "/") {
		return err
	}
	problem := payload.Classify(err, payload.Failure, payload.CodeDenied)[0]
	problem.Hint += "; if the account is right, that path may be too deep for the registry: give --to a shorter one"
	return problem
}

// NewestImages returns the images of the newest earlier release.
func (p *Publisher) NewestImages() []payload.Image {
	if len(p.earlier) == 0 {
		return nil
	}
	return p.earlier[len(p.earlier)-1].Lock.Content.Images
}

// OtherLocks returns the locks of the name's other versions, newest first.
func (p *Publisher) OtherLocks() (locks []*payload.Lock) {
	for _, r := range slices.Backward(p.earlier) {
		if r != p.existing {
			locks = append(locks, r.Lock)
		}
	}
	return locks
}

// Republishes reports whether the version exists, and so must have this run's content.
func (p *Publisher) Republishes() bool { return p.existing != nil && !p.Force }

// CheckSameContent refuses a release that differs from the one that it republishes.
func (p *Publisher) CheckSameContent(lock *payload.Lock, sources *payload.Sources) error {
	d, err := newDraft(lock, sources)
	if err == nil && !d.matches(p.existing) {
		return alreadyPublished(p.existing, payload.BadInput)
	}
	return err
}

// Stage stores the record without publishing it, so that a prune which starts from now on spares its images. It
// then makes sure that no earlier prune deletes them. The record is nil if there is no version.
func (p *Publisher) Stage(ctx context.Context, lock *payload.Lock, sources *payload.Sources) (r *Record, err error) {
	if p.Version == "" {
		return nil, p.checkNotPruned(ctx, lock)
	}
	d, err := newDraft(lock, sources)
	if err != nil {
		return nil, err
	}
	// Another run may have published the version while this one copied.
	switch r, err = p.store.release(ctx, p.to.Owner, p.Version); {
	case err != nil:
	case r != nil && d.matches(r):
	case r != nil && !p.Force:
		err = alreadyPublished(r, payload.BadInput)
	default:
		r, err = p.putStaged(ctx, d)
	}
	if err != nil {
		return nil, err
	}
	r.Lock = lock
	return r, p.checkNotPruned(ctx, lock)
}

// RecordFailure stages a record of the images that a failed run copied. Without one, a prune could not tell them
// from those of a sync without a version, and would never free them.
func (p *Publisher) RecordFailure(ctx context.Context, copied *payload.Lock) error {
	d, err := newDraft(copied, &payload.Sources{})
	if err == nil {
		_, err = p.putStaged(ctx, d)
	}
	return err
}

// A draft is what a record will hold.
type draft struct {
	lock    *payload.Lock
	sources []byte
	content digest.Digest
	// unencoded is what sources was made from.
	unencoded payload.Sources
}

// matches reports whether r is a record of the same release. One in version 1 of the sources archive does not
// hold a Kustomize tree's own files, so it is compared without them.
func (d draft) matches(r *Record) bool {
	if r.content == d.content {
		return true
	}
	older := d.unencoded
	older.Followed = nil
	other, err := newDraft(d.lock, &older)
	return err == nil && r.content == other.content
}

func newDraft(lock *payload.Lock, sources *payload.Sources) (draft, error) {
	archive, err := sources.Encode()
	if err != nil {
		return draft{}, err
	}
	// This is a stored format. Signatures are left out, so that one added upstream does not make another release.
	identity := struct {
		Sources digest.Digest
		Mirror  payload.Mirror
		Options payload.Options
		Images  map[string]digest.Digest
	}{digest.FromBytes(archive), lock.Placement.Mirror, lock.Content.Options, map[string]digest.Digest{}}
	for _, img := range lock.Content.Images {
		identity.Images[img.Source.String()] = img.Digest
	}
	data, err := json.Marshal(identity)
	return draft{lock, archive, digest.FromBytes(data), *sources}, err
}

func (p *Publisher) putStaged(ctx context.Context, d draft) (*Record, error) {
	lock, err := d.lock.Encode()
	if err != nil {
		return nil, err
	}
	created := time.Now()
	// The order of releases must not depend on the clocks of the machines that publish them.
	if n := len(p.earlier); n > 0 && !created.After(p.earlier[n-1].Created) {
		created = p.earlier[n-1].Created.Add(time.Millisecond)
	}
	layers := []blob{{lockType, "lock.json", lock}, {sourcesType, "sources.tar", d.sources}}
	if err := p.store.putBlobs(ctx, layers...); err != nil {
		return nil, fmt.Errorf("storing the release record in %s: %w", p.store.repo, err)
	}
	var r *Record
	_, err = p.store.create(ctx, newArtifact(recordType, map[string]string{
		openShiftKey:              openShiftAnnotation(d.lock),
		nameKey:                   p.to.Owner,
		contentKey:                d.content.String(),
		ocispec.AnnotationVersion: p.Version,
		ocispec.AnnotationCreated: created.UTC().Format(time.RFC3339Nano),
	}, layers...), func(a artifact) (err error) {
		if r, err = parseRecord(p.store.repo, a); err != nil {
			return err
		}
		return p.store.ensureTag(ctx, r.stagedTag(), r)
	})
	return r, err
}
