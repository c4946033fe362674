package tree

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// JSON parses one JSON value or several in a row. The YAML parser would refuse tabs and surrogate pairs.
// The error is a [*SyntaxError].
func JSON(s splice.Span) ([]*Node, error) {
	if err := validateJSON(s); err != nil {
		return nil, err
	}
	return ValidJSON(s), nil
}

// ValidJSON parses values that are known to be valid, with or without commas between them.
func ValidJSON(s splice.Span) []*Node {
	r := jsonReader{source: &source{span: s}, data: s.String()}
	var roots []*Node
	for r.skip(); r.at < len(r.data); r.skip() {
		roots = append(roots, r.value())
	}
	return roots
}

type discard struct{}

func (discard) UnmarshalJSON([]byte) error { return nil }

func validateJSON(s splice.Span) error {
	data := s.String()
	if isValidJSON(data) {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(data))
	for {
		err := decoder.Decode(&discard{})
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		at := len(strings.TrimRight(data, " \t\r\n"))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at = min(max(int(syntax.Offset)-1, 0), at)
		}
		return &SyntaxError{At: s.Slice(at, at), Context: s.Slice(at, at), Message: err.Error()}
	}
}

// A jsonReader finds the places of values in text that is known to be valid, which encoding/json does not give.
type jsonReader struct {
	source *source
	data   string
	at     int
}

func (r *jsonReader) skip() {
	for r.at < len(r.data) && (r.data[r.at] <= ' ' || r.data[r.at] == ',' || r.data[r.at] == ':') {
		r.at++
	}
}

func (r *jsonReader) value() *Node {
	n := &Node{Kind: Scalar, source: r.source, at: r.at}
	switch r.data[r.at] {
	case '{':
		n.Kind = Mapping
		r.content(n)
	case '[':
		n.Kind = Sequence
		r.content(n)
	case '"':
		n.style, n.Value = splice.DoubleQuoted, r.quoted()
	default:
		for r.at++; r.at < len(r.data) && !strings.ContainsRune(" \t\r\n,[]{}\"", rune(r.data[r.at])); {
			r.at++
		}
		n.style, n.Value = splice.Bare, r.data[n.at:r.at]
		if n.Value == "null" {
			n.Kind = Null
		}
	}
	return n
}

func (r *jsonReader) content(n *Node) {
	n.flow = true
	r.at++
	for r.skip(); r.data[r.at] != '}' && r.data[r.at] != ']'; r.skip() {
		n.Content = append(n.Content, r.value())
	}
	r.at++
}

func (r *jsonReader) quoted() string {
	start, escaped := r.at, false
	for r.at++; r.data[r.at] != '"'; r.at++ {
		if r.data[r.at] == '\\' {
			escaped = true
			r.at++
		}
	}
	r.at++
	value := r.data[start+1 : r.at-1]
	if escaped {
		_ = json.Unmarshal([]byte(r.data[start:r.at]), &value) // The string is valid.
	}
	return value
}
