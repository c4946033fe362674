package mirror_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// A memStore is a strict registry in memory: it refuses a manifest whose blobs or children its repository lacks.
type memStore struct {
	// shared holds each digest once for all repositories, as media does.
	shared   bool
	noMounts bool
	// before sees each call first, and may block or fail it.
	before func(ctx context.Context, c call) error

	mu        sync.Mutex
	blobs     map[payload.Ref][]byte
	manifests map[payload.Ref][]byte
	tags      map[payload.Repo]map[string]digest.Digest
	referrers map[payload.Ref][]ocispec.Descriptor
	log       []call
	// frozen, if set, is listed in place of tags.
	frozen map[payload.Repo]map[string]bool
}

// A call is one request. A mount that fails is followed by an upload, as in the distribution API.
type call struct {
	op  string
	ref payload.Ref
}

var writeOps = []string{"mount", "upload", "put", "put-referrers"}

func newStore() *memStore {
	return &memStore{
		blobs: map[payload.Ref][]byte{}, manifests: map[payload.Ref][]byte{},
		tags: map[payload.Repo]map[string]digest.Digest{}, referrers: map[payload.Ref][]ocispec.Descriptor{},
	}
}

func (s *memStore) key(repo payload.Repo, d digest.Digest) payload.Ref {
	if s.shared {
		repo = payload.Repo{}
	}
	return payload.Ref{Repo: repo, Digest: d}
}

// do logs a call, and runs fn under the lock unless the hook fails it.
func (s *memStore) do(ctx context.Context, op string, ref payload.Ref, fn func() error) error {
	c := call{op, ref}
	s.mu.Lock()
	s.log = append(s.log, c)
	s.mu.Unlock()
	if s.before != nil {
		if err := s.before(ctx, c); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return fn()
}

func (s *memStore) calls(ops ...string) []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.log), func(c call) bool { return len(ops) > 0 && !slices.Contains(ops, c.op) })
}

func (s *memStore) find(ctx context.Context, op string, ref payload.Ref) (d ocispec.Descriptor, body []byte, err error) {
	err = s.do(ctx, op, ref, func() error {
		if d.Digest = ref.Digest; d.Digest == "" {
			d.Digest = s.tags[ref.Repo][ref.Tag]
		}
		if body = s.manifests[s.key(ref.Repo, d.Digest)]; body == nil {
			return fmt.Errorf("%s: %w", ref, payload.ErrNotFound)
		}
		if op == "get" && digest.FromBytes(body) != d.Digest {
			return payload.ErrCorrupt
		}
		return nil
	})
	d.Size = int64(len(body))
	return d, body, err
}

func (s *memStore) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	return s.find(ctx, "get", ref)
}

func (s *memStore) Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	d, _, err := s.find(ctx, "head", ref)
	return d, err
}

func (s *memStore) BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (body io.ReadCloser, err error) {
	err = s.do(ctx, "download", payload.Ref{Repo: repo, Digest: d.Digest}, func() error {
		data, ok := s.blobs[s.key(repo, d.Digest)]
		if !ok {
			return fmt.Errorf("blob %s: %w", d.Digest, payload.ErrNotFound)
		}
		body = io.NopCloser(bytes.NewReader(data[offset:]))
		return nil
	})
	return body, err
}

func (s *memStore) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := readVerified(ctx, d, func(ctx context.Context, offset int64) (io.ReadCloser, error) {
		return s.BlobFrom(ctx, repo, d, offset)
	})
	return io.NopCloser(bytes.NewReader(data)), err
}

func readVerified(ctx context.Context, d ocispec.Descriptor, open mirror.Opener) ([]byte, error) {
	body, err := open(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("opening: %w", err)
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil && (digest.FromBytes(data) != d.Digest || int64(len(data)) != d.Size) {
		err = payload.ErrCorrupt
	}
	return data, err
}

func (s *memStore) Tags(ctx context.Context, repo payload.Repo) (tags []string, err error) {
	err = s.do(ctx, "list", payload.Ref{Repo: repo}, func() error {
		if tags = s.listed(repo); len(tags) == 0 {
			return payload.ErrNotFound
		}
		return nil
	})
	return tags, err
}

func (s *memStore) Referrers(ctx context.Context, repo payload.Repo, d digest.Digest) (listed []ocispec.Descriptor, err error) {
	err = s.do(ctx, "referrers", payload.Ref{Repo: repo, Digest: d}, func() error {
		listed = slices.Clone(s.referrers[s.key(repo, d)])
		return nil
	})
	return listed, err
}

func (s *memStore) HasBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (has bool, err error) {
	err = s.do(ctx, "has-blob", payload.Ref{Repo: repo, Digest: d.Digest}, func() error {
		_, has = s.blobs[s.key(repo, d.Digest)]
		return nil
	})
	return has, err
}

func (s *memStore) PutBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, open mirror.Opener) error {
	data, err := readVerified(ctx, d, open)
	if err != nil {
		return err
	}
	return s.do(ctx, "upload", payload.Ref{Repo: repo, Digest: d.Digest}, func() error {
		s.blobs[s.key(repo, d.Digest)] = data
		return nil
	})
}

func (s *memStore) MountBlob(ctx context.Context, repo, from payload.Repo, d ocispec.Descriptor, open mirror.Opener) (mounted bool, err error) {
	err = s.do(ctx, "mount", payload.Ref{Repo: repo, Digest: d.Digest}, func() error {
		if data, ok := s.blobs[s.key(from, d.Digest)]; ok && !s.noMounts {
			s.blobs[s.key(repo, d.Digest)], mounted = data, true
		}
		return nil
	})
	if mounted || err != nil {
		return mounted, err
	}
	return false, s.PutBlob(ctx, repo, d, open)
}

func (s *memStore) PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	return s.do(ctx, "put", ref, func() error { return s.accept(ref, d, body) })
}

func (s *memStore) accept(ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	var doc struct {
		Config            *ocispec.Descriptor
		Layers, Manifests []ocispec.Descriptor
	}
	if err := json.Unmarshal(body, &doc); err != nil || digest.FromBytes(body) != d.Digest || !strings.Contains(d.MediaType, "+json") {
		return fmt.Errorf("%s: invalid manifest", ref)
	}
	if doc.Config != nil {
		doc.Layers = append(doc.Layers, *doc.Config)
	}
	for _, blob := range doc.Layers {
		if s.blobs[s.key(ref.Repo, blob.Digest)] == nil && blob.URLs == nil {
			return fmt.Errorf("%s: blob unknown: %s", ref, blob.Digest)
		}
	}
	for _, child := range doc.Manifests {
		if s.manifests[s.key(ref.Repo, child.Digest)] == nil {
			return fmt.Errorf("%s: manifest unknown: %s", ref, child.Digest)
		}
	}
	s.manifests[s.key(ref.Repo, d.Digest)] = body
	s.setTag(ref, d.Digest)
	return nil
}

func (s *memStore) setTag(ref payload.Ref, d digest.Digest) {
	if ref.Tag == "" {
		return
	}
	if s.tags[ref.Repo] == nil {
		s.tags[ref.Repo] = map[string]digest.Digest{}
	}
	s.tags[ref.Repo][ref.Tag] = d
}

func (s *memStore) PutReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []mirror.Referrer) error {
	return s.do(ctx, "put-referrers", payload.Ref{Repo: repo, Digest: subject}, func() error {
		for _, r := range referrers {
			if err := s.accept(payload.Ref{Repo: repo}, r.Descriptor, r.Body); err != nil {
				return err
			}
			s.referrers[s.key(repo, subject)] = append(s.referrers[s.key(repo, subject)], r.Descriptor)
		}
		return nil
	})
}

// withoutMounter hides all but the plain destination.
type withoutMounter struct{ mirror.Destination }
