// Package compose reads Compose projects as "docker compose up" does: with their .env and their override file, and
// without the images that they build.
package compose

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// Kind finds Compose files among the sources, by their names.
var Kind = source.Kind{Follow: projects}

var (
	composeFile = regexp.MustCompile(`(?i)(^|[._-])compose([._-].*)?\.ya?ml$`)
	// Compose takes the first of each of these lists that it finds.
	baseNames     = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	overrideNames = []string{"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"}
)

// A project is Compose files that are merged in order.
type project struct {
	files []string
	// envFiles are read in order, and need not exist.
	envFiles []string
	// sources are the files of the release, by their names.
	sources map[string]source.File
}

func projects(read source.Yield) (all []source.Source) {
	sources := lists.Index(read.Files, func(f source.File) string { return f.InRepository })
	for _, f := range read.Files {
		if !composeFile.MatchString(path.Base(f.InRepository)) {
			continue
		}
		dir := path.Dir(f.InRepository)
		p := project{files: []string{f.InRepository}, envFiles: []string{path.Join(dir, ".env")}, sources: sources}
		base, override := first(sources, dir, baseNames), first(sources, dir, overrideNames)
		if base != "" && override != "" && (f.InRepository == base || f.InRepository == override) {
			p.files = []string{base, override}
		}
		all = append(all, p)
	}
	return all
}

func first(sources map[string]source.File, dir string, names []string) string {
	for _, name := range names {
		if _, found := sources[path.Join(dir, name)]; found {
			return path.Join(dir, name)
		}
	}
	return ""
}

func (p project) Key() string { return fmt.Sprintf("%q %q", p.files, p.envFiles) }

// A reading is the work on one project.
type reading struct {
	project
	source.Yield
	env source.Env
}

func (p project) Read(_ context.Context, env source.Env) (source.Yield, error) {
	r := &reading{project: p, env: env}
	byName := map[string]service{}
	for _, file := range p.files {
		doc, err := r.parse(file)
		if _, isSource := p.sources[file]; err != nil && isSource {
			r.Report(source.Assumed(payload.Origin{File: p.sources[file].Path}, "its .env and its builds are ignored, because it is "+err.Error(), ""))
			return r.Yield, nil
		} else if err != nil {
			r.Report(source.NotFollowed(payload.Origin{File: file, Object: "the included Compose file"}, err, "put the file where the include names it"))
		}
		for _, name := range doc.Get("services").Keys() {
			byName[name] = r.apply(byName[name], doc, name, 0)
		}
		for _, entry := range doc.Get("include").Items() {
			r.include(entry, path.Dir(file))
		}
	}
	var services []service
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if s := byName[name]; s.written != nil {
			services = append(services, s)
		}
	}
	r.addImages(services)
	return r.Yield, nil
}

func (r *reading) read(file string) ([]byte, error) {
	if f, isSource := r.sources[file]; isSource {
		return f.Data, nil
	}
	doc, err := r.env.Checkouts.Around(path.Dir(r.files[0])).Read(file)
	return doc.Data, err
}

// parse returns a file's documents, merged.
func (r *reading) parse(file string) (merged object.Value, _ error) {
	data, err := r.read(file)
	if err != nil {
		return merged, err
	}
	docs, err := object.Parse(file, data)
	if err != nil {
		return merged, err
	}
	merged = docs[0]
	for _, doc := range docs[1:] {
		merged = merged.Merge(doc)
	}
	return merged, nil
}

// include follows an entry of "include" as a project of its own, in which this project's variables win.
func (r *reading) include(entry object.Value, dir string) {
	r.Holders = append(r.Holders, entry)
	paths := func(v object.Value) (names []string) {
		for _, file := range append(v.Strings(), v.String()) {
			if file != "" {
				names = append(names, checkout.Locate(dir, file))
			}
		}
		return names
	}
	included := project{files: append(paths(entry), paths(entry.Get("path"))...), envFiles: paths(entry.Get("env_file")), sources: r.sources}
	if text := string(entry.JSON()); included.files == nil || strings.Contains(text, "$") || strings.Contains(text, "://") || strings.Contains(text, "git@") {
		r.Report(source.NotFollowed(entry.Called("the include").Origin(), errors.New("it is not a plain file path"), `add the output of "docker compose config" to the sources`))
		return
	}
	if included.envFiles == nil {
		home := append(paths(entry.Get("project_directory")), path.Dir(included.files[0]))[0]
		included.envFiles = []string{path.Join(home, ".env")}
	}
	included.envFiles = append(slices.DeleteFunc(included.envFiles, func(file string) bool { return slices.Contains(r.envFiles, file) }), r.envFiles...)
	r.Further = append(r.Further, included)
}

// variables reads the environment files. They may hold secrets, so they are read only if an image needs them.
func (r *reading) variables(services []service) variables {
	v := variables{given: r.env.Options.Vars}
	if !slices.ContainsFunc(services, service.hasVariable) {
		return v
	}
	for _, file := range r.envFiles {
		data, err := r.read(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.Report(source.NotFollowed(payload.Origin{File: file, Object: "the environment file"}, err, "give the variables of the images with --var NAME=VALUE"))
		}
		v.settings = append(v.settings, parseSettings(file, data)...)
	}
	return v
}
