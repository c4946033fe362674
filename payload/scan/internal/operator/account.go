package operator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A Gap is a resource that will start pods whose images are not known.
type Gap struct {
	Origin      payload.Origin
	Group, Kind string
	// Severity is a finding or a warning, and Reason the evidence.
	Severity payload.Severity
	Reason   string
	// Operators are the images of the resource's operator, if that is in the release.
	Operators []payload.Ref
	// Repositories are set when only tags are missing.
	Repositories []payload.Repo
	// OtherFields are the unset image fields besides the one in Origin.
	OtherFields []string
	// Versions are the values of the resource's fields that are named as a version or a tag.
	Versions []string
	// List says where the project lists its images. Var is the variable that would complete them.
	List, Var string
}

// A Mention is a place where the scanner found an image, or reported that one is missing.
type Mention struct {
	// Ref is zero for a missing one.
	Ref    payload.Ref
	Origin payload.Origin
}

// A release is the objects that are installed together, indexed.
type release struct {
	vars, values map[string]string
	definitions  map[[2]string]*definition // by group and kind
	workloads    []*workload
	resources    map[string][]*Object // by group
	mentions     map[place][]Mention
	configMaps   []place
	groups       map[string]*apiGroup
}

// A place identifies an object in origins.
type place struct{ file, object string }

func placeOf(o payload.Origin) place { return place{o.File, o.Object} }

// Account sets the operands of the custom resources among objects, and returns the gaps that remain.
func Account(objects []*Object, mentions []Mention, vars map[string]string) (gaps []Gap) {
	r := index(objects, mentions, vars)
	for _, o := range objects {
		if o.resource != nil {
			gaps = append(gaps, r.deriveOperands(o)...)
		}
	}
	for _, o := range objects {
		if o.resource != nil {
			gaps = append(gaps, r.judge(o)...)
		}
	}
	return gaps
}

func index(objects []*Object, mentions []Mention, vars map[string]string) *release {
	r := &release{
		vars: vars, values: map[string]string{}, definitions: map[[2]string]*definition{},
		resources: map[string][]*Object{}, mentions: map[place][]Mention{}, groups: map[string]*apiGroup{},
	}
	roles, bound := map[string][]grant{}, map[string][]string{}
	for _, o := range objects {
		maps.Copy(r.values, o.values)
		r.workloads = append(r.workloads, o.workloads...)
		switch {
		case o.resource != nil:
			r.resources[o.group] = append(r.resources[o.group], o)
		case o.definition != nil:
			r.definitions[[2]string{o.definition.group, o.definition.kind}] = o.definition
		case o.grants != nil:
			roles[o.name] = append(roles[o.name], o.grants...)
		case o.binding != nil:
			for _, account := range o.binding.accounts {
				bound[account] = append(bound[account], o.binding.role)
			}
		}
	}
	for _, w := range r.workloads {
		for _, role := range bound[w.account] {
			w.grants = append(w.grants, roles[role]...)
			if roles[role] == nil && !strings.Contains(role, "auth") { // Kubernetes' own roles for webhooks start no pods.
				w.grants = append(w.grants, everything)
			}
		}
	}
	for _, m := range mentions {
		at := placeOf(m.Origin)
		if r.mentions[at] == nil && strings.HasPrefix(at.object, "ConfigMap ") {
			r.configMaps = append(r.configMaps, at)
		}
		r.mentions[at] = append(r.mentions[at], m)
	}
	return r
}

// root returns the resource with its schema.
func (r *release) root(o *Object) field {
	f := field{value: o.resource}
	if d := r.definitions[[2]string{o.group, o.kind}]; d != nil {
		f.schema = cmp.Or(d.versions[o.version], d.versions[""])
	}
	return f
}

// operatorsFor returns the workloads that run the image which a rule names, or else the operator of the API group.
func (r *release) operatorsFor(o *Object, rule payload.Rule) (operators []*workload) {
	for _, w := range r.workloads {
		if rule.Operator != "" && rule.Operator.Match(w.images[0]) && !slices.ContainsFunc(operators, func(have *workload) bool { return have.images[0] == w.images[0] }) {
			operators = append(operators, w)
		}
	}
	if operators == nil {
		return []*workload{r.group(o.group).operator}
	}
	return operators
}

// deriveOperands sets the operands that rules, or else the definition's defaults, give o. It returns a gap if a rule lacks a value.
func (r *release) deriveOperands(o *Object) []Gap {
	var gaps []Gap
	for _, s := range r.scopes(o) {
		if s.rule.Starts == rules.StartsUnknown {
			continue
		}
		for _, s.component = range s.components() {
			operand, unknown := s.operand()
			if operand.String() != "" {
				o.Operands = append(o.Operands, operand)
			}
			if unknown != "" {
				gaps = append(gaps, r.lackOfValue(o, s, operand, unknown))
			}
		}
	}
	if !hasForm(o.rules) {
		for block := range r.root(o).get("spec").blocks() {
			o.Operands = append(o.Operands, defaultedOperands(block)...)
		}
	}
	return merge(gaps)
}

func hasForm(list []payload.Rule) bool {
	return slices.ContainsFunc(list, func(rule payload.Rule) bool { return rule.Starts != rules.StartsUnknown })
}

// scopes returns a scope for each rule that applies to o, each place that its path leads to and each operator.
func (r *release) scopes(o *Object) (scopes []scope) {
	root := r.root(o)
	for _, rule := range o.rules {
		for _, at := range root.find(rules.Keys(rule.Path)) {
			for _, operator := range r.operatorsFor(o, rule) {
				if s := (scope{release: r, rule: rule, object: root, at: at, operator: operator}); s.applies() {
					scopes = append(scopes, s)
				}
			}
		}
	}
	return scopes
}

// find returns the mappings that a rule's path leads to. A resource without a spec has an empty one.
func (f field) find(keys []string) (found []field) {
	if len(keys) == 0 {
		return []field{f}
	}
	names := keys[:1]
	if keys[0] == "*" {
		names = f.keys()
	}
	for _, name := range names {
		next := f.get(name)
		if next.value == nil && name == "spec" {
			next.value = &tree.Node{Kind: tree.Mapping}
		}
		for _, child := range next.each() {
			if child.value != nil && child.value.Kind == tree.Mapping {
				found = append(found, child.find(keys[1:])...)
			}
		}
	}
	return found
}

// operand fills in the rule's form, as [scope.fill] does, and explains the result.
func (s scope) operand() (Operand, string) {
	o, unknown := s.fill(s.rule.Starts)
	if _, err := payload.ParseRef(o.String()); err != nil {
		return Operand{}, cmp.Or(unknown, s.rule.Starts)
	}
	if s.rule.ImageField != "" && o.Field == nil && unknown == "" {
		f, _ := s.field(s.rule.ImageField)
		o.Start, o.Rest, o.Field = o.String(), "", f.path
	}
	o.Why = cmp.Or(s.rule.Why, "a rule says that the operator starts "+s.rule.Starts)
	return o, unknown
}

func (r *release) lackOfValue(o *Object, s scope, operand Operand, unknown string) Gap {
	gap := r.gap(o, s.operator, payload.Finding, "the rule for this kind builds the image name from a value that the sources do not give: {"+strings.Trim(unknown, "{}")+"}")
	gap.Origin.Field, gap.List = rules.Format(s.at.path), s.rule.List
	if repo, err := payload.ParseRepo(operand.String()); err == nil {
		gap.Repositories, gap.Reason = []payload.Repo{repo}, "the sources do not give the tag"
	}
	for name := range strings.SplitSeq(unknown, "|") {
		if variable, ok := strings.CutPrefix(name, "$var."); ok {
			gap.Var = variable
		}
	}
	return gap
}

// merge makes one gap of those of one resource. It has repositories only if each of them has.
func merge(gaps []Gap) []Gap {
	if i := slices.IndexFunc(gaps, func(g Gap) bool { return g.Repositories == nil }); i >= 0 {
		return gaps[i : i+1]
	}
	for i := 1; i < len(gaps); i++ {
		if repo := gaps[i].Repositories[0]; !slices.Contains(gaps[0].Repositories, repo) {
			gaps[0].Repositories = append(gaps[0].Repositories, repo)
		}
	}
	return gaps[:min(len(gaps), 1)]
}

func (r *release) gap(o *Object, operator *workload, severity payload.Severity, reason string) Gap {
	gap := Gap{Origin: o.Origin, Group: o.group, Kind: o.kind, Severity: severity, Reason: reason, Versions: versions(r.root(o))}
	if operator != nil {
		gap.Operators = operator.images
	}
	return gap
}

func versions(root field) (values []string) {
	for block := range root.get("spec").blocks() {
		for _, key := range block.keys() {
			part, value := shape.Classify(key).Part, block.get(key).text()
			if (part == shape.Version || part == shape.Tag) && key != "apiVersion" && strings.ContainsAny(value, "0123456789") && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	return values
}
