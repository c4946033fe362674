package release

import (
	"context"
	"reflect"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// repairInput returns how to load the release of a repair: with the digests of the media's own lock, even if upstream's
// tags have moved since. If no option changes that release, it returns the release itself, to be restored as it is.
func (o PackOptions) repairInput(s *session) (Loader, *storedRelease, error) {
	sources, isSources := o.From.(Sources)
	if o.From != nil && (!isSources || sources.Lock != "") {
		return o.From, nil, nil
	}
	stored, err := s.openDir(o.Dir)
	switch {
	case err != nil && isSources:
		return sources, nil, nil
	case err != nil:
		problems := report.Unreadable(err)
		problems[0].Hint = "the lock on the media cannot be read, so give this command the same sources as the original pack command"
		return nil, nil, problems
	case isSources:
		return repairedSources{sources, stored.lock}, nil, nil
	case stored.sources != nil && reflect.ValueOf(o.Options).IsZero() && source.HelmOptions(o.Helm).IsZero() && len(o.HelmFor) == 0:
		return nil, &stored, nil
	}
	return Lock(o.Dir), nil, nil
}

// repairedSources are sources whose tags are pinned by the lock of the media under repair.
type repairedSources struct {
	Sources
	lock *payload.Lock
}

func (r repairedSources) load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error) {
	env.Pins = source.NewPins(r.lock)
	env.Pins.Hint = "the media holds another release: first run pack --repair with --media and no sources, and then pack this release without --repair"
	return r.Sources.load(ctx, s, env)
}

// restore packs the media's own release again. It is not proved again: that would need the options of the first pack.
func restore(ctx context.Context, s *session, env source.Env, opts PackOptions, write media.WriteOptions, stored storedRelease) (*PackResult, error) {
	locked := stored.lock.Content
	rel := inventory.Release{
		Inventory: payload.Inventory{Images: locked.Images, Catalogs: locked.Catalogs}, Sources: stored.sources, Pins: source.NewPins(stored.lock),
	}
	env.Options = locked.Options
	env, root, err := stored.open(env)
	if err != nil {
		return nil, err
	}
	// Following gives the charts that no registry has.
	if rel.Gathered, err = source.Gather(ctx, env, root); err != nil {
		return nil, err
	}
	if err := warnOfSecrets(ctx, rel.Gathered.Searched(), env, s.report); err != nil {
		return nil, err
	}
	t, err := lockedContent(s, env, rel).transfer(ctx, s, rel, opts.Input)
	if err != nil {
		return nil, err
	}
	return writeMedia(ctx, s, opts.Dir, write, t, rel, func(inventory.Release) (payload.Inventory, error) { return locked, nil })
}
