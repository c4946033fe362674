package operator

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A workload is a Deployment or the like that may be an operator.
type workload struct {
	object        *Object
	name, account string
	// images are those of its containers, without sidecars such as kube-rbac-proxy. There is at least one.
	images []payload.Ref
	// settings are its containers' environment variables and flags, the flags without their dashes.
	settings   map[string]string
	configMaps []string
	// grants are what its service account may do, as far as the release says.
	grants []grant
}

// A grant is one rule of a role.
type grant struct{ groups, resources, verbs []string }

// A binding gives a role to service accounts.
type binding struct {
	role     string
	accounts []string
}

// readWorkload returns the workload that spec describes, unless it cannot be an operator.
func readWorkload(spec *tree.Node, name string, o *Object) []*workload {
	pod := spec.Get("template", "spec")
	account := cmp.Or(pod.Str("serviceAccountName"), pod.Str("serviceAccount"))
	if !hasOperatorWord(name) && !hasOperatorWord(account) && !slices.ContainsFunc(pod.Get("containers").Items(), mayBeOperator) {
		return nil
	}
	w := &workload{object: o, name: name, account: cmp.Or(account, "default"), settings: map[string]string{}}
	var sidecars []payload.Ref
	for _, container := range pod.Get("containers").Items() {
		w.readSettings(container)
		switch image, err := payload.ParseRef(container.Str("image")); {
		case err != nil: // The scanner reports it.
		case isHelper(wordsOf(path.Base(image.Repo.Path)), nil):
			sidecars = append(sidecars, image)
		default:
			w.images = append(w.images, image)
		}
	}
	for _, volume := range pod.Get("volumes").Items() {
		w.configMaps = append(w.configMaps, volume.Str("configMap", "name"))
	}
	if w.images == nil {
		w.images = sidecars
	}
	if w.images == nil {
		return nil
	}
	return []*workload{w}
}

// operatorWords are in the names or the settings of nearly every operator. Workloads without any are not kept, which saves
// time and memory on a large input.
var operatorWords = strings.Fields("operator controller manager provisioner gateway image namespace leader webhook")

func hasOperatorWord(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(operatorWords, func(word string) bool { return strings.Contains(text, word) })
}

func mayBeOperator(container *tree.Node) bool {
	settings := slices.Concat(container.Get("command").Items(), container.Get("args").Items(), container.Get("env").Items())
	return hasOperatorWord(container.Str("name")) || hasOperatorWord(container.Str("image")) ||
		slices.ContainsFunc(settings, func(n *tree.Node) bool { return hasOperatorWord(cmp.Or(n.Value, n.Str("name"))) })
}

func (w *workload) readSettings(container *tree.Node) {
	for _, variable := range container.Get("env").Items() {
		w.settings[variable.Str("name")] = variable.Str("value")
		w.configMaps = append(w.configMaps, variable.Str("valueFrom", "configMapKeyRef", "name"))
	}
	for _, source := range container.Get("envFrom").Items() {
		w.configMaps = append(w.configMaps, source.Str("configMapRef", "name"))
	}
	args := slices.Concat(container.Get("command").Items(), container.Get("args").Items())
	for i, arg := range args {
		name, value, joined := strings.Cut(arg.Value, "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1].Value, "-") {
			value = args[i+1].Value
		}
		if strings.HasPrefix(name, "-") {
			w.settings[strings.TrimLeft(name, "-")] = value
		}
	}
}

func (w *workload) setting(name string) string {
	if w == nil {
		return ""
	}
	return strings.TrimSpace(w.settings[name])
}

// readServiceVersion returns the deployments of a ClusterServiceVersion, with their permissions.
func readServiceVersion(n *tree.Node, o *Object) (workloads []*workload) {
	install := n.Get("spec", "install", "spec")
	for _, deployment := range install.Get("deployments").Items() {
		workloads = append(workloads, readWorkload(deployment.Get("spec"), deployment.Str("name"), o)...)
	}
	for _, permission := range slices.Concat(install.Get("permissions").Items(), install.Get("clusterPermissions").Items()) {
		for _, w := range workloads {
			if w.account == permission.Str("serviceAccountName") {
				w.grants = append(w.grants, readGrants(permission.Get("rules"))...)
			}
		}
	}
	return workloads
}

func readGrants(list *tree.Node) (grants []grant) {
	values := func(n *tree.Node) (texts []string) {
		for _, item := range n.Items() {
			texts = append(texts, item.Value)
		}
		return texts
	}
	for _, rule := range list.Items() {
		grants = append(grants, grant{values(rule.Get("apiGroups")), values(rule.Get("resources")), values(rule.Get("verbs"))})
	}
	return grants
}

func readBinding(n *tree.Node) *binding {
	if n.Get("roleRef") == nil {
		return nil
	}
	b := &binding{role: n.Str("roleRef", "name")}
	for _, subject := range n.Get("subjects").Items() {
		if subject.Str("kind") == "ServiceAccount" {
			b.accounts = append(b.accounts, subject.Str("name"))
		}
	}
	return b
}

// everything is what cluster-admin grants. It also stands for a role that is not in the release.
var everything = grant{[]string{"*"}, []string{"*"}, []string{"*"}}

func (g grant) allows(verbs ...string) bool {
	return slices.ContainsFunc(g.verbs, func(verb string) bool { return verb == "*" || slices.Contains(verbs, verb) })
}

// creates reports whether a role of w names one of the resources, and lets w create it.
func (w *workload) creates(resources ...string) bool {
	return slices.ContainsFunc(w.grants, func(g grant) bool {
		inApps := slices.Contains(g.groups, "apps") && slices.Contains(g.resources, "*")
		return g.allows("create") && (inApps || slices.ContainsFunc(g.resources, func(r string) bool { return slices.Contains(resources, r) }))
	})
}

func (w *workload) createsServers() bool {
	return w.creates("deployments", "statefulsets", "daemonsets")
}

func (w *workload) createsPods() bool {
	return w.createsServers() || w.creates("pods", "jobs", "cronjobs")
}

// cannotCreatePods reports whether the release has all of w's roles, and none lets it start a pod.
func (w *workload) cannotCreatePods() bool {
	return len(w.grants) > 0 && !w.createsPods() && !slices.ContainsFunc(w.grants, func(g grant) bool {
		return g.allows("create") && slices.Contains(g.resources, "*") && (slices.Contains(g.groups, "*") || slices.Contains(g.groups, ""))
	})
}

// claim rates how likely w is the operator of an API group. Zero means that it is not.
func (w *workload) claim(group string) int {
	var watches, ownsStatus bool
	for _, g := range w.grants {
		if slices.Contains(g.groups, group) {
			watches = true
			ownsStatus = ownsStatus || (g.allows("update", "patch") && slices.ContainsFunc(g.resources, func(r string) bool { return strings.HasSuffix(r, "/status") }))
		}
	}
	names := w.name + " " + w.images[0].Repo.Path
	mayWatch := watches || len(w.grants) == 0 || slices.ContainsFunc(w.grants, func(g grant) bool { return slices.Contains(g.groups, "*") })
	isNamedSo := strings.Contains(names, "operator") || strings.Contains(names, "controller")
	related := mayWatch && (watches || isNamedSo) && resemble(wordsOf(names), wordsOf(group))
	if !ownsStatus && !related {
		return 0
	}
	rating := 0
	for _, evidence := range []bool{watches, ownsStatus, related, isNamedSo, w.createsPods()} {
		if evidence {
			rating++
		}
	}
	return rating
}
