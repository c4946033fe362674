package object

import (
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// A value that a controller derives from others, by a template or a merge, remembers where each of its parts is
// written. So a change to it is made in the template, the parameter or the override that the part came from.

// Expand returns v with each string, and each key, replaced by what fill returns for it. fill may return another
// value altogether, or [Value.Becomes]. An entry of a mapping for which it returns an absent value is left out.
func (v Value) Expand(fill func(text Value) Value) Value {
	parts := map[string]Value{}
	switch data := v.data.(type) {
	case string:
		return fill(v)
	case []any:
		list := make([]any, len(data))
		for i, item := range v.Items() {
			item = item.Expand(fill)
			parts[strconv.Itoa(i)], list[i] = item, item.data
		}
		v.data = list
	case map[string]any:
		mapping := make(map[string]any, len(data))
		for _, key := range v.Keys() {
			if part := v.Get(key).Expand(fill); part.Exists() || data[key] == nil {
				key = fill(Of(key)).String()
				parts[key], mapping[key] = part, part.data
			}
		}
		v.data = mapping
	}
	v.parts = parts
	return v
}

// Becomes returns the value that is written where v is, and that reads as text once its variables are filled in.
func (v Value) Becomes(text string) Value {
	v.data = text
	return v
}

// Merge returns v with the entries of over. Mappings are merged, a null removes an entry, and an empty string
// changes nothing. An entry that neither has is added to v.
func (v Value) Merge(over Value) Value {
	_, isMapping := v.data.(map[string]any)
	changes, isPatch := over.data.(map[string]any)
	switch {
	case !over.Exists() || over.data == "":
		return v
	case !isPatch || (!isMapping && (v.Exists() || over.Editable())):
		return over
	}
	mapping, parts := map[string]any{}, map[string]Value{}
	for _, key := range append(v.Keys(), over.Keys()...) {
		if change, isChanged := changes[key]; !isChanged || change != nil {
			parts[key] = v.Get(key).Merge(over.Get(key))
			mapping[key] = parts[key].data
		}
	}
	v.data, v.parts = mapping, parts
	return v
}

// Called returns v as a document of its own, whose origins have the given name for their object.
func (v Value) Called(name string) Value {
	named := document{}
	if v.doc != nil {
		named = *v.doc
	}
	named.origin = v.Origin()
	named.origin.Object, v.doc = name, &named
	return v
}

// InTemplate says where in a Go template each document of its output is written, for [Manifest.Trace]. It is empty
// unless each object of the template gave one of the output, as it does not in a loop.
func InTemplate(file string, template, output []byte) (written []Written) {
	var places []place
	for i, doc := range yamledit.Split(string(payload.Text(template))) {
		if node, _ := doc.Parse(); node != nil && node.Kind == yaml.MappingNode {
			places = append(places, place{file: file, path: yamledit.Path{strconv.Itoa(i)}, node: node, firstLine: doc.Line - 1})
		}
	}
	objects := 0
	for _, doc := range yamledit.Split(string(output)) {
		var w Written
		if topKind.MatchString(doc.Text) {
			if objects++; objects <= len(places) {
				w.places = places[objects-1 : objects]
			}
		}
		written = append(written, w)
	}
	if objects != len(places) {
		return nil
	}
	return written
}
