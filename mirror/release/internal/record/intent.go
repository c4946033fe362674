package record

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

const intentType = "application/vnd.relmirror.prune+json"

// A PruneIntent tells other runs what a prune is about to delete.
//
// A registry has no locks, so each side writes before it reads. A prune stores its intent, then reads
// the records and tags again. A sync writes its keep tags and stages its record, then reads the intents
// and checks its images. Whichever comes second sees the other, however old the registry's tag lists are:
// the prune proves its lists current, and the sync finds the intent among the recent tags.
//
// Each prune has an intent of its own, and deletes only while that exists. A killed prune cannot be told from a
// slow one, so a later prune of the name copies the intent into its own and deletes it, which stops a slow one.
type PruneIntent struct {
	// Records may have lost images. They count as not published, and the next prune finishes deleting them.
	Records []digest.Digest `json:"records"`
	// Deleting are the manifests and tags that may be deleted at any moment.
	Deleting []payload.Ref `json:"deleting"`

	// Name is the name whose releases are pruned, and Tag is where the intent is stored.
	Name string `json:"-"`
	Tag  string `json:"-"`
}

// NewPruneIntent returns the empty intent of a new prune of name.
func NewPruneIntent(name string) PruneIntent {
	return PruneIntent{Name: name, Tag: intentPrefix + tagOf(name, runID())}
}

// inAny reports whether one of these prunes has begun to delete r.
func (r *Record) inAny(intents []PruneIntent) bool {
	return slices.ContainsFunc(intents, func(i PruneIntent) bool { return i.Name == r.Name && slices.Contains(i.Records, r.Digest()) })
}

func (s *Store) knownIntents(ctx context.Context) ([]PruneIntent, error) {
	tags, _, err := s.knownTags(ctx)
	if err != nil {
		return nil, err
	}
	return s.readIntents(ctx, tags)
}

// readIntents reads the intents among tags. If one is gone, a later prune may have taken it over, so it then lists
// the tags again to find that one's.
func (s *Store) readIntents(ctx context.Context, tags []string) (intents []PruneIntent, err error) {
	tried := map[string]bool{}
	for {
		anyGone := false
		for _, tag := range lists.Filter(tags, func(tag string) bool { return isIntent(tag) && !tried[tag] }) {
			tried[tag] = true
			switch intent, err := s.readIntent(ctx, tag); {
			case err != nil && ignoreAbsent(err) == nil:
				anyGone = true
			case err != nil:
				return nil, fmt.Errorf("%s: %w", s.ref(tag), err)
			default:
				intents = append(intents, intent)
			}
		}
		if !anyGone {
			return intents, nil
		}
		if tags, _, err = s.knownTags(ctx); err != nil {
			return nil, err
		}
	}
}

func (s *Store) readIntent(ctx context.Context, tag string) (intent PruneIntent, err error) {
	a, err := readArtifact(ctx, s.registry, s.ref(tag), intentType, "the marker of a running prune")
	if err != nil {
		return intent, err
	}
	data, err := readLayer(ctx, s.registry, s.repo, a.layer(intentType))
	if err != nil {
		return intent, err
	}
	intent.Name, intent.Tag = a.Annotations[nameKey], tag
	err = json.Unmarshal(data, &intent)
	// The prune may know the registry by another name.
	for i := range intent.Deleting {
		intent.Deleting[i].Repo.Host = s.repo.Host
	}
	return intent, err
}

// PutIntent stores an intent, or replaces what it said.
func (s *Store) PutIntent(ctx context.Context, intent PruneIntent) error {
	data, err := json.Marshal(intent)
	if err != nil {
		return err
	}
	layer := blob{mediaType: intentType, data: data}
	// With its tag in the manifest, no two intents have one digest, so deleting one leaves the other.
	a := newArtifact(intentType, map[string]string{nameKey: intent.Name, ocispec.AnnotationRefName: intent.Tag}, layer)
	if err = s.putBlobs(ctx, layer); err == nil {
		err = s.replace(ctx, intent.Tag, a)
	}
	if err != nil {
		return fmt.Errorf("recording in %s that a prune has started: %w", s.repo, err)
	}
	_, err = s.EnsureVisible(ctx, intent.Tag)
	return err
}

// HasIntent reports whether an intent is still stored.
func (s *Store) HasIntent(ctx context.Context, intent PruneIntent) (bool, error) {
	_, err := s.registry.Head(ctx, s.ref(intent.Tag))
	return err == nil, IgnoreNotFound(err)
}

// SuspendIntent tells syncs that a failed or interrupted prune deletes nothing more. The intent then names only the
// records that may have lost images.
func (s *Store) SuspendIntent(ctx context.Context, intent PruneIntent, damaged []digest.Digest) error {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	if stored, err := s.HasIntent(ctx, intent); !stored {
		return err
	}
	intent.Records, intent.Deleting = damaged, nil
	return s.PutIntent(ctx, intent)
}

// DeleteIntent removes an intent.
func (s *Store) DeleteIntent(ctx context.Context, intent PruneIntent) error {
	present, err := s.resolve(ctx, intent.Tag)
	if err == nil && present != "" {
		err = s.deleteManifest(ctx, present, intent.Tag)
	}
	if err != nil {
		return err
	}
	return s.removeUnusedRecent(ctx)
}
