package flux

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// A helmRelease is a HelmRelease with the objects that it names.
type helmRelease struct {
	object.Object
	from       link
	valuesFrom []link
}

func releaseOf(f *source.Finder, o object.Object) source.Source {
	ref := o.Get("spec", "chartRef")
	if !ref.Exists() {
		ref = o.Get("spec", "chart", "spec", "sourceRef")
	}
	if !ref.Exists() {
		return nil
	}
	return helmRelease{o, linkOf(f, o, ref), linksOf(f, o, o.Get("spec", "valuesFrom"))}
}

func (h helmRelease) Key() string { return keyOf(h.Object, append([]link{h.from}, h.valuesFrom...)...) }

func (h helmRelease) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	r, spec := &reading{env: env, holder: h.Object}, h.Get("spec")
	release := chart.Release{
		Holder: h.Value, Name: h.Name, Entry: h.Entry, NewValues: spec.Get("values"),
		ReleaseName: h.releaseName(), Namespace: cmp.Or(spec.Get("targetNamespace").String(), h.Namespace),
	}
	if !r.chart(ctx, h.from, &release) {
		return r.Yield, nil
	}
	release.Values = append(release.Values, r.values(h.valuesFrom)...)
	var overlays []build.Overlay
	for _, renderer := range spec.Get("postRenderers").Items() {
		overlays = append(overlays, r.overlay(renderer.Get("kustomize")))
		release.Transformed = func(doc payload.Document) bool {
			return chart.IsInstalled(doc, spec.Get("postRenderStrategy").String() != "nohooks")
		}
	}
	rendered, ok := release.Install(ctx, env, &r.Yield)
	if ok && overlays != nil {
		ok = build.Build{Holder: h.Value, Name: h.Name + "-post-rendered", Entry: h.Entry}.PostRender(ctx, env, &r.Yield, rendered, overlays)
	}
	if ok {
		r.Cover(h.Object)
	}
	return r.Yield, nil
}

// releaseName is the name that helm-controller gives the release. It shortens one that Helm would refuse.
func (h helmRelease) releaseName() string {
	const longest, hashLength = 53, 12
	name := cmp.Or(h.Get("spec", "releaseName").String(), strings.TrimPrefix(h.Get("spec", "targetNamespace").String()+"-"+h.Name, "-"))
	if len(name) > longest {
		return name[:longest-hashLength-1] + "-" + digest.FromString(name).Encoded()[:hashLength]
	}
	return name
}

// chart gives the release its chart, and the values files that go with it.
func (r *reading) chart(ctx context.Context, from link, release *chart.Release) (ok bool) {
	spec := r.holder.Get("spec", "chart", "spec")
	switch {
	case from.kind == "HelmChart" && from.target.Exists():
		spec, from = from.target.Get("spec"), from.further[0]
	case from.kind == "OCIRepository" && from.target.Exists():
		d, ok := r.ociLayer(ctx, from.target)
		release.Chart = chart.Downloaded(d)
		return ok
	}
	var valuesFile func(string) ([]chart.Layer, error)
	if from.kind == "HelmRepository" {
		release.Chart, ok = r.chartInRepository(ctx, from, spec)
		valuesFile = release.Chart.Values
	} else if folder, found := r.folder(ctx, from, spec.Get("chart").String()); found {
		var err error
		release.Chart, err = chart.InFolder(ctx, r.env, folder, spec.Get("chart").String())
		ok = err == nil || r.fail(err, "")
		valuesFile = func(file string) ([]chart.Layer, error) { return chart.ValuesFile(folder, file) }
	}
	for _, file := range spec.Get("valuesFiles").Strings() {
		if !ok {
			break
		}
		layers, err := valuesFile(file)
		release.Values = append(release.Values, layers...)
		ok = err == nil || (errors.Is(err, fs.ErrNotExist) && spec.Get("ignoreMissingValuesFiles").IsTrue()) || r.fail(err, "correct its valuesFiles")
	}
	if ok && len(release.Values) > 0 { // source-controller writes them over the chart's values.yaml.
		err := release.Chart.ReplaceDefaults(release.Values)
		ok = err == nil || r.fail(err, "correct its valuesFiles")
	}
	return ok
}

func (r *reading) chartInRepository(ctx context.Context, from link, spec object.Value) (chart.Package, bool) {
	if !from.target.Exists() {
		return chart.Package{}, r.fail(from.errMissing(), addObjectHint)
	}
	repository, name, version := from.target.Get("spec"), spec.Get("chart"), spec.Get("version")
	d, err := r.env.Fetch.Chart(ctx, repository.Get("url").String(), name.String(), version.String())
	if err != nil {
		return chart.Package{}, r.fail(err, "")
	}
	found := chart.Downloaded(d)
	edit := found.PointAtMirror(name, version, func(at chart.Address, to source.Mirror) []object.Change {
		return append(pointAt(repository, at.Repository, to), repository.Get("type").Set("oci")...)
	})
	r.Cover(from.target)
	r.Kept = append(r.Kept, repository.Places()...)
	r.Editors = append(r.Editors, func(to source.Mirror) ([]object.Change, payload.Problems) {
		changes, problems := edit(to)
		if changes != nil {
			problems = append(warnOfCredentials(repository), warnOfKeyless(spec.Get("verify"))...)
		}
		return changes, problems
	})
	return found, true
}

// values returns the layers in the order of helm-controller: valuesFrom, then values, then the entries of
// valuesFrom that have a targetPath.
func (r *reading) values(valuesFrom []link) []chart.Layer {
	var files, settings []chart.Layer
	for _, from := range valuesFrom {
		ref := chart.ValuesRef{
			Ref: from.ref, Name: from.String(), Target: from.target,
			Key: cmp.Or(from.ref.Get("valuesKey").String(), "values.yaml"), Optional: from.ref.Get("optional").IsTrue(),
		}
		if !from.ref.Get("targetPath").Exists() {
			files = append(files, ref.Layers(&r.Yield)...)
		} else if text, ok := ref.Text(&r.Yield); ok {
			settings = append(settings, setting(from.ref, text))
		}
	}
	return append(append(files, chart.Layer{Value: r.holder.Get("spec", "values")}), settings...)
}

// setting returns the layer for an entry of valuesFrom that has a targetPath.
func setting(ref, value object.Value) chart.Layer {
	layer, text := chart.Layer{Value: value, Key: ref.Get("targetPath").String()}, value.String()
	switch {
	case ref.Get("literal").IsTrue():
		return chart.Literal(layer.Key, value)
	case len(text) > 1 && text[0] == text[len(text)-1] && strings.Contains(`"'`, text[:1]):
		layer.Text, layer.AsString = strings.Trim(text, `"'`), true
	}
	return layer
}
