package tree

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unsafe"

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
	var roots []*Node
	whole, data := &source{span: s}, s.String()
	for at := skipSeparators(data, 0); at < len(data); {
		r := jsonReader{Decoder: json.NewDecoder(strings.NewReader(data[at:])), source: whole, start: at}
		r.UseNumber()
		roots = append(roots, r.value())
		at = skipSeparators(data, r.offset())
	}
	return roots
}

const jsonSpace = " \t\r\n"

func skipSeparators(data string, at int) int {
	return len(data) - len(strings.TrimLeft(data[at:], jsonSpace+",:"))
}

// isValidJSON does not copy text.
func isValidJSON(text string) bool {
	return json.Valid(unsafe.Slice(unsafe.StringData(text), len(text)))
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
		at := len(strings.TrimRight(data, jsonSpace))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at = min(max(int(syntax.Offset)-1, 0), at)
		}
		return &SyntaxError{At: s.Slice(at, at), Context: s.Slice(at, at), Message: err.Error()}
	}
}

// A jsonReader makes nodes of the tokens of one valid value, which is at the offset start of source.
type jsonReader struct {
	*json.Decoder
	source *source
	start  int
}

func (r jsonReader) offset() int { return r.start + int(r.InputOffset()) }

func (r jsonReader) value() *Node {
	data := r.source.span.String()
	n := &Node{Kind: Scalar, source: r.source, at: skipSeparators(data, r.offset())}
	token, _ := r.Token() // The value is valid.
	switch token := token.(type) {
	case json.Delim:
		if n.Kind, n.flow = Sequence, true; token == '{' {
			n.Kind = Mapping
		}
		for r.More() {
			n.Content = append(n.Content, r.value())
		}
		_, _ = r.Token()
	case string:
		n.style, n.Value = splice.DoubleQuoted, token
	default:
		if n.style, n.Value = splice.Bare, data[n.at:r.offset()]; token == nil {
			n.Kind = Null
		}
	}
	return n
}
