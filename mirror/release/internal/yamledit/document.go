// Package yamledit changes single values in YAML or JSON text and leaves every other byte as it is, so that
// comments and layout survive. Start with [Set].
package yamledit

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Path leads to a value: the number of its document in the text, then keys, and list indexes in decimal.
type Path []string

// Steps of a [Path] with a meaning of their own.
const (
	// Inside enters the YAML text that a string holds. The number of a document follows it.
	Inside = "\x00"
	// Append stands for a new item at the end of a list.
	Append = "-"
	// Anchor, as the last step, leads from an alias or a merged key to the string that it stands for.
	Anchor = "\x01"
)

// Child returns the path continued by steps.
func (p Path) Child(steps ...string) Path { return slices.Concat(p, steps) }

// A Document is one YAML document of a text, with its leading "---".
type Document struct {
	Text string
	// Line is the line of the whole text on which it starts.
	Line int
}

// SplitLines yields the lines of a text with their ends, which in YAML may also be a carriage return alone.
func SplitLines(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			end := strings.IndexAny(text, "\r\n") + 1
			if end == 0 {
				end = len(text)
			} else if strings.HasPrefix(text[end-1:], "\r\n") {
				end++
			}
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}

// Split cuts a text into documents, which together are the whole text. There is always at least one.
func Split(text string) []Document {
	var docs []Document
	start, startLine, at, number := 0, 1, 0, 1
	for line := range SplitLines(text) {
		if at > 0 && strings.HasPrefix(line, "---") && (len(line) == 3 || line[3] <= ' ') {
			docs = append(docs, Document{text[start:at], startLine})
			start, startLine = at, number
		}
		at, number = at+len(line), number+1
	}
	return append(docs, Document{text[start:], startLine})
}

// Parse returns the document's top node, or nil if it is empty.
func (d Document) Parse() (*yaml.Node, error) {
	var doc yaml.Node
	// The library refuses bytes that are not UTF-8. One U+FFFD for each keeps the columns.
	text := string([]rune(d.Text))
	if !unquotedAction.MatchString(text) || parseTemplate(text, &doc) != nil {
		if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
			return nil, err
		}
	}
	if len(doc.Content) == 0 {
		return nil, nil
	}
	if root := doc.Content[0]; !isEmpty(root) {
		return root, nil
	}
	return nil, nil
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

// Resolve returns the node that an alias stands for, and any other node as it is.
func Resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// Child returns the value under a key or an index, through aliases and merge keys. It is nil if there is none.
func Child(n *yaml.Node, step string) *yaml.Node {
	return Resolve(child(Resolve(n), step, maxMerges).node)
}

// maxMerges ends the search through a mapping that merges itself.
const maxMerges = 8

// An entry is a value where it is written. key is nil for a list's item and for the top of a document.
type entry struct{ parent, key, node *yaml.Node }

func child(n *yaml.Node, step string, merges int) entry {
	if n == nil || merges == 0 {
		return entry{}
	}
	if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
		return entry{parent: n, node: n.Content[i]}
	}
	var own, inherited entry
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		switch key, value := n.Content[i], n.Content[i+1]; key.Value {
		case step:
			own = entry{n, key, value}
		case "<<":
			inherited = firstIn(Resolve(value), step, merges-1)
		}
	}
	if own.node != nil {
		return own
	}
	return inherited
}

// firstIn looks through what a merge key names: a mapping, or a list of them.
func firstIn(merged *yaml.Node, step string, merges int) entry {
	bases := []*yaml.Node{merged}
	if merged.Kind == yaml.SequenceNode {
		bases = merged.Content
	}
	for _, base := range bases {
		if found := child(Resolve(base), step, merges); found.node != nil {
			return found
		}
	}
	return entry{}
}

// A parsed document knows where its nodes are written.
type parsed struct {
	text  string
	root  *yaml.Node
	lines []int // the offset at which each starts
}

const byteOrderMark = "\ufeff"

// lineBreak matches what ends a line for the YAML library.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// open parses the document that a path starts in.
func open(docs []Document, path Path) (index int, p parsed, err error) {
	if index, err = strconv.Atoi(path[0]); err != nil || index >= len(docs) {
		return 0, p, fmt.Errorf("there is no document %s", path[0])
	}
	p.text = docs[index].Text
	p.lines = []int{len(p.text) - len(strings.TrimPrefix(p.text, byteOrderMark))}
	for _, at := range lineBreak.FindAllStringIndex(p.text, -1) {
		p.lines = append(p.lines, at[1])
	}
	p.root, err = docs[index].Parse()
	return index, p, err
}

// Lines returns the first and the last line of the value at path. It reports false if there is no such value,
// or if its lines may hold others.
func Lines(text string, path Path) (first, last int, ok bool) {
	docs := Split(text)
	index, p, err := open(docs, path)
	if err != nil || p.root == nil {
		return 0, 0, false
	}
	lineOf := func(offset int) int {
		before := p.text[:offset]
		return docs[index].Line + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	}
	n := p.root
	for i, step := range path[1:] {
		if step == Inside && n.Style&yaml.LiteralStyle != 0 {
			first, last, ok = Lines(n.Value, path[i+2:])
			header := lineOf(p.start(n))
			return header + first, header + last, ok
		}
		if step == Inside {
			break
		}
		found := child(Resolve(n), step, maxMerges)
		if n = found.node; n == nil || isFlow(found.parent) {
			return 0, 0, false
		}
	}
	return lineOf(p.start(n)), lineOf(p.end(n)), true
}

func isFlow(n *yaml.Node) bool { return n != nil && n.Style&yaml.FlowStyle != 0 }
