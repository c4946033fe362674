package operator

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A definition is a CustomResourceDefinition.
type definition struct {
	group, kind string
	// versions holds the schema of each version. One that all versions share is under "".
	versions map[string]*schema
}

// A schema is the outline of an OpenAPI schema. Its methods accept nil.
type schema struct {
	isString   bool
	fallback   *tree.Node // the default
	properties map[string]*schema
	items      *schema
}

func readDefinition(n *tree.Node) *definition {
	d := &definition{group: n.Str("spec", "group"), kind: n.Str("spec", "names", "kind"), versions: map[string]*schema{}}
	d.versions[""] = readSchema(n.Get("spec", "validation", "openAPIV3Schema"), maxDepth)
	for _, version := range n.Get("spec", "versions").Items() {
		d.versions[version.Str("name")] = readSchema(version.Get("schema", "openAPIV3Schema"), maxDepth)
	}
	return d
}

func readSchema(n *tree.Node, depth int) *schema {
	if n == nil || depth == 0 {
		return nil
	}
	s := &schema{isString: n.Str("type") == "string", items: readSchema(n.Get("items"), depth-1)}
	if fallback := n.Get("default"); fallback != nil {
		s.fallback = detach(fallback, maxDepth-1, func(n *tree.Node) string { return n.Value })
	}
	for name, property := range n.Get("properties").Pairs() {
		if s.properties == nil {
			s.properties = map[string]*schema{}
		}
		s.properties[name] = readSchema(property, depth-1)
	}
	return s
}

func (s *schema) property(name string) *schema {
	if s == nil {
		return nil
	}
	return s.properties[name]
}

func (s *schema) names() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.properties))
}

// A field is a place in a resource, with the value that the API server would store there.
type field struct {
	path   []rules.Step
	value  *tree.Node // nil if it is unset and has no default
	schema *schema
	// defaulted is set when the value comes from the definition, and inDefault when its parent does too.
	defaulted, inDefault bool
}

// get follows keys, and applies the definition's defaults on the way.
func (f field) get(keys ...string) field {
	for _, key := range keys {
		next := field{
			path: append(slices.Clip(f.path), rules.Step{Key: key, Index: -1}), value: f.value.Get(key), schema: f.schema.property(key),
			defaulted: f.defaulted, inDefault: f.defaulted,
		}
		if f.value != nil && (next.value == nil || next.value.Kind == tree.Null) {
			next.value = nil
			if next.schema != nil && next.schema.fallback != nil {
				next.value, next.defaulted = next.schema.fallback, true
			}
		}
		f = next
	}
	return f
}

func (f field) text() string { return strings.TrimSpace(f.value.Str()) }

// keys returns the names that the value or its schema has, sorted.
func (f field) keys() []string {
	keys := f.schema.names()
	for key := range f.value.Pairs() {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// key returns the last key of the path.
func (f field) key() string {
	for _, step := range slices.Backward(f.path) {
		if step.Index < 0 {
			return step.Key
		}
	}
	return ""
}

// each returns the items of a list, and any other value by itself.
func (f field) each() []field {
	if f.value == nil || f.value.Kind != tree.Sequence {
		return []field{f}
	}
	var items []field
	for i, value := range f.value.Items() {
		path := append(slices.Clip(f.path), rules.Step{Index: i})
		items = append(items, field{path, value, cmp.Or(f.schema, &schema{}).items, f.defaulted, f.defaulted})
	}
	return items
}

// podParts are the parts of a pod's specification. Their images are the scanner's to find, and a container there
// without one only changes a container that the operator defines.
var podParts = []string{"containers", "initContainers", "ephemeralContainers", "sidecars", "volumes", "env", "affinity"}

// blocks yields f and the mappings below it, except those that are turned off.
func (f field) blocks() iter.Seq[field] {
	return func(yield func(field) bool) { f.visit(yield) }
}

func (f field) visit(yield func(field) bool) bool {
	if f.value == nil || f.value.Kind != tree.Mapping || f.isOff() {
		return true
	}
	if !yield(f) {
		return false
	}
	for _, key := range f.keys() {
		if slices.Contains(podParts, key) {
			continue
		}
		for _, child := range f.get(key).each() {
			if !child.visit(yield) {
				return false
			}
		}
	}
	return true
}

func (f field) isOff() bool {
	return f.get("enabled").text() == "false" || f.get("enable").text() == "false" || f.get("disabled").text() == "true"
}

func (f field) isOn() bool {
	return f.get("enabled").text() == "true" || f.get("enable").text() == "true"
}

// defaultedOperands returns the images that the fields of block make only with the definition's defaults.
func defaultedOperands(block field) []Operand {
	byStem := map[string]*[shape.PartCount]string{}
	for _, key := range block.keys() {
		if l := shape.Classify(key); l.Part != shape.NoPart && !l.Machine && block.get(key).text() != "" {
			if l.Base {
				l.Stem = ""
			}
			byStem[l.Stem] = cmp.Or(byStem[l.Stem], new([shape.PartCount]string))
			byStem[l.Stem][l.Part] = key
		}
	}
	var operands []Operand
	for _, stem := range slices.Sorted(maps.Keys(byStem)) {
		if operand, ok := joinDefaults(block, byStem[stem]); ok {
			operands = append(operands, operand)
		}
	}
	return operands
}

// joinDefaults joins the fields of block that have the given keys, if they make an image and one of them is a default.
func joinDefaults(block field, keys *[shape.PartCount]string) (Operand, bool) {
	inImage := shape.Classify(block.key()).Image
	name := []string{keys[shape.Registry], keys[shape.Repository], keys[shape.Image]}
	if inImage && keys[shape.Image] == "" {
		name[2] = keys[shape.Name]
	}
	name = slices.DeleteFunc(name, func(key string) bool { return key == "" })
	for len(name) > 1 && slices.ContainsFunc(name[1:], func(key string) bool { return shape.Cut(block.get(key).text()).Host != "" }) {
		name = name[1:] // A part that has a host of its own is not joined to another.
	}
	if len(name) == 0 || name[len(name)-1] == keys[shape.Registry] {
		return Operand{}, false
	}
	form, used := "{"+strings.Join(name, "}/{")+"}", name
	if tag := cmp.Or(keys[shape.Tag], keys[shape.Version]); tag != "" && !shape.Cut(block.get(name[len(name)-1]).text()).Versioned() {
		form, used = form+":{"+tag+"}", append(used, tag)
	}
	defaults := slices.DeleteFunc(used, func(key string) bool { return !block.get(key).defaulted })
	operand, _ := scope{at: block}.fill(form)
	whole := shape.Cut(operand.String())
	aboutImage := inImage || shape.Classify(name[len(name)-1]).Mentions
	if len(defaults) == 0 || !whole.Versioned() || !whole.Plausible() || (!aboutImage && !whole.LooksLikeImage()) {
		return Operand{}, false
	}
	if shape.Cut(operand.Start).Versioned() {
		operand.Field = nil // The scanner rewrites a whole image in the definition itself.
	}
	operand.Why = "the definition's default for " + strings.Join(defaults, " and ") + " applies to this resource"
	return operand, true
}
