package operator

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// An Operand is an image that an operator starts for a resource. It has no tag if only the operator knows that.
type Operand struct {
	// The reference is Start followed by Rest. Field is the resource's field that replaces Start, whether or not the
	// resource has it. It is nil if there is none.
	Start, Rest string
	Field       []rules.Step
	// Block is the part of the resource that asks for the image, and Reads are the fields that went into its name.
	Block []rules.Step
	Reads [][]rules.Step
	Why   string
}

func (o Operand) String() string { return o.Start + o.Rest }

// A scope gives the values that a rule's form and conditions name.
type scope struct {
	release    *release
	rule       payload.Rule
	object, at field
	operator   *workload // may be nil
	component  string
}

var placeholder = regexp.MustCompile(`([^{]*)(?:\{([^}]+)\})?`)

// fill returns the operand that a form gives. If a value is unknown it also returns that placeholder, and the operand
// is the repository if only the tag is lacking, and otherwise empty.
func (s scope) fill(form string) (o Operand, unknown string) {
	o.Block = s.at.path
	text := ""
	for i, m := range placeholder.FindAllStringSubmatch(form, -1) {
		literal, choices := m[1], m[2]
		if strings.HasSuffix(text, "/") {
			literal = strings.TrimPrefix(literal, "/")
		}
		if text += literal; choices == "" {
			continue
		}
		value, known := s.first(choices, &o)
		if !known {
			if name := shape.Cut(text).Name; name != text {
				o.Rest = strings.TrimPrefix(name, o.Start)
				return o, choices
			}
			return Operand{}, choices
		}
		if first, _, _ := strings.Cut(choices, "|"); i == 0 && literal == "" {
			if f, isField := s.field(first); isField && !f.inDefault {
				o.Start, o.Field = value, f.path
			}
		}
		text = appendValue(text, value)
	}
	o.Rest = strings.TrimPrefix(text, o.Start)
	return o, ""
}

// appendValue adds a value as operators do: a tag may be a digest, and a version gets one "v" at most.
func appendValue(text, value string) string {
	switch {
	case strings.HasSuffix(text, ":") && strings.HasPrefix(value, "sha256:"):
		return strings.TrimSuffix(text, ":") + "@" + value
	case strings.HasSuffix(text, ":v"):
		return text + strings.TrimPrefix(value, "v")
	}
	return text + value
}

// first returns the first of some values, separated by "|", that is known, and adds the field that it read to o.
func (s scope) first(choices string, o *Operand) (string, bool) {
	for name := range strings.SplitSeq(choices, "|") {
		if literal, quoted := strings.CutPrefix(name, "'"); quoted {
			return strings.TrimSuffix(literal, "'"), true
		}
		if value := s.value(name); value != "" {
			if f, isField := s.field(name); isField {
				o.Reads = append(o.Reads, f.path)
			}
			return value, true
		}
	}
	return "", false
}

// field returns the field of the resource that name stands for, if it stands for one.
func (s scope) field(name string) (field, bool) {
	start, keys := s.fieldPath(name)
	return start.get(keys...), keys != nil
}

// fieldPath returns where the path of a field starts, and its keys. There are none if name is no field.
func (s scope) fieldPath(name string) (start field, keys []string) {
	if rest, fromObject := strings.CutPrefix(name, "$."); fromObject {
		return s.object, rules.Keys(rest)
	}
	if strings.HasPrefix(name, "$") || strings.HasPrefix(name, "'") {
		return field{}, nil
	}
	return s.at, rules.Keys(name)
}

// value returns what name stands for, or "".
func (s scope) value(name string) string {
	if f, isField := s.field(name); isField {
		return f.text()
	}
	switch source, key, _ := strings.Cut(name, "."); source {
	case "$component":
		return s.component
	case "$table":
		return lookUp(s.rule.Tables[key], s.operator.part("tag"))
	case "$var":
		return s.release.vars[key]
	case "$operator":
		return s.operator.part(key)
	case "$setting":
		return cmp.Or(s.operator.setting(key), s.release.values[name])
	}
	return s.release.values[name]
}

// lookUp returns the value of the longest key that matches tag.
func lookUp(table map[string]string, tag string) string {
	best := ""
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if key == tag {
			return table[key]
		}
		if len(key) > len(best) && (key == "*" || payload.Pattern(key).MatchText(tag)) {
			best = key
		}
	}
	return table[best]
}

// applies reports whether the resource meets the rule's conditions, and does not name the image itself.
func (s scope) applies() bool {
	overridden := s.rule.ImageField != "" && s.holds(s.rule.ImageField)
	return !overridden && !slices.ContainsFunc(s.rule.Unless, s.holds) && s.isSelected()
}

func (s scope) isSelected() bool {
	return !slices.ContainsFunc(s.rule.When, func(condition string) bool { return !s.holds(condition) })
}

// holds tests a condition: "NAME", or "NAME=ONE|OTHER".
func (s scope) holds(condition string) bool {
	name, wanted, compares := strings.Cut(condition, "=")
	if compares {
		return slices.ContainsFunc(strings.Split(wanted, "|"), func(one string) bool { return payload.Pattern(one).MatchText(s.value(name)) })
	}
	if start, keys := s.fieldPath(name); keys != nil {
		// Where the path leads through a list, one item is enough.
		last := len(keys) - 1
		return slices.ContainsFunc(start.find(keys[:last]), func(holder field) bool { return isSet(holder.get(keys[last]).value) })
	}
	return s.value(name) != "" && s.value(name) != "false"
}

// components returns what the rule's form is filled in for: one empty name, if the rule has no components.
func (s scope) components() []string {
	var listed []string
	if s.rule.ComponentsField != "" {
		f, _ := s.field(s.rule.ComponentsField)
		for _, item := range f.value.Items() {
			listed = append(listed, item.Value)
		}
	}
	switch {
	case listed != nil:
		return listed
	case len(s.rule.Components) > 0:
		return s.rule.Components
	}
	return []string{""}
}

// part returns a part of the name of the operator's image, or "".
func (w *workload) part(name string) string {
	if w == nil {
		return ""
	}
	switch image := w.images[0]; name {
	case "tag":
		return image.Tag
	case "version":
		return strings.TrimPrefix(image.Tag, "v")
	case "registry":
		return image.Repo.Host
	}
	return path.Dir(w.images[0].Repo.String())
}

// sharedValues returns those of wanted that the object n has.
func sharedValues(n *tree.Node, o *Object, wanted []rules.Shared) map[string]string {
	var values map[string]string
	for _, w := range wanted {
		if w.Object != "" && w.Object != o.name {
			continue
		}
		if value := valueAt(n, w.Keys); value != "" {
			if values == nil {
				values = map[string]string{}
			}
			values[w.Name] = value
		}
	}
	return values
}

// valueAt returns the text at keys. The last key may be one of a YAML document that is embedded in a string.
func valueAt(n *tree.Node, keys []string) string {
	last := len(keys) - 1
	holder := n.Get(keys[:last]...)
	if !holder.HasText() {
		return strings.TrimSpace(holder.Str(keys[last]))
	}
	var embedded map[string]any
	if yaml.Unmarshal([]byte(holder.Value), &embedded) != nil {
		return ""
	}
	text, _ := embedded[keys[last]].(string)
	return text
}
