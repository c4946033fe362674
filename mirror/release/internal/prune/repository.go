package prune

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// attachmentTag matches cosign's tags and the referrers fallback tag, which contain the digest of their subject.
var attachmentTag = regexp.MustCompile(`^(sha256|sha512)-([0-9a-f]{64,128})(\.\w+)?$`)

// attachmentParts returns the groups of attachmentTag in a tag that names d, or nil if it is no attachment's. The
// oc-mirror layout tags an image with its own digest in the same form.
func attachmentParts(tag string, d digest.Digest) []string {
	if tag == strings.Replace(d.String(), ":", "-", 1) {
		return nil
	}
	return attachmentTag.FindStringSubmatch(tag)
}

// A repoPlan is what to delete in one repository, in order.
type repoPlan struct {
	repo payload.Repo
	// manifests are deleted with all their tags.
	manifests []digest.Digest
	// tagsOf has the tags of each manifest in the repository.
	tagsOf map[digest.Digest][]string
	// tags are removed from manifests that stay.
	tags []string
	// droppedTags are as a dropped release wrote them, and as no retained one did. unneededTags are those among
	// them that nothing which stays relies on.
	droppedTags, unneededTags map[string]digest.Digest
	// unrecorded counts the owner's keep tags that are in no record.
	unrecorded int
}

func (p *repoPlan) deletions() (all []Deletion) {
	readable := map[digest.Digest][]string{}
	for _, tag := range slices.Sorted(maps.Keys(p.unneededTags)) {
		if _, isKeep := payload.ParseKeepTag(tag); !isKeep {
			readable[p.unneededTags[tag]] = append(readable[p.unneededTags[tag]], tag)
		}
	}
	for _, d := range p.manifests {
		all = append(all, Deletion{Ref: payload.Ref{Repo: p.repo, Digest: d}, Tags: readable[d]})
	}
	for _, tag := range p.tags {
		all = append(all, Deletion{Ref: payload.Ref{Repo: p.repo, Tag: tag}})
	}
	return all
}

// A repoPlanner works like a garbage collector: it marks each manifest that something which stays can reach, and
// plans to delete those of the dropped releases that are not marked.
type repoPlanner struct {
	registry record.Registry
	repo     payload.Repo
	owner    string
	// dropped is what the dropped releases copied, and retired what the retired records of other names did.
	dropped, retired graph
	// retained is what the other releases need. kept adds what is protected.
	retained, kept graph
	pinned         pinnedImages

	tags   map[string]digest.Digest // as they are now
	marked map[digest.Digest]bool
}

func (r *repoPlanner) plan(ctx context.Context, listed []string) (*repoPlan, error) {
	if err := r.resolveTags(ctx, listed); err != nil {
		return nil, err
	}
	plan, roots, shared := r.classifyTags()
	roots = slices.AppendSeq(roots, maps.Keys(r.kept.children))
	for d := range r.dropped.children {
		if r.pinned.manifests[d] {
			roots = append(roots, d)
		}
	}
	r.marked = map[digest.Digest]bool{}
	if err := r.mark(ctx, roots...); err != nil {
		return nil, err
	}
	referrerLists, err := r.markAttachmentTags(ctx)
	if err != nil {
		return nil, err
	}
	plan.manifests = append(plan.manifests, referrerLists...)
	// In this order, no index outlives the manifests that it lists, and no image its signatures.
	for _, d := range r.dropped.reachable(slices.Sorted(maps.Keys(r.dropped.children))...) {
		if r.marked[d] {
			continue
		}
		// Where a deleted manifest keeps its tags, a prune that was stopped may have left only those.
		if present, err := r.head(ctx, payload.Ref{Repo: r.repo, Digest: d}); err != nil {
			return nil, err
		} else if present != "" || plan.tagsOf[d] != nil {
			plan.manifests = append(plan.manifests, d)
		}
	}
	plan.tags = r.removableTags(plan.unneededTags, shared)
	return plan, nil
}

// head returns no digest for what is absent.
func (r *repoPlanner) head(ctx context.Context, ref payload.Ref) (digest.Digest, error) {
	d, err := r.registry.Head(ctx, ref)
	if record.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("%s: %w", ref, err)
	}
	return d.Digest, nil
}

func (r *repoPlanner) resolveTags(ctx context.Context, listed []string) error {
	// A cached list may lack the dropped releases' own tags, and then the intent would too.
	names := slices.AppendSeq(slices.Clone(listed), maps.Keys(r.dropped.tags))
	known := slices.Sorted(slices.Values(names))
	for subject := range r.dropped.attachments {
		names = append(names, fmt.Sprintf("%s-%.64s", subject.Algorithm(), subject.Encoded())) // Its list of referrers.
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	digests, err := work.MapUntilError(ctx, names, concurrency, func(ctx context.Context, tag string) (digest.Digest, error) {
		return r.head(ctx, payload.Ref{Repo: r.repo, Tag: tag})
	})
	r.tags = map[string]digest.Digest{}
	for i, name := range names {
		// GitLab reads the tag of a list of referrers as its subject's digest, although it has no such tag.
		_, isKnown := slices.BinarySearch(known, name)
		if digests[i] != "" && (isKnown || attachmentParts(name, digests[i]) != nil) {
			r.tags[name] = digests[i]
		}
	}
	// Gitea lists tags in lower case. That spelling of a release's tag is no second tag that another tool wrote.
	for tag := range r.dropped.tags {
		if lower := strings.ToLower(tag); r.tags[lower] == r.tags[tag] && !slices.Contains(listed, tag) && r.dropped.tags[lower] == nil && r.kept.tags[lower] == nil {
			delete(r.tags, lower)
		}
	}
	return err
}

// classifyTags starts the plan, and returns the digests of the tags that must stay. shared are those among them
// that have a keep tag which is in no record.
func (r *repoPlanner) classifyTags() (plan *repoPlan, roots []digest.Digest, shared map[digest.Digest]bool) {
	plan = &repoPlan{repo: r.repo, droppedTags: map[string]digest.Digest{}, unneededTags: map[string]digest.Digest{}}
	plan.tagsOf, shared = map[digest.Digest][]string{}, map[digest.Digest]bool{}
	isPinned := func(d digest.Digest) bool { return r.pinned.roots[d] }
	for tag, d := range r.tags {
		plan.tagsOf[d] = append(plan.tagsOf[d], tag)
		keep, isKeep := payload.ParseKeepTag(tag)
		dropped, kept := slices.Contains(r.dropped.tags[tag], d), r.kept.tags[tag] != nil
		if dropped && !slices.Contains(r.retained.tags[tag], d) {
			plan.droppedTags[tag] = d
		}
		switch {
		case record.IsPlaceholder(d):
			plan.manifests = []digest.Digest{d}
		case attachmentParts(tag, d) != nil, keep.Owner == r.owner && r.dropped.isAttachment[d]:
			// These stay if their subjects do.
		case dropped && !kept && !slices.ContainsFunc(r.dropped.reachable(d), isPinned):
			plan.unneededTags[tag] = d
		case dropped, kept:
			roots = append(roots, d)
		default: // Another tool wrote it, or a sync whose record is retired, or that has none.
			roots, shared[d] = append(roots, d), shared[d] || (isKeep && r.retired.tags[tag] == nil)
			if keep.Owner == r.owner {
				plan.unrecorded++
			}
		}
	}
	return plan, roots, shared
}

// mark spares manifests with their children and their attachments.
func (r *repoPlanner) mark(ctx context.Context, manifests ...digest.Digest) error {
	for _, d := range manifests {
		if r.marked[d] {
			continue
		}
		r.marked[d] = true
		children, err := r.childrenOf(ctx, d)
		if err == nil {
			err = r.mark(ctx, slices.Concat(children, r.dropped.attachments[d])...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *repoPlanner) childrenOf(ctx context.Context, d digest.Digest) (children []digest.Digest, err error) {
	for _, known := range []graph{r.kept, r.dropped} {
		if children, ok := known.children[d]; ok {
			return children, nil
		}
	}
	ref := payload.Ref{Repo: r.repo, Digest: d}
	_, body, err := r.registry.Manifest(ctx, ref)
	var index ocispec.Index
	if err == nil {
		err = json.Unmarshal(body, &index)
	}
	if record.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading what %s holds: %w", ref, err)
	}
	for _, child := range index.Manifests {
		if child.Digest.Validate() == nil {
			children = append(children, child.Digest)
		}
	}
	return children, nil
}

// markAttachmentTags marks what an attachment tag names, unless its subject is deleted and a dropped release copied
// all of it. It returns the referrers lists that are deleted with their subjects, which no record names.
func (r *repoPlanner) markAttachmentTags(ctx context.Context) (referrerLists []digest.Digest, err error) {
	// Marking one attachment can mark the subject of another, so this repeats until nothing changes.
	for before := -1; before != len(r.marked); {
		before, referrerLists = len(r.marked), nil
		for _, tag := range slices.Sorted(maps.Keys(r.tags)) {
			d := r.tags[tag]
			parts := attachmentParts(tag, d)
			if parts == nil || r.marked[d] {
				continue
			}
			subject := digest.NewDigestFromEncoded(digest.Algorithm(parts[1]), parts[2])
			attachments, isList := []digest.Digest{d}, !strings.Contains(tag, ".")
			if isList {
				if attachments, err = r.childrenOf(ctx, d); err != nil {
					return nil, err
				}
			}
			foreign := func(a digest.Digest) bool { return !slices.Contains(r.dropped.attachments[subject], a) }
			if r.marked[subject] || len(attachments) == 0 || slices.ContainsFunc(attachments, foreign) {
				if err := r.mark(ctx, d); err != nil {
					return nil, err
				}
			} else if isList {
				referrerLists = append(referrerLists, d)
			}
		}
	}
	return referrerLists, nil
}

// removableTags returns those of the unneeded tags that can be taken off manifests which stay.
func (r *repoPlanner) removableTags(unneeded map[string]digest.Digest, shared map[digest.Digest]bool) (removable []string) {
	hasReadableTag, hasKeepTag := map[digest.Digest]bool{}, map[payload.KeepTag]bool{}
	for tag, d := range r.tags {
		if unneeded[tag] != "" || record.IsPlaceholder(d) {
			continue
		}
		if keep, isKeep := payload.ParseKeepTag(tag); isKeep {
			hasKeepTag[withoutOwner(keep)] = true
		} else {
			hasReadableTag[d] = true
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(unneeded)) {
		keep, isKeep := payload.ParseKeepTag(tag)
		switch d := unneeded[tag]; {
		case !r.marked[d]:
			// It is deleted with its manifest.
		case isKeep && hasReadableTag[d] && !hasKeepTag[withoutOwner(keep)]:
			// A sync moves a readable tag only off an image that has a keep tag, so the last keep tag must stay.
		case !isKeep && shared[d]:
			// Another owner has this image without a record, and may pull it by this tag.
		default:
			removable = append(removable, tag)
		}
	}
	return removable
}

func withoutOwner(keep payload.KeepTag) payload.KeepTag {
	keep.Owner = ""
	return keep
}
