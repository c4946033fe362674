package release

import (
	"context"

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
	// VerifyKeys are files with cosign public keys. If there are any, a verb that resolves images refuses
	// each that none of them signed.
	VerifyKeys []string
}

// HelmOptions shape the rendering of a chart, as helm's flags of the same names do.
type HelmOptions struct {
	Values, Set, APIVersions            []string
	KubeVersion, ReleaseName, Namespace string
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
	if len(gathered.Charts) == 0 && gathered.Problems.Worst() < payload.Failure {
		warnOfUnusedHelm(env.Helm, rep)
	}
	scanned, err := inventory.Scan(ctx, gathered, env.Scan(), rep)
	return gathered, scanned, err
}

func warnOfUnusedHelm(opts source.HelmOptions, rep *report.Report) {
	if !opts.IsZero() {
		rep.Add(report.Unused("Helm options were given, but no source is a chart", ""))
	}
}
