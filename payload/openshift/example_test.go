package openshift_test

import (
	"fmt"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

func ExampleCheckForeign() {
	upstream, _ := payload.ParseRef("ci.example/openshift/origin-v4.0:setup-etcd-environment")
	own, _ := payload.ParseRef("quay.io/ocp/art:setup")
	found := []payload.Image{{Source: upstream}}
	// Read gives the release.
	sources := &payload.Sources{Releases: []payload.Release{{
		Version: "4.1.0", Components: []payload.Component{{Name: "setup-etcd-environment", Image: own}},
	}}}
	fmt.Println(openshift.CheckForeign(found, sources.Releases, nil)[0].Hint)

	rules := []payload.SubstituteRule{{Image: "ci.example/openshift/origin-v4.0:setup-etcd-environment", Component: "setup-etcd-environment"}}
	images, _, _ := openshift.Substitute(found, sources, rules)
	fmt.Println(images[0].Source, len(openshift.CheckForeign(images, sources.Releases, nil)))
	// Output:
	// to use the OpenShift release's own image, add to relmirror.yaml: substitute: [{image: "ci.example/openshift/origin-v4.0:setup-etcd-environment", component: setup-etcd-environment}]
	// quay.io/ocp/art:setup 0
}
