// Package flux follows Flux's HelmReleases and Kustomizations to what its controllers will install.
package flux

import (
	"errors"
	"fmt"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// The API groups of Flux, and of the Flux Operator.
const (
	sourceGroup    = "source.toolkit.fluxcd.io"
	generatorGroup = "source.extensions.fluxcd.io"
	kustomizeGroup = "kustomize.toolkit.fluxcd.io"
	helmGroup      = "helm.toolkit.fluxcd.io"
	operatorGroup  = "fluxcd.controlplane.io"
)

// Kind finds Flux's objects in manifests, builds and rendered charts.
var Kind = source.Kind{
	Follow: func(read source.Yield) []source.Source {
		return append(newFinder(read).each(kustomizeGroup, "Kustomization", kustomizationOf), operatorObjects(read)...)
	},
	Install: func(read source.Yield) []source.Source {
		return newFinder(read).each(helmGroup, "HelmRelease", releaseOf)
	},
}

// operatorObjects reports the Flux Operator's objects, which it expands in the cluster.
func operatorObjects(read source.Yield) (sources []source.Source) {
	for _, kind := range []struct{ name, why, command string }{
		{"FluxInstance", "the Flux Operator chooses the images of Flux's controllers in the cluster", "flux-operator build instance"},
		{"ResourceSet", "the Flux Operator expands its templates in the cluster", "flux-operator build resourceset"},
	} {
		for _, o := range read.Objects(operatorGroup, kind.name) {
			sources = append(sources, source.Unfollowed(source.NotFollowed(o.Origin(), errors.New(kind.why),
				fmt.Sprintf("add the output of %q to the sources", kind.command))))
		}
	}
	return sources
}

func unparsed(o object.Object) source.Source {
	return source.Unfollowed(source.NotFollowed(o.Origin(), fmt.Errorf("it is not valid YAML: %w", o.Err), "if it is a template, give relmirror the rendered file"))
}
