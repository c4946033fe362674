package operator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// evidence is what speaks for and against a resource being accounted for.
type evidence struct {
	operator *workload
	spec     field
	// unfilled are the image fields of its definition that nothing fills.
	unfilled []field
	// namesOperand is set if the resource names an image that is no mere helper.
	namesOperand bool
	// What the operator has from elsewhere: some image, one that is no mere helper, and one that is named like the resource
	// and is not a peer's.
	hasAny, hasOperand, hasNamesake bool
	// unmetVersion is the version that the resource asks for, if none of those images has it in its tag.
	unmetVersion string
}

func (r *release) weigh(o *Object) evidence {
	subject, available := wordsOf(o.kind+" "+o.group), r.available(o)
	isOperand := func(image knownImage) bool { return !isHelper(image.words, subject) }
	shared := slices.DeleteFunc(slices.Clone(available), func(image knownImage) bool { return image.ofPeer })
	e := evidence{
		operator: r.group(o.group).operator, spec: r.root(o).get("spec"),
		namesOperand: slices.ContainsFunc(r.namedBy(o), isOperand),
		hasAny:       len(available) > 0,
		hasOperand:   slices.ContainsFunc(available, isOperand),
		hasNamesake:  slices.ContainsFunc(shared, func(image knownImage) bool { return isOperand(image) && resemble(image.words, subject) }),
	}
	for _, f := range unfilledImages(e.spec) {
		words := wordsOf(rules.Format(f.path))
		if !slices.ContainsFunc(shared, func(image knownImage) bool { return resemble(image.words, words) }) {
			e.unfilled = append(e.unfilled, f)
		}
	}
	if e.operator != nil && e.operator.createsPods() && !e.hasAny {
		e.unfilled = append(e.unfilled, imagesOfOmittedComponents(e.spec)...)
	}
	if e.hasOperand && !e.namesOperand {
		e.unmetVersion = unmetVersion(versions(r.root(o)), available)
	}
	return e
}

// unmetVersion returns the first of a resource's versions, unless one of them may be that of an available image.
func unmetVersion(asked []string, available []knownImage) string {
	met := slices.ContainsFunc(available, func(image knownImage) bool {
		return image.tag == "" || slices.ContainsFunc(asked, func(version string) bool {
			return strings.Contains(image.tag, strings.TrimPrefix(version, "v")) || slices.Contains(image.words, version) // As in spilo-17.
		})
	})
	if met || len(asked) == 0 {
		return ""
	}
	return asked[0]
}

// judge returns a gap if o will start pods, and neither it, its operator's settings nor a rule's form gives their images.
func (r *release) judge(o *Object) []Gap {
	e := r.weigh(o)
	for _, s := range r.scopes(o) {
		if s.rule.Starts == rules.StartsUnknown && (isSpecific(s.rule) || (!e.namesOperand && !e.hasNamesake) || e.unmetVersion != "") {
			gap := r.gap(o, s.operator, payload.Finding, cmp.Or(s.rule.Why, "this kind is known to start pods, and nothing in the sources names an image for them"))
			gap.Origin.Field, gap.List = rules.Format(s.at.path), s.rule.List
			return []Gap{gap}
		}
	}
	if !isCustom(o.group) || r.isRuled(o) || e.spec.isOff() {
		return nil
	}
	if fields, severity := e.worstUnfilled(); severity > payload.Note {
		gap := r.gap(o, e.operator, severity, describeUnfilled(fields))
		gap.Origin.Field, gap.OtherFields = fields[0], fields[1:]
		return []Gap{gap}
	}
	if prefix := e.lonePrefix(); prefix != "" {
		gap := r.gap(o, e.operator, payload.Finding, "its CustomResourceDefinition has the field "+prefix+", and nothing gives the rest of the names")
		gap.Origin.Field = prefix
		return []Gap{gap}
	}
	if reason := r.suspicion(o, e); reason != "" {
		return []Gap{r.gap(o, e.operator, payload.Warning, reason)}
	}
	return nil
}

// isRuled reports whether some rule is about o. One for another controller's GatewayClass is not.
func (r *release) isRuled(o *Object) bool {
	root := r.root(o)
	return slices.ContainsFunc(o.rules, func(rule payload.Rule) bool {
		return len(rule.When) == 0 || slices.ContainsFunc(root.find(rules.Keys(rule.Path)), func(at field) bool {
			return scope{release: r, rule: rule, object: root, at: at, operator: r.operatorsFor(o, rule)[0]}.isSelected()
		})
	})
}

// isSpecific reports whether a rule has its own test for a missing image, so that no other image stands in for it.
func isSpecific(rule payload.Rule) bool {
	return rule.ImageField != "" || len(rule.When)+len(rule.Unless) > 0
}

// describeUnfilled names all the fields, so that a user who sets the first does not take the resource for complete.
func describeUnfilled(paths []string) string {
	if len(paths) == 1 {
		return "its CustomResourceDefinition has the field " + paths[0] + ", which is not set"
	}
	return "its CustomResourceDefinition has the fields " + strings.Join(paths, ", ") + ", which are not set"
}

// lonePrefix returns a field of the definition such as spec.imageRepository, if the operator runs servers and nothing names
// an operand. The operator then completes the names itself, whether or not the field is set.
func (e evidence) lonePrefix() string {
	if e.operator == nil || !e.operator.createsServers() || e.namesOperand || e.hasOperand {
		return ""
	}
	for _, key := range e.spec.schema.names() {
		if l := shape.Classify(key); l.Mentions && l.Stem == "" && (l.Part == shape.Registry || l.Part == shape.Repository) {
			return rules.Format(e.spec.get(key).path)
		}
	}
	return ""
}

// worstUnfilled returns the unfilled image fields that matter, the worst first, and how much that one does. A note means not at all.
func (e evidence) worstUnfilled() (fields []string, severity payload.Severity) {
	for _, f := range e.unfilled {
		switch s := e.severityOf(f); {
		case s <= payload.Note:
		case s > severity:
			fields, severity = slices.Insert(fields, 0, rules.Format(f.path)), s
		default:
			fields = append(fields, rules.Format(f.path))
		}
	}
	// An image field may also be a machine's disk, or a pattern in a policy.
	switch known := e.operator != nil; {
	case known && e.operator.createsPods():
	case podSetting(e.spec) == "":
		severity = payload.Note
	case known && e.operator.cannotCreatePods():
		severity = min(severity, payload.Warning) // It may have another operator start them.
	}
	return fields, severity
}

func (e evidence) severityOf(f field) payload.Severity {
	block := e.spec.at(f.path[len(e.spec.path) : len(f.path)-1])
	isTop := len(block.path) == len(e.spec.path)
	turnedOn := !isTop && block.isOn() && !block.get("enabled").defaulted
	forHelper := isHelper(wordsOf(rules.Format(f.path)), nil)
	switch {
	case block.value == nil && (e.namesOperand || mayBeOptIn(block)):
		return payload.Warning // Only the operator knows whether it starts a component that the resource leaves out.
	case e.unmetVersion != "" && !forHelper && strings.Contains(e.unmetVersion, ".") && slices.ContainsFunc(block.keys(), func(key string) bool {
		return block.get(key).text() == e.unmetVersion
	}):
		return payload.Finding // The field stands beside a version that no known image has.
	case e.hasNamesake && turnedOn && forHelper:
		return payload.Warning
	case e.hasNamesake:
		return payload.Note
	case e.hasOperand && !e.namesOperand:
		return payload.Warning // One of the operator's images may be meant for it.
	case !e.namesOperand, turnedOn && forHelper && !e.hasAny:
		return payload.Finding
	case !isTop && !forHelper && isSet(e.spec.get("image").value), e.hasOperand, block.defaulted:
		return payload.Note // A component usually takes the resource's own image.
	}
	return payload.Warning
}

// at follows a path.
func (f field) at(path []rules.Step) field {
	for _, step := range path {
		if step.Index < 0 {
			f = f.get(step.Key)
		} else {
			f = f.each()[step.Index]
		}
	}
	return f
}

// unfilledImages returns the image fields that the definition has, and the resource leaves unset, in the parts of spec
// that the resource uses. Of several ways to name one image, such as image and baseImage, one is enough.
func unfilledImages(spec field) (unfilled []field) {
	for block := range spec.blocks() {
		if shape.Classify(block.key()).Image {
			continue
		}
		var candidates []field
		var filled []string
		for _, key := range block.keys() {
			switch f, l := block.get(key), shape.Classify(key); {
			case !l.Image || l.Machine || l.Loose:
			case namesImage(f):
				filled = append(filled, strings.Join(wordsOf(key), " "))
			case takesImage(f):
				candidates = append(candidates, f)
			}
		}
		for _, f := range candidates {
			if !slices.Contains(filled, strings.Join(wordsOf(f.key()), " ")) {
				unfilled = append(unfilled, f)
			}
		}
	}
	// The shortest path comes first, since it is most likely the main image.
	slices.SortStableFunc(unfilled, func(a, b field) int { return len(rules.Format(a.path)) - len(rules.Format(b.path)) })
	return unfilled
}

// imagesOfOmittedComponents returns the image fields of the components that the definition has directly below spec, and the
// resource leaves out. Many operators start such a component all the same, from an image that is compiled in. Helpers, and
// components that the definition turns off, are passed over.
func imagesOfOmittedComponents(spec field) (fields []field) {
	for _, key := range spec.keys() {
		component := spec.get(key)
		if component.value != nil || isHelper(wordsOf(key), nil) || podSetting(component) == "" {
			continue
		}
		defaults := field{value: &tree.Node{Kind: tree.Mapping}, schema: component.schema}
		if image := component.get("image"); takesImage(image) && !defaults.isOff() && !namesImage(defaults.get("image")) {
			fields = append(fields, image)
		}
	}
	return fields
}

// mayBeOptIn reports whether a component has a field that turns it on. One with only a field that turns it off runs by default.
func mayBeOptIn(component field) bool {
	return slices.ContainsFunc(component.keys(), func(key string) bool { return key == "enabled" || key == "enable" })
}

// takesImage reports whether the definition lets an image field hold a name, whole or in parts.
func takesImage(f field) bool {
	return f.schema != nil && (f.schema.isString || hasImageParts(f.schema.names()))
}

func hasImageParts(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return shape.Classify(key).Part != shape.NoPart && key != "name" })
}

// namesImage reports whether an image field has a value, other than a mapping with only a pull policy or a tag.
func namesImage(f field) bool {
	if f.value == nil || f.value.Kind != tree.Mapping {
		return isSet(f.value)
	}
	return slices.ContainsFunc(f.keys(), func(key string) bool {
		l := shape.Classify(key)
		return (l.Image || l.Part == shape.Repository || l.Part == shape.Name || l.Part == shape.NoPart && !strings.Contains(strings.ToLower(key), "pull")) && isSet(f.get(key).value)
	})
}

// suspicion returns weaker evidence that o will start pods whose images are not known, or "".
func (r *release) suspicion(o *Object, e evidence) string {
	g, setting := r.group(o.group), podSetting(e.spec)
	// OpenShift's own operators take their images from the release payload.
	ofPlatform := e.operator == nil && strings.HasSuffix(o.group, ".openshift.io")
	switch {
	case e.namesOperand || ofPlatform || (e.operator != nil && e.operator.cannotCreatePods()):
	case e.unmetVersion != "" && setting != "":
		return "it asks for version " + e.unmetVersion + ", and no image of the operator has such a tag"
	case e.hasOperand:
	case setting != "" && (!e.hasAny || len(versions(r.root(o))) > 0):
		return "it has settings for pods, such as " + setting + ", but names no image"
	case e.operator != nil && e.operator.createsServers() && !e.hasAny && !g.judged:
		if g.judged = true; !r.describesPods(o.group) {
			return e.operator.object.Origin.Object + " may create workloads, and its settings name no image"
		}
	}
	return ""
}

// describesPods reports whether some resource of a group is known to be the one that its operator starts pods for.
func (r *release) describesPods(group string) bool {
	return slices.ContainsFunc(r.resources[group], func(o *Object) bool {
		spec := r.root(o).get("spec")
		return r.isRuled(o) || podSetting(spec) != "" || len(unfilledImages(spec)) > 0
	})
}

// podSettings are fields that only make sense for pods.
var podSettings = strings.Fields(`affinity imagePullPolicy imagePullSecrets podAnnotations podSecurityContext podSpec podTemplate
	podTemplateSpec priorityClassName tolerations volumeClaimTemplate volumeClaimTemplates`)

// podSetting returns a field for pods that spec or its definition has near the top, or "".
func podSetting(spec field) string {
	blocks := []field{spec}
	for _, key := range spec.keys() {
		blocks = append(blocks, spec.get(key).each()...)
	}
	for i, block := range blocks {
		for _, key := range block.keys() {
			f := block.get(key)
			isSized := key == "resources" && (slices.Contains(f.keys(), "limits") || f.value.Get("requests", "cpu") != nil || f.value.Get("requests", "memory") != nil)
			isCounted := i == 0 && f.value.HasText() && slices.Contains([]string{"replicas", "instances", "members"}, key)
			if isSized || isCounted || slices.Contains(podSettings, key) {
				return rules.Format(f.path)
			}
		}
	}
	return ""
}
