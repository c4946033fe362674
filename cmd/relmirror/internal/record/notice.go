package record

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const noticeType = "application/vnd.relmirror.prune+json"

// A Notice tells other runs what a prune is deleting.
//
// A registry has no locks, so each side writes before it reads. A prune posts its notice, then reads
// the records and tags again. A sync writes its keep tags and stages its record, then reads the notices
// and checks its images. Whichever comes second sees the other.
//
// Each prune has a notice of its own, and deletes only while that stands. Nothing tells a killed prune
// from a slow one, so a later prune of the name copies the notice into its own and withdraws it.
type Notice struct {
	// Records may have lost content. They are no longer listed, and the next prune finishes them.
	Records []digest.Digest `json:"records"`
	// Deleting are the manifests and tags that may go at any moment.
	Deleting []payload.Ref `json:"deleting"`

	name, tag string
}

// NewNotice returns the empty notice of a new prune of name.
func NewNotice(name string) Notice {
	return Notice{name: name, tag: noticePrefix + tagOf(name, rand.Text())}
}

// Covers reports whether the prune has begun to delete r.
func (n Notice) Covers(r *Record) bool {
	return n.name == r.Name && slices.Contains(n.Records, r.Digest())
}

// Notices are those of the prunes that are running, or did not finish.
type Notices []Notice

// Of returns the notices of one name's prunes.
func (all Notices) Of(name string) Notices {
	return slices.DeleteFunc(slices.Clone(all), func(n Notice) bool { return n.name != name })
}

// Cover reports whether a prune has begun to delete r.
func (all Notices) Cover(r *Record) bool {
	return slices.ContainsFunc(all, func(n Notice) bool { return n.Covers(r) })
}

func isNotice(tag string) bool { return strings.HasPrefix(tag, noticePrefix) }

func (s *Shelf) currentNotices(ctx context.Context) (Notices, error) {
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, err
	}
	return s.notices(ctx, tags)
}

// notices reads the notices among tags. One that has gone since may have been taken over, so it then looks again.
func (s *Shelf) notices(ctx context.Context, tags []string) (notices Notices, err error) {
	for _, tag := range tags {
		if !isNotice(tag) {
			continue
		}
		n, err := s.readNotice(ctx, tag)
		if errors.Is(err, payload.ErrNotFound) {
			if err = s.confirmGone(ctx, tag, err); err == nil {
				return s.currentNotices(ctx)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.tag(tag), err)
		}
		notices = append(notices, n)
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
	n.name, n.tag = a.Annotations[nameKey], tag
	err = json.Unmarshal(data, &n)
	// The prune may know the registry by another name.
	for i := range n.Deleting {
		n.Deleting[i].Repo.Host = s.repo.Host
	}
	return n, err
}

// Post stores a notice, or replaces what it said.
func (s *Shelf) Post(ctx context.Context, n Notice) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	// The tag is in the manifest so that no two notices share one, and go together.
	annotations := map[string]string{nameKey: n.name, ocispec.AnnotationRefName: n.tag}
	a, err := s.upload(ctx, noticeType, annotations, layer{mediaType: noticeType, data: data})
	if err == nil {
		err = s.replaceNotice(ctx, n, a)
	}
	if err != nil {
		return fmt.Errorf("announcing the prune in %s: %w", s.repo, err)
	}
	return nil
}

func (s *Shelf) replaceNotice(ctx context.Context, n Notice, a artifact) error {
	tag := s.tag(n.tag)
	refused := s.store.PutManifest(ctx, tag, a.descriptor, a.body)
	if refused == nil || errors.Is(refused, payload.ErrUnreachable) {
		return refused
	}
	// Where tags are immutable, the earlier text has to go first.
	if stands, _ := s.Stands(ctx, n); !stands || s.Withdraw(ctx, n) != nil {
		return refused
	}
	return s.store.PutManifest(ctx, tag, a.descriptor, a.body)
}

// Stands reports whether a notice is posted and not withdrawn.
func (s *Shelf) Stands(ctx context.Context, n Notice) (bool, error) {
	_, err := s.store.Head(ctx, s.tag(n.tag))
	if errors.Is(err, payload.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Withdraw removes a notice.
func (s *Shelf) Withdraw(ctx context.Context, n Notice) error {
	d, err := s.store.Head(ctx, s.tag(n.tag))
	if errors.Is(err, payload.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.delete(ctx, payload.Ref{Repo: s.repo, Digest: d.Digest})
}
