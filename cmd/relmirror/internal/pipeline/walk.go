package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/outdir"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/kustomize"
)

const stdinName = "stdin.yaml"

// A localEntry is a file or a directory among the sources.
type localEntry struct {
	given  string // as the user would write it
	placed string // where `cp -r SOURCES manifests/` would put it
	mode   fs.FileMode
}

// A listing is what lies under the local sources, by what reads it.
type listing struct {
	files, charts, trees []localEntry
}

type walker struct {
	*Run
	listing
	skip []fs.FileInfo
	// outInfo is nil while the output folder does not exist.
	outInfo fs.FileInfo
}

// listLocal walks the local sources, following links. Whatever it leaves out, it reports.
func (r *Run) listLocal() listing {
	w := &walker{Run: r}
	w.outInfo, _ = os.Stat(string(r.out()))
	own := slices.Concat(r.private, config.Strings(r.Helm.Values), []string{r.File, string(r.Lock)})
	for _, chart := range r.Charts {
		own = append(append(own, string(chart.Chart)), config.Strings(chart.Values)...)
	}
	for _, name := range own {
		if info, err := os.Stat(name); err == nil {
			w.skip = append(w.skip, info)
		}
	}
	for _, source := range r.Sources {
		w.root(string(source))
	}
	return w.listing
}

func (w *walker) root(given string) {
	if given == "-" && w.stdinIsCredential() {
		w.report(leftOutCredential("standard input"))
		return
	}
	if given == "-" {
		w.files = append(w.files, localEntry{given: given, placed: stdinName})
		return
	}
	info, err := os.Stat(given)
	if err != nil {
		w.reportAt(given, payload.BadInput, payload.CodeUnreadable, cause(err).Error(), absentHint(given))
		return
	}
	placed := filepath.Base(given)
	if placed == ".." || placed == string(filepath.Separator) {
		placed = "."
	}
	w.visit(localEntry{given: filepath.Clean(given), placed: placed}, info, nil)
}

// absentHint tells a mistyped path from something that is no path at all.
func absentHint(given string) string {
	_, notRef := payload.ParseRef(strings.TrimPrefix(strings.TrimPrefix(given, "oci://"), "docker://"))
	switch {
	case strings.HasPrefix(given, "https://") || strings.HasPrefix(given, "http://"):
		return "arguments are local paths: download a manifest first, or pipe it to -; name a remote chart with --chart"
	case notRef == nil && strings.ContainsAny(given, ":@"):
		return "arguments are local paths: name an image with --image, and a remote chart with --chart"
	}
	return "check the path"
}

func (w *walker) visit(e localEntry, info fs.FileInfo, parents []fs.FileInfo) {
	if info.Mode().IsRegular() {
		e.mode = info.Mode().Perm()
	}
	switch {
	case w.credentials().Include(info):
		w.report(leftOutCredential(e.given))
	case info.IsDir() && media.Exists(e.given):
		w.skipMedia(e.given, len(parents) == 0)
	// Looking into a pipe would use it up.
	case (info.IsDir() || info.Mode().IsRegular()) && helm.IsChart(e.given):
		w.charts = append(w.charts, e)
	case info.IsDir():
		w.directory(e, append(parents, info))
	default:
		w.files = append(w.files, e)
	}
}

func (w *walker) directory(dir localEntry, parents []fs.FileInfo) {
	if kustomize.IsTree(dir.given) {
		w.trees = append(w.trees, dir)
	}
	children, err := os.ReadDir(dir.given)
	if err != nil {
		w.reportAt(dir.given, payload.BadInput, payload.CodeUnreadable, cause(err).Error(), "check its permissions")
	}
	for _, child := range children {
		e := localEntry{given: filepath.Join(dir.given, child.Name()), placed: path.Join(dir.placed, child.Name())}
		info, err := os.Stat(e.given)
		if err != nil {
			w.brokenLink(e, err)
		} else if info.IsDir() && (os.SameFile(info, w.outInfo) || outdir.Dir(e.given).IsOutput()) {
			w.skipOutput(outdir.Dir(e.given))
		} else if reason := w.reasonToSkip(info, parents); reason != "" {
			w.reportAt(e.given, payload.Note, codeSkipped, "not scanned: "+reason, "")
		} else {
			w.visit(e, info, parents)
		}
	}
}

// skipOutput warns if more than relmirror's own files go unscanned with an output folder.
func (w *walker) skipOutput(dir outdir.Dir) {
	if name, found := dir.Foreign(); found {
		w.reportAt(string(dir), payload.Warning, codeSkipped, fmt.Sprintf("not scanned: it is an output folder, but also holds %s", name),
			"if that is part of the release, name it as a source, and keep the output in a folder of its own")
	} else {
		w.reportAt(string(dir), payload.Note, codeSkipped, "not scanned: it is an output folder", "")
	}
}

// skipMedia refuses media that was named as a source, since a scan would find no release in it.
func (w *walker) skipMedia(dir string, named bool) {
	severity := payload.Warning
	if named {
		severity = payload.BadInput
	}
	w.reportAt(dir, severity, codeSkipped, "not scanned: it is air-gap media", "to read its release, give it to sync as --media, or to another command as --lock")
}

// brokenLink stops the run only for what may have been a manifest.
func (w *walker) brokenLink(e localEntry, err error) {
	severity := payload.Warning
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(e.given))) {
		severity = payload.BadInput
	}
	w.reportAt(e.given, severity, payload.CodeUnreadable, "cannot be followed: "+cause(err).Error(), "mend or remove the link")
}

func (w *walker) reasonToSkip(info fs.FileInfo, parents []fs.FileInfo) string {
	same := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
	switch {
	case slices.ContainsFunc(w.skip, same):
		return "this run reads it as settings, a lock, a chart or media"
	case slices.ContainsFunc(parents, same):
		return "it links to a directory that contains it"
	case slices.Contains([]string{".git", ".hg", ".svn"}, info.Name()):
		return "it belongs to version control"
	case !info.IsDir() && !info.Mode().IsRegular():
		return "it is not a regular file"
	}
	return ""
}

// readFile reads a file, or standard input for "-", within the limit on a source file.
func (r *Run) readFile(name string) ([]byte, error) {
	limit := r.Limits.Effective().FileSize
	tooLarge := payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Origins: []payload.Origin{{File: name}},
		Message: fmt.Sprintf("larger than the limit of %s for a source file", humanize.IBytes(uint64(limit))),
		Hint:    "raise it with --max-file-size",
	}
	in := r.Stdin
	var buf bytes.Buffer
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, cause(err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		} else if err == nil {
			buf.Grow(int(info.Size()) + bytes.MinRead)
		}
		in = f
	}
	if _, err := buf.ReadFrom(io.LimitReader(in, limit+1)); err != nil {
		return nil, cause(err)
	}
	if int64(buf.Len()) > limit {
		return nil, tooLarge
	}
	return buf.Bytes(), nil
}

// cause drops the operation and path from an error whose place is given anyway.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
