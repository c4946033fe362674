package object

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	kubeyaml "sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// A Change is a new value for a [Value].
type Change struct {
	of Value
	to any
	// verbatim is set by [Value.SetVerbatim].
	verbatim bool
}

// Origin returns where the value is written.
func (c Change) Origin() payload.Origin { return c.of.Origin() }

// Set returns the changes that make v equal to data, which is what JSON decodes to. Of a mapping or a list, only
// the parts that differ are changed.
func (v Value) Set(data any) (changes []Change) {
	mapping, isMapping := data.(map[string]any)
	list, _ := data.([]any)
	items := v.Items()
	switch {
	case isMapping && len(mapping) > 0 && !slices.ContainsFunc(v.Keys(), func(key string) bool { _, kept := mapping[key]; return !kept }):
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			changes = append(changes, v.Get(key).setIfOther(mapping[key])...)
		}
	case len(list) > 0 && len(list) == len(items):
		for i, item := range items {
			changes = append(changes, item.setIfOther(list[i])...)
		}
	default:
		changes = []Change{{of: v, to: data}}
	}
	return changes
}

// SetVerbatim replaces a string as it is written: with its variables, and at its anchor if it has one.
func (v Value) SetVerbatim(text string) []Change { return []Change{{of: v, to: text, verbatim: true}} }

func (v Value) setIfOther(data any) []Change {
	if v.Exists() && reflect.DeepEqual(v.data, data) {
		return nil
	}
	return v.Set(data)
}

// Append returns the change that adds an item to a list, which may be absent.
func (v Value) Append(item any) Change {
	end := Value{field: append(slices.Clip(v.field), yamledit.Append), doc: v.doc}
	if targets := v.targets(); len(targets) > 0 {
		last, _ := targets[len(targets)-1].child(yamledit.Append)
		end.places = []place{last}
	}
	return Change{of: end, to: item}
}

// An Edit is a value to write at a place.
type Edit struct {
	Place
	Value any
}

func (c Change) edits() (edits []Edit) {
	for _, p := range c.of.targets() {
		value := c.to
		if c.verbatim {
			p.path = p.path.Child(yamledit.Anchor)
		} else if text, isText := value.(string); isText && p.node != nil && placeholder.MatchString(p.node.Value) {
			value = KeepVariables(p.node.Value, c.of.String(), text)
		}
		edits = append(edits, Edit{Place{p.file, p.path}, value})
	}
	return edits
}

// Plan returns the edits that make the changes. Where a value is written nowhere in the repository, or in a file
// that another change needs to say something else, the change goes into a new patch for its object alone.
// impossible are the changes for which that cannot be done either.
func Plan(changes []Change) (edits []Edit, impossible []Change) {
	wanted, disputed := map[string]any{}, map[string]bool{}
	for _, c := range changes {
		for _, e := range c.edits() {
			at := address(e.File, e.Path)
			if other, seen := wanted[at]; seen && !reflect.DeepEqual(other, e.Value) && !e.appends() {
				disputed[at] = true
			}
			wanted[at] = e.Value
		}
	}
	var patched []*document
	patches := map[*document][]Change{}
	for _, c := range changes {
		own := c.edits()
		switch doc := c.of.doc; {
		case c.of.Exists() && reflect.DeepEqual(c.of.data, c.to):
		case len(own) > 0 && !slices.ContainsFunc(own, func(e Edit) bool { return disputed[address(e.File, e.Path)] }):
			edits = append(edits, own...)
		case doc == nil || !doc.patches.Editable():
			impossible = append(impossible, c)
		default:
			if patches[doc] = append(patches[doc], c); len(patches[doc]) == 1 {
				patched = append(patched, doc)
			}
		}
	}
	for _, doc := range patched {
		edits = append(edits, doc.patches.Append(doc.patch(patches[doc])).edits()...)
	}
	return lists.Distinct(edits, Edit.key), impossible
}

func (e Edit) key() string { return address(e.File, e.Path) + string(Of(e.Value).JSON()) }

func (e Edit) appends() bool { return e.Path[len(e.Path)-1] == yamledit.Append }

// patch returns an entry of a Kustomize list of patches that makes the changes to d.
func (d *document) patch(changes []Change) map[string]any {
	changed := clone(d.data)
	for _, c := range changes {
		changed = with(changed, c.of.field, c.to)
	}
	old := Of(d.data)
	var patch any = map[string]any{"apiVersion": old.Get("apiVersion").data, "kind": d.target["kind"], "metadata": map[string]any{"name": d.target["name"]}}
	for _, part := range Diff(d.data, changed) {
		patch = with(patch, part.Keys, part.Data)
	}
	text, _ := kubeyaml.Marshal(patch) // It came from JSON.
	return map[string]any{"patch": string(text), "target": d.target}
}

// with sets the value at path in data, which it may change.
func with(data any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	list, _ := data.([]any)
	if path[0] == yamledit.Append {
		return append(list, value)
	}
	if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(list) {
		list[i] = with(list[i], path[1:], value)
		return list
	}
	mapping, isMapping := data.(map[string]any)
	if !isMapping {
		mapping = map[string]any{}
	}
	mapping[path[0]] = with(mapping[path[0]], path[1:], value)
	return mapping
}

// A Part is a value in nested mappings.
type Part struct {
	Keys []string
	Data any
}

// Diff returns what has to be merged into old to get changed: scalars and whole lists, in the order of their keys.
func Diff(old, changed any) (parts []Part) {
	mapping, _ := changed.(map[string]any)
	had, _ := old.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		before, existed := had[key]
		if existed && reflect.DeepEqual(before, mapping[key]) {
			continue
		}
		if inner, _ := mapping[key].(map[string]any); len(inner) == 0 {
			parts = append(parts, Part{[]string{key}, mapping[key]})
		}
		for _, part := range Diff(before, mapping[key]) {
			parts = append(parts, Part{append([]string{key}, part.Keys...), part.Data})
		}
	}
	return parts
}
