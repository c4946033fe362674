// Package output makes the files that point a release at a mirror, and writes them to the output folder.
// Start with [Render].
package output

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// Names in the output.
const (
	LockName    = "lock.json"
	MappingName = "mapping.txt"

	manifestsDir = "manifests/"
)

// A Target is the mirror that the output is for.
type Target struct {
	Mirror payload.Mirror
	Pin    payload.Pin
	Config rewrite.ConfigOptions
	// Others are further releases that the node configuration must cover.
	Others []*payload.Lock
}

// An Output is a release, rewritten and proved.
type Output struct {
	// Files are all but the lock.
	Files []payload.Document
	Lock  *payload.Lock
	// Notes are for the run that writes the files. Anything more severe was reported.
	Notes payload.Problems
	// treeProved is set if there is a tree, and following it again showed no new problem. treeExcused is set
	// if it needs an image from upstream of which the user knows.
	treeProved, treeExcused bool
	// needsTree is set if the sources have holders, which only the tree points at the mirror.
	needsTree bool
}

// Render returns the rewritten sources and the node configuration.
func Render(ctx context.Context, rel inventory.Release, to Target, rep *report.Report) (Output, error) {
	out, err := Rewrite(ctx, rel, to, rep)
	if err != nil {
		return out, err
	}
	configuration, problems := rewrite.Config(append([]*payload.Lock{out.Lock}, to.Others...), to.Config)
	out.Files = append(out.Files, configuration...)
	out.report(problems, rep)
	return out, nil
}

// Rewrite returns manifests/, rendered/, charts/ and tree/ alone.
func Rewrite(ctx context.Context, rel inventory.Release, to Target, rep *report.Report) (Output, error) {
	placement, collisions := payload.Place(rel.Images, to.Mirror)
	out := Output{Lock: &payload.Lock{Content: rel.Inventory, Placement: placement}}
	out.report(collisions, rep)
	inv := &out.Lock.Content
	renamer := payload.NewRenamer(inv, to.Mirror, cmp.Or(to.Pin, payload.PinBoth))
	manifests, manifestProblems := rewrite.Documents(ctx, rel.Manifests, inv, renamer, rel.ScanOptions.Limits)
	rendered, renderedProblems := rewrite.Documents(ctx, rel.Rendered, inv, renamer, rel.ScanOptions.Limits)
	for i := range manifests {
		manifests[i].Path = manifestsDir + manifests[i].Path
	}
	out.Files = slices.Concat(manifests, rendered)
	operandNotes, err := upstreamOperands(ctx, rel, renamer, out.Files)
	if err != nil {
		return out, err
	}
	out.report(rel.Gathered.CountedProblems(operandNotes), rep)
	values, chartProblems, err := out.addCharts(ctx, rel, renamer)
	if err != nil {
		return out, err
	}
	problems := append(rel.Gathered.CountedProblems(slices.Concat(manifestProblems, renderedProblems)), chartProblems...)
	out.report(problems, rep)
	if rel.Gathered.Repo != nil {
		err = out.addTree(ctx, rel, source.Mirror{Renamer: renamer, PlainHTTP: to.Config.PlainHTTP}, values, problems, rep)
	}
	return out, cmp.Or(err, ctx.Err())
}

// report keeps the notes among problems, reports the rest, and brings the lock's waivers up to date.
func (o *Output) report(problems payload.Problems, rep *report.Report) {
	for _, p := range problems {
		if p.Severity == payload.Note {
			o.Notes = append(o.Notes, p)
		} else {
			rep.Add(p)
		}
	}
	o.Lock.Content.Waivers = rep.Waivers()
}

// WithLock returns the files and the lock's.
func (o Output) WithLock() ([]payload.Document, error) {
	encoded, err := o.Lock.Encode()
	return append(slices.Clip(o.Files), payload.Document{Path: LockName, Data: encoded}), err
}

func chartFiles(chart payload.Chart) (archive, values string) {
	return "charts/" + chart.Name + "/chart.tgz", "charts/" + chart.Name + "/values.yaml"
}

// inRendered gives the problems of a chart's rendering the paths that its files have in the output.
func inRendered(chart payload.Chart, problems payload.Problems) payload.Problems {
	for _, p := range problems {
		for i, o := range p.Origins {
			if strings.HasPrefix(o.File, chart.Name+"/") {
				p.Origins[i].File = source.RenderedDir + o.File
			}
		}
	}
	return problems
}

// valuesMode keeps the output's values as private as the most private file that went into them.
func valuesMode(chart payload.Chart) fs.FileMode {
	mode := fs.FileMode(0o644)
	for _, values := range chart.Values {
		mode &= cmp.Or(values.Mode, mode) | 0o600
	}
	return mode
}

// Paths returns the names of files.
func Paths(files []payload.Document) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}
