package openshift

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

const (
	policyKind            = "ClusterImagePolicy"
	featureSetAnnotation  = "release.openshift.io/feature-set"
	featureGateAnnotation = "release.openshift.io/feature-gate"
)

// addPolicies records the ClusterImagePolicies that the release installs.
func (rel *release) addPolicies(files []payload.Document) error {
	return eachObject(files, policyKind, "scopes", func(o object) error {
		if o.applied(rel.Release.Version) {
			rel.Release.ImagePolicies = append(rel.Release.ImagePolicies, payload.ImagePolicy{
				Origin: payload.Origin{File: layers.FileName(rel.image.Source, o.file), Object: o.title()},
				Scopes: o.Spec.Scopes, Optional: o.needsFeature(),
			})
		}
		return nil
	})
}

// needsFeature reports whether o is applied only on clusters with certain features turned on.
func (o object) needsFeature() bool {
	sets, limited := o.Metadata.Annotations[featureSetAnnotation]
	return (limited && !slices.Contains(strings.Split(sets, ","), "Default")) || o.Metadata.Annotations[featureGateAnnotation] != ""
}
