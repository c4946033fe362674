package flux

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/payload"
)

// A kustomization is a Flux Kustomization with the objects that it names.
type kustomization struct {
	object.Object
	from           link
	substituteFrom []link
}

func kustomizationOf(f *source.Finder, o object.Object) source.Source {
	ref := o.Get("spec", "sourceRef")
	if !ref.Exists() {
		return nil
	}
	return kustomization{o, linkOf(f, o, ref), linksOf(f, o, o.Get("spec", "postBuild", "substituteFrom"))}
}

func (k kustomization) Key() string {
	return keyOf(k.Object, append([]link{k.from}, k.substituteFrom...)...)
}

func (k kustomization) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	r, spec := &reading{env: env, holder: k.Object}, k.Get("spec")
	dir := path.Join(".", path.Join("/", spec.Get("path").String()))
	folder, ok := r.folder(ctx, k.from, dir)
	if !ok {
		return r.Yield, nil
	}
	b := build.Build{Holder: k.Value, Name: k.Name, Entry: k.Entry, Folder: folder, Dir: dir, Overlay: r.overlay(spec)}
	if spec.Get("ignoreMissingComponents").IsTrue() {
		b.Components = slices.DeleteFunc(b.Components, func(component string) bool { return !folder.IsDir(path.Join(dir, component)) })
	}
	if build.File(folder, dir) == "" {
		var err error
		if b.Resources, err = resourcesIn(folder, dir, k.from.target.Get("spec", "ignore").String()); err != nil {
			r.fail(fmt.Errorf("reading its path in %s: %w", k.from, err), "correct the path, or say where the repository is with --repo URL=DIR")
			return r.Yield, nil
		}
	}
	variables := k.variables(env.Options.Vars)
	if variables.apply() {
		b.Substitute = variables.substitute
	}
	if b.Apply(ctx, env, &r.Yield) {
		r.Cover(k.Object)
		r.Report(variables.warnings(k.Origin())...)
	}
	return r.Yield, nil
}

// overlay reads the spec of a Kustomization, or of a post-renderer.
func (r *reading) overlay(spec object.Value) build.Overlay {
	for _, field := range []string{"patchesStrategicMerge", "patchesJson6902"} {
		if old := spec.Get(field); len(old.Items()) > 0 {
			r.Report(source.NotFollowed(old.Origin(), fmt.Errorf("it has %s, which current versions of Flux have dropped", field), "move them to patches"))
		}
	}
	return build.Overlay{
		Namespace: spec.Get("targetNamespace").String(), NamePrefix: spec.Get("namePrefix").String(), NameSuffix: spec.Get("nameSuffix").String(),
		Components: spec.Get("components").Strings(), Patches: spec.Get("patches"), Images: spec.Get("images"),
	}
}

// resourcesIn returns what kustomize-controller builds of a folder that has no kustomization file: all manifests
// below it, and each folder that has one. ignore is the source's own list of patterns to leave out.
func resourcesIn(folder checkout.Folder, dir, ignore string) (resources []string, err error) {
	err = folder.Walk(dir, func(file string, isDir bool) error {
		isYAML := !isDir && slices.Contains([]string{".yaml", ".yml"}, path.Ext(file))
		switch {
		case (!isDir && !isYAML) || (!isDir && isIgnored(folder, file, false, ignore)):
		case isDir && build.File(folder, file) != "":
			if !isIgnored(folder, file, true, ignore) {
				resources = append(resources, strings.TrimPrefix(file, dir+"/"))
			}
			return fs.SkipDir
		case isYAML:
			// A file with no object would fail the controller's build. Here it is left to be scanned as it stands.
			doc, err := folder.Read(file)
			if build.HoldsObject(doc.Data) {
				resources = append(resources, strings.TrimPrefix(file, dir+"/"))
			}
			return err
		}
		return nil
	})
	return resources, err
}

// isIgnored reports whether source-controller leaves a path out, by its defaults, the .sourceignore files above
// the path, or the patterns in ignore.
func isIgnored(folder checkout.Folder, file string, isDir bool, ignore string) bool {
	var patterns []gitignore.Pattern
	steps := strings.Split(file, "/")
	for depth := range steps {
		if doc, err := folder.Read(path.Join(path.Join(steps[:depth]...), sourceignore.IgnoreFile)); err == nil {
			patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(payload.Text(doc.Data)), steps[:depth])...)
		}
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(ignore), nil)...)
	return sourceignore.NewDefaultMatcher(patterns, nil).Match(steps, isDir)
}
