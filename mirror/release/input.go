package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// Input says which release a verb works on.
type Input struct {
	From Loader
	// Options choose among the images that are found. They are added to those of a stored release.
	Options payload.Options
	// Helm applies to every chart, after the chart's own options.
	Helm HelmOptions
	// HelmFor applies to single charts, after their own options and before Helm.
	HelmFor []HelmFor
	// Repos say where the git repositories are checked out that the sources name.
	Repos []Repo
	// Offline forbids fetching the charts, artifacts and URLs that the sources name.
	Offline bool
	// VerifyKeys are files with cosign public keys. If there are any, a verb that resolves images refuses
	// each that none of them signed.
	VerifyKeys []string
	// Signatures accepts keyless signers too, and other signers for some images.
	Signatures SignaturePolicy
}

// HelmOptions shape the rendering of a chart, as helm's flags of the same names do.
type HelmOptions struct {
	Values, Set, APIVersions            []string
	KubeVersion, ReleaseName, Namespace string
}

// HelmFor gives options to the charts of one name.
type HelmFor struct {
	// Name is that of a chart in the output. For a chart that an object such as a HelmRelease installs, it is that
	// object's NAME or NAMESPACE/NAME, or the Helm release's name.
	Name    string
	Options HelmOptions
}

// A Repo says where a git repository is checked out.
type Repo struct {
	// URL is its address in any of git's forms. It may end in #REF, for one branch, tag or commit.
	URL string
	Dir string
}

func (in Input) valuesFiles() []string {
	names := slices.Clone(in.Helm.Values)
	for _, h := range in.HelmFor {
		names = append(names, h.Options.Values...)
	}
	return names
}

// overrides reads the Helm options, in the order in which they apply.
func (in Input) overrides(env source.Env) (overrides []source.Override) {
	for _, h := range append(slices.Clip(in.HelmFor), HelmFor{Options: in.Helm}) {
		if opts := source.HelmOptions(h.Options); !opts.IsZero() {
			overrides = append(overrides, env.ReadOverride(h.Name, opts))
		}
	}
	return overrides
}

// A Loader is a way to load a release: [Sources], [Lock], [Replica] or [Media].
type Loader interface {
	load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error)
}

// openContent opens the bytes of a loaded release. Only a verb that resolves or copies calls it.
type openContent func(ctx context.Context) (transfer, error)

func (in Input) load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error) {
	if in.From == nil {
		return inventory.Release{}, nil, errNoSources
	}
	return in.From.load(ctx, s, env)
}

var errNoSources = report.Usagef("no sources were named: give files, directories or - as arguments, or use --image, --chart, --release, --catalog, --cluster or -c")

// gather reads sources, and scans the text that they yield.
func gather(ctx context.Context, env source.Env, rep *report.Report, roots ...source.Source) (source.Yield, inventory.Scanned, error) {
	gathered, err := source.Gather(ctx, env, roots...)
	if err != nil {
		return gathered, inventory.Scanned{}, err
	}
	rep.UseNames(gathered.Names())
	rep.Add(gathered.Problems...)
	if gathered.Problems.Worst() < payload.Failure {
		warnOfUnusedHelm(env.Overrides, gathered.Charts, rep)
	}
	scanned, err := inventory.Scan(ctx, gathered, env.Scan(), rep)
	return gathered, scanned, err
}

func warnOfUnusedHelm(overrides []source.Override, charts []source.Chart, rep *report.Report) {
	for _, override := range overrides {
		switch {
		case len(charts) == 0:
			rep.Add(report.Unused("Helm options were given, but no source is a chart", ""))
			return
		case !slices.ContainsFunc(charts, func(c source.Chart) bool { return override.Selects(c.Selectors) }):
			names := convert(charts, func(c source.Chart) string { return c.Selectors[0] })
			slices.Sort(names)
			rep.Add(report.Unused(fmt.Sprintf("Helm options were given for %s, but the release has no chart of that name", override.Chart),
				"its charts are "+strings.Join(slices.Compact(names), ", ")))
		}
	}
}
