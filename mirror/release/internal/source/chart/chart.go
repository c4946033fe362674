// Package chart reads Helm charts, from disk or from upstream, and renders them with their values.
package chart

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// Kind takes a chart's folder or archive among the local sources for a chart.
var Kind = source.Kind{Open: func(path string, _ fs.FileInfo) source.Source {
	if helm.IsChart(path) {
		return Source{Location: path}
	}
	return nil
}}

// A Source is a chart with options of its own.
type Source struct {
	// Location is a directory, an archive, an oci:// reference or a repository URL.
	Location string
	// Name names the chart's folders in the output. It defaults to the chart's own.
	Name    string
	Options source.HelmOptions
}

// Key implements [source.Source].
func (s Source) Key() string { return fmt.Sprintf("%q", s) }

// Read implements [source.Source]. A chart that cannot be had does not keep the other images from being copied.
func (s Source) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	chart, pinned, err := s.load(ctx, env, &y)
	if err == nil {
		y.Artifacts, err = Artifacts(chart)
	}
	if err != nil {
		y.Report(report.UnreadableAt(s.place(), err)...)
		return y, nil
	}
	origin := payload.Origin{File: "charts/" + chart.Name, Role: payload.RoleChart}
	y.Images = []payload.Image{{Source: chart.Source, Kind: payload.KindChart, Digest: pinned, Origins: []payload.Origin{origin}}}
	chart.Name = cmp.Or(s.Name, chart.Name)
	return source.Join(y, render(ctx, env, chart, s.place(), s.Options)), nil
}

// place names the chart in messages, without the password or the query of its URL.
func (s Source) place() string {
	if files.Exists(s.Location) {
		return s.Location
	}
	place, _, _ := strings.Cut(payload.HidePasswords(s.Location), "?")
	return place
}

func (s Source) load(ctx context.Context, env source.Env, y *source.Yield) (payload.Chart, digest.Digest, error) {
	if strings.Contains(s.Location, "://") {
		remote, err := env.Connect()
		if err != nil {
			return payload.Chart{}, "", err
		}
		return helm.Fetch(ctx, s.Location, env.Pins.Reader(remote.Images), remote.Web, env.Limits)
	}
	chart, err := helm.LoadWithout(ctx, s.Location, env.Limits, func(file string) bool {
		isCredential := env.IsCredential(file)
		if isCredential {
			y.Report(secrets.LeftOut(file))
		}
		return isCredential
	})
	return chart, "", err
}

// Artifacts packages those of charts that no registry has, so that they can be copied like any image.
func Artifacts(charts ...payload.Chart) (artifacts []payload.Artifact, err error) {
	for _, chart := range charts {
		if chart.Source.Repo.Host != payload.LocalHost {
			continue
		}
		artifact, err := helm.Artifact(chart)
		if err != nil {
			return nil, err
		}
		artifacts = append(artifacts, artifact)
	}
	return artifacts, nil
}

// Stored is a chart of a stored release. It is rendered again, with this run's values after its own.
type Stored payload.Chart

// Key implements [source.Source].
func (s Stored) Key() string { return s.Name }

// Read implements [source.Source].
func (s Stored) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	return render(ctx, env, payload.Chart(s), "charts/"+s.Name, source.HelmOptions{}), nil
}

func render(ctx context.Context, env source.Env, chart payload.Chart, place string, own source.HelmOptions) (y source.Yield) {
	for _, opts := range []source.HelmOptions{own, env.Helm} {
		values, problems := readValues(env, opts.Values)
		y.Report(problems...)
		chart.Values = slices.Concat(chart.Values, values)
		chart.Set = slices.Concat(chart.Set, opts.Set)
		chart.APIVersions = slices.Concat(chart.APIVersions, opts.APIVersions)
		chart.KubeVersion = cmp.Or(opts.KubeVersion, chart.KubeVersion)
		chart.ReleaseName = cmp.Or(opts.ReleaseName, chart.ReleaseName)
		chart.Namespace = cmp.Or(opts.Namespace, chart.Namespace)
	}
	chart.Namespace = cmp.Or(chart.Namespace, env.Namespace)
	rendering, err := helm.Render(ctx, chart)
	if err != nil {
		rendering = &helm.Rendering{Problems: report.UnreadableAt("charts/"+chart.Name, err)}
	}
	y.Report(rendering.Problems...)
	y.Charts = []source.Chart{{Chart: chart, Place: place, Rendering: *rendering}}
	return y
}

func readValues(env source.Env, names []string) (values []payload.Document, problems payload.Problems) {
	for _, name := range names {
		if env.IsCredential(name) {
			problems = append(problems, secrets.Refuse(name, "reading it as a chart's values"))
			continue
		}
		data, err := env.Files.Read(name)
		if err != nil {
			problems = append(problems, report.UnreadableAt(name, err)...)
			continue
		}
		doc := payload.Document{Path: filepath.Base(name), Data: data}
		if info, err := os.Stat(name); err == nil {
			doc.Mode = info.Mode().Perm()
		}
		values = append(values, doc)
	}
	return values, problems
}
