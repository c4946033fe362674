package object

import (
	"regexp"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// An Embedded object is a part of another, which may hand it to a cluster: a policy, a template or a ConfigMap.
type Embedded struct {
	Value
	Carrier Object
}

// Embedded returns the objects of a kind that are inside the manifest's other objects, as a mapping or as YAML text.
// The items of a List are not among them: [Manifest.Objects] has those.
func (m *Manifest) Embedded(group, kind string) (found []Embedded) {
	for _, carrier := range m.carriers(group, kind) {
		for _, v := range carrier.inner(group, kind) {
			found = append(found, Embedded{v, carrier})
		}
	}
	return found
}

var topAPIVersion = regexp.MustCompile(`(?m)^apiVersion:[ \t]*["']?([\w./-]+)`)

// carriers returns the objects of other groups whose text names the kind and the group.
func (m *Manifest) carriers(group, kind string) []Object {
	objects, _ := m.objects.Do([2]string{group, "around " + kind}, func() (found []Object, _ error) {
		if !m.mentions(group+"/", kind) {
			return nil, nil
		}
		for i, doc := range yamledit.Split(string(payload.Text(m.Data))) {
			top, version := topKind.FindStringSubmatch(doc.Text), topAPIVersion.FindStringSubmatch(doc.Text)
			if top == nil || version == nil || isList(top[1]) || !mentions(doc.Text, group+"/", kind) {
				continue
			}
			if own := groupOf(version[1]); own != group {
				found = append(found, m.objectsIn(i, doc, own, top[1])...)
			}
		}
		return found, nil
	})
	return objects
}

func (v Value) inner(group, kind string) (found []Value) {
	if v.is(group, kind) {
		return []Value{v}
	}
	if text, isText := v.data.(string); isText && mentions(text, group, kind) {
		docs, _ := v.Documents() // Most text is not YAML.
		return slices.DeleteFunc(docs, func(doc Value) bool { return !doc.is(group, kind) })
	}
	for _, key := range v.Keys() {
		found = append(found, v.Get(key).inner(group, kind)...)
	}
	for _, item := range v.Items() {
		found = append(found, item.inner(group, kind)...)
	}
	return found
}
