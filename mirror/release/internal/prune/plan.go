package prune

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

const concurrency = 8

// A Plan is what a prune would delete. release.PruneResult describes the exported fields.
type Plan struct {
	Dropped, Retained []*record.Record
	Deletions         []Deletion
	Bytes             int64
	Unrecorded        int
	Warnings          payload.Problems
	// UsedBy has the records that stay only because of the policy's clusters, with the names of those.
	UsedBy map[*record.Record][]string
	// OpenShift and Catalogs are the OpenShift versions and the operator catalogs that go.
	OpenShift []string
	Catalogs  []payload.Ref

	// records are all that are deleted, published or not.
	records []*record.Record
	repos   []*repoPlan
	// unfinished are the intents of the name's other prunes.
	unfinished []record.PruneIntent
}

// Deletes reports whether the plan deletes a record of that version, and leaves none listed.
func (plan *Plan) Deletes(version string) bool {
	hasVersion := func(r *record.Record) bool { return r.Version == version }
	return slices.ContainsFunc(plan.records, hasVersion) && !slices.ContainsFunc(plan.Retained, hasVersion)
}

// A Deletion has the fields of release.Deletion.
type Deletion struct {
	Ref  payload.Ref
	Tags []string
}

// A Pruner applies a policy to a mirror. Call [Pruner.Plan], then [Pruner.Apply].
type Pruner struct {
	registry record.Registry
	mirror   payload.Mirror
	records  *record.Store
	policy   Policy
	waiting  func()
}

// New returns a pruner for one mirror. It calls waiting, at most once, if it has to wait for the registry's cache
// of tag lists to expire.
func New(registry record.Registry, m payload.Mirror, policy Policy, waiting func()) *Pruner {
	return &Pruner{registry: registry, mirror: m, records: record.NewStore(registry, m), policy: policy, waiting: sync.OnceFunc(waiting)}
}

// Plan reads the records and the repositories that they name. It writes nothing, so its tag lists may be old.
func (p *Pruner) Plan(ctx context.Context) (*Plan, error) {
	contents, err := p.records.All(ctx)
	if err != nil {
		return nil, unreadRecord(err)
	}
	unfinished := slices.DeleteFunc(contents.Intents, func(i record.PruneIntent) bool { return i.Name != p.policy.Name })
	plan, err := p.plan(ctx, contents.Records, p.policy.expired(contents.Records, recordsOf(unfinished)), recordsOf(unfinished), nil)
	if err == nil {
		plan.unfinished, plan.Warnings = unfinished, contents.Warnings
	}
	return plan, err
}

// replan plans again once the prune's intent is stored, from lists that are proved to be newer than that.
// It drops no record that the intent lacks. inherited are the damaged records of the prunes that it took over.
func (p *Pruner) replan(ctx context.Context, intent record.PruneIntent, inherited []digest.Digest) (*Plan, error) {
	contents, err := p.records.AllCurrent(ctx, p.waiting)
	if err != nil {
		return nil, unreadRecord(err)
	}
	others := slices.DeleteFunc(contents.Intents, func(i record.PruneIntent) bool { return i.Name != intent.Name || i.Tag == intent.Tag })
	damaged := slices.Concat(inherited, recordsOf(others))
	expired := p.policy.expired(contents.Records, damaged)
	maps.DeleteFunc(expired, func(r *record.Record, _ bool) bool { return !slices.Contains(intent.Records, r.Digest()) })
	return p.plan(ctx, contents.Records, expired, damaged, intent.Deleting)
}

func unreadRecord(err error) error {
	return fmt.Errorf("nothing is deleted while a record cannot be read: %w", err)
}

func recordsOf(intents []record.PruneIntent) (records []digest.Digest) {
	for _, intent := range intents {
		records = lists.AppendNew(records, intent.Records...)
	}
	return records
}

// plan finds what only the expired records hold. It proves the tag list current for each repository in deleting.
func (p *Pruner) plan(ctx context.Context, records []*record.Record, expired map[*record.Record]bool, damaged []digest.Digest, deleting []payload.Ref) (*Plan, error) {
	if err := p.records.ReadLocks(ctx, records); err != nil {
		return nil, unreadRecord(err)
	}
	plan := &Plan{UsedBy: p.policy.usedRecords(records, expired)}
	protected := slices.Clone(p.policy.Protect)
	for r := range plan.UsedBy {
		// A release that another prune has begun to delete cannot be listed again, but what is left of it can stay.
		if expired[r] = slices.Contains(damaged, r.Digest()); expired[r] {
			protected = append(protected, r.Lock)
		}
	}
	var retained []*payload.Lock
	var retired []*record.Record
	for _, r := range records {
		switch {
		case expired[r]:
			plan.records = append(plan.records, r)
		case r.Retired && !r.Published && len(r.Floats) == 0:
			// Only its keep tags protect its images. Otherwise the retired records of two names could block each other.
			retired = append(retired, r)
		default:
			retained = append(retained, r.Lock)
		}
		switch {
		case !r.Published || r.Name != p.policy.Name:
		case expired[r]:
			plan.Dropped = append(plan.Dropped, r)
		default:
			plan.Retained = append(plan.Retained, r)
		}
	}
	if len(plan.records) == 0 {
		return plan, nil
	}
	kept := slices.Concat(retained, protected)
	droppedIn, retiredIn, retainedIn, keptIn := copiedBy(plan.records), copiedBy(retired), neededBy(retained), neededBy(kept)
	pinned := pinnedBy(retained, protected)
	repos := slices.SortedFunc(maps.Keys(droppedIn), func(a, b payload.Repo) int { return cmp.Compare(a.String(), b.String()) })
	// All lists are asked for at once, so that the waits for a cache do not add up.
	planning := make(chan struct{}, concurrency)
	var err error
	plan.repos, err = work.MapUntilError(ctx, repos, len(repos), func(ctx context.Context, repo payload.Repo) (*repoPlan, error) {
		tags, err := p.listTags(ctx, repo, deleting)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", repo, err)
		}
		planning <- struct{}{}
		defer func() { <-planning }()
		planner := &repoPlanner{
			registry: p.registry, repo: repo, owner: p.policy.Name,
			dropped: droppedIn[repo], retired: retiredIn[repo], retained: retainedIn[repo], kept: keptIn[repo], pinned: pinned,
		}
		return planner.plan(ctx, tags)
	})
	if err != nil {
		return nil, err
	}
	plan.summarise(kept)
	return plan, nil
}

func (p *Pruner) listTags(ctx context.Context, repo payload.Repo, deleting []payload.Ref) ([]string, error) {
	if slices.ContainsFunc(deleting, func(ref payload.Ref) bool { return ref.Repo == repo }) {
		return record.CurrentTags(ctx, p.registry, repo, p.waiting)
	}
	tags, err := p.registry.UncachedTags(ctx, repo, "")
	return tags, record.IgnoreNotFound(err)
}

// summarise sets Deletions, Unrecorded, Bytes, OpenShift and Catalogs.
func (plan *Plan) summarise(kept []*payload.Lock) {
	deleted := map[digest.Digest]bool{}
	for _, repo := range plan.repos {
		for _, deletion := range repo.deletions() {
			deleted[deletion.Ref.Digest] = true
			plan.Deletions = append(plan.Deletions, deletion)
		}
		plan.Unrecorded += repo.unrecorded
	}
	plan.nameLosses(kept, deleted)
	freed, stays := map[digest.Digest]int64{}, map[digest.Digest]int64{}
	for _, r := range plan.records {
		addSizes(freed, slices.DeleteFunc(slices.Clone(r.Lock.Content.Images), func(img payload.Image) bool { return !deleted[img.Digest] }))
	}
	for _, lock := range kept {
		addSizes(stays, lock.Content.Images)
	}
	for d, size := range freed {
		plan.Bytes += size - stays[d]
	}
}

// nameLosses sets OpenShift and Catalogs. A version goes with its release image, or with any of its components.
func (plan *Plan) nameLosses(kept []*payload.Lock, deleted map[digest.Digest]bool) {
	stays := map[digest.Digest]bool{}
	for _, lock := range kept {
		for _, release := range lock.Content.Releases {
			stays[release.Digest] = true
		}
	}
	for _, r := range plan.records {
		for _, release := range r.Lock.Content.Releases {
			broken := slices.ContainsFunc(release.Components, func(c payload.Component) bool { return deleted[c.Image.Digest] })
			if !stays[release.Digest] && (deleted[release.Digest] || broken) {
				plan.OpenShift = lists.AppendNew(plan.OpenShift, release.Version)
			}
		}
		for _, img := range record.Placed(r.Lock) {
			if img.Kind == payload.KindCatalog && deleted[img.Digest] {
				plan.Catalogs = lists.AppendNew(plan.Catalogs, payload.Ref{Repo: img.Target.Repo, Tag: img.Source.Tag, Digest: img.Digest})
			}
		}
	}
}

// addSizes enters the size of each manifest and blob of images.
func addSizes(sizes map[digest.Digest]int64, images []payload.Image) {
	for _, img := range images {
		for m := range img.AllManifests() {
			sizes[m.Digest] = m.Size
			for _, b := range m.Blobs {
				sizes[b.Digest] = b.Size
			}
		}
	}
}
