// Package local reads the files and folders that a user names.
package local

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/outdir"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

// A Path is a file, a folder, or "-" for standard input. Links are followed, and whatever is left out is reported.
type Path string

// Key implements [source.Source].
func (p Path) Key() string { return string(p) }

// Read implements [source.Source].
func (p Path) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	w := &walker{env: env, skipper: env.Skipper(), root: checkout.Name(string(p))}
	root := entry{name: filepath.Clean(string(p)), path: checkout.RootPath(string(p))}
	if p == files.Stdin {
		root.path = "stdin.yaml"
	}
	w.Paths, w.Roots = []string{string(p)}, []string{w.root}
	env.Checkouts.AddNamed(w.root, checkout.Named{Local: root.name, Path: root.path})
	switch info, err := os.Stat(string(p)); {
	case p == files.Stdin && env.IsCredential(files.Stdin):
		w.Report(secrets.LeftOut("standard input"))
	case p == files.Stdin:
		w.file(root, 0)
	case err != nil:
		w.Report(report.At(string(p), payload.BadInput, payload.CodeUnreadable, files.Cause(err).Error(), absentHint(string(p))))
	default:
		w.visit(ctx, root, info, nil)
	}
	return w.Yield, nil
}

// absentHint tells a mistyped path from something that is no path at all.
func absentHint(name string) string {
	_, notRef := payload.ParseRef(strings.TrimPrefix(strings.TrimPrefix(name, "oci://"), "docker://"))
	switch {
	case strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://"):
		return "this command takes no URL: download the file first, or pipe it to -"
	case notRef == nil && strings.ContainsAny(name, ":@"):
		return "arguments are files and folders: name an image with --image, and a remote chart with --chart"
	}
	return "check the path"
}

// An entry is a file or a folder: its name on this machine, and its path in the output.
type entry struct{ name, path string }

type walker struct {
	source.Yield
	env     source.Env
	skipper source.Skipper
	// root is the path's name in package checkout.
	root string
}

func (w *walker) visit(ctx context.Context, e entry, info fs.FileInfo, parents []fs.FileInfo) {
	switch {
	case w.env.Credentials.Include(info):
		w.Report(secrets.LeftOut(e.name))
	case info.IsDir() && media.Exists(e.name):
		w.skipMedia(e.name, len(parents) == 0)
	// A pipe can be read only once, so no kind may look into it.
	case !info.IsDir() && !info.Mode().IsRegular():
		w.file(e, 0)
	case w.open(e.name, info):
		w.filesBeside(e)
	case info.IsDir():
		w.directory(ctx, e, append(parents, info))
	default:
		w.file(e, info.Mode().Perm())
	}
}

// open reports whether the path is a source of another kind, and if so yields that.
func (w *walker) open(name string, info fs.FileInfo) bool {
	for _, kind := range w.env.Kinds {
		if kind.Open == nil {
			continue
		}
		if further := kind.Open(name, info); further != nil {
			w.Further = append(w.Further, further)
			return true
		}
	}
	return false
}

// filesBeside reads the files that a kind asks for in a folder that is another source, such as a chart.
func (w *walker) filesBeside(dir entry) {
	for _, kind := range w.env.Kinds {
		for _, name := range kind.Beside {
			e := entry{name: filepath.Join(dir.name, name), path: path.Join(dir.path, name)}
			if info, err := os.Stat(e.name); err == nil && info.Mode().IsRegular() && !w.env.Credentials.Include(info) {
				w.file(e, info.Mode().Perm())
			}
		}
	}
}

func (w *walker) file(e entry, mode fs.FileMode) {
	data, err := w.env.Files.Read(e.name)
	if err != nil {
		w.Report(report.UnreadableAt(e.name, err)...)
		return
	}
	file := source.File{Document: payload.Document{Path: e.path, Mode: mode, Data: data}, Name: e.name, InRepository: checkout.Name(e.name), Root: w.root}
	w.Files = append(w.Files, file)
	w.Report(checkNoSettings(file)...)
	if file.InRepository == w.root {
		w.warnOfLoneFile(e.name)
	}
}

// warnOfLoneFile is for a file that was named where its folder was probably meant. Scanning it finds few of the images.
func (w *walker) warnOfLoneFile(name string) {
	var message string
	switch {
	case filepath.Base(name) == "Chart.yaml":
		message = "only this file is scanned, and the chart is not rendered"
	case kustomize.IsKustomization(filepath.ToSlash(name)):
		message = "only this file is scanned, and the kustomization is not built"
	default:
		return
	}
	w.Report(report.At(name, payload.Warning, report.CodeSkipped, message, "name its folder instead: "+filepath.Dir(name)))
}

func (w *walker) directory(ctx context.Context, dir entry, parents []fs.FileInfo) {
	children, err := os.ReadDir(dir.name)
	if err != nil {
		w.Report(report.At(dir.name, payload.BadInput, payload.CodeUnreadable, files.Cause(err).Error(), "check its permissions"))
	}
	for _, child := range children {
		if ctx.Err() != nil {
			return
		}
		e := entry{name: filepath.Join(dir.name, child.Name()), path: path.Join(dir.path, child.Name())}
		info, err := os.Stat(e.name)
		if err != nil {
			w.brokenLink(e.name, err)
		} else if w.skipper.IsOutput(e.name, info) {
			w.skipOutput(outdir.Dir(e.name))
		} else if reason := w.reasonToSkip(info, parents); reason != "" {
			w.Report(report.At(e.name, payload.Note, report.CodeSkipped, "not scanned: "+reason, ""))
		} else {
			w.visit(ctx, e, info, parents)
		}
	}
}

// skipOutput reports an output folder among the sources, as a warning if it also holds files of the user's.
func (w *walker) skipOutput(dir outdir.Dir) {
	if name, found := dir.Foreign(); found {
		w.Report(report.At(string(dir), payload.Warning, report.CodeSkipped, fmt.Sprintf("not scanned: it is an output folder, but also holds %s", name),
			"if that is part of the release, name it as a source, and keep the output in a folder of its own"))
	} else {
		w.Report(report.At(string(dir), payload.Note, report.CodeSkipped, "not scanned: it is an output folder", ""))
	}
}

// skipMedia refuses media that was named as a source, since a scan would find no release in it.
func (w *walker) skipMedia(dir string, named bool) {
	severity := payload.Warning
	if named {
		severity = payload.BadInput
	}
	w.Report(report.At(dir, severity, report.CodeSkipped, "not scanned: it is air-gap media",
		"to read its release, give it to sync as --media, or to another command as --lock"))
}

// brokenLink is bad input if the name is a manifest's, and otherwise a warning.
func (w *walker) brokenLink(name string, err error) {
	severity := payload.Warning
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
		severity = payload.BadInput
	}
	w.Report(report.At(name, severity, payload.CodeUnreadable, "cannot be followed: "+files.Cause(err).Error(), "fix or remove the link"))
}

func (w *walker) reasonToSkip(info fs.FileInfo, parents []fs.FileInfo) string {
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(info, parent) }) {
		return "it links to a directory that contains it"
	}
	return w.skipper.Reason(info)
}
