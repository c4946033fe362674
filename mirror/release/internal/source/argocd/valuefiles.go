package argocd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
)

// A fileSource has the files that a source's options name.
type fileSource interface {
	// read also returns the file's name in a repository, if it has one.
	read(ctx context.Context, file string) (data []byte, name string, err error)
}

// A chartHome is where a chart came from. Paths are relative to the chart.
type chartHome interface {
	fileSource
	// defaults returns the chart's values.yaml, if a repository has it.
	defaults() object.Value
}

// inFolder is a folder of a repository. A path that starts with a slash is from the repository's root.
type inFolder struct {
	folder checkout.Folder
	dir    string
}

func (f inFolder) resolve(file string) string {
	if path.IsAbs(file) {
		return path.Clean("." + file)
	}
	return path.Join(f.dir, file)
}

func (f inFolder) read(_ context.Context, file string) ([]byte, string, error) {
	doc, err := f.folder.Read(f.resolve(file))
	return doc.Data, f.folder.Name(f.resolve(file)), err
}

func (f inFolder) defaults() object.Value {
	if layers, err := chart.ValuesFile(f.folder, f.resolve("values.yaml")); err == nil {
		return layers[0].Value
	}
	return object.Value{}
}

// match returns the files that match a pattern, in the order of their paths.
func (f inFolder) match(pattern string) (files []string, _ error) {
	pattern = f.resolve(pattern)
	matcher, err := glob.Compile(strings.ReplaceAll(pattern, "**/", "{,**/}"), '/')
	if err != nil {
		return nil, err
	}
	err = f.folder.Walk(fixedPart(pattern), func(file string, isDir bool) error {
		if !isDir && matcher.Match(file) {
			files = append(files, "/"+file)
		}
		return nil
	})
	if err == nil && files == nil {
		err = fmt.Errorf("%s: %w", pattern, fs.ErrNotExist)
	}
	return files, err
}

const wildcards = "*?["

// fixedPart returns the folder that holds all that a pattern matches. A path without wildcards is returned as it is.
func fixedPart(pattern string) string {
	if at := strings.IndexAny(pattern, wildcards); at >= 0 {
		return path.Dir(pattern[:at] + "x")
	}
	return pattern
}

// packaged is the archive of a chart.
type packaged struct{ chart chart.Package }

func (p packaged) read(_ context.Context, file string) ([]byte, string, error) {
	data, err := p.chart.File(strings.TrimPrefix(file, "/"))
	return data, "", err
}

func (packaged) defaults() object.Value { return object.Value{} }

// onWeb is a file that the entry names by its URL. A mirror cannot serve it, and Argo CD reads a repository's files
// only through a source for that repository, which is for the user to add.
type onWeb struct {
	*reading
	entry object.Value
}

func (w onWeb) read(ctx context.Context, address string) ([]byte, string, error) {
	d, err := w.env.Fetch.File(ctx, address)
	if err == nil {
		w.Editors = append(w.Editors, source.Uneditable(w.entry.Origin(), "it reads values from a URL, which a registry cannot serve",
			"copy the file into a git repository, and name it by its path"))
	}
	return d.Data, "", err
}

// locate returns where an entry of valueFiles or fileParameters is, and its path there.
func (r *reading) locate(entry object.Value, home chartHome) (_ fileSource, file string, ok bool) {
	first, rest, _ := strings.Cut(entry.String(), "/")
	for _, other := range r.app.sources() {
		if other.Get("ref").Exists() && first == "$"+other.Get("ref").String() {
			folder, ok := repository(r.env, r.Yield, r.app.entry, other.Get("repoURL"), other.Get("targetRevision").String(), r.pathsIn(first, rest)...)
			return inFolder{folder, "."}, r.withVariables(object.Of(rest)).String(), ok
		}
	}
	switch file = r.withVariables(entry).String(); {
	case strings.HasPrefix(first, "$") && !strings.Contains(first, "ARGOCD_"):
		return nil, "", r.fail(fmt.Errorf("it has no source with the ref %s", first[1:]), "correct "+entry.String())
	case strings.Contains(file, "://"):
		return onWeb{r, entry}, file, true
	}
	return home, file, true
}

// pathsIn returns the paths by which the repository of a ref can be recognised: file and the other values files, which
// may be optional, and then their folders.
func (r *reading) pathsIn(ref, file string) (paths []string) {
	for _, entry := range append([]string{ref + "/" + file}, r.spec.Get("helm", "valueFiles").Strings()...) {
		if inside, isInRef := strings.CutPrefix(entry, ref+"/"); isInRef {
			paths = append(paths, fixedPart(r.withVariables(object.Of(inside)).String()))
		}
	}
	for _, file := range slices.Clone(paths) {
		paths = append(paths, path.Dir(file))
	}
	return paths
}

// A valueFile is an entry of valueFiles, or one of the files that it matches.
type valueFile struct {
	in      fileSource
	path    string
	entry   object.Value
	matched bool
}

// valueFiles returns the layers of valueFiles. own is the last of them whose path is written with a parameter.
func (r *reading) valueFiles(ctx context.Context, home chartHome) (layers []chart.Layer, own object.Value, ok bool) {
	files, ok := r.listValueFiles(home)
	for _, f := range files {
		data, name, err := f.in.read(ctx, f.path)
		var more []chart.Layer
		if err == nil {
			if more, err = chart.Layers(object.Parse(name, data)); err != nil {
				err = fmt.Errorf("%s: %w", f.path, err)
			}
		}
		if !r.tolerates(err) {
			return nil, own, false
		}
		if layers = append(layers, more...); more != nil && f.entry.HasVariable() {
			own = more[len(more)-1].Value
		}
	}
	return layers, own, ok
}

// listValueFiles expands patterns. A file that is also named outright counts only there.
func (r *reading) listValueFiles(home chartHome) (files []valueFile, ok bool) {
	named := map[string]bool{}
	for _, entry := range r.spec.Get("helm", "valueFiles").Items() {
		in, file, ok := r.locate(entry, home)
		if !ok {
			return nil, false
		}
		folder, isFolder := in.(inFolder)
		if !isFolder || !strings.ContainsAny(file, wildcards) {
			files, named["/"+folder.resolve(file)] = append(files, valueFile{in: in, path: file, entry: entry}), true
			continue
		}
		matches, err := folder.match(file)
		if !r.tolerates(err) {
			return nil, false
		}
		for _, match := range matches {
			files = append(files, valueFile{in, match, entry, true})
		}
	}
	return slices.DeleteFunc(files, func(f valueFile) bool { return f.matched && named[f.path] }), true
}

// tolerates reports the error of a values file, unless there is none or the file may be missing.
func (r *reading) tolerates(err error) bool {
	return err == nil || (errors.Is(err, fs.ErrNotExist) && r.spec.Get("helm", "ignoreMissingValueFiles").IsTrue()) || r.fail(err, "correct its valueFiles")
}
