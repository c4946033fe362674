package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// A deployment is the following of a bundle for one kind of cluster.
type deployment struct {
	source.Yield
	env    source.Env
	bundle bundle
	// layers are the bundle's options and then the customizations, and options is all of them merged.
	layers  []object.Value
	options object.Value
	// name and suffix name it in the output.
	name, suffix string
}

// fail reports that the bundle cannot be followed, and returns false.
func (d *deployment) fail(cause error, hint string) bool {
	d.Report(source.NotFollowed(d.layers[len(d.layers)-1].Origin(), cause, hint))
	return false
}

func (d *deployment) folder() checkout.Folder { return d.env.Checkouts.Around(d.bundle.dir) }

// has reports whether there is a file or a folder at a path from the bundle's folder.
func (d *deployment) has(elements ...string) bool {
	return d.bundle.dir != "" && d.folder().Has(path.Join(d.bundle.dir, path.Join(elements...)))
}

// follow installs the chart, builds the kustomization, or builds it with the chart's output as a resource. A bundle
// with neither is plain manifests, which count as they stand.
func (d *deployment) follow(ctx context.Context) {
	helm, dir := d.options.Get("helm"), d.options.Get("kustomize", "dir").String()
	b := build.Build{Holder: d.bundle.options, Name: d.name + d.suffix, Entry: d.bundle.entry, Folder: d.folder(), Dir: path.Join(d.bundle.dir, dir)}
	kustomized := d.has(dir, "kustomization.yaml")
	if dir != "" && !kustomized {
		d.fail(fmt.Errorf("%s has no kustomization.yaml", dir), "correct kustomize.dir")
		return
	}
	if helm.Get("chart").String()+helm.Get("repo").String() != "" || d.has("Chart.yaml") {
		rendered, ok := d.install(ctx, kustomized)
		if !ok && kustomized { // It would not build by itself, without the chart's output.
			d.Applied = append(d.Applied, d.folder().Name(path.Join(b.Dir, "kustomization.yaml")))
		}
		if !ok {
			return
		}
		b.Name, b.Input = b.Name+"-kustomized", payload.Document{Path: "fleet-manifests.yaml", Data: rendered}
	}
	if kustomized {
		b.Apply(ctx, d.env, &d.Yield)
	}
}

func (d *deployment) install(ctx context.Context, kustomized bool) (rendered []byte, ok bool) {
	helm := d.options.Get("helm")
	if d.name == "bundle" && helm.Get("repo").Exists() {
		d.name = path.Base(cmp.Or(helm.Get("chart").String(), helm.Get("repo").String()))
	}
	release := chart.Release{
		Holder: d.bundle.options, Name: d.name + d.suffix, Entry: d.bundle.entry, ReleaseName: cmp.Or(helm.Get("releaseName").String(), d.name),
		Namespace: cmp.Or(d.options.Get("namespace").String(), d.options.Get("defaultNamespace").String()),
	}
	if kustomized {
		release.Transformed = func(doc payload.Document) bool { return chart.IsInstalled(doc, false) }
	}
	if release.Chart, ok = d.load(ctx); !ok || !d.addValues(&release) {
		return nil, false
	}
	return release.Install(ctx, d.env, &d.Yield)
}

// archiveURL matches the addresses of a chart that are not a git repository's.
var archiveURL = regexp.MustCompile(`^(oci://|https?://[^?]*\.(tgz|tar\.gz)(\?|$))`)

func (d *deployment) load(ctx context.Context) (found chart.Package, ok bool) {
	helm := d.options.Get("helm")
	var err error
	switch name := helm.Get("chart").String(); {
	case helm.Get("repo").String() != "" || archiveURL.MatchString(name):
		found, err = download(ctx, d.env, &d.Yield, helm, func(source.Mirror) []object.Change { return nil })
	case d.has(name):
		found, err = chart.InFolder(ctx, d.env, d.folder(), path.Join(d.bundle.dir, name))
	case build.IsRemote(name):
		request := build.GitRequest(name)
		request.From = d.bundle.entry
		folder, ok := d.Repository(d.env, helm.Get("chart").Origin(), request)
		if !ok {
			return found, false
		}
		found, err = chart.InFolder(ctx, d.env, folder, path.Clean(request.Path))
	default:
		err = fmt.Errorf("it has no repo, and no folder %s, for its chart", name)
	}
	return found, err == nil || d.fail(err, "")
}

// addValues adds the layers in Fleet's order: values and then valuesFiles, of the bundle and then of each
// customization, and last valuesFrom.
func (d *deployment) addValues(release *chart.Release) bool {
	var from []chart.Layer
	for i, options := range d.layers {
		helm := options.Get("helm")
		// A customization that installs the bundle's chart inherits the bundle's new values.
		if i == 0 || helm.Get("repo").Exists() || helm.Get("chart").Exists() || helm.Get("version").Exists() {
			release.NewValues = helm.Get("values")
		}
		release.Values = append(release.Values, chart.Layer{Value: helm.Get("values")})
		for _, file := range helm.Get("valuesFiles").Strings() {
			layers, err := chart.ValuesFile(d.folder(), path.Join(d.bundle.dir, file))
			if err != nil {
				return d.fail(fmt.Errorf("its values file %s: %w", file, cmp.Or(errors.Unwrap(err), err)), "correct its valuesFiles")
			}
			release.Values = append(release.Values, layers...)
		}
		if templates := helm.Get("templateValues"); len(templates.Keys()) > 0 {
			d.reportTemplate(templates)
		}
		for _, ref := range valuesRefs(options) {
			from = append(from, chart.ValuesRef{
				Ref: ref.Value, Name: ref.kind + " " + path.Join(ref.Get("namespace").String(), ref.Get("name").String()),
				Target: d.bundle.valuesFrom[string(ref.JSON())+ref.kind], Key: cmp.Or(ref.Get("key").String(), "values.yaml"),
			}.Layers(&d.Yield)...)
		}
	}
	for i, layer := range release.Values {
		release.Values[i].Value = layer.Value.Expand(d.withoutTemplate)
	}
	release.Values = append(release.Values, from...)
	return true
}

// withoutTemplate reports a value that Fleet fills in for each cluster, and leaves it to the chart's default.
func (d *deployment) withoutTemplate(text object.Value) object.Value {
	isTemplate := strings.Contains(text.String(), "${") && !d.options.Get("helm", "disablePreProcess").IsTrue()
	if (isTemplate || strings.HasPrefix(text.String(), "global.fleet.clusterLabels.")) && text.Origin().File != "" {
		d.reportTemplate(text)
		return object.Value{}
	}
	return text
}

func (d *deployment) reportTemplate(v object.Value) {
	at := v.Origin()
	at.Object = cmp.Or(at.Object, d.bundle.options.Origin().Object)
	d.Report(source.NotFollowed(at, fmt.Errorf("%s is filled in for each cluster, and may name an image or turn on a component", at.Field),
		"if it does, give each value in a customization of its own"))
}
