package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/record"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/secrets"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

const codeSecret payload.Code = "secret"

// readReleases reads the name's releases, which the emitted configuration must go on covering.
func (s *syncRun) readReleases(ctx context.Context) (err error) {
	if s.Shard.Count > 0 {
		return nil
	}
	if s.Publish != "" && s.commits() {
		// Some registries deny reading a repository that does not exist, unless the client means to create it.
		s.client.Prepare(ctx, []payload.Repo{record.Repo(s.to)}, true)
	}
	s.releases, err = s.releasesIn(ctx, s.shelf, s.to.Owner)
	if err == nil {
		err = s.shelf.ReadLocks(ctx, s.releases)
	}
	switch {
	case err == nil && len(s.releases) > 0:
		s.lastRelease = s.releases[len(s.releases)-1].Lock.Content.Images
	case errors.Is(err, payload.ErrDenied) && (s.Publish == "" || s.DryRun):
		// That is how some registries say that there are none.
		s.Log.Debug("no release records can be read", "cause", err)
		s.shelf, s.releases = nil, nil
	case errors.Is(err, payload.ErrUnreachable):
		// The run has failed, and goes on to find its other problems.
		s.report(unreadable(err)...)
		s.releases = nil
	default:
		return err
	}
	return nil
}

// retainedLocks returns the locks of the releases that will stand beside this one, newest first.
func (s *syncRun) retainedLocks() (locks []*payload.Lock) {
	for _, r := range slices.Backward(s.releases) {
		if r.Version != s.Publish {
			locks = append(locks, r.Lock)
		}
	}
	return locks
}

// published returns the release of that version, if there is one.
func (s *syncRun) published(version string) *record.Record {
	if i := slices.IndexFunc(s.releases, func(r *record.Record) bool { return r.Version == version }); i >= 0 {
		return s.releases[i]
	}
	return nil
}

// checkPublication refuses, before anything is written, a release that cannot stand beside the earlier ones.
func (s *syncRun) checkPublication(ctx context.Context) error {
	placement, _ := payload.Place(s.inventory.Images, s.to) // mayWrite settles collisions.
	if earlier := s.retainedLocks(); len(earlier) > 0 {
		_, problems := rewrite.Config(append([]*payload.Lock{{Content: s.inventory, Placement: placement}}, earlier...), rewrite.ConfigOptions{})
		s.report(slices.DeleteFunc(problems, func(p payload.Problem) bool { return p.Severity != payload.BadInput })...)
	}
	if s.Publish == "" || s.Shard.Count > 0 {
		return nil
	}
	existing := s.published(s.Publish)
	if existing != nil && s.Force {
		// A floating tag follows its version, or it would be left on a release that is no longer listed.
		s.Float = union(s.Float, existing.Floats)
	}
	if err := s.checkSecrets(ctx); err != nil {
		return err
	}
	for _, err := range record.In(s.client, s.to).CheckLabels(ctx, s.publication(s.inventory.Images)) {
		s.report(unreadable(err)...)
	}
	if existing == nil || s.Force || s.has(payload.Failure) {
		return nil
	}
	if err := s.resolve(ctx, s.transfer); err != nil || s.has(payload.Failure) {
		s.incomplete = true
		return err
	}
	_, _, err := s.draft(&payload.Lock{Content: s.inventory, Placement: placement}, existing)
	return err
}

// checkSecrets refuses a record that would hold secrets. Nothing tells which of a chart's values are one, so all count.
func (s *syncRun) checkSecrets(ctx context.Context) error {
	if s.IncludeSecrets {
		return nil
	}
	found, err := secrets.Find(ctx, s.sources, s.Limits.Effective())
	if err != nil {
		return badInput(err)
	}
	for _, chart := range s.sources.Charts {
		if len(chart.Values)+len(chart.Set) > 0 {
			found = append(found, payload.Origin{File: "charts/" + chart.Name, Why: "the chart's values"})
		}
	}
	for _, where := range found {
		s.report(payload.Problem{
			Severity: payload.BadInput, Code: codeSecret, Origins: []payload.Origin{where},
			Message: where.Why + " would go into the release record, which every node can read",
			Hint:    "keep secrets out of the sources, or accept that with --include-secrets",
		})
	}
	return nil
}

// draft describes this run's release. same is existing, the one published under its version, if that has its content.
func (s *syncRun) draft(lock *payload.Lock, existing *record.Record) (d record.Draft, same *record.Record, err error) {
	d = record.Draft{Version: s.Publish, Published: time.Now(), Lock: lock}
	// The order of releases must not depend on the clocks of the machines that publish them.
	if n := len(s.releases); n > 0 && !d.Published.After(s.releases[n-1].Published) {
		d.Published = s.releases[n-1].Published.Add(time.Millisecond)
	}
	if d.Sources, err = s.sources.Encode(); err != nil {
		return d, nil, err
	}
	content, err := d.Content()
	switch {
	case err != nil || existing == nil:
		return d, nil, err
	case existing.Content == content:
		return d, existing, nil
	case s.Force:
		return d, nil, nil
	default:
		return d, nil, record.AlreadyPublished(existing, payload.BadInput)
	}
}

// stageRecord returns the record to publish, stored but not listed, or nil if none was asked for.
func (s *syncRun) stageRecord(ctx context.Context, lock *payload.Lock) (*record.Record, error) {
	if s.Publish == "" {
		return nil, nil
	}
	// Another run may have published while this one copied.
	existing, err := s.shelf.Release(ctx, s.to.Owner, s.Publish)
	if err != nil {
		return nil, err
	}
	draft, same, err := s.draft(lock, existing)
	if err != nil || same != nil {
		return same, err
	}
	return s.shelf.Stage(ctx, draft)
}

// recordAttempt stores an unlisted record of what a failed run copied. Without one, no prune could tell
// those images from an unpublished sync's, and so none would free them.
func (s *syncRun) recordAttempt(ctx context.Context, copied *mirror.Result) {
	if s.Publish == "" || !s.commits() || s.result.Committed || copied.Stats.ImagesCopied == 0 {
		return
	}
	var images []payload.Image
	resolved := bySource(copied.Images)
	for _, o := range copied.Stats.Outcomes {
		if o.Outcome == mirror.OutcomeCopied {
			images = append(images, resolved[o.Source])
		}
	}
	placement, _ := payload.Place(images, s.to) // Images that collide are not copied.
	lock := &payload.Lock{Content: payload.Inventory{Images: images}, Placement: placement}
	sources, err := (&payload.Sources{}).Encode()
	if err == nil {
		_, err = s.shelf.Stage(ctx, record.Draft{Version: s.Publish, Published: time.Now(), Lock: lock, Sources: sources})
	}
	if err != nil {
		s.Log.Debug("what this run copied has no record", "cause", err)
	}
}

func (s *syncRun) checkUnpruned(ctx context.Context, lock *payload.Lock) error {
	if s.shelf == nil {
		return nil
	}
	problems, err := s.shelf.CheckUnpruned(ctx, lock, s.Publish != "", s.releases)
	if err == nil && len(problems) > 0 {
		return problems
	}
	return err
}

func (s *syncRun) publication(images []payload.Image) record.Publication {
	return record.Publication{Version: s.Publish, Floats: s.Float, Images: images, Force: s.Force, OverwriteTags: s.OverwriteTags}
}

// publish calls commit, and publishes the staged record around it if there is one.
func (s *syncRun) publish(ctx context.Context, staged *record.Record, lock *payload.Lock, commit func() error) error {
	if staged == nil {
		return commit()
	}
	published, err := s.shelf.Publish(ctx, staged, s.publication(lock.Content.Images), commit)
	s.result.Record, s.result.MovedTags = published.Record, published.Moves
	return err
}
