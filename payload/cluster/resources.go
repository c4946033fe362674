package cluster

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/schema"
)

// A resource is one kind in one version, as the server offers it.
type resource struct {
	// Object has what all of the resource's objects share.
	payload.Object
	plural               string
	namespaced, listable bool
}

// name is kubectl's, such as "deployments.apps".
func (r resource) name() string { return strings.TrimSuffix(r.plural+"."+r.Group(), ".") }

func (r resource) failure(what, verb string, err error) payload.Problem {
	p := failure(Place+"/"+r.name(), what, err)
	if p.Code == payload.CodeDenied {
		p.Hint = "grant " + verb + " on it with RBAC; or, to continue without that resource, add to relmirror.yaml: waive: [{code: denied, file: " + r.name() + "}]"
	}
	return p
}

// workloads are the built-in resources that hold a pod's specification.
var workloads = []string{
	"pods", "podtemplates", "replicationcontrollers", "jobs.batch", "cronjobs.batch",
	"deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps",
}

// notWorkloads are the groups that an API extension serves and that run nothing: measurements, accounts with
// their tokens, and catalogues of what could be run.
var notWorkloads = []string{
	"apiregistration.k8s.io", "metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io",
	"authorization.openshift.io", "oauth.openshift.io", "project.openshift.io", "user.openshift.io",
	"image.openshift.io", "template.openshift.io", "packages.operators.coreos.com",
}

func mayHoldWorkloads(group string) bool {
	return !schema.IsBuiltIn(group) && !slices.Contains(notWorkloads, group)
}

// surveyed returns the workloads and the custom resources, each in its preferred version.
func (c *Client) surveyed() []resource {
	var chosen []resource
	seen := map[string]bool{}
	for _, r := range c.resources {
		wanted := slices.Contains(workloads, r.name()) || (mayHoldWorkloads(r.Group()) && r.Kind != "Secret")
		// Mirror sets apply to every namespace.
		inScope := c.scope == "" || r.namespaced || mirrorSetOf(r.Object) != nil
		if wanted && inScope && r.listable && !seen[r.name()] {
			chosen, seen[r.name()] = append(chosen, r), true
		}
	}
	return chosen
}

// Group returns the API group that o's kind is in today. It differs from o's own for the kinds that have left
// the group "extensions", so that an old manifest finds its object.
func Group(o payload.Object) string {
	if o.Group() == "extensions" {
		switch o.Kind {
		case "Deployment", "DaemonSet", "ReplicaSet":
			return "apps"
		case "Ingress", "NetworkPolicy":
			return "networking.k8s.io"
		}
	}
	return o.Group()
}
