// Package tree reads YAML, JSON and templates of YAML into one kind of tree, whose scalars can be edited
// in their source.
package tree

import (
	"iter"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// A Kind is the shape of a node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	Mapping
	Sequence
)

// maxNesting bounds recursion. It is the bound of the YAML and JSON libraries.
const maxNesting = 10000

// A Node is a value. An alias is the very node of its anchor, and merge keys are already applied.
// The methods that look something up accept a nil node.
type Node struct {
	Kind Kind
	// Shared is set on a node that aliases lead to.
	Shared bool
	style  splice.Style
	flow   bool
	Value  string
	// Content holds a sequence's items, or a mapping's keys and values in turn.
	Content []*Node

	source *source
	// line is 0 when at is a byte offset; otherwise at is a column, in runes.
	line, at int
	text     *splice.Text
}

// Pairs yields a mapping's keys and values, duplicates included.
func (n *Node) Pairs() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if n == nil || n.Kind != Mapping {
			return
		}
		for i := 0; i < len(n.Content); i += 2 {
			if !yield(n.Content[i].Value, n.Content[i+1]) {
				return
			}
		}
	}
}

// DropOverridden removes from n, at any depth, each field that a later one of the same name overrides.
func (n *Node) DropOverridden() {
	if n.Kind == Mapping {
		n.Content = n.lastOfEachKey()
	}
	for _, child := range n.Content {
		child.DropOverridden()
	}
}

// lastOfEachKey returns a mapping's Content without the fields that are overridden.
func (n *Node) lastOfEachKey() []*Node {
	last := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		last[n.Content[i].Value] = i
	}
	if 2*len(last) == len(n.Content) {
		return n.Content
	}
	var kept []*Node
	for i := 0; i < len(n.Content); i += 2 {
		if last[n.Content[i].Value] == i {
			kept = append(kept, n.Content[i], n.Content[i+1])
		}
	}
	return kept
}

// Items returns a sequence's items.
func (n *Node) Items() []*Node {
	if n == nil || n.Kind != Sequence {
		return nil
	}
	return n.Content
}

// Get follows keys through mappings. Of duplicate keys the last counts, as in Kubernetes.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		i := n.index(key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

func (n *Node) index(key string) int {
	if n == nil || n.Kind != Mapping {
		return -1
	}
	for i := len(n.Content) - 2; i >= 0; i -= 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Str returns the scalar that keys lead to, or "".
func (n *Node) Str(keys ...string) string {
	if n = n.Get(keys...); n == nil || n.Kind != Scalar {
		return ""
	}
	return n.Value
}

// HasText reports whether n is a scalar with more than white space.
func (n *Node) HasText() bool {
	return n != nil && n.Kind == Scalar && strings.TrimSpace(n.Value) != ""
}

// Span returns a scalar's value as editable text.
func (n *Node) Span() splice.Span {
	if n.text == nil {
		n.text = n.source.span.Text.Scalar(n.offset(), n.style, n.Value)
	}
	return n.text.All()
}

// Start returns the empty span at which n is written.
func (n *Node) Start() splice.Span {
	at := n.offset()
	return splice.Span{Text: n.source.span.Text, Start: at, End: at}
}

func (n *Node) offset() int {
	if n.line == 0 {
		return n.source.span.Start + n.at
	}
	return n.source.offset(n.line, n.at)
}

// An Insertion is a place for a new field. Its value goes between Before and After.
type Insertion struct {
	At            splice.Span
	Before, After string
}

// Insert returns where and how to add a string at a path of keys that the mapping n lacks.
func (n *Node) Insert(keys ...string) (Insertion, bool) {
	if i := n.index(keys[0]); i >= 0 {
		if value := n.Content[i+1]; value.Kind == Mapping && len(keys) > 1 {
			return value.Insert(keys[1:]...)
		}
		return n.fill(n.Content[i], n.Content[i+1], keys[1:])
	}
	switch {
	case n.flow:
		at := n.Start()
		at.Start += strings.IndexByte(at.Text.Data[at.Start:], '{') + 1
		at.End = at.Start
		before, after := flowField(keys)
		if len(n.Content) > 0 {
			after += ", "
		}
		return Insertion{at, before, after}, true
	case len(n.Content) == 0:
		return Insertion{}, false
	}
	at := n.Content[len(n.Content)-2].Start()
	before := at.Text.Data[:at.Start]
	column := len(strings.TrimPrefix(before[strings.LastIndexAny(before, "\r\n")+1:], bom))
	newLine := at.Text.LineBreak() + strings.Repeat(" ", column)
	field := keys[0] + ":"
	for depth, key := range keys[1:] {
		field += newLine + strings.Repeat("  ", depth+1) + key + ":"
	}
	return Insertion{at, field + ` "`, `"` + newLine}, true
}

// fill gives a value to a key that is written with none.
func (n *Node) fill(key, value *Node, rest []string) (Insertion, bool) {
	at := key.Start()
	written := key.Value + ":"
	if value.Kind != Null || value.Value != "" || !strings.HasPrefix(at.Text.Data[at.Start:], written) {
		return Insertion{}, false
	}
	at.End += len(written)
	if len(rest) == 0 {
		return Insertion{at, written + ` "`, `"`}, true
	}
	before, after := flowField(rest)
	return Insertion{at, written + " {" + before, after + "}"}, true
}

func flowField(keys []string) (before, after string) {
	return `"` + strings.Join(keys, `": {"`) + `": "`, `"` + strings.Repeat("}", len(keys)-1)
}
