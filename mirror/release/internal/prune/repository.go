package prune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// attachmentTag matches cosign's tags and the referrers fallback tag, which belong to the subject that they spell.
var attachmentTag = regexp.MustCompile(`^(sha256|sha512)-([0-9a-f]{64,128})(\.\w+)?$`)

// A survey compares one repository with the records, to find what only dropped releases hold.
type survey struct {
	store record.Store
	list  lister
	repo  payload.Repo
	owner string
	// dropped is what the dropped releases wrote, retained what the others need, and kept that and what is protected.
	dropped, retained, kept *holdings
	pins                    pins

	tags map[string]digest.Digest // as they are now
	// held is every manifest that something which stays reaches.
	held map[digest.Digest]bool
	// shared are the digests that a keep tag holds which is not ours to delete.
	shared map[digest.Digest]bool
}

// A sweep is what to delete in one repository, in order.
type sweep struct {
	repo payload.Repo
	// manifests go with all their tags.
	manifests []digest.Digest
	// tags are ours on manifests that stay.
	tags []string
	// tagged has the digest of each tag that the dropped releases wrote and no retained one names.
	tagged map[string]digest.Digest
	// unexplained adds those that must stay for now, and that no retained record gives their present digest.
	unexplained map[string]digest.Digest
	// unrecorded counts the owner's keep tags that no record explains.
	unrecorded int
}

func (s *survey) run(ctx context.Context) (*sweep, error) {
	if err := s.readTags(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", s.repo, err)
	}
	result := &sweep{repo: s.repo, tagged: map[string]digest.Digest{}, unexplained: map[string]digest.Digest{}}
	roots := slices.Collect(maps.Keys(s.kept.children))
	for d := range s.dropped.children {
		if s.pins.manifests[d] {
			roots = append(roots, d)
		}
	}
	s.held, s.shared = map[digest.Digest]bool{}, map[digest.Digest]bool{}
	for tag, d := range s.tags {
		keep, isKeep := payload.ParseKeepTag(tag)
		ours := slices.Contains(s.dropped.tags[tag], d)
		if ours && !slices.Contains(s.retained.tags[tag], d) {
			result.unexplained[tag] = d
		}
		switch {
		case record.IsPlaceholder(d):
			result.manifests = []digest.Digest{d}
		case attachmentTag.MatchString(tag), isKeep && keep.Owner == s.owner && s.dropped.attached[d]:
			// These live and die with their subjects.
		case ours && s.kept.tags[tag] == nil && !s.dropped.reaches(d, s.pins.images):
			result.tagged[tag] = d
		case ours, s.kept.tags[tag] != nil:
			roots = append(roots, d)
		default:
			roots = append(roots, d)
			s.shared[d] = s.shared[d] || isKeep
			if isKeep && keep.Owner == s.owner {
				result.unrecorded++
			}
		}
	}
	for _, d := range roots {
		if err := s.hold(ctx, d); err != nil {
			return nil, err
		}
	}
	lists, err := s.settleAttachmentTags(ctx)
	if err != nil {
		return nil, err
	}
	return result, s.choose(ctx, result, lists)
}

func (s *survey) readTags(ctx context.Context) error {
	names, err := s.list(ctx, s.repo)
	if err != nil {
		return err
	}
	// An old list may lack tags that are to go, and a notice that lacks them leaves them to the next prune.
	names = slices.AppendSeq(names, maps.Keys(s.dropped.tags))
	for subject := range s.dropped.attachments {
		names = append(names, fmt.Sprintf("%s-%.64s", subject.Algorithm(), subject.Encoded())) // Its list of referrers.
	}
	slices.Sort(names)
	names = slices.Compact(names)
	digests := make([]digest.Digest, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, name := range names {
		group.Go(func() error {
			d, err := s.store.Head(ctx, payload.Ref{Repo: s.repo, Tag: name})
			digests[i] = d.Digest
			return ignoreAbsent(err)
		})
	}
	err = group.Wait()
	s.tags = map[string]digest.Digest{}
	for i, name := range names {
		if digests[i] != "" {
			s.tags[name] = digests[i]
		}
	}
	return err
}

func ignoreAbsent(err error) error {
	if errors.Is(err, payload.ErrNotFound) {
		return nil
	}
	return err
}

// hold spares a manifest with its children and its attachments.
func (s *survey) hold(ctx context.Context, d digest.Digest) error {
	if s.held[d] {
		return nil
	}
	s.held[d] = true
	children, err := s.childrenOf(ctx, d)
	if err != nil {
		return err
	}
	for _, below := range slices.Concat(children, s.dropped.attachments[d]) {
		if err := s.hold(ctx, below); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) childrenOf(ctx context.Context, d digest.Digest) ([]digest.Digest, error) {
	for _, known := range []*holdings{s.kept, s.dropped} {
		if children, ok := known.children[d]; ok {
			return children, nil
		}
	}
	ref := payload.Ref{Repo: s.repo, Digest: d}
	_, body, err := s.store.Manifest(ctx, ref)
	var index ocispec.Index
	if err == nil {
		err = json.Unmarshal(body, &index)
	}
	if ignoreAbsent(err) != nil {
		return nil, fmt.Errorf("reading what %s holds: %w", ref, err)
	}
	var children []digest.Digest
	for _, child := range index.Manifests {
		if child.Digest.Validate() == nil {
			children = append(children, child.Digest)
		}
	}
	return children, nil
}

// settleAttachmentTags holds what attachment tags reach, unless we wrote all of it for a subject that goes.
// It returns the referrers lists that go with their subjects: we wrote those too, though no record has them.
func (s *survey) settleAttachmentTags(ctx context.Context) (lists []digest.Digest, err error) {
	// Holding one tag can hold the subject of another, so this goes on until nothing changes.
	for before := -1; before != len(s.held); {
		before, lists = len(s.held), nil
		for _, tag := range slices.Sorted(maps.Keys(s.tags)) {
			parts, d := attachmentTag.FindStringSubmatch(tag), s.tags[tag]
			if parts == nil || s.held[d] {
				continue
			}
			subject := digest.NewDigestFromEncoded(digest.Algorithm(parts[1]), parts[2])
			contents := []digest.Digest{d}
			if isList := !strings.Contains(tag, "."); isList {
				if contents, err = s.childrenOf(ctx, d); err != nil {
					return nil, err
				}
			}
			foreign := func(c digest.Digest) bool { return !slices.Contains(s.dropped.attachments[subject], c) }
			if s.held[subject] || len(contents) == 0 || slices.ContainsFunc(contents, foreign) {
				if err := s.hold(ctx, d); err != nil {
					return nil, err
				}
			} else if contents[0] != d {
				lists = append(lists, d)
			}
		}
	}
	return lists, nil
}

func (s *survey) choose(ctx context.Context, result *sweep, lists []digest.Digest) error {
	var unheld []digest.Digest
	for d := range s.dropped.children {
		if s.held[d] {
			continue
		}
		_, err := s.store.Head(ctx, payload.Ref{Repo: s.repo, Digest: d})
		if ignoreAbsent(err) != nil {
			return fmt.Errorf("%s@%s: %w", s.repo, d, err)
		}
		if err == nil {
			unheld = append(unheld, d)
		}
	}
	result.manifests = slices.Concat(result.manifests, lists, s.dropped.parentsFirst(unheld))
	result.tags = s.looseTags(result.tagged)
	return nil
}

// looseTags returns those of our tags that can be taken off manifests that stay.
func (s *survey) looseTags(ours map[string]digest.Digest) (loose []string) {
	named, vouched := map[digest.Digest]bool{}, map[payload.KeepTag]bool{}
	for tag, d := range s.tags {
		if _, goes := ours[tag]; goes || record.IsPlaceholder(d) {
			continue
		}
		if keep, isKeep := payload.ParseKeepTag(tag); isKeep {
			vouched[anyOwner(keep)] = true
		} else {
			named[d] = true
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(ours)) {
		keep, isKeep := payload.ParseKeepTag(tag)
		switch d := ours[tag]; {
		case !s.held[d]:
			// It goes with its manifest.
		case isKeep && named[d] && !vouched[anyOwner(keep)]:
			// A sync moves a tag only off an image that has a keep tag, so the last one stays while such a tag does.
		case !isKeep && s.shared[d]:
			// A readable tag on an image that another owner holds without a record may be what that owner pulls.
		default:
			loose = append(loose, tag)
		}
	}
	return loose
}

func anyOwner(keep payload.KeepTag) payload.KeepTag {
	keep.Owner = ""
	return keep
}
