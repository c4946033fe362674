package release

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// RewriteOptions are the options of [Rewrite].
type RewriteOptions struct {
	Env Env
	Input
	Target Target
	// Out is the folder for the manifests and the node configuration. Without one, the release must be one
	// file, which the result holds.
	Out string
}

// A RewriteResult says what [Rewrite] did.
type RewriteResult struct {
	// Data is the one source file rewritten, if there is no output folder.
	Data []byte `json:"-"`
	// Out is the folder that was written, if one was, and Files are the files in it.
	Out     string           `json:"out,omitempty"`
	Files   []string         `json:"files,omitempty"`
	Images  int              `json:"images"`
	Waivers []payload.Waiver `json:"waivers,omitempty"`
	// Charts is how many of the Images are Helm charts.
	Charts int `json:"-"`
}

// Rewrite points a release at a mirror without copying anything. References get digests only from a lock.
func Rewrite(ctx context.Context, opts RewriteOptions) (_ *RewriteResult, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	to, err := opts.Target.Mirror()
	if err != nil {
		return nil, err
	}
	env := s.sourceEnv(opts.Input, to)
	env.Out = opts.Out
	rel, _, err := opts.load(ctx, s, env)
	if err != nil {
		return nil, err
	}
	if rel, to, err = withLockedDigests(rel.Final(s.report), opts.Target, to); err != nil {
		return nil, err
	}
	to = placingReleases(to, rel.Releases)
	if opts.Out == "" {
		return rewriteOne(ctx, rel, opts.Target.output(to, nil, false), s.report)
	}

	folder := output.NewFolder(opts.Out, s.env.Logger)
	defer folder.Close()
	folder.Preflight(rel, to, s.report)
	target, err := opts.Target.assumedOutput(to, s.env)
	if err != nil {
		return nil, err
	}
	out, err := output.Render(ctx, rel, target, s.report)
	s.report.AddAdvice(out.Notes...)
	if err != nil || s.report.Worst() >= payload.Failure {
		return nil, err
	}
	result := &RewriteResult{Images: len(rel.Images), Charts: payload.CountCharts(rel.Images), Waivers: out.Lock.Content.Waivers}
	// Output with findings is worth looking at, but never takes the place of an earlier one.
	if s.report.Blocks() && folder.IsOutput() {
		return result, nil
	}
	out.Files = folder.WithReadme(out)
	if err := folder.Write(ctx, out.Files, s.report, ctx.Err, output.LockName); err != nil {
		return nil, err
	}
	result.Out, result.Files = opts.Out, output.Paths(out.Files)
	return result, nil
}

// withLockedDigests gives each image the digest that a lock has for it in the mirror, which for a trimmed index is not
// upstream's. If to is the lock's own mirror, the returned one has the lock's layout, name and map rules.
func withLockedDigests(rel inventory.Release, target Target, to payload.Mirror) (_ inventory.Release, _ payload.Mirror, err error) {
	if rel.Pins == nil {
		return rel, to, nil
	}
	rel.Images = slices.Clone(rel.Images)
	for i, img := range rel.Images {
		if locked, ok := rel.Pins.Images[img.Source]; ok {
			rel.Images[i].Digest = locked.Digest
		}
	}
	if placed := rel.Pins.Placement; placed != nil && placed.Mirror.String() == to.String() {
		to, err = target.withDefaultsOf(placed.Mirror).Mirror()
	}
	return rel, to, err
}

func rewriteOne(ctx context.Context, rel inventory.Release, to output.Target, rep *report.Report) (*RewriteResult, error) {
	oneFile := len(rel.Paths) == 1 && len(rel.Sources.Documents) == 1 && len(rel.Sources.Builds)+len(rel.Sources.Charts) == 0
	oneFile = oneFile && (rel.Gathered.Repo == nil || len(rel.Gathered.Repo.Files)+len(rel.Gathered.Added) == 1)
	if !oneFile && rep.Worst() < payload.BadInput {
		return nil, report.Usagef("only one file can go to standard output: add --out DIR")
	}
	out, err := output.Rewrite(ctx, rel, to, rep)
	rep.AddAdvice(out.Notes...)
	if err != nil || rep.Worst() >= payload.Failure {
		return nil, err
	}
	// If the file has a holder, its version in the tree comes last.
	data := out.Files[0].Data
	if rel.Gathered.Repo != nil {
		data = out.Files[len(out.Files)-1].Data
	}
	return &RewriteResult{Data: data, Images: len(rel.Images), Charts: payload.CountCharts(rel.Images), Waivers: out.Lock.Content.Waivers}, nil
}
