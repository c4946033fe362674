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
// and checks its images. Whichever comes second sees the other, however old the registry's tag lists are:
// the prune proves its lists current, and the sync finds the notice among the recent tags.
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

// With returns the notices with n in place of what its prune had posted.
func (all Notices) With(n Notice) Notices {
	return append(slices.DeleteFunc(slices.Clone(all), func(other Notice) bool { return other.tag == n.tag }), n)
}

// Cover reports whether a prune has begun to delete r.
func (all Notices) Cover(r *Record) bool {
	return slices.ContainsFunc(all, func(n Notice) bool { return n.Covers(r) })
}

func isNotice(tag string) bool { return strings.HasPrefix(tag, noticePrefix) }

func (s *Shelf) currentNotices(ctx context.Context) (Notices, error) {
	l, err := s.listing(ctx)
	if err != nil {
		return nil, err
	}
	return s.notices(ctx, l.all)
}

// notices reads the notices among tags. One that has gone may have been taken over, so it then looks for newer ones.
func (s *Shelf) notices(ctx context.Context, tags []string) (notices Notices, err error) {
	seen := map[string]bool{}
	for {
		anyGone := false
		for _, tag := range tags {
			if !isNotice(tag) || seen[tag] {
				continue
			}
			seen[tag] = true
			switch n, err := s.readNotice(ctx, tag); {
			case errors.Is(err, payload.ErrNotFound):
				anyGone = true
			case err != nil:
				return nil, fmt.Errorf("%s: %w", s.tag(tag), err)
			default:
				notices = append(notices, n)
			}
		}
		if !anyGone {
			return notices, nil
		}
		l, err := s.listing(ctx)
		if err != nil {
			return nil, err
		}
		tags = l.all
	}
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
		err = s.replace(ctx, n.tag, a)
	}
	if err != nil {
		return fmt.Errorf("announcing the prune in %s: %w", s.repo, err)
	}
	_, err = s.announce(ctx, n.tag)
	return err
}

// Reannounce reports whether syncs could have missed a posted notice, because another run's update of the
// recent tags had dropped it. It has then put that right, and the prune must read the mirror again.
func (s *Shelf) Reannounce(ctx context.Context, n Notice) (missed bool, err error) {
	return s.announce(ctx, n.tag)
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
	present, err := s.digestOf(ctx, n.tag)
	if err == nil && present != "" {
		err = s.delete(ctx, payload.Ref{Repo: s.repo, Digest: present})
	}
	if err != nil {
		return err
	}
	return s.removeRecent(ctx)
}
