package find

import (
	"cmp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A scope gives the definition of a placeholder's name, and the scope in which to read that in turn.
type scope func(name string) (*tree.Node, scope)

// maxSubstitutions bounds the work on one reference, whose definitions may be circular.
const maxSubstitutions = 64

// expand returns s with its placeholders filled in. Inside a workflow's loop there is one result for each item.
func (w *walker) expand(s splice.Span, p place) []segments {
	if !strings.ContainsAny(s.String(), "${<(_@%") && p.evidence < named || len(shape.Placeholders(s.String())) == 0 {
		return []segments{{written(s)}}
	}
	var all []segments
	for _, sc := range w.scopes() {
		budget := maxSubstitutions
		filled := w.substitute(s, sc, &budget)
		if name, unfilled := filled.unfilledName(); !unfilled || !w.setAtRunTime(name) {
			all = append(all, w.protectSharedValue(s, filled))
		}
	}
	return all
}

// protectSharedValue handles a reference that starts with a general parameter, such as a Template's NAME, which names
// other things too. The parameter must not change, so the mirror's name goes before the placeholder.
func (w *walker) protectSharedValue(s splice.Span, filled segments) segments {
	first, ok := shape.PlaceholderAt(s.String(), 0)
	if !ok || filled[0].defines == nil || strings.ContainsAny(filled[0].text, "/:.") || w.object.isWorkflow() {
		return filled
	}
	if l := w.label(first.Name); l.Mentions || l.Part == shape.Registry || l.Part == shape.Repository {
		return filled
	}
	filled[0].shared = true
	return slices.Insert(filled, 0, written(s.Slice(0, 0)))
}

func (w *walker) substitute(s splice.Span, sc scope, budget *int) segments {
	var out segments
	done := 0
	for _, placeholder := range shape.Placeholders(s.String()) {
		out = out.extend(written(s.Slice(done, placeholder.Start)))
		for _, p := range w.fill(s, placeholder, sc, budget) {
			out = out.extend(p)
		}
		done = placeholder.End
	}
	if out = out.extend(written(s.From(done))); out == nil {
		return segments{written(s.Slice(0, 0))}
	}
	return out
}

// extend appends a segment, as part of the last one if they are neighbours in the source.
func (s segments) extend(p segment) segments {
	if p.text == "" && p.at.Start == p.at.End {
		return s
	}
	if n := len(s); n > 0 && !p.fixed() && p.unfilled == "" && s[n-1].unfilled == "" && s[n-1].at.Text == p.at.Text && s[n-1].at.End == p.at.Start {
		s[n-1].text, s[n-1].at.End = s[n-1].text+p.text, p.at.End
		return s
	}
	return append(s, p)
}

func (w *walker) fill(s splice.Span, placeholder shape.Placeholder, sc scope, budget *int) segments {
	at := s.Slice(placeholder.Start, placeholder.End)
	if value, given := w.variable(placeholder.Name); given {
		return segments{{text: value, at: at}}
	}
	if *budget--; *budget >= 0 {
		if node, inner := sc(placeholder.Name); node.HasText() && len(node.Value) <= maxReference {
			pieces := w.substitute(node.Span().Trim(), inner, budget)
			for i := range pieces {
				pieces[i].defines = append(slices.Clip(pieces[i].defines), node)
			}
			return pieces
		}
	}
	if placeholder.DefaultEnd > 0 {
		return segments{written(s.Slice(placeholder.DefaultStart, placeholder.DefaultEnd))}
	}
	name := strings.TrimPrefix(placeholder.Name, ".")
	name = cmp.Or(name, "NAME")
	return segments{{text: at.String(), at: at, unfilled: name}}
}

// variable looks a placeholder up in the user's values, by its whole name or its last part.
func (w *walker) variable(name string) (string, bool) {
	for _, key := range []string{name, strings.TrimPrefix(name, "."), strings.TrimPrefix(name, ".Values."), parameterName(name)} {
		if value, ok := w.cfg.Vars[key]; ok {
			return value, true
		}
	}
	return "", false
}

// parameterName returns X of Tekton's "params.X", `params["X"]` and "inputs.params.X", and of Argo's "*.parameters.X".
func parameterName(name string) string {
	for _, prefix := range []string{"params.", "params[", "inputs.params.", "inputs.parameters.", "workflow.parameters."} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return strings.Trim(rest, `"']`)
		}
	}
	return name
}

func (w *walker) scopes() []scope {
	if w.object.isWorkflow() && w.object.group == "argoproj.io" {
		if scopes := w.workflowScopes(); len(scopes) > 0 {
			return scopes
		}
	}
	return []scope{w.lexical(len(w.parents))}
}

// lexical returns the scope of what the first n parents define.
func (w *walker) lexical(n int) scope {
	return func(name string) (*tree.Node, scope) {
		if parameter := parameterName(name); parameter != name {
			return w.tektonParameter(parameter, n)
		}
		for _, parent := range slices.Backward(w.parents[:n]) {
			if value := itemNamed(parent.node.Get("env"), name).Get("value"); value != nil && !strings.Contains(value.Value, "{"+name+"}") && !strings.Contains(value.Value, "$"+name) {
				return value, w.lexical(n)
			}
		}
		for o := w.object; o != nil; o = o.outer {
			if value := o.variable(name); value != nil {
				return value, w.lexical(0)
			}
		}
		return nil, nil
	}
}

// tektonParameter prefers a value that a run or a pipeline passes to the default that a task declares.
func (w *walker) tektonParameter(name string, n int) (*tree.Node, scope) {
	var fallback *tree.Node
	for i, parent := range slices.Backward(w.parents[:n]) {
		parameter := itemNamed(parent.node.Get("params"), name)
		if parameter == nil {
			parameter = itemNamed(parent.node.Get("inputs", "params"), name)
		}
		if parameter == nil {
			parameter = itemNamed(parent.node.Get("parameters"), name) // Shipwright's spelling
		}
		if value := parameter.Get("value"); value != nil {
			return value, w.lexical(i)
		}
		if fallback == nil {
			fallback = parameter.Get("default")
		}
	}
	return fallback, w.lexical(0)
}

// variable returns a Template's parameter, or a top-level value of a file of variables such as Ansible's.
func (o *object) variable(name string) *tree.Node {
	if o.variables == nil {
		o.variables = map[string]*tree.Node{}
		definitions := o.node.Pairs()
		if o.kind != "" {
			definitions = namedValues(o.node.Get("parameters"))
		}
		for key, value := range definitions {
			o.variables[key] = value
		}
	}
	return o.variables[name]
}

// setAtRunTime reports whether a container takes the variable from another object with valueFrom. The image is found when
// that object is scanned.
func (w *walker) setAtRunTime(name string) bool {
	return slices.ContainsFunc(w.parents, func(p parent) bool {
		return itemNamed(p.node.Get("env"), name).Get("valueFrom") != nil
	})
}

func itemNamed(list *tree.Node, name string) *tree.Node {
	for _, item := range list.Items() {
		if item.Str("name") == name {
			return item
		}
	}
	return nil
}
