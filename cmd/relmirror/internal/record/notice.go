package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

const noticeType = "application/vnd.relmirror.prune+json"

// A Notice tells other runs what a prune is deleting.
//
// A registry has no locks, so each side writes before it reads. A prune posts its notice, then reads
// the records and tags again. A sync writes its keep tags and stages its record, then reads the notices
// and checks its images. Whichever comes second sees the other.
type Notice struct {
	// Records may have lost content. They are no longer listed, and the next prune finishes them.
	Records []digest.Digest `json:"records"`
	// Deleting are the manifests and tags that may go at any moment.
	Deleting []payload.Ref `json:"deleting"`
}

// Covers reports whether the prune has begun to delete r.
func (n Notice) Covers(r *Record) bool { return slices.Contains(n.Records, r.Digest()) }

func isNotice(tag string) bool { return strings.HasPrefix(tag, noticePrefix) }

// Notices returns the notices by name.
func (s *Shelf) Notices(ctx context.Context) (map[string]Notice, error) {
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, err
	}
	return s.notices(ctx, tags)
}

func (s *Shelf) notices(ctx context.Context, tags []string) (map[string]Notice, error) {
	notices := map[string]Notice{}
	for _, tag := range tags {
		if !isNotice(tag) {
			continue
		}
		switch n, err := s.readNotice(ctx, tag); {
		case err == nil:
			notices[strings.TrimPrefix(tag, noticePrefix)] = n
		case !errors.Is(err, payload.ErrNotFound):
			return nil, fmt.Errorf("%s: %w", s.tag(tag), err)
		}
	}
	return notices, nil
}

func (s *Shelf) readNotice(ctx context.Context, tag string) (n Notice, err error) {
	a, err := readArtifact(ctx, s.store, s.tag(tag))
	if err != nil {
		return n, err
	}
	if err := a.check(noticeType, "a prune notice"); err != nil {
		return n, err
	}
	if len(a.Layers) != 1 {
		return n, errors.New("a damaged prune notice")
	}
	data, err := readLayer(ctx, s.store, s.repo, a.Layers[0])
	if err != nil {
		return n, err
	}
	return n, json.Unmarshal(data, &n)
}

// Post replaces the notice of a name's prune.
func (s *Shelf) Post(ctx context.Context, name string, n Notice) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	a, err := s.upload(ctx, noticeType, map[string]string{nameKey: name}, layer{mediaType: noticeType, data: data})
	if err == nil {
		err = s.replaceNotice(ctx, name, a)
	}
	if err != nil {
		return fmt.Errorf("announcing the prune in %s: %w", s.repo, err)
	}
	return nil
}

func (s *Shelf) replaceNotice(ctx context.Context, name string, a artifact) error {
	tag := s.tag(noticePrefix + name)
	refused := s.store.PutManifest(ctx, tag, a.descriptor, a.body)
	if refused == nil || errors.Is(refused, payload.ErrUnreachable) {
		return refused
	}
	// Where tags are immutable, the earlier notice has to go first.
	present, err := s.store.Head(ctx, tag)
	if err == nil && present.Digest == a.descriptor.Digest {
		return nil
	}
	if err != nil || s.Withdraw(ctx, name) != nil {
		return refused
	}
	return s.store.PutManifest(ctx, tag, a.descriptor, a.body)
}

// Withdraw removes the notice of a name's prune.
func (s *Shelf) Withdraw(ctx context.Context, name string) error {
	d, err := s.store.Head(ctx, s.tag(noticePrefix+name))
	if errors.Is(err, payload.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.delete(ctx, payload.Ref{Repo: s.repo, Digest: d.Digest})
}
