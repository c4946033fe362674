package emit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	neverContactSource = "NeverContactSource"

	// maxObjectSize keeps an object within the 256 KiB of annotations, where a client-side apply stores a copy.
	maxObjectSize = 250_000
	// Upper bounds, in YAML and in JSON, on the bytes of an object without its rules and of a rule without its names.
	objectOverhead = 1000
	ruleOverhead   = 80

	openShiftCredentials = "Credentials for the mirror go in the global pull secret, openshift-config/pull-secret."
)

type mirrorRule struct {
	Source  string   `yaml:"source"`
	Mirrors []string `yaml:"mirrors"`
	Policy  string   `yaml:"mirrorSourcePolicy,omitempty"`
}

// A ruleSet is one of OpenShift's three kinds of object that list mirror rules.
type ruleSet struct {
	apiVersion, kind, field string
	policy                  string
}

// mirrorSets writes the digest and tag mirror sets, both with a rule for each repository: a narrow rule of
// one kind would hide a wide one of the other, and a wide one would block images that were never mirrored.
// Only the oc-mirror layout, which blocks nothing, has wider rules.
func mirrorSets(p *plan, out *output) {
	if why := p.openShiftLimitation(); why != nil {
		out.omit("the OpenShift mirror sets, ICSP and install-config", why)
		return
	}
	if len(p.routes) == 0 {
		return
	}
	routes := p.openShiftRoutes()
	digests := ruleSet{"config.openshift.io/v1", "ImageDigestMirrorSet", "imageDigestMirrors", p.sourcePolicy()}
	writeYAML(out, "config/openshift/idms.yaml",
		"Redirects pulls by digest on OpenShift 4.13 and later: oc apply -f config/openshift/\n"+openShiftCredentials,
		digests.objects(routes)...)
	if p.PlainHTTP {
		out.note(CodeSetup, "the mirror has no TLS, so OpenShift refuses to pull from it until it is listed as insecure",
			"add "+strings.Join(p.mirrors, ", ")+" to spec.registrySources.insecureRegistries of image.config.openshift.io/cluster")
	}

	// Tag rules drain nodes, so a repository that is named by digest alone gets none.
	const path = "config/openshift/itms.yaml"
	tagged := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return !r.tagged || !r.keepsTags })
	if len(tagged) > 0 {
		tags := ruleSet{"config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", p.sourcePolicy()}
		writeYAML(out, path, "Redirects pulls by tag. Applying a change to it drains the nodes in turn.", tags.objects(tagged)...)
	} else if slices.ContainsFunc(p.routes, func(r *route) bool { return r.tagged }) {
		out.omit(path, &limitation{"the flat layout renames tags, so only pulls by digest are redirected", "use --layout path or host"})
	}
}

func (p *plan) openShiftLimitation() *limitation {
	for _, r := range p.routes {
		for _, host := range []string{r.source.Host, r.target.Host} {
			if strings.HasPrefix(host, "[") {
				return &limitation{"OpenShift accepts no IPv6 address, such as " + host, "give that registry a host name"}
			}
		}
	}
	return nil
}

// objects returns each owner's rules in objects named for that owner. A run for one owner and a run for all
// therefore replace the same objects, and never another owner's.
func (s ruleSet) objects(routes []*route) []object[map[string][]mirrorRule] {
	rules := map[string][]mirrorRule{}
	for _, r := range routes {
		for _, owner := range r.owners {
			rules[owner] = append(rules[owner], mirrorRule{scopeName(r.source), []string{scopeName(r.target)}, s.policy})
		}
	}
	var objects []object[map[string][]mirrorRule]
	for _, owner := range slices.Sorted(maps.Keys(rules)) {
		for i, part := range splitBySize(rules[owner]) {
			objects = append(objects, object[map[string][]mirrorRule]{
				APIVersion: s.apiVersion, Kind: s.kind,
				Metadata: metadata{Name: fmt.Sprintf("relmirror-%s-%d", owner, i), Labels: ownedBy(owner)},
				Spec:     map[string][]mirrorRule{s.field: part},
			})
		}
	}
	return objects
}

func splitBySize(rules []mirrorRule) [][]mirrorRule {
	var parts [][]mirrorRule
	start, size := 0, objectOverhead
	for i, rule := range rules {
		cost := len(rule.Source) + len(rule.Mirrors[0]) + ruleOverhead
		if size+cost > maxObjectSize {
			parts = append(parts, rules[start:i])
			start, size = i, objectOverhead
		}
		size += cost
	}
	return append(parts, rules[start:])
}
