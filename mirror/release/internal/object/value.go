// Package object gives the objects of a release as a controller sees them, after Kustomize and variables, and
// remembers where in the repository each value is written. Start with [Manifest.Objects] or [Parse] to read, and
// with [Value.Set] to change a value where it is written.
package object

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v4"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// A Value is a YAML document or a part of one. It may be absent: then it has no parts, and [Value.Set] adds it.
// The zero Value is absent, and is written nowhere.
type Value struct {
	data  any
	field []string
	// places are where it is written or could be: the object's own file first, then the patches that applied to it.
	places []place
	doc    *document
	// parts, in a derived value, are the entries or items that may be written elsewhere.
	parts map[string]Value
}

// A document is what the values of one document share.
type document struct {
	data any
	// origin is for the values that are written nowhere in the repository.
	origin payload.Origin
	// patches, if set, is a list of Kustomize patches in which target selects this document.
	patches Value
	target  map[string]any
}

// Parse returns the documents of a YAML or JSON file that are not empty. file is its name in the repository.
func Parse(file string, data []byte) ([]Value, error) {
	return wholeFile(file, data).Documents()
}

func wholeFile(file string, data []byte) Value {
	text := string(payload.Text(data))
	v := Value{data: text, doc: &document{origin: payload.Origin{File: file}}}
	if file != "" {
		v.places = []place{{file: file, node: &yaml.Node{Kind: yaml.ScalarNode, Value: text}}}
	}
	return v
}

// Of returns a value that is written nowhere. data is what JSON decodes to.
func Of(data any) Value { return Value{data: data} }

// Documents parses the YAML text that a string holds, such as a patch or a ConfigMap's entry. If the text
// is empty or absent, the result is one absent value.
func (v Value) Documents() (docs []Value, err error) {
	written := v.matching()
	for i, doc := range yamledit.Split(v.String()) {
		inner := v.inside(i, written)
		if inner.data, err = decode(doc.Text); err != nil {
			return nil, fmt.Errorf("not valid YAML, in the document that starts on line %d: %w", doc.Line, err)
		}
		if inner.data != nil {
			docs = append(docs, inner)
		}
	}
	switch {
	case docs != nil:
		return docs, nil
	case v.data == nil:
		written = v.targets()
	}
	return []Value{v.inside(0, written)}, nil
}

func (v Value) inside(index int, written []place) Value {
	inner := Value{field: v.field, doc: &document{origin: v.Origin()}}
	for _, p := range written {
		inner.places = append(inner.places, p.inside(index))
	}
	return inner
}

// decode reads YAML as Kubernetes does, and keeps each number's digits.
func decode(text string) (data any, err error) {
	err = kubeyaml.Unmarshal([]byte(string([]rune(text))), &data, func(d *json.Decoder) *json.Decoder {
		d.UseNumber()
		return d
	})
	return data, err
}

// Get returns the value under the given keys.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		mapping, _ := v.data.(map[string]any)
		v = v.child(key, mapping[key])
	}
	return v
}

func (v Value) child(step string, data any) Value {
	if part, isDerived := v.parts[step]; isDerived {
		return part
	}
	child := Value{data: data, field: append(slices.Clip(v.field), step), doc: v.doc}
	for _, p := range v.places {
		if p, reaches := p.child(step); reaches {
			child.places = append(child.places, p)
		}
	}
	return child
}

// Items returns the items of a list.
func (v Value) Items() []Value {
	list, _ := v.data.([]any)
	// A patch replaces a list whole, so the items cannot come from a list of another length if one has this length.
	other := func(p place) bool { return len(p.below) == 0 && (p.node == nil || len(p.node.Content) != len(list)) }
	if kept := slices.DeleteFunc(slices.Clone(v.places), other); slices.ContainsFunc(kept, place.isWritten) {
		v.places = kept
	}
	items := make([]Value, len(list))
	for i, item := range list {
		items[i] = v.child(strconv.Itoa(i), item)
	}
	return items
}

// Keys returns the keys of a mapping, sorted.
func (v Value) Keys() []string {
	mapping, _ := v.data.(map[string]any)
	return slices.Sorted(maps.Keys(mapping))
}

// Exists reports whether there is a value other than null.
func (v Value) Exists() bool { return v.data != nil }

// Data returns a copy of the value as JSON decodes it, with numbers as [json.Number].
func (v Value) Data() any { return clone(v.data) }

func clone(data any) any {
	switch data := data.(type) {
	case map[string]any:
		copied := make(map[string]any, len(data))
		for key, value := range data {
			copied[key] = clone(value)
		}
		return copied
	case []any:
		copied := make([]any, len(data))
		for i, item := range data {
			copied[i] = clone(item)
		}
		return copied
	}
	return data
}

// String returns the text of a scalar, and "" for anything else.
func (v Value) String() string {
	switch data := v.data.(type) {
	case string, bool:
		return fmt.Sprint(data)
	case json.Number:
		if written := v.matching(); len(written) > 0 && !placeholder.MatchString(written[0].node.Value) {
			return written[0].node.Value // The version 1.10 is not 1.1.
		}
		return data.String()
	}
	return ""
}

// Strings returns the text of each item of a list.
func (v Value) Strings() (texts []string) {
	for _, item := range v.Items() {
		texts = append(texts, item.String())
	}
	return texts
}

// IsTrue reports whether the value is the boolean true.
func (v Value) IsTrue() bool { return v.data == true }

// JSON returns the value as JSON, which is YAML too.
func (v Value) JSON() []byte {
	data, _ := json.Marshal(v.data) // It came from JSON.
	return data
}

// Origin returns where the value is written or, if it is absent, where its document is.
func (v Value) Origin() (origin payload.Origin) {
	if v.doc != nil {
		origin = v.doc.origin
	}
	if written := v.matching(); len(written) > 0 {
		origin.File, origin.Line = written[0].file, written[0].firstLine+written[0].node.Line
	}
	origin.Field = strings.Join(v.field, ".")
	return origin
}

// Key returns a short text that is equal for values with the same content, written in the same places.
func Key(values ...Value) string {
	hash := digest.SHA256.Digester()
	for _, v := range values {
		fmt.Fprintf(hash.Hash(), "%s %q;", v.JSON(), v.addresses())
	}
	return hash.Digest().Encoded()
}

func (v Value) addresses() (all []string) {
	for _, p := range v.places {
		all = append(all, address(p.file, p.path))
	}
	for _, part := range v.parts {
		all = append(all, part.addresses()...)
	}
	if all == nil && v.doc != nil {
		all = append(v.doc.patches.addresses(), v.doc.origin.File)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func address(file string, path yamledit.Path) string { return fmt.Sprintf("%q %q", file, path) }
