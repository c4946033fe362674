package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/install"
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

// checkOut refuses, before any work is done, an output folder that cannot be written, or where the
// output would harm the user's files or take the place of a release with nothing.
func (r *Run) checkOut(rel *release, alsoWritten ...string) {
	out := r.out()
	for _, source := range config.Strings(r.Sources) {
		within, err := filepath.Rel(realPath(string(out)), realPath(source))
		top, _, _ := strings.Cut(filepath.ToSlash(within), "/")
		if err == nil && slices.Contains([]string{".", "manifests", "rendered", "charts", "config", mappingName}, top) {
			r.reportAt(source, payload.BadInput, codeOutput, fmt.Sprintf("the output in %s would be written over or into this source", out), outHint)
			return
		}
	}
	if err := out.Check(append(alsoWritten, foreseenFiles(rel)...)); err != nil {
		r.report(unfitOut(err))
	}
	// The usual cause is a command that failed at the other end of a pipe.
	if len(rel.inventory.Images)+len(r.waivers) == 0 && !r.has(payload.Finding) && r.outHoldsImages() {
		r.reportAt("--out", payload.BadInput, codeNoImage, fmt.Sprintf("a release with no image would replace the one in %s", out),
			fmt.Sprintf("check the sources; if that is meant, remove %s or give another --out", out))
	}
}

func (r *Run) outHoldsImages() bool {
	mapping, err := os.Stat(r.out().Join(mappingName))
	return err == nil && mapping.Size() > 0 && r.out().IsOutput()
}

// foreseenFiles are the files of the output whose names follow from the sources alone.
func foreseenFiles(rel *release) []string {
	names := []string{mappingName}
	for _, doc := range rel.sources.Documents {
		names = append(names, manifestsDir+doc.Path)
	}
	for _, doc := range rel.sources.Builds {
		names = append(names, renderedDir+doc.Path)
	}
	for _, chart := range rel.charts {
		names = append(names, "charts/"+chart.Name+"/chart.tgz", "charts/"+chart.Name+"/values.yaml")
	}
	return names
}

// foreseenConfig names the configuration for rel, if a first output has to share its folder with someone's config/.
func (r *Run) foreseenConfig(rel *release, to payload.Mirror) (names []string) {
	if _, err := os.Lstat(r.out().Join("config")); err == nil && !r.out().IsOutput() {
		// The problems of both steps are reported when the real configuration is made.
		placement, _ := payload.Place(rel.inventory.Images, to)
		files, _ := rewrite.Config([]*payload.Lock{{Content: rel.inventory, Placement: placement}}, rewrite.ConfigOptions{})
		names = pathsOf(files)
	}
	return names
}

func pathsOf(files []payload.Document) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}

const outHint = "give --out a writable folder of its own"

func unfitOut(err error) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: codeOutput, Origins: []payload.Origin{{File: "--out"}}, Message: err.Error(), Hint: outHint, Err: err,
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
		late := unfitOut(err)
		late.Severity = payload.Failure // Images may have been copied, and a full disk may pass.
		return late
	}
	defer staged.Close()
	if err := commit(); err != nil {
		return err
	}
	if err := staged.Commit(); err != nil {
		return fmt.Errorf("writing to %s: %w", r.out(), err)
	}
	r.report(install.WarnOfHooks(string(r.out()), files)...)
	return nil
}
