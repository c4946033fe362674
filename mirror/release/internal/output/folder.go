package output

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/outdir"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

const folderHint = "give --out a writable folder of its own"

// A Folder is the output folder of one run.
type Folder struct {
	outdir.Dir
	log    *slog.Logger
	unlock func()
	// unapplied are the parts of the output that nobody applies by hand, whose hooks need no warning.
	unapplied []string
}

// NewFolder returns the folder dir, which need not exist yet. The caller must close it.
func NewFolder(dir string, log *slog.Logger) *Folder { return &Folder{Dir: outdir.Dir(dir), log: log} }

// Acquire waits until this run is the only one that writes to the folder, which it stays until Close.
func (f *Folder) Acquire(ctx context.Context) (err error) {
	if f.unlock == nil {
		f.unlock, err = f.Lock(ctx, func() { f.log.Warn(fmt.Sprintf("waiting for another run that uses %s", f.Dir)) })
	}
	if err != nil && ctx.Err() == nil {
		return folderProblem(payload.BadInput, err)
	}
	return err
}

// Close lets other runs write to the folder.
func (f *Folder) Close() {
	if f.unlock != nil {
		f.unlock()
	}
}

// LastImages returns the images of the run that wrote the folder. It returns none if the lock cannot be read.
func (f *Folder) LastImages() []payload.Image {
	data, _ := os.ReadFile(f.Join(LockName))
	if lock, err := payload.DecodeLock(data); err == nil {
		return lock.Content.Images
	}
	return nil
}

// Preflight refuses, before any work is done, a folder that cannot be written, or where the output for rel would
// overwrite the user's files or replace a release by an empty one. also are further files that will be written.
func (f *Folder) Preflight(rel inventory.Release, to payload.Mirror, rep *report.Report, also ...string) {
	written := []string{".", "manifests", "rendered", "charts", "config", MappingName}
	if rel.Gathered.Repo != nil {
		written = append(written, checkout.TreeDir, checkout.ReposDir)
		f.unapplied = followedParts(rel.Gathered)
	}
	for _, name := range rel.Paths {
		within, err := filepath.Rel(files.RealPath(string(f.Dir)), files.RealPath(name))
		top, _, _ := strings.Cut(filepath.ToSlash(within), "/")
		if err == nil && slices.Contains(written, top) {
			rep.Add(report.At(name, payload.BadInput, report.CodeOutput, fmt.Sprintf("the output in %s would be written over or into this source", f.Dir), folderHint))
			return
		}
	}
	if err := f.Check(slices.Concat(also, f.expectedFiles(rel, to))); err != nil {
		rep.Add(folderProblem(payload.BadInput, err))
	}
	// The usual cause is a command that failed at the other end of a pipe.
	if len(rel.Images)+len(rep.Waivers()) == 0 && !rep.Blocks() && f.holdsImages() {
		rep.Add(report.At("--out", payload.BadInput, report.CodeNoImage, fmt.Sprintf("a release with no image would replace the one in %s", f.Dir),
			fmt.Sprintf("check the sources; if you do want an empty release, remove %s or give another --out", f.Dir)))
	}
}

func (f *Folder) holdsImages() bool {
	mapping, err := os.Stat(f.Join(MappingName))
	return err == nil && mapping.Size() > 0 && f.IsOutput()
}

// expectedFiles are the files of the output whose names follow from the sources alone.
func (f *Folder) expectedFiles(rel inventory.Release, to payload.Mirror) []string {
	names := []string{MappingName}
	for _, doc := range rel.Sources.Documents {
		names = append(names, manifestsDir+doc.Path)
	}
	if repo := rel.Gathered.Repo; repo != nil {
		names = append(names, Paths(repo.Files)...)
	}
	for _, doc := range rel.Gathered.Builds {
		names = append(names, source.RenderedDir+doc.Path)
	}
	for _, chart := range rel.Charts {
		archive, values := chartFiles(chart)
		names = append(names, archive, values)
	}
	// A first output may have to share its folder with someone's config/.
	if _, err := os.Lstat(f.Join("config")); err == nil && !f.IsOutput() {
		// The problems of both steps are reported when the real configuration is made.
		placement, _ := payload.Place(rel.Images, to)
		configuration, _ := rewrite.Config([]*payload.Lock{{Content: rel.Inventory, Placement: placement}}, rewrite.ConfigOptions{})
		names = append(names, Paths(configuration)...)
	}
	return names
}

// Write replaces the output. Once everything is safely on disk it calls commit, and stops if that fails.
// Earlier files that are named in keep stay.
func (f *Folder) Write(ctx context.Context, docs []payload.Document, rep *report.Report, commit func() error, keep ...string) error {
	if err := f.Acquire(ctx); err != nil {
		return err
	}
	staged, err := f.Stage(docs, keep...)
	if err != nil {
		return folderProblem(payload.Failure, err) // This is no bad input: images may have been copied, and a rerun may work.
	}
	defer staged.Close()
	if err := commit(); err != nil {
		return err
	}
	if err := staged.Commit(); err != nil {
		return fmt.Errorf("writing to %s: %w", f.Dir, err)
	}
	applied := slices.DeleteFunc(slices.Clone(docs), func(doc payload.Document) bool {
		return slices.ContainsFunc(f.unapplied, func(name string) bool { return checkout.Contains(name, doc.Path) })
	})
	rep.Add(warnOfHooks(string(f.Dir), applied)...)
	return nil
}

func folderProblem(severity payload.Severity, err error) payload.Problem {
	p := report.At("--out", severity, report.CodeOutput, err.Error(), folderHint)
	p.Err = err
	return p
}
