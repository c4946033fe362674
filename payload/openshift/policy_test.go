package openshift_test

import (
	"fmt"
	"testing"

	"github.com/relmirror/relmirror/payload/internal/imagetest"
)

func TestTheImagePoliciesThatAReleaseInstalls(t *testing.T) {
	const featureSet = included + ", release.openshift.io/feature-set: "
	for annotations, want := range map[string]string{
		included:                            "[quay.io/ocp] optional: false",
		"":                                  "",
		featureSet + "TechPreviewNoUpgrade": "[quay.io/ocp] optional: true",
		featureSet + "'TechPreviewNoUpgrade,Default'":              "[quay.io/ocp] optional: false",
		included + ", release.openshift.io/feature-gate: Sigstore": "[quay.io/ocp] optional: true",
	} {
		policy := "kind: ClusterImagePolicy\nmetadata: {name: vendor, annotations: {" + annotations + "}}\nspec: {scopes: [quay.io/ocp]}\n"
		var got string
		for _, p := range read(t, releaseName, imagetest.Files{"policy.yaml": policy}).Release.ImagePolicies {
			got += fmt.Sprintf("%v optional: %t", p.Scopes, p.Optional)
		}
		if got != want {
			t.Errorf("with {%s}: got %q, want %q", annotations, got, want)
		}
	}
}
