package build

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// loadCharts renders the entries of helmCharts, as "kustomize build --enable-helm" does, and makes them resources.
func (l *loader) loadCharts(ctx context.Context, k *kustomization) {
	for _, entry := range k.value.Get("helmCharts").Items() {
		k.set("helmCharts", nil)
		l.yield.Holders = append(l.yield.Holders, entry)
		release, err := l.release(ctx, k, entry)
		if err != nil {
			l.yield.Report(source.NotFollowed(entry.Origin(), err, ""))
		} else if rendered, ok := release.Install(ctx, l.env, l.yield); ok {
			k.append("resources", l.make(k, rendered))
		}
	}
}

func (l *loader) release(ctx context.Context, k *kustomization, entry object.Value) (r chart.Release, err error) {
	r = chart.Release{
		Holder: entry, Name: cmp.Or(entry.Get("releaseName").String(), entry.Get("name").String()), Entry: l.Entry,
		ReleaseName: cmp.Or(entry.Get("releaseName").String(), "release-name"), Namespace: cmp.Or(entry.Get("namespace").String(), k.value.Get("namespace").String()),
		KubeVersion: entry.Get("kubeVersion").String(), APIVersions: entry.Get("apiVersions").Strings(), NewValues: entry.Get("valuesInline"),
		Transformed: func(doc payload.Document) bool {
			return chart.IsInstalled(doc, !entry.Get("skipHooks").IsTrue()) || (chart.IsCRD(doc) && entry.Get("includeCRDs").IsTrue())
		},
	}
	if r.Values, err = l.values(ctx, k, entry); err != nil {
		return r, err
	}
	name, version, repo := entry.Get("name"), entry.Get("version"), entry.Get("repo")
	if repo.String() == "" {
		m, home := l.files.locate(path.Join(k.dir, cmp.Or(k.value.Get("helmGlobals", "chartHome").String(), "charts")))
		r.Chart, err = chart.InFolder(ctx, l.env, m.Folder, path.Join(home, name.String()))
		return r, err
	}
	d, err := l.env.Fetch.Chart(ctx, repo.String(), name.String(), version.String())
	if r.Chart = chart.Downloaded(d); err == nil {
		l.yield.Editors = append(l.yield.Editors, r.Chart.PointAtMirror(name, version, func(at chart.Address, _ source.Mirror) []object.Change {
			return repo.Set(at.Repository)
		}))
	}
	return r, err
}

func (l *loader) values(ctx context.Context, k *kustomization, entry object.Value) (layers []chart.Layer, err error) {
	inline, mode := entry.Get("valuesInline"), entry.Get("valuesMerge").String()
	if file := entry.Get("valuesFile"); file.Exists() && (mode != "replace" || !inline.Exists()) {
		if layers, err = l.valuesFile(ctx, k, file); err != nil {
			return nil, err
		}
	}
	if mode == "merge" {
		layers = slices.Insert(layers, 0, chart.Layer{Value: inline})
	} else {
		layers = append(layers, chart.Layer{Value: inline})
	}
	for _, file := range entry.Get("additionalValuesFiles").Items() {
		more, err := l.valuesFile(ctx, k, file)
		if layers = append(layers, more...); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

func (l *loader) valuesFile(ctx context.Context, k *kustomization, entry object.Value) ([]chart.Layer, error) {
	file := entry.String()
	if strings.Contains(file, "://") {
		if file = l.download(ctx, k, entry); file == "" {
			return nil, nil
		}
		return chart.Layers(object.Parse("", l.files.made[path.Join(k.dir, file)]))
	}
	file = path.Join(k.dir, file)
	data, err := l.files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return chart.Layers(object.Parse(l.files.name(file), data))
}
