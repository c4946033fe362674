package helm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/relmirror/relmirror/payload"
)

// A table is a tree of values, as Helm holds them.
type table = map[string]any

// userValues merges c's values files and settings in Helm's order.
func userValues(c payload.Chart) (table, error) {
	values := table{}
	for _, file := range c.Values {
		text, err := payload.CheckedText(file.Data)
		if err != nil {
			return nil, badInput(file.Path, err, "")
		}
		more, err := loader.LoadValues(bytes.NewReader(text))
		if at := noBreakSpace.FindIndex(text); at != nil && (err != nil || isMisread(more)) {
			problem := badInput(file.Path, errors.New("not a values file: the line has a no-break space (U+00A0), as text copied from a web page does"),
				"replace each with a space")
			problem.Origins[0].Line = 1 + bytes.Count(text[:at[0]], []byte("\n"))
			return nil, problem
		}
		if err != nil {
			return nil, badInput(file.Path, fmt.Errorf("not a values file: %w", err), "it must be a YAML mapping, indented with spaces and with no Markdown fence around it")
		}
		values = loader.MergeMaps(values, more)
	}
	for _, setting := range c.Set {
		if err := strvals.ParseInto(setting, values); err != nil {
			key, _, _ := strings.Cut(setting, "=") // The value may be a secret.
			return nil, badInput("--set "+key, err, `write KEY=VALUE, with "\," for a comma in the value`)
		}
	}
	return values, nil
}

// noBreakSpace matches a no-break space where YAML needs a space: in an indentation, or after a dash or a key.
var noBreakSpace = regexp.MustCompile(`(?m)^[ -]*(?:[\w."'/-]+ *: *)?\x{a0}`)

// isMisread reports whether such a space has become part of a key or a one-line value. Helm would go on, and the chart
// would use its default in that value's place.
func isMisread(values table) (found bool) {
	walk(nil, values, func(path valuePath, value any) {
		text, _ := value.(string)
		found = found || noBreakSpace.MatchString(text) && !strings.Contains(text, "\n") || len(path) > 0 && noBreakSpace.MatchString(path.key())
	})
	return found
}

// A valuePath leads to one value. A step into a list is the index in decimal.
type valuePath []string

func (p valuePath) child(key string) valuePath { return append(slices.Clip(p), key) }

func (p valuePath) parent() valuePath { return p[:len(p)-1] }

func (p valuePath) key() string { return p[len(p)-1] }

// id identifies the path in a map. Keys may hold dots.
func (p valuePath) id() string { return strings.Join(p, "\x00") }

// in returns the value at p, or nil.
func (p valuePath) in(tree any) any {
	for _, step := range p {
		switch node := tree.(type) {
		case table:
			tree = node[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(node) {
				return nil
			}
			tree = node[i]
		default:
			return nil
		}
	}
	return tree
}

// set returns a copy of tree that has value at p. Helm replaces lists instead of merging them,
// so a list on the way is copied whole from effective.
func (p valuePath) set(tree, effective, value any) any {
	if len(p) == 0 {
		return value
	}
	step, rest := p[:1], p[1:]
	if list, isList := effective.([]any); isList {
		if own, ok := tree.([]any); ok {
			list = own
		}
		list = slices.Clone(list)
		if i, err := strconv.Atoi(p[0]); err == nil && i < len(list) {
			list[i] = rest.set(list[i], step.in(effective), value)
		}
		return list
	}
	node := table{}
	if own, ok := tree.(table); ok {
		maps.Copy(node, own)
	}
	node[p[0]] = rest.set(node[p[0]], step.in(effective), value)
	return node
}

// walk visits tree and every value in it, in a fixed order.
func walk(path valuePath, tree any, visit func(valuePath, any)) {
	visit(path, tree)
	switch node := tree.(type) {
	case table:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			walk(path.child(key), node[key], visit)
		}
	case []any:
		for i, item := range node {
			walk(path.child(strconv.Itoa(i)), item, visit)
		}
	}
}
