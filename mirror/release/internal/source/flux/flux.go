// Package flux follows Flux's HelmReleases and Kustomizations to what its controllers will install.
package flux

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// The API groups of Flux, and of the Flux Operator.
const (
	sourceGroup    = "source.toolkit.fluxcd.io"
	generatorGroup = "source.extensions.fluxcd.io"
	kustomizeGroup = "kustomize.toolkit.fluxcd.io"
	helmGroup      = "helm.toolkit.fluxcd.io"
	imageGroup     = "image.toolkit.fluxcd.io"
	operatorGroup  = "fluxcd.controlplane.io"
)

// Kind finds Flux's objects in manifests, builds and rendered charts.
var Kind = source.Kind{
	Follow: func(read source.Yield) []source.Source {
		return append(source.NewFinder(read).Each(kustomizeGroup, "Kustomization", kustomizationOf), resourceSets(read)...)
	},
	Install: func(read source.Yield) []source.Source {
		return slices.Concat(source.NewFinder(read).Each(helmGroup, "HelmRelease", releaseOf), unusedRepositories(read), unusedCharts(read), imageRepositories(read))
	},
}

// unusedRepositories warns of the HelmRepositories whose index Flux will go on polling, although no chart comes from them.
func unusedRepositories(read source.Yield) (sources []source.Source) {
	used := map[string]bool{}
	for _, o := range read.Objects(helmGroup, "HelmRelease") {
		used[o.Get("spec", "chart", "spec", "sourceRef", "name").String()] = true
	}
	for _, o := range read.Objects(sourceGroup, "HelmChart") {
		used[o.Get("spec", "sourceRef", "name").String()] = true
	}
	for _, o := range read.Objects(sourceGroup, "HelmRepository") {
		if !used[o.Name] && strings.HasPrefix(o.Get("spec", "url").String(), "http") {
			sources = append(sources, unused(o))
		}
	}
	return sources
}

// unusedCharts warns of the HelmCharts that Flux will go on fetching, although nothing installs them.
func unusedCharts(read source.Yield) (sources []source.Source) {
	used := map[string]bool{}
	for _, o := range read.Objects(helmGroup, "HelmRelease") {
		used[o.Get("spec", "chartRef", "name").String()] = true
		used[o.Namespace+"-"+o.Name] = true // helm-controller makes this one, and an export of a cluster has it.
	}
	for _, o := range read.Objects(sourceGroup, "HelmChart") {
		if !used[o.Name] && o.Get("spec", "sourceRef", "kind").String() == "HelmRepository" {
			sources = append(sources, unused(o))
		}
	}
	return sources
}

func unused(o object.Object) source.Source {
	at := o.Origin()
	return source.Unfollowed(source.Assumed(at, at.Object+" is assumed to be unused, since no HelmRelease in the sources names it, so it keeps its upstream address",
		"remove it: without access to upstream it never becomes ready, and holds up a Kustomization that waits for it"))
}

// imageRepositories warns of the repositories that Flux's image automation watches, and whose names it commits.
func imageRepositories(read source.Yield) (sources []source.Source) {
	for _, o := range read.Objects(imageGroup, "ImageRepository") {
		if image := o.Get("spec", "image"); image.Exists() {
			sources = append(sources, source.Unfollowed(source.Assumed(image.Origin(),
				fmt.Sprintf("%s keeps its address, %s, so Flux's image automation may commit that name again", o.Origin().Object, image.String()),
				"remove it, or point it at the mirror by hand")))
		}
	}
	return sources
}

// resourceSets reports the Flux Operator's ResourceSets, which it expands in the cluster.
func resourceSets(read source.Yield) (sources []source.Source) {
	for _, o := range read.Objects(operatorGroup, "ResourceSet") {
		sources = append(sources, source.Unfollowed(source.NotFollowed(o.Origin(), errors.New("the Flux Operator expands its templates in the cluster"),
			`add the output of "flux-operator build resourceset" to the sources, and waive this finding in relmirror.yaml`)))
	}
	return sources
}
