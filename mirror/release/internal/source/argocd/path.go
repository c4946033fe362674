package argocd

import (
	"bytes"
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
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// path follows a folder of a repository with the tool that the source names, or else with the one that its files
// are written for.
func (r *reading) path(ctx context.Context, folder checkout.Folder, dir string) bool {
	if dir = path.Clean(dir); !folder.IsDir(dir) {
		return r.fail(fmt.Errorf("the repository has no folder %s", dir), "correct the path, or say where the repository is with --repo URL=DIR")
	}
	if err := r.addOverrides(folder, dir); err != nil {
		return r.fail(err, "correct the file")
	}
	switch has := func(tool string) bool { return r.spec.Get(tool).Exists() }; {
	case has("plugin"):
		return r.fail(errPlugin, renderedHint)
	case has("directory"):
		return r.directory(folder, dir)
	case has("kustomize"), !has("helm") && build.File(folder, dir) != "":
		return r.kustomize(ctx, folder, dir)
	case has("helm"), folder.Has(path.Join(dir, "Chart.yaml")):
		found, err := chart.InFolder(ctx, r.env, folder, dir)
		if err != nil {
			return r.fail(err, "")
		}
		return r.install(ctx, found, inFolder{folder, dir})
	}
	return r.directory(folder, dir)
}

// addOverrides merges in the files by which a folder overrides its source's options. Argo CD Image Updater writes them.
func (r *reading) addOverrides(folder checkout.Folder, dir string) error {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + r.app.name() + ".yaml"} {
		file := path.Join(dir, name)
		layers, err := chart.ValuesFile(folder, file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		r.spec, r.Applied = r.spec.Merge(layers[0].Value), append(r.Applied, folder.Name(file))
	}
	return nil
}

func (r *reading) kustomize(ctx context.Context, folder checkout.Folder, dir string) bool {
	if build.File(folder, dir) == "" {
		return r.fail(fmt.Errorf("%s has no kustomization file", dir), "correct the path")
	}
	options := r.spec.Get("kustomize")
	b := r.build(folder, dir)
	b.Overlay = build.Overlay{
		Namespace: options.Get("namespace").String(), NamePrefix: options.Get("namePrefix").String(), NameSuffix: options.Get("nameSuffix").String(),
		Components: options.Get("components").Strings(), Patches: options.Get("patches"), Images: r.withVariables(options.Get("images")), ImagesAsText: true,
	}
	if options.Get("ignoreMissingComponents").IsTrue() {
		b.Components = slices.DeleteFunc(b.Components, func(component string) bool { return !folder.IsDir(path.Join(dir, component)) })
	}
	return b.Apply(ctx, r.env, r.Yield)
}

func (r *reading) build(folder checkout.Folder, dir string) build.Build {
	return build.Build{Holder: r.spec, Name: r.app.name(), Entry: r.app.entry, Folder: folder, Dir: dir}
}

// skipMarker, anywhere in a file, makes Argo CD leave it out.
const skipMarker = "+argocd:skip-file-rendering"

// directory follows a folder of plain manifests.
func (r *reading) directory(folder checkout.Folder, dir string) bool {
	options := r.spec.Get("directory")
	selects, err := selector(options)
	if err != nil {
		return r.fail(err, "correct the pattern")
	}
	var manifests []payload.Document
	ok := true
	err = folder.Walk(dir, func(file string, isDir bool) error {
		if isDir && !options.Get("recurse").IsTrue() {
			return fs.SkipDir
		} else if isDir || !selects(strings.TrimPrefix(file, dir+"/")) {
			return nil
		}
		doc, err := folder.Read(file)
		switch {
		case bytes.Contains(payload.Text(doc.Data), []byte(skipMarker)):
		case path.Ext(file) == ".jsonnet":
			ok = r.fail(fmt.Errorf("%s is Jsonnet, which relmirror does not evaluate", file), renderedHint)
		default:
			manifests = append(manifests, doc)
		}
		return err
	})
	if err != nil {
		return r.fail(err, "")
	}
	r.build(folder, dir).ApplyAsWritten(r.Yield, manifests)
	return ok
}

// selector returns the test for a file's path from the folder. In Argo CD's patterns, "*" matches slashes too.
func selector(options object.Value) (func(file string) bool, error) {
	patterns := map[string]glob.Glob{}
	for _, field := range []string{"include", "exclude"} {
		if text := options.Get(field).String(); text != "" {
			var err error
			if patterns[field], err = glob.Compile(text); err != nil {
				return nil, fmt.Errorf("directory.%s: %w", field, err)
			}
		}
	}
	return func(file string) bool {
		include, exclude := patterns["include"], patterns["exclude"]
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, path.Ext(file)) || options.Get("disableExtensionFilter").IsTrue()
		return isManifest && (include == nil || include.Match(file)) && (exclude == nil || !exclude.Match(file))
	}, nil
}
