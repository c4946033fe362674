package release

import (
	"context"
	"errors"
	"log/slog"
	"slices"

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
			rep.Add(report.Unused("no floating tag moves without --publish: add --publish VERSION, or leave out --float", ""))
		}
		return nil
	}
	for _, tag := range append([]string{p.Version}, p.Floats...) {
		if err := record.ValidateVersion(tag); err != nil {
			return report.Usagef("invalid version or floating tag: %w", err)
		}
	}
	return nil
}

// A publisher is a [record.Publisher] that has read the earlier releases, or tried to.
type publisher struct {
	*record.Publisher
	to payload.Mirror
	// denied is set if the run may not read records, which is how some registries say that there are none.
	denied   bool
	problems payload.Problems
}

func newPublisher(ctx context.Context, client *registry.Client, to payload.Mirror, opts SyncOptions) (p publisher, err error) {
	p = publisher{Publisher: record.NewPublisher(client, to), to: to}
	if opts.Shard.Count > 0 {
		return p, nil
	}
	p.Version, p.Floats, p.Force, p.OverwriteTags = opts.Publish.Version, opts.Publish.Floats, opts.Publish.Force, opts.OverwriteTags
	publishes := p.Version != "" && opts.commits()
	if publishes {
		// Some registries deny reading a repository that does not exist, unless the client means to create it.
		client.Prepare(ctx, []payload.Repo{record.Repo(to)}, true)
	}
	switch p.problems, err = p.ReadEarlier(ctx); {
	case errors.Is(err, payload.ErrDenied) && !publishes:
		p.denied = true
	case errors.Is(err, payload.ErrUnreachable):
		p.problems = report.Unreadable(err) // The run has failed, and goes on to find its other problems.
	default:
		return p, err
	}
	return p, nil
}

// placedLock returns the lock of content in a mirror. Names that collide are reported by [transfer.preflight].
func placedLock(content payload.Inventory, to payload.Mirror) *payload.Lock {
	placement, _ := payload.Place(content.Images, to)
	return &payload.Lock{Content: content, Placement: placement}
}

// check reports, before anything is written, a conflict with the earlier releases or a reason not to publish.
func (p publisher) check(ctx context.Context, rel inventory.Release, includeSecrets bool, rep *report.Report) error {
	rep.Add(p.problems...)
	if others := p.OtherLocks(); len(others) > 0 {
		_, problems := rewrite.Config(append([]*payload.Lock{placedLock(rel.Inventory, p.to)}, others...), rewrite.ConfigOptions{})
		rep.Add(slices.DeleteFunc(problems, func(p payload.Problem) bool { return p.Severity != payload.BadInput })...)
	}
	if p.Version == "" {
		return nil
	}
	rep.Add(report.Unreadable(p.CheckTags(ctx, rel.Images))...)
	if includeSecrets {
		return nil
	}
	searched := rel.Gathered.Searched()
	found, err := secrets.Find(ctx, searched, rel.ScanOptions.Limits)
	if err != nil {
		return report.Unreadable(err)
	}
	// Nothing tells which of a chart's values are secret, so all count.
	for _, chart := range searched.Charts {
		if len(chart.Values)+len(chart.Set) > 0 {
			found = append(found, payload.Origin{File: "charts/" + chart.Name, Why: "the chart's values"})
		}
	}
	rep.Add(secrets.Problems(found, payload.BadInput, "would go into the release record, which every node can read",
		"keep secrets out of the sources, or accept that with --include-secrets")...)
	return nil
}

// recordFailure lets a later prune free the images that a failed publication copied.
func (p publisher) recordFailure(ctx context.Context, copied *mirror.Result, log *slog.Logger) {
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
	if err := p.RecordFailure(ctx, placedLock(payload.Inventory{Images: images}, p.to)); err != nil {
		log.Debug("the images that this run copied are in no release record, so prune will not delete them", "cause", err)
	}
}
