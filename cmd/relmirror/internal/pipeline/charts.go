package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// gatherCharts loads the charts found among the local sources and those named by --chart.
func (r *Run) gatherCharts(ctx context.Context, rel *release, local []localEntry) error {
	var specs []config.Chart
	for _, e := range local {
		specs = append(specs, config.Chart{Chart: config.PathOrRef(e.given)})
	}
	specs = append(specs, r.Charts...)
	names := map[string]string{}
	for _, spec := range specs {
		place := chartPlace(spec.Chart)
		chart, err := r.loadChart(ctx, rel, spec.Chart)
		if err != nil {
			r.reportSource(place, err)
			continue
		}
		chart.Name = cmp.Or(spec.Name, chart.Name)
		if other, taken := names[chart.Name]; taken {
			r.reportAt(place, payload.BadInput, codeOutput, fmt.Sprintf("it and %s would both be charts/%s in the output", other, chart.Name),
				"list them under charts in relmirror.yaml, each with a name of its own")
			continue
		}
		names[chart.Name] = place
		r.configureChart(&chart, spec.HelmOptions)
		rel.sources.Charts = append(rel.sources.Charts, chart)
	}
	r.configureAllCharts(rel.sources)
	return ctx.Err()
}

// chartPlace names a chart in messages, without the password or the query of its URL.
func chartPlace(name config.PathOrRef) string {
	if name.IsLocal() {
		return string(name)
	}
	place, _, _ := strings.Cut(payload.HidePasswords(string(name)), "?")
	return place
}

// loadChart reads a chart, and adds the artifact that puts it in the mirror to rel's images.
func (r *Run) loadChart(ctx context.Context, rel *release, name config.PathOrRef) (payload.Chart, error) {
	chart, pinned, err := r.readChart(ctx, rel, name)
	if err != nil {
		return chart, err
	}
	origin := payload.Origin{File: "charts/" + chart.Name, Role: payload.RoleChart}
	img := payload.Image{Source: chart.Source, Kind: payload.KindChart, Digest: pinned, Origins: []payload.Origin{origin}}
	if chart.Source.Repo.Host == payload.LocalHost {
		artifact, err := helm.Artifact(chart)
		if err != nil {
			return chart, err
		}
		if slices.ContainsFunc(rel.artifacts, func(a payload.Artifact) bool {
			return a.Source == artifact.Source && a.Root.Digest != artifact.Root.Digest
		}) {
			return chart, fmt.Errorf("another chart is also %s at version %s, with other content: change the version of one", chart.Name, chart.Source.Tag)
		}
		rel.artifacts = append(rel.artifacts, artifact)
	}
	rel.sources.Images = append(rel.sources.Images, img)
	return chart, nil
}

func (r *Run) readChart(ctx context.Context, rel *release, name config.PathOrRef) (payload.Chart, digest.Digest, error) {
	if !strings.Contains(string(name), "://") {
		chart, err := helm.LoadWithout(ctx, string(name), r.Limits.Effective(), func(file string) bool {
			isCredential := r.credentials().IncludeFile(file)
			if isCredential {
				r.report(leftOutCredential(file))
			}
			return isCredential
		})
		return chart, "", err
	}
	reader, err := r.reader(rel)
	if err != nil {
		return payload.Chart{}, "", err
	}
	return helm.Fetch(ctx, string(name), reader, r.client.HTTPClient(), r.Limits.Effective())
}

// configureAllCharts applies the options that were given for every chart.
func (r *Run) configureAllCharts(sources *payload.Sources) {
	if len(sources.Charts) == 0 && !r.has(payload.Failure) && !reflect.DeepEqual(r.Helm, config.HelmOptions{}) {
		r.report(payload.Problem{Severity: payload.Warning, Code: codeUnused, Message: "Helm options were given, but no source is a chart"})
	}
	for i := range sources.Charts {
		r.configureChart(&sources.Charts[i], r.Helm)
	}
}

func (r *Run) configureChart(chart *payload.Chart, opts config.HelmOptions) {
	for _, file := range config.Strings(opts.Values) {
		if r.credentials().IncludeFile(file) || (file == "-" && r.stdinIsCredential()) {
			r.report(neededCredential(file, "reading it as a chart's values"))
			continue
		}
		data, err := r.readFile(file)
		if err != nil {
			r.reportSource(file, err)
			continue
		}
		values := payload.Document{Path: filepath.Base(file), Data: data}
		if info, err := os.Stat(file); err == nil {
			values.Mode = info.Mode().Perm()
		}
		chart.Values = append(chart.Values, values)
	}
	chart.Set = append(chart.Set, opts.Set...)
	chart.APIVersions = append(chart.APIVersions, opts.APIVersions...)
	chart.KubeVersion = cmp.Or(opts.KubeVersion, chart.KubeVersion)
	chart.ReleaseName = cmp.Or(opts.ReleaseName, chart.ReleaseName)
	chart.Namespace = cmp.Or(opts.Namespace, chart.Namespace)
}
