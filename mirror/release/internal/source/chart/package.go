package chart

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// A Package is a chart that a holder names, without values.
type Package struct {
	fetch.Download
	// name is set for a chart of a repository, and files are the names of its files there.
	name  string
	files []string
	// templates are those files by their paths in the chart. Their own paths are names.
	templates map[string]payload.Document
	// changed, if set, is the archive that is rendered. The mirror gets the original.
	changed []byte
	// vendored are the dependencies that its folder lacked, and fetched the pins of those that were downloaded.
	vendored []payload.Document
	fetched  []payload.Fetched
}

// Downloaded returns the chart that a fetcher gave.
func Downloaded(d fetch.Download) Package { return Package{Download: d} }

// InFolder returns the chart whose directory or archive is at a path of folder. The dependencies that a directory
// lacks are packaged with it.
func InFolder(ctx context.Context, env source.Env, folder checkout.Folder, at string) (Package, error) {
	return builder{fetcher: env.Fetch, folder: folder}.load(ctx, at)
}

func (b builder) load(ctx context.Context, at string) (p Package, err error) {
	files, err := chartFiles(b.folder, at)
	if err != nil {
		return p, err
	}
	var needed dependencies
	if b.folder.IsDir(at) {
		if needed, err = b.build(ctx, at, files); err != nil {
			return p, err
		}
	}
	chart, err := helm.LoadFiles(at, slices.Concat(files, needed.archives))
	p = Package{
		Download: fetch.Download{Fetched: payload.Fetched{Source: chart.Source}, Data: chart.Archive}, name: chart.Name,
		files: needed.files, templates: map[string]payload.Document{}, vendored: needed.archives, fetched: needed.fetched,
	}
	for _, f := range files {
		if name := b.folder.Name(path.Join(at, f.Path)); name != "" {
			p.files, p.templates[f.Path] = append(p.files, name), payload.Document{Path: name, Data: f.Data}
		}
	}
	return p, err
}

func chartFiles(folder checkout.Folder, at string) ([]payload.Document, error) {
	if folder.IsDir(at) {
		return folder.ReadAll(at)
	}
	archive, err := folder.Read(at)
	if err != nil {
		return nil, err
	}
	return unpack(archive.Data)
}

func unpack(archive []byte) (files []payload.Document, err error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("not a readable Helm chart: %w", err)
	}
	for _, f := range loaded.Raw {
		files = append(files, payload.Document{Path: f.Name, Data: f.Data})
	}
	return files, nil
}

// File returns a file that is packaged with the chart. The error for one that is not wraps [fs.ErrNotExist].
func (p Package) File(file string) ([]byte, error) {
	files, err := unpack(p.Data)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if f.Path == path.Clean(file) {
			return f.Data, nil
		}
	}
	return nil, fmt.Errorf("%s in the chart: %w", file, fs.ErrNotExist)
}

// Values returns the layers of a values file that is packaged with the chart.
func (p Package) Values(file string) ([]Layer, error) {
	data, err := p.File(file)
	if err != nil {
		return nil, err
	}
	return Layers(object.Parse("", data))
}

// ReplaceDefaults has the chart rendered with the values of layers in place of its values.yaml.
func (p *Package) ReplaceDefaults(layers []Layer) error {
	values, err := merge(layers)
	if err != nil {
		return err
	}
	files, err := unpack(p.Data)
	if err != nil {
		return err
	}
	defaults := payload.Document{Path: "values.yaml", Data: values.JSON()}
	files = slices.DeleteFunc(files, func(f payload.Document) bool { return f.Path == defaults.Path })
	chart, err := helm.LoadFiles(p.Source.String(), append(files, defaults))
	p.changed = chart.Archive
	return err
}

// traced lets the objects that a template of the repository rendered be edited in that template.
func (p Package) traced(m *object.Manifest, template string) *object.Manifest {
	if written, found := p.templates[template]; found {
		m.Trace = func() []object.Written { return object.InTemplate(written.Path, written.Data, m.Data) }
	}
	return m
}

// An Address is how a holder names a chart in a registry.
type Address struct {
	// Repository starts with oci://.
	Repository, Name, Version string
}

// PointAtMirror returns the editor for a holder that names the chart by a repository, a name and a version or range.
// It calls changes with the chart's address in the mirror, unless the chart stays where it is.
func (p Package) PointAtMirror(name, version object.Value, changes func(Address, source.Mirror) []object.Change) source.Editor {
	return p.PointAddressAtMirror(name, version, func(at Address, to source.Mirror) []object.Change {
		return append(changes(at, to), name.Set(at.Name)...)
	})
}

// PointAddressAtMirror is [Package.PointAtMirror] for a holder whose name for the chart is part of an address, which
// is for changes to set.
func (p Package) PointAddressAtMirror(address, version object.Value, changes func(Address, source.Mirror) []object.Change) source.Editor {
	return func(to source.Mirror) ([]object.Change, payload.Problems) {
		target, moved := to.RenameByTag(p.Source)
		if !moved {
			return nil, nil
		}
		if target.Tag != p.Source.Tag {
			return nil, payload.Problems{source.NotEdited(address.Origin(), "Helm finds a chart by its name and version, which the flat layout does not keep",
				fmt.Sprintf("use another --layout, or add to relmirror.yaml: map: [{source: %s, target: charts}]", path.Dir(p.Source.Repo.String())))}
		}
		at := Address{Repository: "oci://" + path.Dir(target.Repo.String()), Name: path.Base(target.Repo.Path), Version: p.VersionInRegistry(version.String())}
		all := changes(at, to)
		if at.Version != version.String() {
			all = append(all, version.Set(at.Version)...)
		}
		return all, nil
	}
}
