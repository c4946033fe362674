// Package rules holds what is known about particular kinds of object, and matches it against fields.
package rules

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
)

//go:embed builtin.yaml
var fieldTable string

//go:embed operators.yaml
var operatorTable string

// Builtin returns the built-in rules.
var Builtin = sync.OnceValue(func() []payload.Rule {
	var table []payload.Rule
	// Strict decoding would take a key that overrides a merged one for a duplicate. A test checks the keys instead.
	if err := yaml.Unmarshal([]byte(fieldTable+operatorTable), &table); err != nil {
		panic(fmt.Sprintf("the built-in rules are broken: %v", err))
	}
	return table
})

// A Step leads from a mapping to a key's value, or from a sequence to an item.
type Step struct {
	Key string
	// Index is -1 for a key.
	Index int
}

// A Set is rules in order of precedence. It is safe for concurrent use.
type Set struct {
	// rules describe fields, and starts the images that operators start.
	rules, starts []rule
	shared        []Shared
}

type rule struct {
	payload.Rule
	steps   []Step
	builtin bool
}

var pathStep = regexp.MustCompile(`\["([^"]+)"\]|\[(\d+)\]|\[\*?\]|([^.\[]+)`)

var builtinSet = sync.OnceValue(func() *Set { return compile(Builtin(), true) })

// New returns the user's rules, which must be valid, followed by the built-in ones.
func New(user []payload.Rule) *Set {
	own, builtin := compile(user, false), builtinSet()
	return &Set{slices.Concat(own.rules, builtin.rules), slices.Concat(own.starts, builtin.starts), slices.Concat(own.shared, builtin.shared)}
}

func compile(list []payload.Rule, builtin bool) *Set {
	s := &Set{}
	for _, r := range list {
		compiled := rule{Rule: r, steps: parsePath(r.Path), builtin: builtin}
		if r.Starts == "" {
			s.rules = append(s.rules, compiled)
			continue
		}
		s.starts = append(s.starts, compiled)
		for _, value := range sharedBy(r) {
			if !slices.ContainsFunc(s.shared, func(have Shared) bool { return have.Name == value.Name }) {
				s.shared = append(s.shared, value)
			}
		}
	}
	return s
}

func parsePath(path string) (steps []Step) {
	for _, m := range pathStep.FindAllStringSubmatch(path, -1) {
		if index, err := strconv.Atoi(m[2]); err == nil {
			steps = append(steps, Step{Index: index})
		} else if key := m[1] + m[3]; key != "" {
			steps = append(steps, Step{Key: key, Index: -1})
		}
	}
	return steps
}

// For returns the rules that apply to one kind of object.
func (s *Set) For(apiVersion, kind string) *Set {
	group, _, grouped := strings.Cut(apiVersion, "/")
	selectFrom := func(all []rule) (selected []rule) {
		for _, r := range all {
			if (r.Kind == "" || r.Kind == kind) && (r.Group == "" || (grouped && r.Group == group)) {
				selected = append(selected, r)
			}
		}
		return selected
	}
	shared := slices.DeleteFunc(slices.Clone(s.shared), func(value Shared) bool { return value.Kind != kind })
	return &Set{rules: selectFrom(s.rules), starts: selectFrom(s.starts), shared: shared}
}

// At returns what the rules say together about the field at path. The first to say each thing wins.
func (s *Set) At(path []Step) (verdict payload.Rule, ok bool) {
	for i := range s.rules {
		r := &s.rules[i]
		if !matches(r.steps, path) {
			continue
		}
		if verdict.Is == "" && verdict.Join == "" {
			verdict.Is, verdict.Join, verdict.Path = r.Is, r.Join, r.Path
		}
		if verdict.TagSuffixes == nil {
			verdict.TagSuffixes = r.TagSuffixes
		}
		verdict.Why = cmp.Or(verdict.Why, r.Why)
		verdict.TagOnly = verdict.TagOnly || r.TagOnly
		verdict.NeedsTagSuffix = verdict.NeedsTagSuffix || r.NeedsTagSuffix
		ok = true
	}
	return verdict, ok
}

// NamesBelow reports whether some rule says that there is an image under path, without a wildcard for depth.
func (s *Set) NamesBelow(path []Step) bool {
	for _, r := range s.rules {
		if r.Is == payload.IsNotImage || (r.Is == "" && r.Join == "") {
			continue
		}
		for n := 1; n < len(r.steps) && r.steps[n-1].Key != "**"; n++ {
			if matches(r.steps[:n], path) {
				return true
			}
		}
	}
	return false
}

// matches compares from the end, where most rules fail at once. A pattern may leave out indexes.
func matches(pattern, path []Step) bool {
	for len(pattern) > 0 {
		want := pattern[len(pattern)-1]
		if want.Key == "**" {
			if len(pattern) == 1 {
				return true
			}
			for n := len(path); n >= 0; n-- {
				if matches(pattern[:len(pattern)-1], path[:n]) {
					return true
				}
			}
			return false
		}
		if len(path) == 0 {
			return false
		}
		got := path[len(path)-1]
		path = path[:len(path)-1]
		switch {
		case got.Index >= 0 && want.Index < 0:
		case got == want || (want.Key == "*" && got.Index < 0):
			pattern = pattern[:len(pattern)-1]
		default:
			return false
		}
	}
	return !slices.ContainsFunc(path, func(s Step) bool { return s.Index < 0 })
}
