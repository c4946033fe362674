package yamledit

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The library says only where a node begins. This file finds where it ends.

var (
	// properties are the anchor and the tag before a value.
	properties   = regexp.MustCompile(`^(?:[&!][^\s,\]}]*(?:\s+|#.*)*)*`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
	doubleQuoted = regexp.MustCompile(`(?s)^"(?:[^"\\]|\\.)*"`)
	flowEnd      = regexp.MustCompile(`^(?:[\s,:]+|#.*)*[\]}]`)
)

// start returns the offset of a node's own text, after any anchor or tag.
func (p parsed) start(n *yaml.Node) int {
	if n.Line > len(p.lines) {
		return len(p.text)
	}
	at := p.lines[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(p.text[at:])
		at += size
	}
	if isEmpty(n) {
		return at
	}
	return at + len(properties.FindString(p.text[at:]))
}

// end returns the offset after a node's last character.
func (p parsed) end(n *yaml.Node) int {
	at := p.start(n)
	switch {
	case n.Kind == yaml.AliasNode:
		return at + len("*") + len(n.Value)
	case n.Kind != yaml.ScalarNode:
		return p.collectionEnd(n, at)
	case n.Style&yaml.SingleQuotedStyle != 0:
		return at + len(singleQuoted.FindString(p.text[at:]))
	case n.Style&yaml.DoubleQuotedStyle != 0:
		return at + len(doubleQuoted.FindString(p.text[at:]))
	case isBlockScalar(n):
		return p.blockEnd(p.lineEnd(at), n.Value)
	}
	return p.skip(at, n.Value)
}

func (p parsed) collectionEnd(n *yaml.Node, start int) int {
	at := start + len("[")
	if len(n.Content) > 0 {
		at = p.end(n.Content[len(n.Content)-1])
	}
	// The mapping in [a: b] has no braces.
	if isFlow(n) && strings.ContainsRune("[{", rune(p.text[start])) {
		at += len(flowEnd.FindString(p.text[at:]))
	}
	return at
}

// blockEnd returns the end of a block scalar's last line. That line may be all white space, if it is indented further than the text.
func (p parsed) blockEnd(header int, value string) int {
	at := p.lineEnd(p.skip(header, value))
	lines := "\n" + strings.TrimRight(value, "\n")
	if lines == "\n" {
		return at
	}
	for range strings.Count(lines[len(strings.TrimRightFunc(lines, unicode.IsSpace)):], "\n") {
		next := strings.TrimPrefix(strings.TrimPrefix(p.text[at:], "\r"), "\n")
		at = p.lineEnd(len(p.text) - len(next))
	}
	return at
}

// skip passes the text of an unquoted value. Folding and indentation change only its white space.
func (p parsed) skip(at int, value string) int {
	for _, r := range value {
		if !unicode.IsSpace(r) {
			rest := strings.TrimLeftFunc(p.text[at:], unicode.IsSpace)
			_, size := utf8.DecodeRuneInString(rest)
			at = len(p.text) - len(rest) + size
		}
	}
	return at
}

// lineEnd returns the offset of the first line break from at, or of the end of the text.
func (p parsed) lineEnd(at int) int {
	if i := strings.IndexAny(p.text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(p.text)
}

// column counts the characters before an offset on its line.
func (p parsed) column(at int) int {
	return utf8.RuneCountInString(p.text[max(p.lines[0], strings.LastIndexAny(p.text[:at], "\r\n")+1):at])
}

func isBlockScalar(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }
