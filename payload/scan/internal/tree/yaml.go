package tree

import (
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// ErrAliases means that a document's aliases expand to more than the caller allows.
var ErrAliases = errors.New("YAML aliases expand to too much data")

// nodeCost is what one node counts for in an expansion, beside its text.
const nodeCost = 128

// YAML parses one of the [Documents] of a stream. limit bounds the bytes that its aliases may stand for.
// The error is a [*SyntaxError] or [ErrAliases].
func YAML(s splice.Span, limit int64) ([]*Node, error) {
	if root, ok := readSimple(s); ok {
		return []*Node{root}, nil
	}
	return readAny(s, limit)
}

func readAny(s splice.Span, limit int64) ([]*Node, error) {
	c := converter{source: &source{span: s}, budget: limit}
	// The library refuses bytes that are not UTF-8. Map gives it U+FFFD for each, which keeps every column.
	decoder := yaml.NewDecoder(strings.NewReader(strings.Map(func(r rune) rune { return r }, s.String())))
	var roots []*Node
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, c.syntaxError(err)
		}
		for _, content := range doc.Content {
			root, _ := c.convert(content)
			if c.err != nil {
				return nil, c.err
			}
			roots = append(roots, root)
		}
	}
}

type converter struct {
	source  *source
	anchors map[*yaml.Node]anchor
	budget  int64
	free    []Node
	err     error
}

type anchor struct {
	node *Node
	size int64
}

func (c *converter) place(line, column int) splice.Span {
	at := c.source.offset(max(line, 1), max(column, 1))
	return splice.Span{Text: c.source.span.Text, Start: at, End: at}
}

func (c *converter) syntaxError(err error) *SyntaxError {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &SyntaxError{At: c.place(1, 1), Context: c.place(1, 1), Message: err.Error()}
	}
	at := c.place(load.Mark.Line, load.Mark.Column)
	if load.Mark.Line == 0 {
		at = c.source.span.From(min(load.Mark.Index, len(c.source.span.String())))
	}
	e := &SyntaxError{At: at, Context: at, Message: load.Message}
	if load.ContextMark.Line > 0 {
		e.Context = c.place(load.ContextMark.Line, load.ContextMark.Column)
	}
	return e
}

func (c *converter) fail(y *yaml.Node, message string) {
	if c.err == nil {
		at := c.place(y.Line, y.Column)
		c.err = &SyntaxError{At: at, Context: at, Message: message}
	}
}

// convert returns the node and its size with all aliases expanded.
func (c *converter) convert(y *yaml.Node) (*Node, int64) {
	if y.Kind == yaml.AliasNode {
		return c.alias(y)
	}
	if len(c.free) == 0 {
		c.free = make([]Node, 32)
	}
	n := &c.free[0]
	c.free = c.free[1:]
	*n = Node{Value: y.Value, source: c.source, line: y.Line, at: y.Column, flow: y.Style&yaml.FlowStyle != 0}
	size := nodeCost + int64(len(y.Value))
	if len(y.Content) > 0 {
		n.Content = make([]*Node, len(y.Content))
	}
	for i, child := range y.Content {
		var childSize int64
		n.Content[i], childSize = c.convert(child)
		size += childSize
	}
	switch {
	case y.Kind == yaml.MappingNode:
		n.Kind = Mapping
		c.finishMapping(n, y)
	case y.Kind == yaml.SequenceNode:
		n.Kind = Sequence
	case y.Tag != "!!null":
		n.Kind, n.style = Scalar, styleOf(y.Style)
	}
	if y.Anchor != "" {
		if c.anchors == nil {
			c.anchors = map[*yaml.Node]anchor{}
		}
		c.anchors[y] = anchor{n, size}
	}
	return n, size
}

func (c *converter) alias(y *yaml.Node) (*Node, int64) {
	target, complete := c.anchors[y.Alias]
	if !complete {
		c.fail(y, "the alias *"+y.Value+" is inside its own anchor")
	}
	if c.budget -= target.size; c.budget < 0 && c.err == nil {
		c.err = ErrAliases
	}
	if c.err != nil {
		return &Node{source: c.source}, 0
	}
	target.node.Shared = true
	return target.node, target.size
}

func (c *converter) finishMapping(n *Node, y *yaml.Node) {
	merges := false
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		if key.Kind == Mapping && key.flow && n.flow {
			// The parser takes an unquoted {{ x }} for a mapping within a mapping.
			c.fail(y, "a value is a template expression that has not been rendered")
		}
		merges = merges || key.Value == "<<"
	}
	if merges && c.err == nil {
		n.Content = merged(n)
	}
}

// merged returns a mapping's content with its merge keys replaced by the fields that it does not override.
func merged(n *Node) []*Node {
	var own, inherited, bases []*Node
	have := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		switch {
		case key.Value != "<<":
			own, have[key.Value] = append(own, key, value), true
		case value.Kind == Sequence:
			bases = append(bases, value.Content...)
		default:
			bases = append(bases, value)
		}
	}
	for _, base := range bases {
		if base.Kind != Mapping {
			continue
		}
		for field := range slices.Chunk(base.lastOfEachKey(), 2) {
			if key, value := field[0], field[1]; !have[key.Value] {
				inherited, have[key.Value], value.Shared = append(inherited, key, value), true, true
			}
		}
	}
	return append(inherited, own...)
}

func styleOf(s yaml.Style) splice.Style {
	switch {
	case s&yaml.DoubleQuotedStyle != 0:
		return splice.DoubleQuoted
	case s&yaml.SingleQuotedStyle != 0:
		return splice.SingleQuoted
	case s&yaml.LiteralStyle != 0:
		return splice.Literal
	case s&yaml.FoldedStyle != 0:
		return splice.Folded
	}
	return splice.Plain
}
