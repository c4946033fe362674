// Package blockyaml turns YAML into JSON as kubectl does.
//
// A general parser is too slow for a dump of a large cluster. So the plain block style that
// kubectl prints is converted here a line at a time. Each value that is less simple goes to the general
// parser, as does the whole text if its structure is.
//
// The scanner's fast reader would not do: it gives places and no types, and leaves a whole document to
// the library at the first folded or escaped value, which the objects of a real dump are full of.
package blockyaml

import (
	"bytes"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// maxDepth bounds the recursion. The general parser has a limit of its own.
const maxDepth = 200

// ToJSON converts one YAML document.
func ToJSON(text []byte) ([]byte, error) {
	if out, ok := convert(text); ok {
		return out, nil
	}
	return yaml.YAMLToJSON(text)
}

// A converter stands at one line. Its methods report false for what they leave to the general parser.
type converter struct {
	text, out []byte
	// line is the current line from the column indent on. It starts at the offset start, and the next one at next.
	line        []byte
	indent      int
	start, next int
	// keys are those of the mappings that are open, to notice a repeated one.
	keys  [][]byte
	depth int
}

func convert(text []byte) ([]byte, bool) {
	if !isPrintable(text) {
		return nil, false
	}
	c := &converter{text: text, out: make([]byte, 0, len(text))}
	c.advance()
	ok := c.indent >= 0 && c.collection() && c.indent < 0
	return c.out, ok
}

// isPrintable reports whether text is free of the characters that YAML forbids or takes for line breaks and spaces.
func isPrintable(text []byte) bool {
	isOdd := func(r rune) bool { return r != '\n' && (!strconv.IsPrint(r) || r == '\uFFFD') }
	for i, b := range text {
		if (b < ' ' && b != '\n') || b > '~' {
			return !bytes.ContainsFunc(text[i:], isOdd)
		}
	}
	return true
}

// advance moves to the next line that is not blank. At the end, indent is -1.
func (c *converter) advance() {
	for c.start = c.next; c.start < len(c.text); c.start = c.next {
		line := c.text[c.start:]
		if end := bytes.IndexByte(line, '\n'); end >= 0 {
			line = line[:end]
		}
		c.next = min(c.start+len(line)+1, len(c.text))
		c.line, c.indent = line, 0
		if c.take(0); len(c.line) > 0 {
			return
		}
	}
	c.line, c.indent = nil, -1
}

// take moves past n bytes of the line and the spaces after them.
func (c *converter) take(n int) {
	for n < len(c.line) && c.line[n] == ' ' {
		n++
	}
	c.line, c.indent = c.line[n:], c.indent+n
}

func (c *converter) atItem() bool { return len(c.line) > 1 && c.line[0] == '-' && c.line[1] == ' ' }

// keyLength returns the length of the plain key that starts the line, or 0.
func (c *converter) keyLength() int {
	for i, b := range c.line {
		if b == ':' && (i+1 == len(c.line) || c.line[i+1] == ' ') {
			return i
		}
		if b == ' ' || i > 512 {
			break
		}
	}
	return 0
}

func (c *converter) collection() bool {
	c.depth++
	defer func() { c.depth-- }()
	switch {
	case c.depth > maxDepth:
		return false
	case c.atItem():
		return c.sequence()
	}
	return c.mapping()
}

func (c *converter) sequence() bool {
	column := c.indent
	c.out = append(c.out, '[')
	for c.indent == column && c.atItem() {
		c.take(1)
		nested := c.atItem() || c.keyLength() > 0
		if len(c.line) == 0 || (nested && !c.collection()) || (!nested && !c.scalar(column, "- ")) {
			return false
		}
		c.out = append(c.out, ',')
	}
	c.out[len(c.out)-1] = ']'
	return c.indent <= column
}

func (c *converter) mapping() bool {
	column, outer := c.indent, len(c.keys)
	c.out = append(c.out, '{')
	for c.indent == column {
		key := c.line[:c.keyLength()]
		if !c.isNewKey(key, outer) {
			return false
		}
		c.out = append(appendString(c.out, key), ':')
		c.take(len(key) + 1)
		if !c.value(column) {
			return false
		}
		c.out = append(c.out, ',')
	}
	c.out[len(c.out)-1], c.keys = '}', c.keys[:outer]
	return c.indent < column
}

func (c *converter) isNewKey(key []byte, outer int) bool {
	const maxKeys = 256 // The search is quadratic.
	if !isPlainString(key) || len(c.keys)-outer > maxKeys {
		return false
	}
	for _, earlier := range c.keys[outer:] {
		if bytes.Equal(earlier, key) {
			return false
		}
	}
	c.keys = append(c.keys, key)
	return true
}

// value converts what follows a key at the given column.
func (c *converter) value(column int) bool {
	if len(c.line) > 0 {
		return c.scalar(column, "k: ")
	}
	c.advance()
	return (c.indent > column || (c.indent == column && c.atItem())) && c.collection()
}

// scalar converts the rest of the line and the lines that continue it. They belong to a key or an item at
// the given column, for which lead stands in.
func (c *converter) scalar(column int, lead string) bool {
	first, from := c.line, c.start+c.indent
	c.advance()
	if c.indent <= column && c.simple(first) {
		return true
	}
	for c.indent > column {
		c.advance()
	}
	// An anchor may be used elsewhere.
	if bytes.IndexByte([]byte("&*!#[{"), first[0]) >= 0 {
		return false
	}
	converted, err := yaml.YAMLToJSON(append([]byte(strings.Repeat(" ", column)+lead), c.text[from:c.start]...))
	if err != nil {
		return false
	}
	converted = bytes.TrimPrefix(converted[1:len(converted)-1], []byte(`"k":`))
	c.out = append(c.out, converted...)
	return true
}

// simple converts a scalar of one line that can mean only one thing.
func (c *converter) simple(s []byte) bool {
	inner := s[min(1, len(s)-1) : len(s)-1]
	switch quoted := len(s) > 1 && s[0] == s[len(s)-1]; {
	case quoted && s[0] == '"' && !bytes.ContainsAny(inner, `"\`), isJSON(s):
		c.out = append(c.out, s...)
	case quoted && s[0] == '\'' && bytes.IndexByte(inner, '\'') < 0:
		c.out = appendString(c.out, inner)
	case isPlainString(s):
		c.out = appendString(c.out, s)
	default:
		return false
	}
	return true
}

// isJSON reports whether s is a word or an integer that JSON spells the same.
func isJSON(s []byte) bool {
	switch string(s) {
	case "true", "false", "null", "{}", "[]", "0":
		return true
	}
	return len(s) < 19 && s[0] != '0' && !bytes.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isPlainString reports whether s, without quotes, is surely the string s.
func isPlainString(s []byte) bool {
	if len(s) == 0 || s[len(s)-1] == ':' || s[len(s)-1] == ' ' {
		return false
	}
	if bytes.IndexByte(s, ' ') >= 0 && (bytes.Contains(s, []byte(": ")) || bytes.Contains(s, []byte(" #"))) {
		return false
	}
	switch first := s[0]; {
	case first|0x20 >= 'a' && first|0x20 <= 'z', first == '/', first == '$':
		return len(s) > 5 || !isKeyword(s)
	case first >= '0' && first <= '9', first == '-' && len(s) > 1 && s[1] != ' ' && s[1] != '.' && !bytes.HasPrefix(s, []byte("---")):
		return !mayBeNumber(s)
	}
	return string(s) == "."
}

func isKeyword(s []byte) bool {
	var lower [5]byte
	for i, b := range s {
		lower[i] = b | 0x20
	}
	switch string(lower[:len(s)]) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return true
	}
	return false
}

func mayBeNumber(s []byte) bool {
	dots, dashes := 0, 0
	for _, b := range s {
		switch {
		case b == '.':
			dots++
		case b == '-':
			dashes++
		case strings.IndexByte("0123456789abcdefABCDEFxXoO_+", b) < 0:
			return false
		}
	}
	return dots < 2 && dashes < 3
}

// appendString quotes text that has no control character.
func appendString(out, s []byte) []byte {
	out = append(out, '"')
	if bytes.IndexByte(s, '"') < 0 && bytes.IndexByte(s, '\\') < 0 {
		return append(append(out, s...), '"')
	}
	for _, b := range s {
		if b == '"' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return append(out, '"')
}
