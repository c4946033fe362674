package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// Commit brings signature tags up to date, moves the existing tags, and then tags release images. Call it
// when nothing else in the run has failed. It refuses a result that has a failure of its own, and does
// nothing after [Resolve], a dry run or a shard. Calling it again repeats no write.
//
// What goes wrong with a tag comes back as [payload.Problems]. The tags that had moved by then are
// moved back, and each one that cannot be is a problem too. If ctx ends, nothing can be moved back: the
// error is then ctx's, with a problem beside it for each existing tag that has moved, or may have.
func (r *Result) Commit(ctx context.Context) error {
	if r.Problems.Worst() >= payload.Failure {
		return errors.New("a copy that failed cannot be committed")
	}
	if r.commit == nil {
		return nil
	}
	err := r.commit.run(ctx)
	r.Moves = r.commit.changes.certain()
	return err
}

// deferredWrites are the writes of one job that change what a cluster pulls.
type deferredWrites struct {
	moves  []*move
	merges []merge
}

// A move points a readable tag at a job's image.
type move struct {
	job *job
	ref payload.Ref
	// from is the digest that the tag had when it was last read, if it existed.
	from digest.Digest
	// last is set for the tag of a release image, which moves after all others.
	last bool
	// moved is set once the current call of Commit has, or may have, overwritten the tag.
	moved bool
}

func (m *move) describe() TagMove { return TagMove{Tag: m.ref, From: m.from, To: m.job.image.Digest} }

// A merge adds an attachment to what one of cosign's tags holds.
type merge struct {
	job        *job
	attachment payload.Attachment
}

// compute returns the manifest current, which the tag names, and the one that it should name after the merge.
func (m merge) compute(ctx context.Context, dst *destination, content *contentReader, current digest.Digest) (before, after []byte, err error) {
	if before, err = dst.readManifest(ctx, m.job.repo, current); err != nil {
		return nil, nil, err
	}
	if after, err = content.manifest(ctx, m.job.item, m.attachment.Manifests[0].Digest); err == nil && cosign.Accumulates(m.attachment.Tag) {
		after, err = manifest.Union(after, before)
	}
	return before, after, err
}

// A commit makes the deferred writes of a copy.
type commit struct {
	dst       *destination
	content   *contentReader
	workers   int
	overwrite bool

	moves []*move
	// merges has a list for each tag.
	merges  [][]merge
	changes tagChanges
}

func newCommit(dst *destination, content *contentReader, jobs []*job, opts Options) *commit {
	moves, merges := map[payload.Ref]*move{}, map[payload.Ref][]merge{}
	for _, j := range jobs {
		for _, m := range j.deferred.moves {
			if moves[m.ref] == nil || m.last {
				moves[m.ref] = m
			}
		}
		for _, m := range j.deferred.merges {
			ref := j.named(m.attachment.Tag)
			merges[ref] = append(merges[ref], m)
		}
	}
	return &commit{
		dst: dst, content: content, workers: jobsOrDefault(opts.Jobs), overwrite: opts.OverwriteTags,
		moves: slices.Collect(maps.Values(moves)), merges: slices.Collect(maps.Values(merges)), changes: tagChanges{byTag: map[payload.Ref]tagChange{}},
	}
}

// size returns the number of tags to write.
func (c *commit) size() int { return len(c.moves) + len(c.merges) }

// planned returns the moves of existing readable tags.
func (c *commit) planned() (moves []TagMove) {
	for _, m := range c.moves {
		if m.from != "" {
			moves = append(moves, m.describe())
		}
	}
	return sortedByTag(moves)
}

func (c *commit) run(ctx context.Context) error {
	steps := []func() payload.Problems{
		func() payload.Problems { return c.eachMove(ctx, c.moves, c.recheck) },
		func() payload.Problems { return c.mergeAll(ctx) },
		func() payload.Problems {
			return c.eachMove(ctx, lists.Filter(c.moves, func(m *move) bool { return !m.last }), c.move)
		},
		func() payload.Problems {
			return c.eachMove(ctx, lists.Filter(c.moves, func(m *move) bool { return m.last }), c.move)
		},
	}
	for _, step := range steps {
		problems := step()
		if err := ctx.Err(); err != nil {
			return c.changes.interrupted(err)
		}
		if len(problems) > 0 {
			return append(problems, c.eachMove(ctx, c.moves, c.moveBack)...).Sorted()
		}
	}
	return nil
}

func (c *commit) eachMove(ctx context.Context, moves []*move, do func(context.Context, *move) error) payload.Problems {
	problems, _ := work.Map(moves, c.workers, func(m *move) (payload.Problems, error) {
		if err := do(ctx, m); err != nil {
			return payload.Problems{problemOf(m.job.image, err)}, nil
		}
		return nil, nil
	})
	return slices.Concat(problems...)
}

// recheck makes sure, before any tag moves, that nobody has moved this one since the copy read it.
func (c *commit) recheck(ctx context.Context, m *move) error {
	m.moved = false
	current, err := c.dst.readTag(ctx, m.ref)
	if err != nil {
		return err
	}
	if current != m.from && current != "" && current != m.job.image.Digest && !c.overwrite {
		return refusal(codeTagConflict, fmt.Sprintf("something else moved %s to %s during the run", m.ref, current),
			"run the command again when nothing else writes that tag")
	}
	if earlier, written := c.changes.get(m.ref); written && current != "" {
		// An earlier call of Commit wrote the tag, and this shows whether that write arrived.
		earlier.To, earlier.uncertain = current, false
		c.changes.add(earlier)
	}
	m.from = current
	return nil
}

func (c *commit) move(ctx context.Context, m *move) error {
	if m.from == m.job.image.Digest {
		return nil
	}
	root := m.job.image.Manifests[0]
	body, err := c.content.manifest(ctx, m.job.item, root.Digest)
	if err != nil {
		return err
	}
	write := func() error { return c.dst.putManifest(ctx, m.ref, root.Descriptor, body) }
	if m.from == "" {
		return write()
	}
	m.moved, err = c.changes.record(ctx, m.job, m.describe(), write)
	return err
}

// moveBack undoes a move, so that a cluster does not pull half of one release and half of another.
func (c *commit) moveBack(ctx context.Context, m *move) error {
	if !m.moved {
		return nil
	}
	body, err := c.dst.readManifest(ctx, m.ref.Repo, m.from)
	if err == nil {
		err = c.setTag(ctx, m.ref, body)
	}
	if err != nil {
		stays, _ := c.changes.get(m.ref)
		return stays.problem(fmt.Sprintf("could not be moved back: %v", err))
	}
	c.changes.add(tagChange{TagMove: TagMove{Tag: m.ref, To: m.from}, job: m.job})
	return nil
}

// mergeAll does the merges of each tag one after another, each on the result of the one before.
func (c *commit) mergeAll(ctx context.Context) payload.Problems {
	problems, _ := work.Map(c.merges, c.workers, func(merges []merge) (payload.Problems, error) {
		for _, m := range merges {
			if err := c.merge(ctx, m); err != nil {
				return payload.Problems{problemOf(m.job.image, err)}, nil
			}
		}
		return nil, nil
	})
	return slices.Concat(problems...)
}

func (c *commit) merge(ctx context.Context, m merge) error {
	j, ref, root := m.job, m.job.named(m.attachment.Tag), m.attachment.Manifests[0]
	current, err := c.dst.readTag(ctx, ref)
	if err != nil || current == root.Digest {
		return err
	}
	if current == "" {
		body, err := c.content.manifest(ctx, j.item, root.Digest)
		if err != nil {
			return err
		}
		return c.dst.putManifest(ctx, ref, root.Descriptor, body)
	}
	before, after, err := m.compute(ctx, c.dst, c.content, current)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	// Earlier locks name the manifest that the tag leaves, so garbage collection must spare it.
	keep := c.dst.names.KeepTag(j.image.Source.Repo, current)
	kept, err := c.dst.keptFromSource(ctx, j.repo, keep)
	if err == nil && !kept {
		err = c.setTag(ctx, j.named(keep.String()), before)
	}
	if err != nil {
		return err
	}
	moved := TagMove{Tag: ref, From: current, To: digest.FromBytes(after)}
	_, err = c.changes.record(ctx, j, moved, func() error { return c.setTag(ctx, ref, after) })
	return err
}

// setTag stores a manifest under a tag, unless the tag names it already.
func (c *commit) setTag(ctx context.Context, ref payload.Ref, body []byte) error {
	doc, err := manifest.Parse(body)
	if err != nil {
		return err
	}
	m := doc.Describe(digest.FromBytes(body))
	if current, err := c.dst.readTag(ctx, ref); err != nil || current == m.Digest {
		return err
	}
	return c.dst.putManifest(ctx, ref, m.Descriptor, body)
}
