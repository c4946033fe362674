package release

import (
	"cmp"
	"context"
	"slices"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/catalog"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/mirror/release/internal/source/ocp"
	"github.com/relmirror/relmirror/payload"
)

// A Lock names what an earlier run left: a lock file, an output folder, media, or the reference of a release
// record. As a [Loader] it gives that release again, and reads its images from upstream.
type Lock string

// A Replica is a [Lock] whose images are read from the mirror that they were copied to.
type Replica string

func (l Lock) load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error) {
	stored, err := s.open(ctx, string(l))
	if err != nil {
		return inventory.Release{}, nil, err
	}
	rel, err := stored.replay(ctx, env, s.report)
	return rel, lockedContent(s, env, rel), err
}

// lockedContent reads a locked release from upstream. It rebuilds the local charts, the filtered catalogs and
// the update graph image, which upstream does not have.
func lockedContent(s *session, env source.Env, rel inventory.Release) openContent {
	return func(ctx context.Context) (transfer, error) {
		charts, err := chart.Artifacts(rel.Sources.Charts...)
		if err == nil {
			charts, err = chart.Refetch(ctx, env, rel.Inventory, append(charts, rel.Gathered.Artifacts...))
		}
		if err != nil {
			return transfer{}, err
		}
		t, err := s.fromUpstream(charts)
		if err != nil {
			return t, err
		}
		catalogs, problems := catalog.Rebuild(ctx, env, t.source, rel.Inventory)
		graph := ocp.RebuildGraph(ctx, env, rel.Images)
		s.report.Add(slices.Concat(problems, graph.Problems)...)
		t.opts.Artifacts = slices.Concat(t.opts.Artifacts, catalogs, graph.Artifacts)
		return t, ctx.Err()
	}
}

func (r Replica) load(ctx context.Context, s *session, env source.Env) (rel inventory.Release, _ openContent, _ error) {
	stored, err := s.open(ctx, string(r))
	if err != nil {
		return rel, nil, err
	}
	placement := stored.lock.Placement
	if placement == nil {
		return rel, nil, report.Usagef("%s was not written by a sync, so it names no mirror to read from: give it with --lock instead of --from, to read its images from upstream", r)
	}
	rel, err = stored.replay(ctx, env, s.report)
	return rel, func(context.Context) (transfer, error) {
		upstream, err := s.upstream()
		return fromCopy(placedIn(upstream, placement)), err
	}, err
}

// placedIn reads images under their upstream names from the mirror that they were copied to. Repositories are looked up
// in the lock's targets, and not derived from the layout: a reference that already named that mirror was not mapped again.
func placedIn(registries mirror.Source, placement *payload.Placement) mirror.Source {
	placed := map[payload.Repo]payload.Repo{}
	for _, t := range placement.Targets {
		placed[t.Source.Repo] = t.Repo
	}
	return mirror.Relocate(registries, func(repo payload.Repo) payload.Repo { return cmp.Or(placed[repo], placement.Mirror.Repo(repo)) })
}

// A storedRelease is what an earlier run left.
type storedRelease struct {
	name string // for messages
	lock *payload.Lock
	// sources is nil for a bare lock, which has images and no files.
	sources *payload.Sources
	// trusted is set for a release record, and for media whose signature was checked. Anybody may have edited any
	// other lock, so the signers that it names are not passed on.
	trusted bool
}

// replay finds the release's images again, with this run's values and variables added to its own, and takes
// each from the lock. Finding again is what makes the output equal that of a direct run.
func (r storedRelease) replay(ctx context.Context, env source.Env, rep *report.Report) (inventory.Release, error) {
	locked := r.lock.Content
	if platforms := env.Options.Platforms; len(platforms) > 0 && !slices.Equal(platforms, locked.Options.Platforms) {
		return inventory.Release{}, report.Usagef("--platform cannot change the platforms of the images in %s: give --platform to the command that creates it", r.name)
	}
	env.Options, env.Pins = inventory.MergeOptions(locked.Options, env.Options), source.NewPins(r.lock)
	rep.UseRules(env.Options)
	rep.Add(inventory.CheckStoredSignatures(&locked)...)
	env, root, err := r.open(env)
	if err != nil {
		return inventory.Release{}, err
	}
	gathered, scanned, err := gather(ctx, env, rep, root)
	if err != nil {
		return inventory.Release{}, err
	}
	if r.sources == nil {
		rep.AddWaivers(locked.Waivers...)
	} else {
		rep.AddWaivers(inventory.WaivedUpstream(locked.Waivers)...)
	}
	rel := inventory.Select(gathered, scanned.AsWarnings(rep.Waives), env, rep)
	if rel.Fetched = locked.Fetched; r.sources == nil {
		rel.Dropped, rel.Substitutions = locked.Dropped, locked.Substitutions
	}
	if rel = rel.AsLocked(r.name, env.InMirror, rep); !r.trusted {
		for i := range rel.Images {
			rel.Images[i].Signers = nil
		}
	}
	return rel.Final(rep), nil
}

// open returns the source that yields the release, and the environment in which it needs no disk and no network.
func (r storedRelease) open(env source.Env) (_ source.Env, root source.Known, err error) {
	if env.Stored, err = source.StoredRepo(r.sources); err != nil {
		return env, root, report.UnreadableAt(r.name, err)
	}
	if root = r.source(); env.Stored.Followed() {
		root.Files, root.Builds = env.Stored.Source().Files, nil
	}
	return env, root, nil
}

func (r storedRelease) source() source.Known {
	if r.sources == nil {
		locked := r.lock.Content
		return source.Known{Images: locked.Images, Releases: locked.Releases, Catalogs: locked.Catalogs}
	}
	asFile := func(doc payload.Document) source.File { return source.File{Document: doc} }
	return source.Known{
		Files: convert(r.sources.Documents, asFile), Builds: convert(r.sources.Builds, asFile),
		Images: r.sources.Images, Releases: r.sources.Releases, Catalogs: r.sources.Catalogs,
		Further: convert(r.sources.Charts, func(c payload.Chart) source.Source { return chart.Stored(c) }),
	}
}
