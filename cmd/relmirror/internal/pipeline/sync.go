package pipeline

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/install"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/record"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// SyncOptions are the choices of one sync that no configuration file makes.
type SyncOptions struct {
	DryRun, Repair bool
	Shard          mirror.Shard
	// Publish is the version of the release record to push, if any. Force lets it replace one.
	Publish string
	Force   bool
}

func (o SyncOptions) commits() bool { return !o.DryRun && o.Shard.Count == 0 }

// Synced is the result of [Run.Sync].
type Synced struct {
	Mirror string `json:"mirror"`
	DryRun bool   `json:"dryRun"`
	// Committed is set once the tags have moved and Out has been replaced.
	Committed bool   `json:"committed"`
	Out       string `json:"out"`
	// Files are the files in Out.
	Files []string `json:"files,omitempty"`
	// Steps say how to install from Out.
	Steps []string `json:"-"`
	// Record is set once the release is published.
	Record *record.Record `json:"record,omitempty"`
	// MovedTags are the existing tags that now name other content. A dry run has the images' tags that would.
	MovedTags []mirror.TagMove `json:"movedTags,omitempty"`
	// Missing lists, as pack reads it, what a delta leaves out and the mirror lacks.
	Missing string `json:"missing,omitempty"`
	Moved
}

// A syncRun is one sync under way.
type syncRun struct {
	*Run
	SyncOptions
	*transfer
	to    payload.Mirror
	shelf *record.Shelf
	// releases are the name's retained releases, oldest first, with their locks.
	releases []*record.Record
	result   Synced
}

// Sync copies the release to the mirror and, only if that leaves no failure and no finding, moves
// existing tags, replaces the output and publishes the record.
func (r *Run) Sync(ctx context.Context, opts SyncOptions) (*Synced, error) {
	s := &syncRun{Run: r, SyncOptions: opts}
	if ok, err := s.prepare(ctx); !ok {
		return nil, err
	}
	if refused, err := s.completeDelta(ctx); err != nil {
		return refused, err
	}
	copied, err := mirror.Copy(ctx, r.client, s.source, s.inventory.Images, &s.to, s.opts)
	if err != nil {
		return nil, err
	}
	s.opts.Known = nil // It is as large as a lock, and the output needs the memory.
	r.absorb(s.release, copied)
	s.result = Synced{Mirror: s.to.String(), DryRun: opts.DryRun, Out: string(r.out())}
	if opts.Shard.Count == 0 {
		err = s.finish(ctx, copied)
		s.recordAttempt(ctx, copied)
	}
	s.result.MovedTags = slices.Concat(copied.Moves, s.result.MovedTags)
	s.tellOfMoves()
	s.result.Moved = r.moved(s.release, copied, &s.to)
	return &s.result, err
}

// tellOfMoves does not leave the moved tags to the summary, which an interrupted run does not print.
func (s *syncRun) tellOfMoves() {
	verb := "moved"
	if s.DryRun {
		verb = "would move"
	}
	for _, m := range s.result.MovedTags {
		s.Log.Info(fmt.Sprintf("%s %s from %s to %s", verb, m.Tag, m.From, m.To))
	}
}

// prepare does all that comes before the first write, and reports whether to go on.
func (s *syncRun) prepare(ctx context.Context) (ok bool, err error) {
	if s.to, err = s.mirror(); err != nil {
		return false, err
	}
	if err := s.checkOptions(); err != nil {
		return false, err
	}
	client, err := s.connect()
	if err != nil {
		return false, err
	}
	s.shelf = record.In(client, s.to)
	// Taken before any tag is resolved, so that of two overlapping runs the later one's view wins.
	if s.commits() && s.out().IsOutput() {
		if err := s.lockOut(ctx); err != nil && ctx.Err() == nil {
			return false, unfitOut(err)
		} else if err != nil {
			return false, err
		}
	}
	s.recallOutput()
	if s.named() {
		if err := s.readReleases(ctx); err != nil {
			return false, err
		}
	}
	rel, err := s.load(ctx)
	if err != nil {
		return false, err
	}
	if s.transfer, err = s.newTransfer(ctx, rel); err != nil {
		return false, err
	}
	s.opts.DryRun, s.opts.Rehash, s.opts.Shard = s.DryRun, s.Repair, s.Shard
	s.opts.Known = append(s.opts.Known, s.previous()...)
	s.lastOutput, s.lastRelease = nil, nil
	if s.commits() {
		s.checkOut(rel, append(s.foreseenConfig(rel, s.to), lockName)...)
	}
	if err := s.checkPublication(ctx); err != nil {
		return false, err
	}
	return s.mayWrite(ctx, s.transfer, s.to)
}

func (s *syncRun) checkOptions() error {
	if s.Shard.Count > 0 && s.Lock == "" && s.From == "" && len(s.Media.Dirs) == 0 {
		return Usagef("shards must see the same images: make a lock with `relmirror lock`, and give it to each with --lock")
	}
	if s.Publish == "" {
		if s.Force {
			return Usagef("--force replaces a published version, and so needs --publish")
		}
		if len(s.Float) > 0 && s.commits() {
			s.report(payload.Problem{Severity: payload.Warning, Code: codeUnused, Message: "no floating tag moves without --publish"})
		}
		return nil
	}
	for _, label := range append([]string{s.Publish}, s.Float...) {
		if err := record.ValidateLabel(label); err != nil {
			return Usagef("a version or floating tag: %w", err)
		}
	}
	return nil
}

// named reports whether earlier releases are likely enough to be read before the copy, which they can
// speed up or forbid. Otherwise the copy starts at once, and they are looked for after it.
func (s *syncRun) named() bool { return s.Name != "" || s.Publish != "" }

// finish rewrites and proves, and then commits if the promise holds.
func (s *syncRun) finish(ctx context.Context, copied *mirror.Result) error {
	endpoint, err := s.client.Endpoint(ctx, s.to.Host)
	if err != nil && !s.has(payload.Failure) {
		return err
	}
	if !s.named() && !s.has(payload.Failure) {
		if err := s.readReleases(ctx); err != nil {
			return err
		}
	}
	if err := s.checkImagePolicies(ctx, s.release, mirror.Relocate(s.client, s.to.Repo)); err != nil {
		return err
	}
	access := rewrite.ConfigOptions{CA: endpoint.CA, PlainHTTP: endpoint.PlainHTTP}
	files, lock, err := s.emit(ctx, s.release, s.to, access, s.retainedLocks()...)
	if err != nil || s.DryRun || s.has(payload.Finding) {
		return err
	}
	encoded, err := lock.Encode()
	if err != nil {
		return err
	}
	files = append(files, payload.Document{Path: lockName, Data: encoded})
	staged, err := s.stageRecord(ctx, lock)
	if err != nil {
		return err
	}
	if err := s.checkUnpruned(ctx, lock); err != nil {
		return err
	}
	// Once begun, the commit outlasts an interrupt, since stopping would leave some tags on the old
	// release and some on the new, or all on one that is not listed.
	graced, cancel := withGrace(ctx)
	defer cancel()
	moveTags := func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return copied.Commit(graced)
	}
	return s.publish(graced, staged, lock, func() error {
		if err := s.writeOut(ctx, files, moveTags); err != nil {
			return err
		}
		s.result.Committed, s.result.Files = true, pathsOf(files)
		s.result.Steps = install.Steps(s.result.Out, s.sources, files)
		return nil
	})
}

// commitGrace is how long a commit may go on after an interrupt.
const commitGrace = 20 * time.Second

// withGrace returns a context that ends commitGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(commitGrace, cancel) })
	return graced, func() {
		stop()
		cancel()
	}
}
