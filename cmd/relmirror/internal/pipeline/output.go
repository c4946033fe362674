package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/rewrite"
)

const (
	lockName    = "lock.json"
	mappingName = "mapping.txt"
)

// rewriteSources returns manifests/, rendered/ and charts/ for a mirror, each proved, and completes rel's waivers.
func (r *Run) rewriteSources(ctx context.Context, rel *release, to payload.Mirror) ([]payload.Document, error) {
	inv := &rel.inventory
	inv.Waivers = r.sortedWaivers()
	renamer := payload.NewRenamer(inv, to, r.PinMode())
	manifests, problems := rewrite.Documents(ctx, rel.manifests, inv, renamer, r.Limits.Effective())
	r.report(problems...)
	rendered, problems := rewrite.Documents(ctx, rel.rendered, inv, renamer, r.Limits.Effective())
	r.report(problems...)
	files := slices.Concat(under(manifestsDir, manifests), rendered)
	for _, chart := range rel.charts {
		values, problems, err := helm.Values(ctx, chart, renamer, r.scanOptions())
		if err != nil {
			return nil, fmt.Errorf("chart %s: %w", chart.Name, err)
		}
		for _, p := range problems {
			for i, o := range p.Origins {
				if strings.HasPrefix(o.File, chart.Name+"/") {
					p.Origins[i].File = renderedDir + o.File
				}
			}
			r.report(p)
		}
		dir := "charts/" + chart.Name
		files = append(files, payload.Document{Path: dir + "/chart.tgz", Data: chart.Archive},
			payload.Document{Path: dir + "/values.yaml", Mode: valuesMode(chart), Data: values})
	}
	inv.Waivers = r.sortedWaivers()
	return files, ctx.Err()
}

// valuesMode keeps the output's values as private as the most private file that went into them.
func valuesMode(chart payload.Chart) fs.FileMode {
	mode := fs.FileMode(0o644)
	for _, values := range chart.Values {
		mode &= cmp.Or(values.Mode, mode) | 0o600
	}
	return mode
}

// emit returns the whole output but the lock file, and the lock. The configuration also covers others.
func (r *Run) emit(ctx context.Context, rel *release, to payload.Mirror, opts rewrite.ConfigOptions, others ...*payload.Lock) ([]payload.Document, *payload.Lock, error) {
	files, err := r.rewriteSources(ctx, rel, to)
	if err != nil {
		return nil, nil, err
	}
	placement, collisions := payload.Place(rel.inventory.Images, to)
	r.report(collisions...)
	lock := &payload.Lock{Content: rel.inventory, Placement: placement}
	opts.AllowFallback = r.AllowFallback
	configuration, problems := rewrite.Config(append([]*payload.Lock{lock}, others...), opts)
	if r.has(payload.Finding) {
		// Remarks on the configuration would only bury what has to be settled first.
		problems = slices.DeleteFunc(problems, func(p payload.Problem) bool { return p.Severity == payload.Note })
	}
	r.report(problems...)
	lock.Content.Waivers = r.sortedWaivers()
	return append(files, configuration...), lock, nil
}

// checkOut refuses, before any work is done, an output folder where the output would harm the user's files.
func (r *Run) checkOut(rel *release, alsoWritten ...string) {
	out := r.out()
	const hint = "give --out a folder of its own"
	for _, source := range config.Strings(r.Sources) {
		within, err := filepath.Rel(realPath(string(out)), realPath(source))
		top, _, _ := strings.Cut(filepath.ToSlash(within), "/")
		if err == nil && slices.Contains([]string{".", "manifests", "rendered", "charts", "config"}, top) {
			r.reportAt(source, payload.BadInput, codeOutput, fmt.Sprintf("the output in %s would be written over or into this source", out), hint)
			return
		}
	}
	names := append(alsoWritten, mappingName)
	for _, doc := range rel.sources.Documents {
		names = append(names, manifestsDir+doc.Path)
	}
	if err := out.Check(names); err != nil {
		r.reportAt("--out", payload.BadInput, codeOutput, err.Error(), hint)
	}
}

// lockOut waits until this run is the only one that writes to the output folder. It holds until Close.
func (r *Run) lockOut(ctx context.Context) (err error) {
	if r.unlockOut == nil {
		r.unlockOut, err = r.out().Lock(ctx, func() { r.Log.Warn(fmt.Sprintf("waiting for another run that uses %s", r.out())) })
	}
	return err
}

// writeOut replaces the output. Once everything is safely on disk it calls commit, and stops if that fails.
func (r *Run) writeOut(ctx context.Context, files []payload.Document, commit func() error, keep ...string) error {
	if err := r.lockOut(ctx); err != nil {
		return err
	}
	staged, err := r.out().Stage(files, keep...)
	if err != nil {
		return err
	}
	defer staged.Close()
	if err := commit(); err != nil {
		return err
	}
	if err := staged.Commit(); err != nil {
		return fmt.Errorf("writing to %s: %w", r.out(), err)
	}
	return nil
}
