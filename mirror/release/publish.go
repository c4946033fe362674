package release

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// A Publication says how a release record is published, under the name of the [Target].
type Publication struct {
	Version string
	// Floats are tags, such as latest, that then move to the record and to each OpenShift release image.
	Floats []string
	// Force replaces a version that has other content.
	Force bool
	// IncludeSecrets lets the record, which every node can read, hold secrets and Helm values.
	IncludeSecrets bool
}

func (p Publication) validate(commits bool, rep *report.Report) error {
	if p.Version == "" {
		if p.Force {
			return report.Usagef("--force replaces a published version, and so needs --publish")
		}
		if len(p.Floats) > 0 && commits {
			rep.Add(report.Unused("no floating tag moves without --publish", ""))
		}
		return nil
	}
	for _, label := range append([]string{p.Version}, p.Floats...) {
		if err := record.ValidateLabel(label); err != nil {
			return report.Usagef("a version or floating tag: %w", err)
		}
	}
	return nil
}

// history is what a mirror's records say of one name.
type history struct {
	records *record.Shelf
	// releases are the retained ones, oldest first, with their locks.
	releases []*record.Record
	// denied is set if the run may not read records, which is how some registries say that there are none.
	denied   bool
	problems payload.Problems
}

func readHistory(ctx context.Context, client *registry.Client, to payload.Mirror, opts SyncOptions) (history, error) {
	h := history{records: record.In(client, to)}
	if opts.Shard.Count > 0 {
		return h, nil
	}
	publishes := opts.Publish.Version != "" && opts.commits()
	if publishes {
		// Some registries deny reading a repository that does not exist, unless the client means to create it.
		client.Prepare(ctx, []payload.Repo{record.Repo(to)}, true)
	}
	contents, err := h.records.Releases(ctx, to.Owner)
	if err == nil {
		err = h.records.ReadLocks(ctx, contents.Records)
	}
	switch {
	case err == nil:
		h.releases, h.problems = contents.Records, contents.Warnings
	case errors.Is(err, payload.ErrDenied) && !publishes:
		h.denied = true
	case errors.Is(err, payload.ErrUnreachable):
		h.problems = report.Unreadable(err) // The run has failed, and goes on to find its other problems.
	default:
		return h, err
	}
	return h, nil
}

func (h history) newestImages() []payload.Image {
	if len(h.releases) == 0 {
		return nil
	}
	return h.releases[len(h.releases)-1].Lock.Content.Images
}

// A publisher puts a release beside the earlier ones of its name. Without a version it only checks that it can be.
type publisher struct {
	history
	Publication
	to            payload.Mirror
	overwriteTags bool
	// existing is the release that has the version already, if any.
	existing *record.Record
}

func newPublisher(h history, to payload.Mirror, opts SyncOptions) *publisher {
	p := &publisher{history: h, to: to, overwriteTags: opts.OverwriteTags}
	if opts.Shard.Count == 0 {
		p.Publication = opts.Publish
	}
	if i := slices.IndexFunc(h.releases, func(r *record.Record) bool { return r.Version == p.Version }); i >= 0 {
		p.existing = h.releases[i]
	}
	if p.existing != nil && p.Force {
		// A floating tag follows its version, or it would be left on a release that is no longer listed.
		p.Floats = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Floats, p.existing.Floats))))
	}
	return p
}

// republishes reports whether the version exists, and so must have this run's content.
func (p *publisher) republishes() bool { return p.existing != nil && !p.Force }

// otherLocks returns the locks of the releases that will stand beside this one, newest first.
func (p *publisher) otherLocks() (locks []*payload.Lock) {
	for _, r := range slices.Backward(p.releases) {
		if r != p.existing {
			locks = append(locks, r.Lock)
		}
	}
	return locks
}

func (p *publisher) labels(images []payload.Image) record.Publication {
	return record.Publication{Version: p.Version, Floats: p.Floats, Images: images, Force: p.Force, OverwriteTags: p.overwriteTags}
}

// lockOf places a release. Names that collide are reported when the transfer is admitted.
func (p *publisher) lockOf(content payload.Inventory) *payload.Lock {
	placement, _ := payload.Place(content.Images, p.to)
	return &payload.Lock{Content: content, Placement: placement}
}

// check reports, before anything is written, why the release cannot stand beside the earlier ones or be published.
func (p *publisher) check(ctx context.Context, rel inventory.Release, rep *report.Report) error {
	if others := p.otherLocks(); len(others) > 0 {
		_, problems := rewrite.Config(append([]*payload.Lock{p.lockOf(rel.Inventory)}, others...), rewrite.ConfigOptions{})
		rep.Add(slices.DeleteFunc(problems, func(p payload.Problem) bool { return p.Severity != payload.BadInput })...)
	}
	if p.Version == "" {
		return nil
	}
	for _, err := range p.records.CheckLabels(ctx, p.labels(rel.Images)) {
		rep.Add(report.Unreadable(err)...)
	}
	if p.IncludeSecrets {
		return nil
	}
	found, err := secrets.Find(ctx, rel.Sources, rel.With.Limits)
	if err != nil {
		return report.Unreadable(err)
	}
	// Nothing tells which of a chart's values are secret, so all count.
	for _, chart := range rel.Sources.Charts {
		if len(chart.Values)+len(chart.Set) > 0 {
			found = append(found, payload.Origin{File: "charts/" + chart.Name, Why: "the chart's values"})
		}
	}
	rep.Add(secrets.Problems(found, payload.BadInput, "would go into the release record, which every node can read",
		"keep secrets out of the sources, or accept that with --include-secrets")...)
	return nil
}

func (p *publisher) checkSameContent(rel inventory.Release) error {
	_, _, err := p.draft(p.lockOf(rel.Inventory), rel.Sources, p.existing)
	return err
}

// draft describes this run's release. same is existing, the one published under its version, if that has its content.
func (p *publisher) draft(lock *payload.Lock, sources *payload.Sources, existing *record.Record) (d record.Draft, same *record.Record, err error) {
	d = record.Draft{Version: p.Version, Published: time.Now(), Lock: lock}
	// The order of releases must not depend on the clocks of the machines that publish them.
	if n := len(p.releases); n > 0 && !d.Published.After(p.releases[n-1].Published) {
		d.Published = p.releases[n-1].Published.Add(time.Millisecond)
	}
	if d.Sources, err = sources.Encode(); err != nil {
		return d, nil, err
	}
	switch content, err := d.Content(); {
	case err != nil || existing == nil:
		return d, nil, err
	case existing.Content == content:
		return d, existing, nil
	case p.Force:
		return d, nil, nil
	}
	return d, nil, record.AlreadyPublished(existing, payload.BadInput)
}

// stage stores the record without listing it, if there is to be one, and then makes sure that no prune has taken
// or will take the release's images.
func (p *publisher) stage(ctx context.Context, rel inventory.Release, lock *payload.Lock) (staged *record.Record, err error) {
	if p.Version != "" {
		if staged, err = p.stageRecord(ctx, rel.Sources, lock); err != nil {
			return nil, err
		}
	}
	if p.denied {
		return nil, nil
	}
	problems, err := p.records.CheckUnpruned(ctx, lock, staged != nil, p.releases)
	if err == nil && len(problems) > 0 {
		err = problems
	}
	return staged, err
}

func (p *publisher) stageRecord(ctx context.Context, sources *payload.Sources, lock *payload.Lock) (*record.Record, error) {
	// Another run may have published while this one copied.
	existing, err := p.records.Release(ctx, p.to.Owner, p.Version)
	if err != nil {
		return nil, err
	}
	draft, same, err := p.draft(lock, sources, existing)
	if err != nil || same != nil {
		return same, err
	}
	return p.records.Stage(ctx, draft)
}

// publish calls commit, and publishes the staged record around it if there is one.
func (p *publisher) publish(ctx context.Context, staged *record.Record, lock *payload.Lock, commit func() error) (record.Published, error) {
	if staged == nil {
		return record.Published{}, commit()
	}
	return p.records.Publish(ctx, staged, p.labels(lock.Content.Images), commit)
}

// recordAttempt stores an unlisted record of what a failed run copied. Without one, no prune could tell those
// images from an unpublished sync's, and so none would free them.
func (p *publisher) recordAttempt(ctx context.Context, copied *mirror.Result, log *slog.Logger) {
	if p.Version == "" || copied.Stats.ImagesCopied == 0 {
		return
	}
	var images []payload.Image
	resolved := source.ByName(copied.Images)
	for _, o := range copied.Stats.Outcomes {
		if o.Outcome == mirror.OutcomeCopied {
			images = append(images, resolved[o.Source])
		}
	}
	draft, _, err := p.draft(p.lockOf(payload.Inventory{Images: images}), &payload.Sources{}, nil)
	if err == nil {
		_, err = p.records.Stage(ctx, draft)
	}
	if err != nil {
		log.Debug("what this run copied has no record", "cause", err)
	}
}
