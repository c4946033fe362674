package config

import (
	"encoding"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

// maxNodes stops a file whose aliases multiply, or refer to themselves.
const maxNodes = 200_000

// A decoder fills Go values from YAML, by the keys of [fieldsOf]. Unlike the YAML library's own, it goes on
// after a mistake, suggests keys, and takes scalars as written, so that the version 4.10 stays 4.10.
type decoder struct {
	file     string
	nodes    int
	problems payload.Problems
	notes    payload.Problems
	// anyCase accepts a key whatever its case.
	anyCase bool
	// hasContent is set once the file is known to hold a document.
	hasContent bool
}

// Optional behaviour of the values being filled.
type (
	validator interface{ Validate() error }
	rebaser   interface{ rebase(dir string) }
)

// shortForms has, for each type that may also be written as a single value, the key that this value is for.
var shortForms = map[reflect.Type]string{
	reflect.TypeFor[Release](): "release", reflect.TypeFor[Catalog](): "catalog",
	reflect.TypeFor[olm.Package](): "name", reflect.TypeFor[olm.Channel](): "name",
	reflect.TypeFor[setPackage](): "name", reflect.TypeFor[setPackageChannel](): "name",
}

func (d *decoder) fail(at *yaml.Node, message, hint string) {
	where := payload.Origin{File: d.file}
	if at != nil {
		where.Line = at.Line
	}
	d.problems = append(d.problems, payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{where}, Message: message, Hint: hint,
	})
}

func (d *decoder) note(line int, message string) {
	d.notes = append(d.notes, payload.Problem{Severity: payload.Note, Code: codeUnused, Origins: []payload.Origin{{File: d.file, Line: line}}, Message: message})
}

// resolveAlias returns the node that an alias stands for, or any other as it is. It returns nil after maxNodes calls.
func (d *decoder) resolveAlias(node *yaml.Node) *yaml.Node {
	if d.nodes++; d.nodes == maxNodes {
		d.fail(node, "the file has too many values, counting each time that a YAML alias repeats one", "move long lists of images to a text file, and name that file under sources")
	}
	if d.nodes >= maxNodes {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, v reflect.Value) {
	if node = d.resolveAlias(node); node == nil || isNull(node) {
		return
	}
	before := len(d.problems)
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(node, v.Elem())
		return
	case v.Kind() == reflect.Slice:
		d.list(node, v)
	case node.Kind == yaml.ScalarNode:
		d.scalar(node, v)
	case node.Kind == yaml.MappingNode && v.Kind() == reflect.Map:
		d.dictionary(node, v)
	case node.Kind == yaml.MappingNode && len(fieldsOf(v.Type())) > 0:
		d.object(node, v)
	default:
		d.fail(node, "expected "+describe(v.Type()), "")
	}
	if v.Kind() == reflect.Struct && v.FieldByName("Origin").IsValid() {
		v.FieldByName("Origin").Set(reflect.ValueOf(payload.Origin{File: filepath.Base(d.file), Line: node.Line}))
	}
	if c, ok := v.Addr().Interface().(*Catalog); ok {
		c.rebase(filepath.Dir(d.file))
	}
	if check, ok := v.Addr().Interface().(validator); ok && len(d.problems) == before {
		if err := check.Validate(); err != nil {
			d.fail(node, err.Error(), "")
		}
	}
}

// list adds to what an earlier file put in v. It also accepts a single value, as a list of one.
func (d *decoder) list(node *yaml.Node, v reflect.Value) {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	earlier := v.Len()
	v.Set(reflect.AppendSlice(v, reflect.MakeSlice(v.Type(), len(items), len(items))))
	for i, item := range items {
		if isNull(item) {
			d.fail(item, "this list item is empty", "fill it in, or remove its dash")
		}
		d.decode(item, v.Index(earlier+i))
	}
}

func (d *decoder) scalar(node *yaml.Node, v reflect.Value) {
	if key, ok := shortForms[v.Type()]; ok {
		v = v.FieldByIndex(fieldsOf(v.Type())[key].Index)
	}
	target := v.Addr().Interface()
	if text, ok := target.(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText([]byte(node.Value)); err != nil {
			d.fail(node, err.Error(), "")
		}
	} else if v.Kind() == reflect.String {
		v.SetString(node.Value)
	} else if v.Kind() == reflect.Struct || v.Kind() == reflect.Map || node.Decode(target) != nil {
		d.fail(node, fmt.Sprintf("expected %s, not %q", describe(v.Type()), node.Value), "")
	}
	if path, ok := target.(rebaser); ok {
		path.rebase(filepath.Dir(d.file))
	}
}

func (d *decoder) dictionary(node *yaml.Node, v reflect.Value) {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, e := range d.entries(node) {
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(e.value, value)
		v.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(v.Type().Key()), value)
	}
}

func (d *decoder) object(node *yaml.Node, v reflect.Value) {
	fields := fieldsOf(v.Type())
	for _, e := range d.entries(node) {
		if field, ok := d.field(fields, e.key.Value); ok {
			if reason := field.Tag.Get("ignored"); reason != "" {
				d.ignore(e, reason)
			} else {
				d.decode(e.value, v.FieldByIndex(field.Index))
			}
			continue
		}
		known := slices.Sorted(maps.Keys(fields))
		hint := "the keys here are " + strings.Join(known, ", ")
		if near, ok := Nearest(e.key.Value, known); ok {
			hint = fmt.Sprintf("did you mean %q?", near)
		}
		d.fail(e.key, fmt.Sprintf("unknown key %q", e.key.Value), hint)
	}
}

func (d *decoder) field(fields map[string]reflect.StructField, key string) (reflect.StructField, bool) {
	for name, field := range fields {
		if name == key || (d.anyCase && strings.EqualFold(name, key)) {
			return field, true
		}
	}
	return reflect.StructField{}, false
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those of its merge keys that it does not override.
func (d *decoder) entries(mapping *yaml.Node) []entry {
	var all []entry
	var merges []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch line, repeated := lines[key.Value]; {
		case key.Value == "<<" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.Value == "<<":
			merges = append(merges, value)
		case repeated:
			d.fail(key, fmt.Sprintf("%q is already set on line %d", key.Value, line), "keep one of them")
		default:
			lines[key.Value] = key.Line
			all = append(all, entry{key, value})
		}
	}
	for _, merge := range merges {
		if merge = d.resolveAlias(merge); merge == nil {
			break
		}
		if merge.Kind != yaml.MappingNode {
			d.fail(merge, "the YAML merge key << must be followed by keys with values", "give it an alias of a mapping, such as <<: *defaults")
			continue
		}
		for _, e := range d.entries(merge) {
			if _, overridden := lines[e.key.Value]; !overridden {
				lines[e.key.Value] = e.key.Line
				all = append(all, e)
			}
		}
	}
	return all
}

// fieldsOf returns a struct's fields by their keys, those of embedded structs included. A key is the json tag or,
// unless the struct reads itself from text, the field's name with a small first letter. Origin has no key: the
// decoder sets it to the value's line.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	if t.Kind() != reflect.Struct {
		return nil
	}
	readsText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" && !readsText && !field.Anonymous && field.Name != "Origin" {
			key = strings.ToLower(field.Name[:1]) + field.Name[1:]
		}
		if key != "" && key != "-" {
			fields[key] = field
		}
	}
	return fields
}

func describe(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Uint32:
		return "a whole number"
	case t.Kind() == reflect.Map:
		return "keys with values"
	case len(fieldsOf(t)) > 0:
		return "keys with values: " + strings.Join(slices.Sorted(maps.Keys(fieldsOf(t))), ", ")
	}
	return "a single value"
}
