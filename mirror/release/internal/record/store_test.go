package record

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A memStore is one repository of tags, which claims to have every blob.
type memStore struct {
	Store
	immutable, noDelete bool
	// frozen, if set, is listed in place of the tags.
	frozen []string

	mu   sync.Mutex
	tags map[string][]byte
}

func newStore() *memStore { return &memStore{tags: map[string][]byte{}} }

var testMirror = payload.Mirror{Host: "mirror.test", Layout: payload.LayoutPath, Owner: "red"}

// draftOf returns a release of version 1, whose content is the given text.
func draftOf(content string, published time.Time) Draft {
	return Draft{Version: "1", Published: published, Sources: []byte(content), Lock: &payload.Lock{Placement: &payload.Placement{Mirror: testMirror}}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (*memStore) HasBlob(context.Context, payload.Repo, ocispec.Descriptor) (bool, error) {
	return true, nil
}

func (s *memStore) Manifest(_ context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, ok := s.tags[ref.Tag]
	if !ok {
		return ocispec.Descriptor{}, nil, payload.ErrNotFound
	}
	return ocispec.Descriptor{Digest: digest.FromBytes(body)}, body, nil
}

func (s *memStore) Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	d, _, err := s.Manifest(ctx, ref)
	return d, err
}

func (s *memStore) PutManifest(_ context.Context, ref payload.Ref, _ ocispec.Descriptor, body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if present := s.tags[ref.Tag]; s.immutable && present != nil && !slices.Equal(present, body) {
		return payload.ErrDenied
	}
	s.tags[ref.Tag] = body
	return nil
}

func (s *memStore) Delete(_ context.Context, ref payload.Ref) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noDelete {
		return errors.ErrUnsupported
	}
	before := len(s.tags)
	maps.DeleteFunc(s.tags, func(tag string, body []byte) bool { return tag == ref.Tag || digest.FromBytes(body) == ref.Digest })
	if len(s.tags) == before {
		return payload.ErrNotFound
	}
	return nil
}

func (s *memStore) Tags(context.Context, payload.Repo) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.frozen != nil {
		return slices.Clone(s.frozen), nil
	}
	return slices.Sorted(maps.Keys(s.tags)), nil
}

func (s *memStore) UncachedTags(ctx context.Context, repo payload.Repo, _ string) ([]string, error) {
	return s.Tags(ctx, repo)
}
