package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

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
	if r.run == nil {
		return nil
	}
	err := r.run.commit(ctx)
	r.Moves = r.run.deferred.made()
	return err
}

func (r *run) commit(ctx context.Context) error {
	moves := slices.Collect(maps.Values(r.deferred.moves))
	refreshes := slices.Collect(maps.Values(r.deferred.refreshes))
	moveAll := func(last bool) func() payload.Problems {
		return func() payload.Problems {
			group := slices.DeleteFunc(slices.Clone(moves), func(m *move) bool { return m.last != last })
			return collect(r, group, func(m *move) (*job, error) { return m.job, r.move(ctx, m) })
		}
	}
	for _, m := range moves {
		m.undo = false
	}
	steps := []func() payload.Problems{
		func() payload.Problems {
			return collect(r, moves, func(m *move) (*job, error) { return m.job, r.recheck(ctx, m) })
		},
		func() payload.Problems {
			return collect(r, refreshes, func(list []refresh) (*job, error) { return r.refreshAll(ctx, list) })
		},
		moveAll(false),
		moveAll(true),
	}
	for _, step := range steps {
		problems := step()
		if err := ctx.Err(); err != nil {
			return r.deferred.interrupted(err)
		}
		if len(problems) > 0 {
			undone := collect(r, moves, func(m *move) (*job, error) { return m.job, r.moveBack(ctx, m) })
			return append(problems, undone...).Sorted()
		}
	}
	return nil
}

func collect[T any](r *run, items []T, fn func(T) (*job, error)) payload.Problems {
	problems, _ := work.Map(items, r.opts.Jobs, func(item T) (payload.Problems, error) {
		if j, err := fn(item); err != nil {
			return payload.Problems{problemOf(j.image, err)}, nil
		}
		return nil, nil
	})
	return slices.Concat(problems...)
}

// recheck makes sure, before any tag moves, that nobody has moved this one since it was judged.
func (r *run) recheck(ctx context.Context, m *move) error {
	current, err := r.dst.tagNow(ctx, m.ref)
	if err != nil {
		return err
	}
	if current != m.from && current != "" && current != m.job.image.Digest && !r.opts.OverwriteTags {
		return refusal(codeTagConflict, fmt.Sprintf("something else moved %s to %s during the run", m.ref, current),
			"run the command again when nothing else writes that tag")
	}
	if earlier, written := r.deferred.change(m.ref); written && current != "" {
		// An earlier call of Commit wrote the tag, and this shows what became of that.
		earlier.To, earlier.unsure = current, false
		r.deferred.note(earlier)
	}
	m.from = current
	return nil
}

func (r *run) move(ctx context.Context, m *move) (err error) {
	root := m.job.image.Manifests[0]
	if m.from == root.Digest {
		return nil
	}
	write := func() error {
		return r.dst.put(ctx, m.ref, root.Descriptor, func() ([]byte, error) { return r.body(ctx, m.job, root.Digest) })
	}
	if m.from == "" {
		return write()
	}
	m.undo, err = r.deferred.overwrite(ctx, m.job, m.describe(), write)
	return err
}

// moveBack undoes a move, so that a cluster does not pull half of one release and half of another.
func (r *run) moveBack(ctx context.Context, m *move) error {
	if !m.undo {
		return nil
	}
	body, err := r.dst.body(ctx, m.ref.Repo, m.from)
	if err == nil {
		err = r.putBytes(ctx, m.ref, body)
	}
	if err != nil {
		stays, _ := r.deferred.change(m.ref)
		return stays.problem(fmt.Sprintf("could not be moved back: %v", err))
	}
	r.deferred.note(change{TagMove: TagMove{Tag: m.ref, To: m.from}, job: m.job})
	return nil
}

// refreshAll does the refreshes of one tag, each on the result of the one before.
func (r *run) refreshAll(ctx context.Context, list []refresh) (*job, error) {
	slices.SortFunc(list, func(a, b refresh) int { return a.job.turn - b.job.turn })
	for _, each := range list {
		if err := r.refresh(ctx, each.job, each.attachment); err != nil {
			return each.job, err
		}
	}
	return nil, nil
}

func (r *run) refresh(ctx context.Context, j *job, a payload.Attachment) error {
	ref, root := payload.Ref{Repo: j.repo, Tag: a.Tag}, a.Manifests[0]
	current, err := r.dst.tagNow(ctx, ref)
	if err != nil || current == root.Digest {
		return err
	}
	if current == "" {
		return r.dst.put(ctx, ref, root.Descriptor, func() ([]byte, error) { return r.body(ctx, j, root.Digest) })
	}
	theirs, wanted, err := r.refreshed(ctx, j, a, current)
	if err != nil || bytes.Equal(theirs, wanted) {
		return err
	}
	// Earlier locks name the manifest that the tag leaves, so garbage collection must spare it.
	keep := r.to.KeepTag(j.image.Source.Repo, current)
	kept, err := r.dst.keptFromSource(ctx, j.repo, keep)
	if err == nil && !kept {
		err = r.putBytes(ctx, payload.Ref{Repo: j.repo, Tag: keep.String()}, theirs)
	}
	if err != nil {
		return err
	}
	moved := TagMove{Tag: ref, From: current, To: digest.FromBytes(wanted)}
	_, err = r.deferred.overwrite(ctx, j, moved, func() error { return r.putBytes(ctx, ref, wanted) })
	return err
}

// putBytes stores a manifest under a tag, unless it is there.
func (r *run) putBytes(ctx context.Context, ref payload.Ref, body []byte) error {
	doc, err := manifest.Parse(body)
	if err != nil {
		return err
	}
	m := doc.Describe(digest.FromBytes(body))
	if current, err := r.dst.tagNow(ctx, ref); err != nil || current == m.Digest {
		return err
	}
	return r.dst.put(ctx, ref, m.Descriptor, func() ([]byte, error) { return body, nil })
}
