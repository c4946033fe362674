package find

import (
	"cmp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// maxCalls bounds the ways into one template of a workflow. Past it, the template's parameters stay unresolved.
const maxCalls = 1024

// A workflow is the templates of an Argo workflow, and the steps that call each.
type workflow struct {
	spec   *tree.Node
	calls  map[string][]call
	scopes map[*tree.Node][]scope
}

type call struct{ step, within *tree.Node }

func newWorkflow(spec *tree.Node) *workflow {
	wf := &workflow{spec: spec, calls: map[string][]call{}, scopes: map[*tree.Node][]scope{}}
	for _, template := range spec.Get("templates").Items() {
		steps := slices.Clone(template.Get("dag", "tasks").Items())
		for _, group := range template.Get("steps").Items() {
			steps = append(steps, group.Items()...)
		}
		for _, step := range steps {
			wf.calls[step.Str("template")] = append(wf.calls[step.Str("template")], call{step, template})
		}
	}
	return wf
}

// workflowScopes returns a scope for each way in which the current template is called.
func (w *walker) workflowScopes() []scope {
	for i := len(w.parents) - 2; i >= 0; i-- {
		spec, template := w.parents[i].node, w.parents[i+1].node
		if slices.Contains(spec.Get("templates").Items(), template) {
			if w.object.argo == nil || w.object.argo.spec != spec {
				w.object.argo = newWorkflow(spec)
			}
			return w.templateScopes(w.object.argo, template)
		}
	}
	return nil
}

func (w *walker) templateScopes(wf *workflow, template *tree.Node) []scope {
	if scopes, known := wf.scopes[template]; known {
		return scopes
	}
	name := template.Str("name")
	direct := []scope{wf.inputs(template, wf.spec, wf.global)}
	wf.scopes[template] = direct // A template may call itself.
	var scopes []scope
	if len(wf.calls[name]) == 0 || wf.spec.Str("entrypoint") == name {
		scopes = slices.Clone(direct)
	}
	for _, c := range wf.calls[name] {
		for _, outer := range w.templateScopes(wf, c.within) {
			for _, caller := range w.iterations(c.step, outer) {
				scopes = append(scopes, wf.inputs(template, c.step, caller))
			}
			if len(scopes) > maxCalls {
				wf.scopes[template] = []scope{wf.global}
				return wf.scopes[template]
			}
		}
	}
	wf.scopes[template] = scopes
	return scopes
}

func (wf *workflow) global(name string) (*tree.Node, scope) {
	parameter, ok := strings.CutPrefix(name, "workflow.parameters.")
	if !ok {
		return nil, nil
	}
	return parameterValue(wf.spec.Get("arguments"), parameter), wf.global
}

func parameterValue(holder *tree.Node, name string) *tree.Node {
	parameter := itemNamed(holder.Get("parameters"), name)
	return cmp.Or(parameter.Get("value"), parameter.Get("default"))
}

// inputs returns the scope within template when caller, which is in the scope outer, passes its arguments.
func (wf *workflow) inputs(template, caller *tree.Node, outer scope) scope {
	return func(name string) (*tree.Node, scope) {
		parameter, ok := strings.CutPrefix(name, "inputs.parameters.")
		if !ok {
			return wf.global(name)
		}
		if value := parameterValue(caller.Get("arguments"), parameter); value != nil {
			return value, outer
		}
		return parameterValue(template.Get("inputs"), parameter), wf.global
	}
}

// iterations returns a scope for each item that a step loops over, or outer alone.
func (w *walker) iterations(step *tree.Node, outer scope) []scope {
	items := step.Get("withItems").Items()
	if list := follow(step.Get("withParam"), outer); list.HasText() {
		for _, root := range w.parseJSON(list.Span()) {
			items = root.Items()
		}
	}
	if len(items) == 0 {
		return []scope{outer}
	}
	scopes := make([]scope, len(items))
	for i, item := range items {
		scopes[i] = func(name string) (*tree.Node, scope) {
			if keys := strings.Split(name, "."); keys[0] == "item" {
				return item.Get(keys[1:]...), outer
			}
			return outer(name)
		}
	}
	return scopes
}

// follow returns the value that n stands for, if n is one placeholder.
func follow(n *tree.Node, sc scope) *tree.Node {
	for range maxSubstitutions {
		if !n.HasText() || !strings.HasPrefix(n.Value, "{{") {
			break
		}
		n, sc = sc(strings.Trim(n.Value, "{} \n"))
	}
	return n
}
