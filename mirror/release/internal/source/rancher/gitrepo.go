package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/payload"
)

// A gitRepo is a GitRepo: the folders of a git repository in which Fleet looks for bundles.
type gitRepo struct{ object.Object }

func gitRepos(read source.Yield) []source.Source {
	return source.NewFinder(read).Each(fleetGroup, "GitRepo", func(_ *source.Finder, o object.Object) source.Source {
		if !o.Get("spec", "repo").Exists() {
			return nil
		}
		return gitRepo{o}
	})
}

func (g gitRepo) Key() string { return object.Keys(g.Object) }

func (g gitRepo) Read(_ context.Context, env source.Env) (y source.Yield, _ error) {
	spec := g.Get("spec")
	if chosen := spec.Get("bundles"); len(chosen.Items()) > 0 {
		y.Report(source.NotFollowed(chosen.Origin(), errors.New("it lists its bundles, and relmirror follows only paths"), "add their folders to the sources, each with its options in a fleet.yaml"))
		return y, nil
	}
	paths := spec.Get("paths").Strings()
	if paths == nil {
		paths = []string{"."}
	}
	for _, dir := range paths {
		dir = path.Clean("./" + dir)
		request := checkout.Request{URL: spec.Get("repo").String(), Ref: cmp.Or(spec.Get("revision").String(), spec.Get("branch").String()), Path: dir, From: g.Entry}
		if spec.Get("revision").Exists() {
			request.Own = checkout.Other
		}
		folder, ok := y.Repository(env, g.Origin(), request)
		if !ok {
			break
		}
		if err := g.addFolder(&y, folder, dir); err != nil {
			y.Report(source.NotFollowed(g.Origin(), fmt.Errorf("its path %w", err), "correct the path; patterns are not expanded"))
		}
	}
	return y, nil
}

// addFolder adds the bundles at and below dir. The folder that the GitRepo names is one even without a fleet.yaml.
// Its manifests count as they are written, unless it has a chart or a kustomization.
func (g gitRepo) addFolder(y *source.Yield, folder checkout.Folder, dir string) error {
	found, err := fleetFileIn(folder, dir)
	if err != nil {
		return err
	}
	name := folder.Name(dir)
	if found.Path != "" {
		y.Manifests = append(y.Manifests, &object.Manifest{Document: payload.Document{Data: found.Data}, File: folder.Name(found.Path), Applied: true})
	} else {
		// A string has no options, and gives the bundle its place in messages.
		y.Further = append(y.Further, bundle{name: g.Name, entry: name, dir: name, options: g.Get("spec", "repo")})
	}
	var manifests []payload.Document
	plain := isPlain(folder, dir, found.Data)
	err = folder.Walk(dir, func(file string, isDir bool) error {
		switch {
		case strings.HasPrefix(path.Base(file), "."):
			return fs.SkipDir
		case isDir:
			if inner, _ := fleetFileIn(folder, file); inner.Path != "" {
				return cmp.Or(g.addFolder(y, folder, file), fs.SkipDir)
			}
		case plain && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file)):
			doc, err := folder.Read(file)
			manifests = append(manifests, doc)
			return err
		}
		return nil
	})
	build.Build{Holder: g.Value, Name: g.Name, Entry: g.Entry, Folder: folder, Dir: dir}.ApplyAsWritten(y, manifests)
	return err
}

// fleetFileIn returns a folder's fleet.yaml, whose path is empty if there is none.
func fleetFileIn(folder checkout.Folder, dir string) (payload.Document, error) {
	for _, name := range fleetFiles {
		if doc, err := folder.Read(path.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return doc, err
		}
	}
	return payload.Document{}, nil
}

// isPlain reports whether a bundle is manifests that neither Helm nor Kustomize reads.
func isPlain(folder checkout.Folder, dir string, fleetFile []byte) bool {
	docs, err := object.Parse("", fleetFile)
	if err != nil || folder.Has(path.Join(dir, "Chart.yaml")) || build.File(folder, dir) != "" {
		return false
	}
	return !slices.ContainsFunc(append(docs[0].Get("targetCustomizations").Items(), docs[0]), func(options object.Value) bool {
		return options.Get("helm", "chart").Exists() || options.Get("helm", "repo").Exists() || options.Get("kustomize", "dir").Exists()
	})
}
