package object

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
)

// A place is where one file writes a value, or would.
type place struct {
	file string
	path yamledit.Path
	// node is nil if the file does not have the value. Its line counts from firstLine.
	node      *yaml.Node
	firstLine int
	// below is set if the file writes only a part of the value, as a JSON patch does. It leads to that part.
	below []string
	// replaces is set if what is written here takes the place of all that earlier places write.
	replaces bool
}

func (p place) isWritten() bool { return p.node != nil && len(p.below) == 0 }

// child reports false if the place has nothing to do with that part of the value.
func (p place) child(step string) (place, bool) {
	if len(p.below) > 0 {
		reaches := p.below[0] == step || p.below[0] == yamledit.Append
		p.below = p.below[1:]
		return p, reaches
	}
	p.path, p.node = p.path.Child(step), yamledit.Child(p.node, step)
	return p, true
}

// inside returns the place of a document in the text at p.
func (p place) inside(index int) place {
	inner := place{file: p.file, path: p.path.Child(yamledit.Inside, strconv.Itoa(index))}
	if p.path == nil {
		inner.path = inner.path[1:]
	}
	if p.node == nil {
		return inner
	}
	if docs := yamledit.Split(p.node.Value); index < len(docs) {
		inner.node, _ = docs[index].Parse() // Variables can keep a text from parsing until they are filled.
		inner.firstLine = p.firstLine + p.node.Line + docs[index].Line - 1
	}
	return inner
}

// matching returns the places whose text can have given the value. A patch overrides the others.
func (v Value) matching() []place {
	return slices.DeleteFunc(slices.Clone(v.places), func(p place) bool { return !p.isWritten() || !gives(p.node, v.data) })
}

func gives(n *yaml.Node, data any) bool {
	switch data := data.(type) {
	case map[string]any:
		return n.Kind == yaml.MappingNode
	case []any:
		return n.Kind == yaml.SequenceNode
	case string:
		return n.Kind == yaml.ScalarNode && (n.Value == data || expandsTo(n.Value, data))
	}
	if n.Kind != yaml.ScalarNode {
		return false
	}
	written, _ := decode(n.Value) // What does not parse is a string.
	return reflect.DeepEqual(written, data) || placeholder.MatchString(n.Value)
}

// targets returns the places to edit, so that the value changes.
func (v Value) targets() []place {
	if written := v.matching(); len(written) > 0 || v.data != nil {
		return written
	}
	var target []place
	for _, p := range v.places {
		if len(p.below) == 0 && (target == nil || p.replaces) {
			target = []place{p}
		}
	}
	return target
}

// Editable reports whether [Value.Set] has a place to write the value.
func (v Value) Editable() bool { return len(v.targets()) > 0 }

// Places returns each file and path that writes the value, also where a patch overrides it.
func (v Value) Places() (all []Place) {
	for _, p := range v.places {
		if p.node != nil {
			all = append(all, Place{p.file, p.path})
		}
	}
	for _, part := range v.parts {
		all = append(all, part.Places()...)
	}
	return all
}

// A Place is a value's address in the repository.
type Place struct {
	File string
	Path yamledit.Path
}

// Written says where the parts of an object are written: a resource first, then the patches that applied to it.
type Written struct{ places []place }

// Add adds a resource or a patch. A patch is a strategic merge patch, or a list of JSON patch operations.
func (w *Written) Add(source Value) {
	if _, isOperations := source.data.([]any); !isOperations {
		w.places = append(w.places, source.places...)
	}
	for _, operation := range source.Items() {
		if operation.Get("op").String() != "test" {
			w.addPart(operation.Get("value"), pointerSteps(operation.Get("path").String()))
		}
	}
}

// AddFile adds a file whose content a generator put into the object, under keys.
func (w *Written) AddFile(file string, data []byte, keys ...string) {
	w.addPart(wholeFile(file, data), keys)
}

func (w *Written) addPart(part Value, below []string) {
	for _, p := range part.places {
		if p.isWritten() {
			p.below, p.replaces = below, true
			w.places = append(w.places, p)
		}
	}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func pointerSteps(pointer string) []string {
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		steps[i] = pointerEscapes.Replace(step)
	}
	return steps
}
