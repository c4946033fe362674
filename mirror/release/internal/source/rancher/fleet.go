package rancher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

const fleetGroup = "fleet.cattle.io"

// fleetFiles are the names of the file that makes a folder a bundle.
var fleetFiles = []string{"fleet.yaml", "fleet.yml"}

// A bundle is a fleet.yaml or a HelmOp: options for all clusters, and customizations for some.
type bundle struct {
	name, entry string
	// dir is the name of its folder, and file that of its fleet.yaml. A HelmOp has neither.
	dir, file      string
	options        object.Value
	customizations []object.Value
	helmOp         object.Object
	// valuesFrom has the ConfigMap or Secret for each reference, by its JSON.
	valuesFrom map[string]object.Object
}

func bundles(read source.Yield) []source.Source {
	finder := source.NewFinder(read)
	sources := finder.Each(fleetGroup, "HelmOp", func(f *source.Finder, o object.Object) source.Source {
		b := bundle{name: o.Name, entry: o.Entry, options: o.Get("spec"), customizations: o.Get("spec", "targets").Items(), helmOp: o}
		return b.linked(f)
	})
	files := map[string][]byte{}
	for _, f := range read.Files {
		files[f.InRepository] = f.Data
	}
	for _, m := range read.Manifests {
		if m.Applied {
			files[m.File] = m.Data
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if slices.Contains(fleetFiles, path.Base(name)) {
			sources = append(sources, bundlesIn(finder, name, files[name])...)
		}
	}
	return sources
}

func bundlesIn(finder *source.Finder, file string, data []byte) []source.Source {
	docs, err := object.Parse(file, data)
	if err != nil {
		return []source.Source{source.Unfollowed(source.NotFollowed(payload.Origin{File: file, Object: "the Fleet bundle"}, fmt.Errorf("it is %w", err), "correct the file"))}
	}
	if docs[0].Get("apiVersion").Exists() { // A manifest may have this name too.
		return nil
	}
	options := docs[0].Called("the Fleet bundle")
	b := bundle{
		entry: path.Dir(file), dir: path.Dir(file), file: file, options: options,
		customizations: append(options.Get("targets").Items(), options.Get("targetCustomizations").Items()...),
	}
	return finder.EachChoice(func() source.Source { return b.linked(finder) })
}

// linked returns the bundle with the objects that it takes values from.
func (b bundle) linked(f *source.Finder) bundle {
	b.valuesFrom = map[string]object.Object{}
	for _, options := range append([]object.Value{b.options}, b.customizations...) {
		for _, ref := range valuesRefs(options) {
			b.valuesFrom[string(ref.JSON())+ref.kind] = f.Named(object.Object{Entry: b.entry}, "", ref.kind, ref.Get("namespace").String(), ref.Get("name").String())
		}
	}
	return b
}

// A valuesRef is a configMapKeyRef or a secretKeyRef.
type valuesRef struct {
	object.Value
	kind string
}

func valuesRefs(options object.Value) (refs []valuesRef) {
	for _, entry := range options.Get("helm", "valuesFrom").Items() {
		refs = append(refs, valuesRef{entry.Get("configMapKeyRef"), "ConfigMap"}, valuesRef{entry.Get("secretKeyRef"), "Secret"})
	}
	return slices.DeleteFunc(refs, func(ref valuesRef) bool { return !ref.Exists() })
}

func (b bundle) Key() string {
	keys := []string{object.Key(b.options)}
	for _, from := range b.valuesFrom {
		keys = append(keys, object.Keys(from))
	}
	slices.Sort(keys)
	return fmt.Sprint(b.entry, keys)
}

// Read follows what each cluster may get. Which clusters there are is not known, so every customization counts, and
// so does the bundle without any.
func (b bundle) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	var yields []source.Yield
	deployed := slices.DeleteFunc(slices.Clone(b.customizations), func(c object.Value) bool { return c.Get("doNotDeploy").IsTrue() })
	for _, customization := range deployed {
		yields = append(yields, b.deploy(ctx, env, customization))
	}
	if !slices.ContainsFunc(b.customizations, matchesAll) {
		plain := b.deploy(ctx, env)
		if len(source.Join(yields...).Charts) > 0 && len(plain.Charts)+len(plain.Builds) == 0 && plain.Problems.Worst() == payload.Finding {
			plain = b.assumeCustomized(plain.Problems)
		}
		yields = slices.Insert(yields, 0, plain)
	}
	if mode := b.options.Get("targetCustomizationMode"); mode.String() == "AllMatches" && len(deployed) > 1 {
		all := b.deploy(ctx, env, deployed...)
		if len(deployed) > 2 {
			all.Report(source.Assumed(mode.Origin(), "the customizations are followed one by one and all together, but not in other combinations",
				"name the images that only another combination needs with --image"))
		}
		yields = append(yields, all)
	}
	y := source.Join(yields...)
	if len(y.Holders) > 0 && y.Problems.Worst() < payload.Finding {
		if b.helmOp.Exists() {
			y.Cover(b.helmOp)
		} else if b.file != "" {
			y.Applied = append(y.Applied, b.file)
		}
	}
	return y, nil
}

// matchesAll reports whether a customization has an empty selector, and nothing else that selects.
func matchesAll(customization object.Value) bool {
	narrows := func(field string) bool { return customization.Get(field).Exists() }
	return string(customization.Get("clusterSelector").JSON()) == "{}" && !slices.ContainsFunc([]string{"clusterName", "clusterGroup", "clusterGroupSelector"}, narrows)
}

// assumeCustomized is for a bundle that cannot be installed without a customization, as when those hold the values
// that its chart requires.
func (b bundle) assumeCustomized(problems payload.Problems) (y source.Yield) {
	y.Report(source.Assumed(b.options.Origin(), "every cluster is assumed to match a customization, since without one "+problems[len(problems)-1].Message,
		"add a last customization with clusterSelector: {} for the other clusters"))
	return y
}

func (b bundle) deploy(ctx context.Context, env source.Env, customizations ...object.Value) source.Yield {
	d := &deployment{env: env, bundle: b, options: b.options, layers: append([]object.Value{b.options}, customizations...)}
	for _, customization := range customizations {
		d.options = d.options.Merge(customization)
	}
	d.name = cmp.Or(b.name, b.options.Get("name").String(), d.options.Get("helm", "releaseName").String(), "bundle")
	if len(customizations) == 1 && customizations[0].Get("name").Exists() {
		d.suffix = "-" + customizations[0].Get("name").String()
	}
	d.follow(ctx)
	return d.Yield
}
