package emit

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// updateServiceCAKey is the key under which the update service looks for the mirror's CA in the cluster's trusted CAs.
const updateServiceCAKey = "updateservice-registry"

type updateServiceSpec struct {
	Replicas       int    `yaml:"replicas"`
	Releases       string `yaml:"releases"`
	GraphDataImage string `yaml:"graphDataImage"`
}

// newest returns the first image of a kind in the newest lock that has one.
func (p *plan) newest(kind payload.Kind) (*payload.Lock, payload.Ref) {
	for _, lock := range p.locks {
		if i := slices.IndexFunc(lock.Content.Images, func(img payload.Image) bool { return img.Kind == kind }); i >= 0 {
			return lock, lock.Content.Images[i].Source
		}
	}
	return nil, payload.Ref{}
}

// updateService writes the UpdateService that serves the mirrored releases with the graph image. It has a folder of its
// own, so that applying config/openshift/ succeeds on a cluster without the operator.
func updateService(p *plan, out *output) {
	lock, graph := p.newest(payload.KindUpdateGraph)
	if lock == nil {
		return
	}
	m := lock.Placement.Mirror
	image, _ := payload.NewRenamer(&lock.Content, m, payload.PinDigest).Rename(graph)
	// A run may refresh the graph alone, for Red Hat's releases that are in the mirror already.
	releases := m.Repo(payload.Repo{Host: "quay.io", Path: "openshift-release-dev/ocp-release"})
	if withRelease, release := p.newest(payload.KindRelease); withRelease != nil {
		releases = withRelease.Placement.Mirror.Repo(release.Repo)
	}
	// The name is part of the route's host name, which clusters are configured with and which may have 63 characters.
	name := "relmirror"
	if m.Layout == payload.LayoutOCMirror {
		name = "update-service-oc-mirror"
	}
	const namespace = "openshift-update-service"
	comment := fmt.Sprintf(`Offers updates to the mirrored OpenShift releases. Install the operator cincinnati-operator in the namespace %s,
apply this file, and point each cluster at the service:
  uri=$(oc -n %[1]s get updateservice %s -o jsonpath='{.status.policyEngineURI}')
  oc patch clusterversion version --type merge -p "{\"spec\":{\"upstream\":\"$uri/api/upgrades_info/v1/graph\"}}"
Those clusters must trust the certificate of the service's route.`, namespace, name)
	writeYAML(out, "config/openshift-update-service/updateservice.yaml", comment, object[updateServiceSpec]{
		APIVersion: "updateservice.operator.openshift.io/v1", Kind: "UpdateService",
		Metadata: metadata{Name: name, Namespace: namespace, Labels: ownedBy(owner(lock))},
		Spec:     updateServiceSpec{Replicas: 2, Releases: releases.String(), GraphDataImage: image.String()},
	})
}
