package tree

import (
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// Outline reads a template of YAML by its indentation alone, and never fails. Control lines such as {{ if }} are skipped,
// so every branch is read. Values keep their template expressions, and a flow collection that is not valid YAML stays one
// scalar. A line that fits nowhere becomes a root of its own.
func Outline(s splice.Span) []*Node {
	o := outliner{source: &source{span: s}, data: s.String()}
	o.cutLines()
	var roots []*Node
	for o.more() {
		roots = append(roots, o.block(0))
	}
	return append(roots, o.orphans...)
}

type outliner struct {
	source  *source
	data    string
	lines   []outlineLine
	orphans []*Node
}

// An outlineLine is what is left to read of a line: data[start:end], which begins at column indent.
type outlineLine struct{ start, end, indent int }

var (
	templateComment = regexp.MustCompile(`(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{#.*?#\}|<%#.*?%>`)
	controlLine     = regexp.MustCompile(`^(?:(?:\{\{(?:[^}]|\}[^}])*\}\}|\{%(?:[^%]|%[^}])*%\}|<%(?:[^%]|%[^>])*%>)\s*)+$`)
	outlineKey      = regexp.MustCompile(`^("[^"]*"|'[^']*'|(?:\{\{.*?\}\}|[^\s"'\[{#])(?:\{\{.*?\}\}|[^\s{])*?) *:(?:\s+|$)`)
	blockHeader     = regexp.MustCompile(`^[|>][-+\d]*$`)
	properties      = regexp.MustCompile(`^(?:[&!]\S*(?:\s+|$))+`)
)

func (o *outliner) cutLines() {
	comments := templateComment.FindAllStringIndex(o.data, -1)
	at := 0
	for line := range strings.Lines(o.data) {
		text := strings.TrimSpace(line)
		indent := strings.Index(line, text)
		start := at + indent
		at += len(line)
		for len(comments) > 0 && comments[0][1] <= start {
			comments = comments[1:]
		}
		commented := len(comments) > 0 && comments[0][0] <= start
		if text != "" && text[0] != '#' && !commented && !isMarker(text) && !controlLine.MatchString(text) {
			o.lines = append(o.lines, outlineLine{start, start + len(text), indent})
		}
	}
}

func (o *outliner) more() bool { return len(o.lines) > 0 }

func (o *outliner) text() string { return o.data[o.lines[0].start:o.lines[0].end] }

func (o *outliner) atItem() bool { return o.text() == "-" || strings.HasPrefix(o.text(), "- ") }

// advance passes n bytes of the line, and the spaces after them.
func (o *outliner) advance(n int) {
	n = len(o.text()) - len(strings.TrimLeft(o.text()[n:], " \t"))
	o.lines[0].start += n
	o.lines[0].indent += n
}

func (o *outliner) node(kind Kind, start, end int) *Node {
	return &Node{Kind: kind, Value: o.data[start:end], style: splice.Verbatim, source: o.source, at: start}
}

// block reads the collection or scalar that starts on the next line. It takes at least that line.
func (o *outliner) block(depth int) *Node {
	first := o.lines[0]
	n := o.node(Sequence, first.start, first.start)
	switch {
	case depth > maxNesting/10:
		return o.scalar()
	case o.atItem():
		for o.continues(first.indent, depth) && o.atItem() {
			o.advance(1)
			n.Content = append(n.Content, o.value(first.indent, depth, true))
		}
	case outlineKey.MatchString(o.text()):
		n.Kind = Mapping
		for o.continues(first.indent, depth) {
			at := outlineKey.FindStringSubmatchIndex(o.text())
			if at == nil || o.atItem() {
				o.orphans = append(o.orphans, o.block(depth+1))
				continue
			}
			key := o.unquoted(o.lines[0].start, o.lines[0].start+at[3])
			o.advance(at[1])
			n.Content = append(n.Content, key, o.value(first.indent, depth, false))
		}
	default:
		return o.scalar()
	}
	return n
}

// continues moves lines that are indented too far to orphans, and reports whether a line at indent follows.
func (o *outliner) continues(indent, depth int) bool {
	for o.more() && o.lines[0].indent > indent {
		o.orphans = append(o.orphans, o.block(depth+1))
	}
	return o.more() && o.lines[0].indent == indent
}

// value reads what follows a key or a dash that stands at indent.
func (o *outliner) value(indent, depth int, item bool) *Node {
	o.advance(len(properties.FindString(o.text())))
	text, start := withoutComment(o.text()), o.lines[0].start
	switch {
	case blockHeader.MatchString(text):
		o.lines = o.lines[1:]
		return o.blockScalar(indent, start)
	case text != "" && item:
		return o.block(depth + 1)
	case text != "":
		return o.scalar()
	}
	o.lines = o.lines[1:]
	if o.more() && (o.lines[0].indent > indent || (!item && o.lines[0].indent == indent && o.atItem())) {
		return o.block(depth + 1)
	}
	return o.node(Null, start, start)
}

func (o *outliner) blockScalar(indent, start int) *Node {
	end := start
	if o.more() && o.lines[0].indent > indent {
		start = o.lines[0].start - o.lines[0].indent
	}
	for ; o.more() && o.lines[0].indent > indent; o.lines = o.lines[1:] {
		end = o.lines[0].end
	}
	return o.node(Scalar, start, end)
}

func (o *outliner) scalar() *Node {
	start, text := o.lines[0].start, withoutComment(o.text())
	o.lines = o.lines[1:]
	if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
		if roots, err := YAML(o.source.span.Slice(start, start+len(text)), 0); err == nil && len(roots) == 1 {
			return roots[0]
		}
	}
	return o.unquoted(start, start+len(text))
}

func (o *outliner) unquoted(start, end int) *Node {
	if text := o.data[start:end]; len(text) >= 2 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		start, end = start+1, end-1
	}
	return o.node(Scalar, start, end)
}

func withoutComment(text string) string {
	from := 0
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		from = 1 + max(strings.IndexByte(text[1:], text[0]), 0)
	}
	if strings.HasPrefix(text, "#") {
		return ""
	}
	if i := strings.Index(text[from:], " #"); i >= 0 {
		return strings.TrimSpace(text[:from+i])
	}
	return text
}
