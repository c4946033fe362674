// Package rancher follows the HelmCharts of k3s and RKE2, and Fleet's bundles, to what they will install.
package rancher

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

const helmGroup = "helm.cattle.io"

// Kind finds Rancher's objects in manifests, builds and rendered charts, and Fleet's files among the sources.
var Kind = source.Kind{
	Beside:  fleetFiles,
	Follow:  gitRepos,
	Install: func(read source.Yield) []source.Source { return append(helmCharts(read), bundles(read)...) },
}

// A helmChart is a HelmChart, and the HelmChartConfig of the same name, which may be absent.
type helmChart struct {
	chart, config object.Object
	// secrets has the Secret for each entry of the valuesSecrets of both, by its name.
	secrets map[string]object.Object
}

// helmCharts returns a source for each HelmChartConfig, and for each HelmChart that has none.
func helmCharts(read source.Yield) []source.Source {
	configured := map[string]bool{}
	finder := source.NewFinder(read)
	sources := finder.Each(helmGroup, "HelmChartConfig", func(f *source.Finder, config object.Object) source.Source {
		holder := f.Named(config, helmGroup, "HelmChart", config.Namespace, config.Name)
		if !holder.Exists() {
			return source.Unfollowed(source.NotFollowed(config.Origin(), errors.New("the sources do not have its HelmChart, and its values may name images or turn on components"),
				"k3s and RKE2 write the HelmCharts of their own components to /var/lib/rancher/*/server/manifests: add that file to the sources"))
		}
		configured[object.Keys(holder)] = true
		return helmChartOf(f, holder, config)
	})
	return append(sources, finder.Each(helmGroup, "HelmChart", func(f *source.Finder, holder object.Object) source.Source {
		if configured[object.Keys(holder)] {
			return nil
		}
		return helmChartOf(f, holder, f.Named(holder, helmGroup, "HelmChartConfig", holder.Namespace, holder.Name))
	})...)
}

func helmChartOf(f *source.Finder, holder, config object.Object) source.Source {
	h := helmChart{holder, config, map[string]object.Object{}}
	for _, o := range []object.Object{holder, config} {
		for _, entry := range o.Get("spec", "valuesSecrets").Items() {
			name := entry.Get("name").String()
			h.secrets[name] = f.Named(o, "", "Secret", o.Namespace, name)
		}
	}
	return h
}

func (h helmChart) Key() string {
	keys := []string{object.Keys(h.chart, h.config)}
	for _, secret := range h.secrets {
		keys = append(keys, object.Keys(secret))
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func (h helmChart) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	spec := h.chart.Get("spec")
	release := chart.Release{Holder: h.chart.Value, Name: h.chart.Name, Entry: h.chart.Entry, Namespace: cmp.Or(spec.Get("targetNamespace").String(), h.chart.Namespace)}
	var err error
	if release.Chart, err = h.load(ctx, env, &y); err == nil {
		err = h.addValues(&release, &y)
	}
	if err != nil {
		y.Report(source.NotFollowed(h.chart.Origin(), err, ""))
	} else if _, ok := release.Install(ctx, env, &y); ok {
		// The scanner's reading of the rest still counts, since jobImage is pulled.
		for _, field := range []string{"chart", "chartContent", "repo", "set", "values", "valuesContent"} {
			y.Covered = append(y.Covered, h.chart.Span("spec", field))
		}
		if h.config.Exists() {
			y.Cover(h.config)
		}
	}
	return y, nil
}

// staticCharts is the address at which a server offers the files of its folder static, which is beside manifests.
const staticCharts = "https://%{KUBERNETES_API}%/"

func (h helmChart) load(ctx context.Context, env source.Env, y *source.Yield) (chart.Package, error) {
	spec := h.chart.Get("spec")
	if content := spec.Get("chartContent"); content.String() != "" {
		archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(content.String()), ""))
		if err != nil {
			return chart.Package{}, fmt.Errorf("chartContent is not base64: %w", err)
		}
		y.Kept = append(y.Kept, content.Places()...)
		return chart.InFolder(ctx, env, checkout.Artifact([]payload.Document{{Path: "chartContent", Data: archive}}, nil), "chartContent")
	}
	if file, isStatic := strings.CutPrefix(spec.Get("chart").String(), staticCharts); isStatic {
		dir := path.Dir(path.Join("/", h.chart.Origin().File))
		found, err := chart.InFolder(ctx, env, env.Checkouts.Around(dir), path.Join(dir, "..", path.Join("/", file)))
		if err != nil {
			return found, fmt.Errorf("its chart is a file on the k3s or RKE2 server, and there is no copy of it at ../%s, relative to this file's folder", file)
		}
		return found, nil
	}
	return download(ctx, env, y, spec, func(to source.Mirror) []object.Change { return to.SetPlainHTTP(spec.Get("plainHTTP")) })
}

// addValues adds the layers in the order of helm-controller: the HelmChart's files, the HelmChartConfig's, and set.
func (h helmChart) addValues(release *chart.Release, y *source.Yield) error {
	for _, o := range []object.Object{h.chart, h.config} {
		spec := o.Get("spec")
		content, err := chart.Layers(spec.Get("valuesContent").Documents())
		if err != nil {
			return fmt.Errorf("the valuesContent of the %s is %w", o.Kind, err)
		}
		// Every version of the controller reads valuesContent. With a HelmChartConfig, the HelmChart is often one
		// that the server writes anew at each start.
		if last := content[len(content)-1].Value; last.Editable() {
			release.NewValues = last
		}
		release.Values = append(append(release.Values, content...), chart.Layer{Value: spec.Get("values")})
		for _, entry := range spec.Get("valuesSecrets").Items() {
			name := entry.Get("name").String()
			for _, key := range entry.Get("keys").Strings() {
				from := chart.ValuesRef{Ref: entry, Name: "Secret " + path.Join(o.Namespace, name), Target: h.secrets[name], Key: key, Optional: entry.Get("ignoreUpdates").IsTrue()}
				release.Values = append(release.Values, from.Layers(y)...)
			}
		}
	}
	set := h.chart.Get("spec", "set")
	for _, key := range set.Keys() {
		text, isText := set.Get(key).Data().(string)
		isText = isText && !slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text))
		release.Values = append(release.Values, chart.Layer{Key: key, Value: set.Get(key), AsString: isText, Text: chart.EscapeCommas(text)})
	}
	return nil
}
