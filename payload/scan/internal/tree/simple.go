package tree

import (
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// A simpleReader reads the YAML that most manifests are written in, several times faster than the library:
// ASCII block mappings and sequences, one-line scalars without escapes, and literal blocks. At anything else
// it gives up, and the library reads the document, so only the library ever calls a document invalid.
type simpleReader struct {
	source *source
	data   string
	// What is left of the current line is data[at:end], and begins at column. column is -1 past the last line.
	// The next line starts at next.
	at, end, column, next int
	gaveUp                bool
	free                  []Node
	stack                 []*Node
}

func readSimple(s splice.Span) (*Node, bool) {
	r := simpleReader{source: &source{span: s}, data: s.String()}
	for i := range len(r.data) {
		if c := r.data[i]; (c < ' ' && c != '\n' && !strings.HasPrefix(r.data[i:], "\r\n")) || c > '~' {
			return nil, false
		}
	}
	if r.nextLine(); r.column == 0 && r.rest() == "---" {
		r.nextLine()
	}
	if r.column < 0 {
		return nil, false
	}
	root := r.collection(0)
	return root, !r.gaveUp && r.column < 0
}

func (r *simpleReader) rest() string { return r.data[r.at:r.end] }

// lineAt returns the line that starts at an offset, its indentation, and where the next line starts.
func (r *simpleReader) lineAt(start int) (line string, indent, next int) {
	line, rest, _ := strings.Cut(r.data[start:], "\n")
	line = strings.TrimSuffix(line, "\r")
	return line, len(line) - len(strings.TrimLeft(line, " ")), len(r.data) - len(rest)
}

// nextLine moves to the next line that is neither blank nor a comment.
func (r *simpleReader) nextLine() {
	for r.next < len(r.data) {
		start := r.next
		line, indent, next := r.lineAt(start)
		r.next = next
		if indent < len(line) && line[indent] != '#' {
			r.at, r.end, r.column = start+indent, start+len(line), indent
			return
		}
	}
	r.at, r.end, r.column = len(r.data), len(r.data), -1
}

// advance passes n bytes and the spaces after them.
func (r *simpleReader) advance(n int) {
	n = r.end - r.at - len(strings.TrimLeft(r.rest()[n:], " "))
	r.at, r.column = r.at+n, r.column+n
}

func (r *simpleReader) node(kind Kind, style splice.Style, value string) *Node {
	if len(r.free) == 0 {
		r.free = make([]Node, 16)
	}
	n := &r.free[0]
	r.free = r.free[1:]
	if style == splice.Plain && (value == "null" || value == "Null" || value == "NULL") {
		kind = Null
	}
	*n = Node{Kind: kind, style: style, Value: value, source: r.source, at: r.at}
	return n
}

func (r *simpleReader) giveUp() *Node {
	r.gaveUp = true
	return nil
}

func (r *simpleReader) atItem() bool { return r.rest() == "-" || strings.HasPrefix(r.rest(), "- ") }

// keyLength returns the length of the plain key that the rest of the line starts with, or 0.
func (r *simpleReader) keyLength() int {
	text := r.rest()
	for i := range min(len(text), 256) {
		switch c := text[i]; {
		case c == ':' && (i+1 == len(text) || text[i+1] == ' '):
			return i
		case !isWordByte(c) && (i == 0 || (c != '.' && c != '/' && c != '-')):
			return 0
		}
	}
	return 0
}

func isWordByte(c byte) bool {
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'
}

func (r *simpleReader) collection(depth int) *Node {
	indent, first := r.column, len(r.stack)
	n := r.node(Mapping, splice.Plain, "")
	if r.atItem() {
		n.Kind = Sequence
	}
	for r.column == indent && !r.gaveUp && (n.Kind == Mapping || r.atItem()) {
		if n.Kind == Mapping {
			length := r.keyLength()
			if length == 0 {
				return r.giveUp()
			}
			r.stack = append(r.stack, r.node(Scalar, splice.Plain, r.rest()[:length]))
			r.at, r.column = r.at+length, r.column+length
		}
		r.advance(1)
		value := r.value(indent, depth, n.Kind == Sequence)
		r.stack = append(r.stack, value)
	}
	if r.column > indent {
		return r.giveUp()
	}
	n.Content, r.stack = append(n.Content, r.stack[first:]...), r.stack[:first]
	return n
}

// value reads what follows a key or a dash that stands at indent.
func (r *simpleReader) value(indent, depth int, isItem bool) *Node {
	switch text := r.rest(); {
	case depth > maxNesting/100:
		return r.giveUp()
	case text == "|" || text == "|-":
		return r.literal(indent)
	case isItem && (r.atItem() || r.keyLength() > 0):
		return r.collection(depth + 1)
	case text != "" && text[0] != '#':
		n := r.scalar(text)
		r.nextLine()
		return n
	}
	empty := r.node(Null, splice.Plain, "")
	if r.nextLine(); r.column > indent || (r.column == indent && !isItem && r.atItem()) {
		return r.collection(depth + 1)
	}
	return empty
}

func (r *simpleReader) scalar(text string) *Node {
	if quote := text[0]; quote == '"' || quote == '\'' {
		value, after, closed := strings.Cut(text[1:], text[:1])
		comment := strings.TrimLeft(after, " ")
		if !closed || strings.Contains(value, `\`) || (comment != "" && (comment[0] != '#' || comment == after)) {
			return r.giveUp()
		}
		if quote == '"' {
			return r.node(Scalar, splice.DoubleQuoted, value)
		}
		return r.node(Scalar, splice.SingleQuoted, value)
	}
	text, _, _ = strings.Cut(text, " #")
	text = strings.TrimRight(text, " ")
	if text == "{}" || text == "[]" {
		n := r.node(Sequence, splice.Plain, "")
		if n.flow = true; text == "{}" {
			n.Kind = Mapping
		}
		return n
	}
	startsPlain := isWordByte(text[0]) || strings.IndexByte("/.$", text[0]) >= 0 || (text[0] == '-' && len(text) > 1 && text[1] != ' ')
	if !startsPlain || strings.Contains(text, ": ") || strings.HasSuffix(text, ":") {
		return r.giveUp()
	}
	return r.node(Scalar, splice.Plain, text)
}

func (r *simpleReader) literal(outer int) *Node {
	n, keepsBreak := r.node(Scalar, splice.Literal, ""), r.rest() == "|"
	first, indent, _ := r.lineAt(r.next)
	if indent <= outer || indent == len(first) {
		return r.giveUp()
	}
	var value strings.Builder
	for r.next < len(r.data) {
		line, spaces, next := r.lineAt(r.next)
		if spaces < indent && spaces < len(line) {
			break
		}
		if r.next = next; r.data[next-1] != '\n' {
			return r.giveUp() // The last line has no break.
		}
		value.WriteString(line[min(indent, len(line)):])
		value.WriteByte('\n')
	}
	if n.Value = strings.TrimRight(value.String(), "\n"); keepsBreak {
		n.Value = value.String()[:len(n.Value)+1]
	}
	r.nextLine()
	return n
}
