// Package operator works out which images operators will start for the custom resources of a release, and which
// resources nothing accounts for. The scanner hands each object to [Read], and all the results to [Account].
package operator

import (
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// An Object is what is kept of one Kubernetes object, or of a document that a rule describes.
type Object struct {
	Origin payload.Origin
	// Operands are set by [Account].
	Operands []Operand

	group, kind, version, namespace, name string

	// resource is a copy of a custom resource, and rules say what it starts.
	resource   *tree.Node
	rules      []payload.Rule
	definition *definition
	workloads  []*workload
	grants     []grant
	binding    *binding
	// values are those that rules take from this object for other ones, by the name that the rules use.
	values map[string]string
}

// maxDepth is how many levels of a resource and of its schema are looked at.
const maxDepth = 8

// Read returns what matters about the object n, or nil if nothing does. text gives a scalar's value with its
// placeholders filled.
func Read(n *tree.Node, set *rules.Set, text func(*tree.Node) string) *Object {
	o := &Object{kind: n.Str("kind"), namespace: n.Str("metadata", "namespace"), name: n.Str("metadata", "name")}
	if group, version, grouped := strings.Cut(n.Str("apiVersion"), "/"); grouped {
		o.group, o.version = group, version
	}
	o.values, o.rules = sharedValues(n, o, set.Shared()), set.Starts(n)
	switch {
	case o.group == "apiextensions.k8s.io" && o.kind == "CustomResourceDefinition":
		o.definition = readDefinition(n)
	case o.group == "rbac.authorization.k8s.io":
		o.grants, o.binding = readGrants(n.Get("rules")), readBinding(n)
	case o.group == "operators.coreos.com" && o.kind == "ClusterServiceVersion":
		o.workloads = readServiceVersion(n, o)
	case o.group == "apps" && len(o.rules) == 0:
		o.workloads = readWorkload(n.Get("spec"), o.name, o)
	case n.Get("metadata", "ownerReferences") != nil:
		// A controller made it, from an object that is accounted for by itself.
	case len(o.rules) > 0 && o.rules[0].Starts == rules.StartsNothing:
	case len(o.rules) > 0 || isCustom(o.group):
		o.resource = detach(n, maxDepth, text)
	}
	if o.values == nil && o.resource == nil && o.definition == nil && o.workloads == nil && o.grants == nil && o.binding == nil {
		return nil
	}
	return o
}

// IsResource reports whether o is a custom resource, or a document that a rule describes.
func (o *Object) IsResource() bool { return o.resource != nil }

// IsWorkload reports whether o may run an operator.
func (o *Object) IsWorkload() bool { return o.workloads != nil }

func isCustom(group string) bool {
	return strings.Contains(group, ".") && (!strings.HasSuffix(group, ".k8s.io") || group == "gateway.networking.k8s.io")
}

// detach copies a value to some depth, so that the parsed document can be freed.
func detach(n *tree.Node, depth int, text func(*tree.Node) string) *tree.Node {
	copied := &tree.Node{Kind: n.Kind}
	if n.Kind == tree.Scalar {
		copied.Value = text(n)
	}
	if depth == 0 {
		return copied
	}
	for _, item := range n.Items() {
		copied.Content = append(copied.Content, detach(item, depth-1, text))
	}
	for key, value := range n.Pairs() {
		if depth < maxDepth || key != "status" {
			copied.Content = append(copied.Content, &tree.Node{Kind: tree.Scalar, Value: key}, detach(value, depth-1, text))
		}
	}
	return copied
}

// isSet reports whether n has a value that is neither empty nor false. An empty mapping is set: it often turns a
// component on.
func isSet(n *tree.Node) bool {
	return n != nil && (n.Kind == tree.Mapping || len(n.Items()) > 0 || (n.HasText() && n.Value != "false"))
}
