// Package helmfile follows the releases of a helmfile.yaml. It renders none of Helmfile's own templates, which may
// read the environment and run commands.
package helmfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// Kind finds helmfiles among the sources. One that the user names may have any name, as for helmfile --file.
var Kind = source.Kind{Beside: []string{"helmfile.yaml", "helmfile.yaml.gotmpl"}, Install: helmfiles}

var (
	fileName = regexp.MustCompile(`/(helmfile([._-][^/]*)?|[^/]*[._-]helmfile|helmfile\.d/[^/]+)\.ya?ml(\.gotmpl)?$`)
	// hasState tells a helmfile from a values file or a manifest with such a name.
	hasState    = regexp.MustCompile(`(?m)(^|\r)([\s{]*"?(releases|helmfiles|bases)"?\s*:|\s*\{\{)`)
	yamlName    = regexp.MustCompile(`\.ya?ml(\.gotmpl)?$`)
	releaseList = regexp.MustCompile(`(?m)^releases:.*\n(?:(?:[-\s#{].*)?\n)*?[-\s].*\bchart:`)

	errTemplated = errors.New("it is a template")
)

const templateHint = `add the output of "helmfile template" to the sources`

// A file is a helmfile.
type file struct {
	name string
	// data is set for one among the sources.
	data []byte
	// namedAt is the entry of another helmfile that names it with values of its own, which decide its conditions.
	namedAt object.Value
}

func helmfiles(read source.Yield) (all []source.Source) {
	for _, f := range read.Files {
		switch {
		case fileName.MatchString(f.InRepository) && hasState.Match(payload.Text(f.Data)):
			all = append(all, file{name: f.InRepository, data: f.Data})
		case !yamlName.MatchString(f.InRepository) || !listsCharts(payload.Text(f.Data)):
		case f.InRepository == f.Root:
			all = append(all, file{name: f.InRepository, data: f.Data})
		case !slices.Contains(read.Applied, f.InRepository):
			all = append(all, source.Unfollowed(source.NotFollowed(payload.Origin{File: f.InRepository, Object: "the file"},
				errors.New("it lists Helm releases, but no helmfile among the sources includes it"), "name it in the helmfiles or the bases of a helmfile.yaml")))
		}
	}
	return all
}

// listsCharts recognises a helmfile of any name. It looks for the word first, which is much faster on large manifests.
func listsCharts(text []byte) bool {
	return bytes.Contains(text, []byte("releases:")) && releaseList.Match(bytes.ReplaceAll(text, []byte("\r"), []byte("\n")))
}

func (f file) Key() string { return f.name + object.Key(f.namedAt) }

// A state is a helmfile's documents, after those of its bases.
type state struct {
	file
	dir    string
	folder checkout.Folder
	docs   []object.Value
	lists  lists
}

// lists has the items of each list at the top of a helmfile. A document's come after those of its bases, and replace
// those of an earlier document.
type lists map[string][]object.Value

func (f file) Read(_ context.Context, env source.Env) (y source.Yield, _ error) {
	s := &state{file: f, dir: path.Dir(f.name), folder: env.Checkouts.Around(path.Dir(f.name))}
	doc, err := payload.Document{Data: f.data}, error(nil)
	if f.data == nil {
		doc, err = s.folder.Read(f.name)
	}
	if err == nil {
		s.lists, err = s.load(f.name, doc.Data, nil)
	}
	if err != nil {
		y.Report(source.NotFollowed(payload.Origin{File: f.name, Object: "the helmfile"}, err, hintFor(err)))
		return y, nil
	}
	for _, doc := range s.docs {
		y.Holders, y.Kept, y.Applied = append(y.Holders, doc), append(y.Kept, doc.Places()...), append(y.Applied, doc.Origin().File)
	}
	warnOfHooks(s.lists["hooks"], &y)
	used := map[string]bool{}
	for _, spec := range s.lists["releases"] {
		spec = spec.Called("the release " + spec.Get("name").String())
		repository, _, _ := strings.Cut(spec.Get("chart").String(), "/")
		if s.isInstalled(spec, &y) {
			warnOfHooks(spec.Get("hooks").Items(), &y)
			used[repository], y.Further = true, append(y.Further, release{s, spec})
		}
	}
	for _, repository := range s.lists["repositories"] {
		if name := repository.Get("name").String(); !used[name] && !repository.Get("oci").IsTrue() {
			y.Editors = append(y.Editors, source.Warns(source.NotEdited(repository.Called("the repository "+name).Origin(),
				"no Helm release of this file is installed from it", "remove it, since helmfile fetches the index of every repository")))
		}
	}
	for _, entry := range s.lists["helmfiles"] {
		s.addNested(entry, &y)
	}
	return y, nil
}

func warnOfHooks(hooks []object.Value, y *source.Yield) {
	for _, hook := range hooks {
		y.Report(source.Assumed(hook.Origin(), "this hook is not run, and is assumed to install nothing", "if it applies manifests, add them to the sources"))
	}
}

func hintFor(err error) string {
	if errors.Is(err, errTemplated) {
		return templateHint
	}
	return ""
}

// load adds a file's documents, and returns its lists. parents are the files that have it as a base.
func (s *state) load(name string, data []byte, parents []string) (lists, error) {
	if slices.Contains(parents, name) {
		return nil, errors.New("it is its own base")
	}
	docs, err := object.Parse(name, data)
	if strings.Contains(string(payload.Text(data)), "{{") && (err != nil || strings.HasSuffix(name, ".gotmpl")) {
		return nil, errTemplated
	} else if err != nil {
		return nil, fmt.Errorf("it is %w", err)
	}
	all := lists{}
	for _, doc := range docs {
		own := lists{}
		for _, base := range doc.Get("bases").Strings() {
			var inherited lists
			file, err := s.folder.Read(s.path(base))
			if err == nil {
				inherited, err = s.load(s.folder.Name(file.Path), file.Data, append(parents, name))
			}
			if err != nil {
				return nil, fmt.Errorf("its base %s: %w", base, err)
			}
			for key, items := range inherited {
				own[key] = append(own[key], items...)
			}
		}
		for _, key := range doc.Keys() {
			if items := doc.Get(key).Items(); len(items) > 0 {
				own[key] = append(own[key], items...)
			}
		}
		maps.Copy(all, own)
		s.docs = append(s.docs, doc)
	}
	return all, nil
}

// get returns a key's value in the last document that has one.
func (s *state) get(keys ...string) object.Value {
	for _, doc := range slices.Backward(s.docs) {
		if v := doc.Get(keys...); v.Exists() {
			return v
		}
	}
	return object.Value{}
}

func (s *state) path(file string) string { return checkout.Locate(s.dir, file) }

// glob returns the files that a path or a pattern names. The error for none wraps [fs.ErrNotExist].
func (s *state) glob(written string) (files []string, err error) {
	if strings.Contains(written, "{{") {
		return nil, fmt.Errorf("%s: %w", written, errTemplated)
	}
	if strings.Contains(written, "://") || strings.Contains(written, "::") {
		return nil, errors.New("it names a remote file; put a copy in the repository, and name that")
	}
	pattern := s.path(written)
	if wildcard := strings.IndexAny(written, "*?["); wildcard >= 0 {
		err = s.folder.Walk(path.Dir(s.path(written[:wildcard]+"x")), func(file string, isDir bool) error {
			if isDir && strings.Count(file, "/") >= strings.Count(pattern, "/") {
				return fs.SkipDir
			}
			if matches, _ := path.Match(pattern, file); matches && !isDir {
				files = append(files, file)
			}
			return nil
		})
	} else if _, _, err = s.folder.Resolve(pattern); err == nil {
		files = []string{pattern}
	}
	if files == nil && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		err = fmt.Errorf("%s: %w", written, fs.ErrNotExist)
	}
	return files, err
}

// addNested follows an entry of "helmfiles". Its selectors are passed over, so all its releases count.
func (s *state) addNested(entry object.Value, y *source.Yield) {
	names, err := s.glob(cmp.Or(entry.Get("path").String(), entry.String()))
	if err != nil && !skipsMissing(err, s.get("missingFileHandler")) {
		y.Report(source.NotFollowed(entry.Called("the nested helmfile").Origin(), err, hintFor(err)))
	}
	for _, name := range names {
		nested := file{name: s.folder.Name(name)}
		if entry.Get("values").Exists() {
			nested.namedAt = entry
		}
		y.Further = append(y.Further, nested)
	}
}

func skipsMissing(err error, handler object.Value) bool {
	return errors.Is(err, fs.ErrNotExist) && handler.Exists() && handler.String() != "Error"
}
