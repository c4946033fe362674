package release

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// SyncOptions are the options of [Sync].
type SyncOptions struct {
	Env Env
	Input
	Target Target
	// Out is the folder for the lock, the manifests and the node configuration; relmirror-out by default.
	Out string
	// OverwriteTags moves an existing tag whoever wrote it, and whatever platforms it loses.
	OverwriteTags bool
	// Repair reads back each blob that the mirror has, and copies what is missing or damaged.
	Repair bool
	// DryRun writes nothing, and reports what would be done.
	DryRun bool
	// Shard copies one share of a locked release's blobs, and commits nothing.
	Shard mirror.Shard
	// Publish, if it has a version, ends the run by pushing a release record.
	Publish Publication
}

func (o SyncOptions) commits() bool { return !o.DryRun && o.Shard.Count == 0 }

// A SyncResult says what [Sync] did.
type SyncResult struct {
	Mirror string `json:"mirror"`
	DryRun bool   `json:"dryRun"`
	// Committed is set once the tags have moved and Out has been replaced.
	Committed bool   `json:"committed"`
	Out       string `json:"out"`
	// Files are the files in Out.
	Files []string `json:"files,omitempty"`
	// Steps tell a person how to install from Out.
	Steps []string `json:"-"`
	// Record is set once the release is published.
	Record *Record `json:"record,omitempty"`
	// MovedTags are the existing tags that now name other content. A dry run has the images' tags that would.
	MovedTags []mirror.TagMove `json:"movedTags,omitempty"`
	// Missing lists what a delta leaves out and the mirror lacks, in the form that [PackOptions.Since] reads.
	Missing string `json:"missing,omitempty"`
	// Repositories are those that a dry run would write to. Some registries need them, or the first part of their
	// paths, to be created first.
	Repositories []string `json:"repositories,omitempty"`
	Totals
}

// Sync copies a release to a mirror and rewrites it to use that mirror. Only if that leaves no failure and no
// finding does it move existing tags, replace the output and publish the record.
func Sync(ctx context.Context, opts SyncOptions) (_ *SyncResult, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	dst, err := openDestination(ctx, s, opts)
	if err != nil {
		return nil, err
	}

	// Gather and find.
	env := s.sourceEnv(opts.Input, dst.to)
	env.Out, env.Previous, env.Resolves = string(dst.out.Dir), dst.previous, true
	env.EarlierLocks = func() []*payload.Lock { return dst.earlierLocks(ctx, s) }
	env.Mirrored = mirror.Relocate(dst.client, dst.to.Repo)
	if !opts.Repair {
		env.Connect = dst.readingMirrorFirst(env.Connect)
	}
	rel, content, err := opts.load(ctx, s, env)
	if err != nil {
		return nil, err
	}
	dst.to = dst.adopted.Place(dst.to, rel.Releases)
	dst.warnOfOtherLayout(ctx, rel, s.env.Logger, s.report)
	t, err := content.transfer(ctx, s, rel, opts.Input)
	if err != nil {
		return nil, err
	}
	t.connect(ctx, rel, dst.to)
	t.opts.DryRun, t.opts.Rehash, t.opts.Shard, t.opts.OverwriteTags = opts.DryRun, opts.Repair, opts.Shard, opts.OverwriteTags
	t.opts.Known = append(t.opts.Known, dst.previous()...)
	rel, pub, err := dst.preflight(ctx, opts, t, rel, s.report)
	if pub == nil {
		return nil, err
	}
	result := &SyncResult{Mirror: dst.to.String(), DryRun: opts.DryRun, Out: string(dst.out.Dir), Totals: Totals{Images: []ImageOutcome{}}}
	if t, result.Missing, err = dst.completeDelta(ctx, t, rel); err != nil {
		return result, err
	}

	// Resolve and copy.
	copied, err := mirror.Copy(ctx, dst.client, t.source, rel.Images, &dst.to, t.opts)
	if err != nil {
		return nil, err
	}
	rel = t.resolved(ctx, rel, copied, s.report)
	if opts.DryRun {
		result.Repositories = dst.repositories(rel.Images, opts.Publish.Version != "")
	}
	defer func() {
		result.MovedTags = slices.Concat(copied.Moves, result.MovedTags)
		result.Totals = totals(rel, copied.Stats, s.report.Waivers(), dst.nameOf)
		if opts.commits() && !result.Committed {
			pub.recordFailure(ctx, copied, s.env.Logger)
		}
	}()
	if opts.Shard.Count > 0 {
		return result, nil
	}

	// Rewrite and prove.
	out, err := dst.render(ctx, opts.Target, rel, pub.OtherLocks(), s.report)
	if err != nil || opts.DryRun || s.report.Blocks() {
		return result, err
	}

	return result, dst.commit(ctx, rel, copied, out, pub, s.report, result)
}
