package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// transfer gets b into its home, j's repository, from the source unless the destination has it somewhere.
//
// A mount that fails opens an upload, so asking for one costs nothing: from the home itself, it is a HEAD
// for free. A real HEAD is spent only where the blob may well be there and mounts may not work.
func (s *scheduler) transfer(ctx context.Context, b *blob, j *job) error {
	opts, dst := s.run.opts, s.run.dst
	hints := s.hints(b, j)
	elsewhere := len(hints) > 0 && !s.run.known.hinted(j.repo, b.Digest)
	_, mounts := dst.writer.(Mounter)
	if !mounts || opts.DryRun || opts.Repair || (!elsewhere && s.isResumed(ctx) && !s.mountsWork.Load()) {
		if has, err := dst.hasBlob(ctx, j.repo, *b.Descriptor); has || err != nil {
			return err
		}
		elsewhere = len(hints) > 0
	}
	if opts.DryRun {
		s.rehearse(ctx, b, j, hints)
		return nil
	}
	from := j.repo
	if elsewhere {
		from = hints[0]
	}
	err := s.store(ctx, b, j, from)
	if blames(err, sourceSide) && errors.Is(err, payload.ErrNotFound) {
		if holder, ok := s.findHolder(ctx, b, hints); ok {
			return s.store(ctx, b, j, holder)
		}
	}
	return err
}

// mount gets b into j's repository from one that has it.
func (s *scheduler) mount(ctx context.Context, b *blob, j *job) error {
	opts, dst := s.run.opts, s.run.dst
	_, mounts := dst.writer.(Mounter)
	costly := !mounts || opts.DryRun || s.mountsRefused.Load()
	if opts.Repair || (costly && s.resumed.Load()) {
		if has, err := dst.hasBlob(ctx, j.repo, *b.Descriptor); has || err != nil {
			return err
		}
	}
	if opts.DryRun {
		s.countMounted(b, j)
		return nil
	}
	return s.store(ctx, b, j, b.holder)
}

// hints returns the other repositories of the mirror that may hold b.
func (s *scheduler) hints(b *blob, j *job) []payload.Repo {
	r := s.run
	var hints []payload.Repo
	if source := locate(r.src.store, j.read.Repo); r.to != nil && source.Host == r.to.Host {
		hints = append(hints, source)
	}
	hints = append(hints, r.known.hints[b.Digest]...)
	return slices.DeleteFunc(hints, func(repo payload.Repo) bool { return repo == j.repo || r.dst.untagged(repo) })
}

func (s *scheduler) findHolder(ctx context.Context, b *blob, hints []payload.Repo) (payload.Repo, bool) {
	for _, repo := range hints {
		if has, err := s.run.dst.hasBlob(ctx, repo, *b.Descriptor); has && err == nil {
			return repo, true
		}
	}
	return payload.Repo{}, false
}

func (s *scheduler) isResumed(ctx context.Context) bool {
	s.canaryOnce.Do(func() {
		if !s.resumed.Load() {
			has, err := s.run.dst.hasBlob(ctx, s.canary.job.repo, *s.canary.blob.Descriptor)
			s.resumed.Store(has || err != nil)
		}
	})
	return s.resumed.Load()
}

// rehearse counts what transferring a blob that its home lacks would do.
func (s *scheduler) rehearse(ctx context.Context, b *blob, j *job, hints []payload.Repo) {
	if _, ok := s.findHolder(ctx, b, hints); ok {
		s.countMounted(b, j)
	} else {
		s.countFetched(b, j)
	}
}

// store mounts b in j's repository from the repository from, and failing that uploads it.
func (s *scheduler) store(ctx context.Context, b *blob, j *job, from payload.Repo) error {
	feed := &feed{scheduler: s, blob: b, job: j, from: from}
	mounted, err := feed.deliver(ctx)
	switch {
	case err != nil && feed.opened.Load() && !feed.fromSource.Load():
		return s.store(ctx, b, j, j.repo) // The destination's own copy may be the trouble.
	case err != nil:
		return err
	case mounted:
		s.mountsWork.Store(true)
	case feed.fromSource.Load():
		s.countFetched(b, j)
		feed.inspect()
		return nil
	case from != j.repo:
		s.mountsRefused.Store(true)
	}
	if from != j.repo {
		s.countMounted(b, j)
	}
	return nil
}

func (s *scheduler) countFetched(b *blob, j *job) {
	j.changed.Store(true)
	if !b.fetched.Swap(true) {
		j.fetched.Add(b.Size)
	}
}

func (s *scheduler) countMounted(b *blob, j *job) {
	j.changed.Store(true)
	s.blobsMounted.Add(1)
	s.bytesMounted.Add(b.Size)
}
