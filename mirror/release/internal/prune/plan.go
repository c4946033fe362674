package prune

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

const concurrency = 8

// A Plan is what a prune would delete.
type Plan struct {
	// Dropped and Retained are the listed releases of the name, oldest first.
	Dropped  []*record.Record `json:"dropped"`
	Retained []*record.Record `json:"retained"`
	// Deletions are manifests, which go with their tags, and tags of manifests that stay.
	Deletions []Deletion `json:"deletions"`
	// Bytes is the most that garbage collection can then free: images of no record may share layers too.
	Bytes int64 `json:"bytes"`
	// Unrecorded counts the name's keep tags, in the repositories concerned, that no record explains.
	Unrecorded int `json:"unrecorded"`

	// Warnings are about the records that were read.
	Warnings payload.Problems `json:"-"`

	// records are all that go, listed or not.
	records []*record.Record
	sweeps  []*sweep
	// unfinished are the notices of the name's other prunes.
	unfinished record.Notices
}

// A Deletion is a manifest by digest, or a tag.
type Deletion struct {
	Ref payload.Ref `json:"ref"`
	// Tags are the readable tags that go with a manifest.
	Tags []string `json:"tags,omitempty"`
}

// A Pruner applies a policy to a mirror.
type Pruner struct {
	store   record.Store
	mirror  payload.Mirror
	shelf   *record.Shelf
	policy  Policy
	waiting func()
}

// New returns a pruner for one mirror in store. It calls waiting, at most once, if it has to wait for the
// registry's cache of tag lists to expire.
func New(store record.Store, m payload.Mirror, policy Policy, waiting func()) *Pruner {
	return &Pruner{store: store, mirror: m, shelf: record.In(store, m), policy: policy, waiting: sync.OnceFunc(waiting)}
}

// Plan reads the records and the repositories that they name. It writes nothing, so its tag lists may be old.
func (p *Pruner) Plan(ctx context.Context) (*Plan, error) {
	contents, err := p.shelf.All(ctx)
	if err != nil {
		return nil, unreadRecord(err)
	}
	return p.plan(ctx, contents, func(*record.Record) bool { return true }, p.recentTags)
}

// planAgain plans under a posted notice, from lists that are proved to be newer than it. Of the records that
// the notice names, only those of begun go whatever has happened since the first plan.
func (p *Pruner) planAgain(ctx context.Context, posted record.Notice, begun []digest.Digest) (*Plan, error) {
	contents, err := p.shelf.Current(ctx, p.waiting)
	if err != nil {
		return nil, unreadRecord(err)
	}
	inherited := posted
	inherited.Records = begun
	contents.Notices = contents.Notices.With(inherited)
	announced := map[payload.Repo]bool{}
	for _, ref := range posted.Deleting {
		announced[ref.Repo] = true
	}
	return p.plan(ctx, contents, posted.Covers, func(ctx context.Context, repo payload.Repo) ([]string, error) {
		if !announced[repo] {
			return p.recentTags(ctx, repo) // Nothing is deleted there.
		}
		return p.shelf.CurrentTags(ctx, repo, p.waiting)
	})
}

func unreadRecord(err error) error {
	return fmt.Errorf("nothing is deleted while a record cannot be read: %w", err)
}

// A lister returns a repository's tags.
type lister func(context.Context, payload.Repo) ([]string, error)

func (p *Pruner) recentTags(ctx context.Context, repo payload.Repo) ([]string, error) {
	tags, err := p.store.UncachedTags(ctx, repo, "")
	return tags, ignoreAbsent(err)
}

// plan applies the policy to the records that mayDrop allows.
func (p *Pruner) plan(ctx context.Context, contents record.Contents, mayDrop func(*record.Record) bool, list lister) (_ *Plan, err error) {
	records := contents.Records
	plan := &Plan{Dropped: []*record.Record{}, Retained: []*record.Record{}, Deletions: []Deletion{}, Warnings: contents.Warnings}
	plan.unfinished = contents.Notices.Of(p.policy.Name)
	dropped := p.policy.dropped(records, plan.unfinished)
	var locks []*payload.Lock
	for _, r := range records {
		listed := r.Listed && r.Name == p.policy.Name
		if dropped[r] && mayDrop(r) {
			plan.records = append(plan.records, r)
			if listed {
				plan.Dropped = append(plan.Dropped, r)
			}
			continue
		}
		// Another name's retired record holds its images by its keep tags alone, or two would hold each other's for ever.
		if r.Listed || !r.Retired || len(r.Floats) > 0 {
			locks = append(locks, r.Lock)
		}
		if listed {
			plan.Retained = append(plan.Retained, r)
		}
	}
	if len(plan.records) == 0 {
		return plan, nil
	}
	if plan.sweeps, err = p.survey(ctx, written(plan.records), locks, list); err != nil {
		return nil, err
	}
	plan.summarise(slices.Concat(locks, p.policy.Protect))
	return plan, nil
}

func (p *Pruner) survey(ctx context.Context, dropped catalogue, locks []*payload.Lock, list lister) ([]*sweep, error) {
	retained, kept, pins := needed(locks), needed(slices.Concat(locks, p.policy.Protect)), pinned(locks, p.policy.Protect)
	repos := slices.SortedFunc(maps.Keys(dropped), func(a, b payload.Repo) int { return cmp.Compare(a.String(), b.String()) })
	sweeps := make([]*sweep, len(repos))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, repo := range repos {
		s := &survey{
			store: p.store, list: list, repo: repo, owner: p.policy.Name,
			dropped: dropped.in(repo), retained: retained.in(repo), kept: kept.in(repo), pins: pins,
		}
		group.Go(func() (err error) {
			sweeps[i], err = s.run(ctx)
			return err
		})
	}
	return sweeps, group.Wait()
}

func (plan *Plan) summarise(kept []*payload.Lock) {
	gone := map[digest.Digest]bool{}
	for _, s := range plan.sweeps {
		readable := map[digest.Digest][]string{}
		for _, tag := range slices.Sorted(maps.Keys(s.tagged)) {
			if _, isKeep := payload.ParseKeepTag(tag); !isKeep {
				readable[s.tagged[tag]] = append(readable[s.tagged[tag]], tag)
			}
		}
		for _, d := range s.manifests {
			gone[d] = true
			plan.Deletions = append(plan.Deletions, Deletion{Ref: payload.Ref{Repo: s.repo, Digest: d}, Tags: readable[d]})
		}
		for _, tag := range s.tags {
			plan.Deletions = append(plan.Deletions, Deletion{Ref: payload.Ref{Repo: s.repo, Tag: tag}})
		}
		plan.Unrecorded += s.unrecorded
	}
	freed := map[digest.Digest]int64{}
	for _, r := range plan.records {
		for _, img := range r.Lock.Content.Images {
			if gone[img.Digest] {
				maps.Insert(freed, content(img))
			}
		}
	}
	for _, lock := range kept {
		for _, img := range lock.Content.Images {
			for d := range content(img) {
				delete(freed, d)
			}
		}
	}
	for _, size := range freed {
		plan.Bytes += size
	}
}

// content yields an image's manifests and blobs with their sizes.
func content(img payload.Image) iter.Seq2[digest.Digest, int64] {
	return func(yield func(digest.Digest, int64) bool) {
		for m := range img.AllManifests() {
			if !yield(m.Digest, m.Size) || slices.ContainsFunc(m.Blobs, func(b ocispec.Descriptor) bool { return !yield(b.Digest, b.Size) }) {
				return
			}
		}
	}
}
