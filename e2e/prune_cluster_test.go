//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const clusterVersions = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterversions.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: ClusterVersion, plural: clusterversions}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestPruneSparesWhatARealClusterUses(t *testing.T) {
	o := newOCPLab(t)
	cluster := o.ControlPlane(t)
	releases := o.publishNights("4.20.0", "4.20.1", "4.20.1", "4.20.2", "4.20.3", "4.20.4", "4.20.5")
	image := func(night int) string { return ocpRelease + "@" + releases[night-1].Digest.String() }
	cluster.MustKubectl(t, clusterVersions, "apply", "-f", "-")
	cluster.MustKubectl(t, "", "wait", "--for", "condition=Established", "crd", "--all")
	// It is half-way from 4.20.1 to 4.20.2, and a job names an image that only the fifth night has.
	cluster.MustKubectl(t, fmt.Sprintf(`apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
status:
  desired: {image: %q}
  history: [{state: Partial, image: %[1]q}, {state: Completed, image: %q}, {state: Completed, image: %q}]
`, image(4), image(2), image(1)), "apply", "-f", "-")
	cluster.MustKubectl(t, "", "create", "cronjob", "unpack", "--namespace", "kube-system", "--schedule", "@daily", "--image", "vendor.test/demo/bundle:5.0.0")

	context := strings.TrimSpace(cluster.MustKubectl(t, "", "config", "current-context"))
	prune := []string{"prune", "--keep", "1", "--yes", "--kubeconfig", cluster.Kubeconfig, "--protect-cluster", context}
	o.mirror.ResetLog()
	o.contains(o.Want(2, append(prune, "--protect-cluster", "mistyped")...).Stderr, "without knowing what the cluster mistyped uses")
	o.contains(o.Want(1, append(prune, "--protect-cluster", "guest")...).Stderr, "without knowing what the cluster guest uses")
	o.contains(o.Want(2, append(prune, "--release", "n4")...).Stderr, "in use in "+context)
	if writes := o.mirror.Log().Writes(); len(writes) > 0 {
		t.Fatalf("a prune that was refused wrote:\n%s", writes)
	}

	pruned := o.Want(0, prune...)
	o.contains(pruned.Stderr, "kept n3, because it is in use in "+context, "kept n4", "kept n5", "pruned 3 releases with OpenShift 4.20.0, 4.20.4", "!warning")
	o.contains(o.Want(0, "releases").Stdout, "!_n1", "!_n2", "!_n6")
	o.check(o.mirror.CollectGarbage(t.Context()))
	for _, night := range []string{"n3", "n4", "n5", "n7"} {
		o.Want(0, "verify", "--lock", "mirror.test/relmirror-releases:ocp_"+night)
	}

	cluster.MustKubectl(t, "", "delete", "clusterversion", "version")
	o.contains(o.Want(0, prune...).Stderr, "pruned 2 releases with OpenShift 4.20.1, 4.20.2")
}
