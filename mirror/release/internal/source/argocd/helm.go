package argocd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
)

// install renders a chart with the source's values. These win over each other in the order valueFiles, values or
// valuesObject, parameters, fileParameters.
func (r *reading) install(ctx context.Context, found chart.Package, home chartHome) bool {
	options := r.spec.Get("helm")
	files, ownFile, ok := r.valueFiles(ctx, home)
	if !ok {
		return false
	}
	inline, err := inlineValues(options)
	if err != nil {
		return r.fail(fmt.Errorf("helm.values is %w", err), "correct the values")
	}
	settings, ok := r.parameters(ctx, home)
	if !ok {
		return false
	}
	_, ok = chart.Release{
		Holder: r.spec, Name: r.app.name(), Entry: r.app.entry, Chart: found,
		ReleaseName: options.Get("releaseName").String(), Namespace: cmp.Or(options.Get("namespace").String(), r.app.namespace()),
		KubeVersion: options.Get("kubeVersion").String(), APIVersions: options.Get("apiVersions").Strings(),
		Values: slices.Concat(files, inline, settings), NewValues: r.newValues(inline[len(inline)-1].Value, ownFile, home),
	}.Install(ctx, r.env, r.Yield)
	return ok
}

// inlineValues returns at least one layer. Argo CD ignores values if there is a valuesObject.
func inlineValues(options object.Value) ([]chart.Layer, error) {
	if text := options.Get("values"); text.Exists() && !options.Get("valuesObject").Exists() {
		return chart.Layers(text.Documents())
	}
	return []chart.Layer{{Value: options.Get("valuesObject")}}, nil
}

func (r *reading) parameters(ctx context.Context, home chartHome) (_ []chart.Layer, ok bool) {
	var typed, texts []chart.Layer
	for _, parameter := range r.spec.Get("helm", "parameters").Items() {
		layer := chart.Layer{Key: parameter.Get("name").String(), Value: r.withVariables(parameter.Get("value")), AsString: parameter.Get("forceString").IsTrue()}
		if text := layer.Value.String(); !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") { // Braces make a list.
			layer.Text = chart.EscapeCommas(text)
		}
		if layer.AsString {
			texts = append(texts, layer)
		} else {
			typed = append(typed, layer)
		}
	}
	for _, parameter := range r.spec.Get("helm", "fileParameters").Items() {
		in, file, ok := r.locate(parameter.Get("path"), home)
		if !ok {
			return nil, false
		}
		data, _, err := in.read(ctx, file)
		if err != nil {
			return nil, r.fail(err, "correct its fileParameters")
		}
		texts = append(texts, chart.Literal(parameter.Get("name").String(), object.Of(string(data))))
	}
	return append(typed, texts...), true
}

// elementValues is the parameter that list elements gain, where each needs values of its own.
const elementValues = "helmValues"

// newValues returns the mapping that gains the keys which make the chart name the mirror. That is the inline values,
// unless they are a template for several applications or cannot be edited. Then it is a place that only this
// application reads, if there is one: a values file, the chart's own values.yaml, or its element of a list.
func (r *reading) newValues(inline, ownFile object.Value, home chartHome) object.Value {
	options := r.spec.Get("helm")
	fromElement := options.Get("values").Exists() && options.Get("values").Origin().Field != options.Origin().Field+".values"
	if inline.Editable() && (r.app.siblings == 0 || fromElement) {
		return inline
	}
	for _, own := range []object.Value{ownFile, home.defaults()} {
		if own.Editable() {
			return own
		}
	}
	text := r.app.element.Get(elementValues)
	if !r.app.element.Editable() || text.Exists() || options.Get("values").Exists() || options.Get("valuesObject").Exists() || len(r.app.sources()) > 1 {
		return inline
	}
	r.Edit(func(source.Mirror) []object.Change {
		return append(text.Set("# These values make the chart name the mirror.\n"), options.Get("values").Set(r.app.placeholder)...)
	})
	docs, _ := text.Documents() // An absent text parses.
	return docs[0]
}
