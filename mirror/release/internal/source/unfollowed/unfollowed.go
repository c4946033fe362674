// Package unfollowed reports the objects that install something, and that no other package follows: those of other
// controllers, and holders that are inside another object.
package unfollowed

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// Kind finds them in manifests, builds and rendered charts.
var Kind = source.Kind{
	Install: func(read source.Yield) []source.Source { return append(ofOtherControllers(read), embedded(read)...) },
}

// An installer is a kind of object that installs something if it has one of some fields. Without them it is a patch
// or a reference.
type installer struct {
	group, kind string
	fields      []string
}

func (i installer) installs(v object.Value) bool {
	return slices.ContainsFunc(i.fields, func(field string) bool {
		named := v.Get(strings.Split(field, ".")...)
		return named.String() != "" || len(named.Keys())+len(named.Items()) > 0
	})
}

// otherControllers install Helm charts.
var otherControllers = []installer{
	{"helm.fluxcd.io", "HelmRelease", []string{"spec.chart"}},
	{"helm.crossplane.io", "Release", []string{"spec.forProvider.chart"}},
	{"helm.m.crossplane.io", "Release", []string{"spec.forProvider.chart"}},
	{"addons.cluster.x-k8s.io", "HelmChartProxy", []string{"spec.chartName"}},
	{"config.projectsveltos.io", "ClusterProfile", []string{"spec.helmCharts"}},
	{"config.projectsveltos.io", "Profile", []string{"spec.helmCharts"}},
	{"helm.k0sproject.io", "Chart", []string{"spec.chartName"}},
	{"k0s.k0sproject.io", "ClusterConfig", []string{"spec.extensions.helm.charts"}},
	{"configsync.gke.io", "RootSync", []string{"spec.helm"}},
	{"configsync.gke.io", "RepoSync", []string{"spec.helm"}},
}

// holders are followed wherever they are objects of their own.
var holders = []installer{
	{"helm.toolkit.fluxcd.io", "HelmRelease", []string{"spec.chart.spec.sourceRef", "spec.chartRef"}},
	{"kustomize.toolkit.fluxcd.io", "Kustomization", []string{"spec.sourceRef"}},
	{"argoproj.io", "Application", []string{"spec.source.repoURL", "spec.sources"}},
	{"argoproj.io", "ApplicationSet", []string{"spec.generators"}},
	{"helm.cattle.io", "HelmChart", []string{"spec.chart", "spec.chartContent"}},
}

// readElsewhere are the groups whose objects hold others as patches, values, templates or examples. What those
// install is known from following them, or is reported with them.
var readElsewhere = []string{
	"helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io", "fluxcd.controlplane.io", "argoproj.io", "helm.cattle.io", "fleet.cattle.io",
	"kustomize.config.k8s.io", "apiextensions.k8s.io", "operators.coreos.com",
}

func ofOtherControllers(read source.Yield) (sources []source.Source) {
	for _, i := range otherControllers {
		for _, o := range read.Objects(i.group, i.kind) {
			if o.Err != nil || i.installs(o.Value) {
				sources = append(sources, source.Unfollowed(source.NotFollowed(o.Origin(),
					errors.New("it installs a Helm chart, and relmirror does not follow the objects of "+i.group),
					"give the chart with --chart and its values with --values, and point the object at the mirror by hand")))
			}
		}
	}
	return sources
}

func embedded(read source.Yield) (sources []source.Source) {
	for _, i := range slices.Concat(holders, otherControllers) {
		for _, m := range read.Manifests {
			for _, e := range m.Embedded(i.group, i.kind) {
				carrier := payload.Object{APIVersion: e.Carrier.Get("apiVersion").String()}
				if !i.installs(e.Value) || slices.Contains(readElsewhere, carrier.Group()) {
					continue
				}
				name := strings.TrimSpace(i.kind + " " + e.Get("metadata", "name").String())
				sources = append(sources, source.Unfollowed(source.NotFollowed(e.Carrier.Origin(),
					fmt.Errorf("it holds the %s, and relmirror does not follow objects that are embedded in others", name),
					"add a copy of that object to the sources, then make by hand the same edits that relmirror makes to the copy in tree/")))
			}
		}
	}
	return sources
}
