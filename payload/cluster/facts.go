package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
)

// sections are the top-level values of an object that a survey looks into.
type sections struct{ metadata, spec, status raw.Value }

func sectionsOf(o payload.Object) (s sections) {
	for key, value := range raw.Value(o.JSON).Members() {
		switch string(key) {
		case "metadata":
			s.metadata = value
		case "spec":
			s.spec = value
		case "status":
			s.status = value
		}
	}
	return s
}

func isPod(o payload.Object) bool { return o.Kind == "Pod" && o.Group() == "" }

// An id names an object as an owner reference does.
type id struct{ kind, namespace, name string }

func (i id) String() string {
	return payload.Object{Kind: i.kind, Namespace: i.namespace, Name: i.name}.String()
}

// owner returns the controller of an object in the given namespace, or else its first owner.
func (s sections) owner(namespace string) (owner id) {
	for reference := range s.metadata.Get("ownerReferences").Elements() {
		if owner == (id{}) || string(reference.Get("controller")) == "true" {
			owner = id{reference.Get("kind").Text(), namespace, reference.Get("name").Text()}
		}
	}
	if owner.kind == "Node" {
		owner.namespace = ""
	}
	return owner
}

// isOldRevision reports whether the object is an earlier revision that a deployment keeps for rolling back.
func (s sections) isOldRevision(o payload.Object) bool {
	if (o.Kind != "ReplicaSet" && o.Kind != "ReplicationController") || string(s.spec.Get("replicas")) != "0" {
		return false
	}
	return strings.HasPrefix(s.owner("").kind, "Deployment")
}

// A container is what a pod says about one of its containers.
type container struct {
	// field is its image's, as in an origin.
	field                  string
	name, imageID, waiting string
}

var (
	specLists   = []string{"containers", "initContainers", "ephemeralContainers"}
	statusLists = []string{"containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"}
)

// statuses returns a pod's containers as far as its status describes them. The image in a status is whichever
// name the runtime knows, so it is not used.
func (s sections) statuses() (containers []container) {
	for key, list := range s.status.Members() {
		if slices.Contains(statusLists, string(key)) {
			for status := range list.Elements() {
				containers = append(containers, container{
					name: status.Get("name").Text(), imageID: status.Get("imageID").Text(), waiting: status.Get("state", "waiting", "reason").Text(),
				})
			}
		}
	}
	return containers
}

// containers returns those of a pod's specification, with what statuses say about each.
func (s sections) containers(statuses []container) (containers []container) {
	for _, list := range specLists {
		for index, spec := range slices.Collect(s.spec.Get(list).Elements()) {
			c := container{name: spec.Get("name").Text()}
			if i := slices.IndexFunc(statuses, func(status container) bool { return status.name == c.name }); i >= 0 {
				c = statuses[i]
			}
			c.field = fmt.Sprintf("spec.%s[%d].image", list, index)
			containers = append(containers, c)
		}
	}
	return containers
}

// A mirrorSet is a kind of object that redirects pulls.
type mirrorSet struct {
	list  string
	byTag bool
}

// mirrorSets are by API group and kind.
var mirrorSets = map[[2]string]*mirrorSet{
	{"config.openshift.io", "ImageDigestMirrorSet"}:       {"imageDigestMirrors", false},
	{"config.openshift.io", "ImageTagMirrorSet"}:          {"imageTagMirrors", true},
	{"operator.openshift.io", "ImageContentSourcePolicy"}: {"repositoryDigestMirrors", false},
}

func mirrorSetOf(o payload.Object) *mirrorSet { return mirrorSets[[2]string{o.Group(), o.Kind}] }

func (s sections) redirects(o payload.Object) (redirects []payload.Redirect) {
	set := mirrorSetOf(o)
	if set == nil {
		return nil
	}
	for entry := range s.spec.Get(set.list).Elements() {
		r := payload.Redirect{Source: entry.Get("source").Text(), ByTag: set.byTag, Object: o.String()}
		for mirror := range entry.Get("mirrors").Elements() {
			r.Mirrors = append(r.Mirrors, mirror.Text())
		}
		redirects = append(redirects, r)
	}
	return redirects
}
