package rules

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// The values of [payload.Rule.Starts] that are no form.
const (
	StartsNothing = "nothing"
	StartsUnknown = "unknown"
)

// Starts returns the rules that say what the object n starts. The user's replace the built-in ones, and rules for its
// kind replace those for its whole group.
func (s *Set) Starts(n *tree.Node) []payload.Rule {
	var found []payload.Rule
	var first *rule
	for i := range s.starts {
		r := &s.starts[i]
		if r.Group == "" && r.Kind == "" && n.Get(r.steps[0].Key) == nil {
			continue
		}
		if first == nil || (r.builtin == first.builtin && r.Kind != "" && first.Kind == "") {
			first, found = r, nil
		}
		if r.builtin == first.builtin && r.Kind == first.Kind {
			found = append(found, r.Rule)
		}
	}
	return found
}

// A Shared value is one that a rule takes from another object than the resource.
type Shared struct {
	// Name is as the rule writes it.
	Name string
	// Kind and, unless it is empty, Object select the object by its kind and name. Keys lead to the value.
	Kind, Object string
	Keys         []string
}

// Shared returns the values that rules take from the kind of object that s is for.
func (s *Set) Shared() []Shared { return s.shared }

var (
	ofOtherObject = regexp.MustCompile(`\$([A-Z]\w*)(?:/([\w-]+))?\.([^|}=\n]+)`)
	// A variable may reach the operator from a ConfigMap.
	ofVariable = regexp.MustCompile(`\$setting\.([A-Z][A-Z0-9_]+)`)
)

func sharedBy(r payload.Rule) (shared []Shared) {
	text := strings.Join(slices.Concat([]string{r.Starts}, r.When, r.Unless), "\n")
	for _, m := range ofOtherObject.FindAllStringSubmatch(text, -1) {
		shared = append(shared, Shared{m[0], m[1], m[2], Keys(m[3])})
	}
	for _, m := range ofVariable.FindAllStringSubmatch(text, -1) {
		shared = append(shared, Shared{Name: m[0], Kind: "ConfigMap", Keys: []string{"data", m[1]}})
	}
	return shared
}

// Keys returns the keys of a path, without its indexes.
func Keys(path string) (keys []string) {
	for _, step := range parsePath(path) {
		if step.Index < 0 {
			keys = append(keys, step.Key)
		}
	}
	return keys
}

// Format writes a path as [payload.Origin.Field] has it.
func Format(path []Step) string {
	var field strings.Builder
	for _, step := range path {
		switch {
		case step.Index >= 0:
			field.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case step.Key == "" || strings.ContainsAny(step.Key, `.[]" `):
			field.WriteString("[" + strconv.Quote(step.Key) + "]")
		case field.Len() > 0:
			field.WriteByte('.')
			fallthrough
		default:
			field.WriteString(step.Key)
		}
	}
	return field.String()
}
