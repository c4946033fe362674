package find

import (
	"slices"
	"strings"
	"sync"

	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// An object is a Kubernetes object, or a document that is none.
type object struct {
	node        *tree.Node
	outer       *object
	group, kind string
	// title is that of the outermost object that is no list.
	title  string
	isList bool
	rules  func() *rules.Set
	// start is where the object's own fields begin in the walker's path.
	start int

	variables map[string]*tree.Node
	argo      *workflow
}

func (w *walker) rulesFor(apiVersion, kind string) func() *rules.Set {
	key := [2]string{apiVersion, kind}
	if w.ruleSets[key] == nil {
		w.ruleSets[key] = sync.OnceValue(func() *rules.Set { return w.cfg.Rules().For(apiVersion, kind) })
	}
	return w.ruleSets[key]
}

// enterObject makes n the current object, if it is one.
func (w *walker) enterObject(n *tree.Node, p *place) bool {
	kind := n.Str("kind")
	w.checkSecretObject(n, kind)
	isObject := kind != "" && (n.Get("metadata") != nil || (n.Get("apiVersion") != nil && (p.isRoot || n.Get("spec") != nil)))
	if !isObject && (!p.isRoot || w.object.node != nil) {
		return false
	}
	outer, apiVersion := w.object, n.Str("apiVersion")
	o := &object{node: n, outer: outer, title: outer.title, rules: outer.rules, start: len(w.path)}
	w.object = o
	if !isObject {
		o.start = outer.start
		return true
	}
	o.kind, o.rules = kind, w.rulesFor(apiVersion, kind)
	o.group, _, _ = strings.Cut(apiVersion, "/")
	if outer.title == "" || outer.isList {
		o.title, o.isList = title(n, kind), strings.HasSuffix(kind, "List") && n.Get("items") != nil
	}
	*p = place{role: p.role, sample: p.sample, excluded: p.excluded}
	// Helm's record of a release holds the chart's templates, and nothing pulls from it.
	p.excluded = p.excluded || (kind == "Secret" && strings.HasPrefix(n.Str("type"), "helm.sh/release"))
	return true
}

func (w *walker) leaveObject(outer *object, path []rules.Step) { w.object, w.path = outer, path }

func title(n *tree.Node, kind string) string {
	name := n.Str("metadata", "name")
	if name == "" {
		name = n.Str("metadata", "generateName")
	}
	if namespace := n.Str("metadata", "namespace"); namespace != "" {
		name = namespace + "/" + name
	}
	return strings.Clone(strings.TrimSpace(kind + " " + name))
}

func (o *object) isKubeadm() bool {
	return o.group == "kubeadm.k8s.io" && o.kind == "ClusterConfiguration"
}

// isWorkflow reports whether the object's parameters are given anew for each run.
func (o *object) isWorkflow() bool {
	return strings.HasSuffix(o.group, "tekton.dev") || o.group == "shipwright.io" || (o.group == "argoproj.io" && strings.Contains(o.kind, "Workflow"))
}

// triggered reports whether OpenShift fills in the container's image from an image stream.
func (o *object) triggered(container string) bool {
	if strings.Contains(o.node.Str("metadata", "annotations", "image.openshift.io/triggers"), `"`+container+`\"`) {
		return true
	}
	if triggers := o.node.Str("metadata", "annotations", "image.openshift.io/triggers"); triggers != "" && !strings.Contains(triggers, "@.name") {
		return true
	}
	return slices.ContainsFunc(o.node.Get("spec", "triggers").Items(), func(trigger *tree.Node) bool {
		names := trigger.Get("imageChangeParams", "containerNames").Items()
		return slices.ContainsFunc(names, func(name *tree.Node) bool { return name.Value == container })
	})
}
