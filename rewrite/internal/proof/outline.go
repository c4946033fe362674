package proof

import (
	"regexp"
	"sort"
	"strings"
)

// An outline says under which keys each part of a text stands, and which parts are comments. It goes by
// indentation and brackets alone, so it reads YAML, JSON and TOML alike, one inside another, and templates
// that no parser accepts. It never fails: text that it cannot follow belongs to the key above it.
type outline struct {
	spans []span // sorted by start
	top   *node
	// room is how many more nodes may be added. It is negative once some were left out.
	room int
}

type span struct {
	start   int
	node    *node
	comment bool
}

// What starts in one column nests in this order.
const (
	rankDocument = iota
	rankTable
	rankKey
	rankItem
	ranksPerColumn
)

// maxOutlineDepth bounds the cost of describing one place. Anything deeper belongs to the node above it.
const maxOutlineDepth = 200

var (
	tableHeader = regexp.MustCompile(`^\[\[?([A-Za-z][\w.-]*(?:(?:"[^"]*"|'[^']*')[\w.-]*)*)\]\]?\s*(?:#.*)?$`)
	keyChars    = newCharset(alphanumeric + "._-/")

	blockComments = [][2]string{{"{{/*", "*/"}, {"{{- /*", "*/"}, {"{#", "#}"}, {"<%#", "%>"}, {"<!--", "-->"}}
)

func newOutline(text string, maxNodes int) *outline {
	o := &outline{top: &node{rank: -1}, room: max(maxNodes, 1)}
	o.nextDocument(0)
	o.mark(0, false)
	start := len(text) - len(strings.TrimPrefix(text, "\ufeff"))
	unclosed := map[string]bool{}
	for start < len(text) && o.room >= 0 {
		if end := blockCommentEnd(text, blanks.skip(text, start), unclosed); end > 0 {
			o.mark(start, true)
			o.mark(end, false)
			start = end
		}
		end := len(text)
		if n := strings.IndexAny(text[start:], "\r\n"); n >= 0 {
			end = start + n
		}
		o.line(text[:end], start)
		start = end + 1
	}
	return o
}

// blockCommentEnd returns the end of a template's comment that starts at text[i], or 0. unclosed remembers
// the closers that the rest of the text lacks.
func blockCommentEnd(text string, i int, unclosed map[string]bool) int {
	for _, c := range blockComments {
		if strings.HasPrefix(text[i:], c[0]) && !unclosed[c[1]] {
			if n := strings.Index(text[i:], c[1]); n >= 0 {
				return i + n + len(c[1])
			}
			unclosed[c[1]] = true
		}
	}
	return 0
}

func (o *outline) at(offset int) span {
	return o.spans[sort.Search(len(o.spans), func(i int) bool { return o.spans[i].start > offset })-1]
}

// mark puts the text from start on under the current node.
func (o *outline) mark(start int, comment bool) {
	if n := len(o.spans); n == 0 || o.spans[n-1].node != o.top || o.spans[n-1].comment != comment {
		o.spans = append(o.spans, span{start, o.top, comment})
	}
}

func (o *outline) push(n node) {
	if o.room--; o.room >= 0 && o.top.depth < maxOutlineDepth {
		n.parent, n.depth, n.key = o.top, o.top.depth+1, clip(n.key)
		if n.inFlow = o.top.inFlow || n.opener != 0; n.inFlow {
			n.rank = o.top.rank
		}
		o.top = &n
	}
}

func (o *outline) closeTo(column, rank int) int {
	rank += column * ranksPerColumn
	for o.top.rank >= rank {
		o.top = o.top.parent
	}
	return rank
}

// nextDocument starts a document in place of the current one, whose kind says nothing about it.
func (o *outline) nextDocument(column int) {
	rank := o.closeTo(column, rankDocument)
	for o.top.inFlow {
		o.top = o.top.parent
	}
	if o.top.document {
		rank, o.top = o.top.rank, o.top.parent
	}
	o.push(node{document: true, rank: rank})
}

// line reads the line that runs from start to the end of text.
func (o *outline) line(text string, start int) {
	i := blanks.skip(text, start)
	rest := text[i:]
	switch {
	case rest == "":
		return
	case rest[0] == '#', strings.HasPrefix(rest, "// "):
		o.comment(text, i)
		return
	case rest == "---", strings.HasPrefix(rest, "--- "):
		o.nextDocument(i - start)
		o.value(text, blanks.skip(text, i+len("---")))
		return
	case rest[0] != '}' && rest[0] != ']':
		o.closeTo(i-start, rankItem)
	}
	if rest[0] == '}' || rest[0] == ']' || (o.top.inFlow && o.top.rank < (i-start)*ranksPerColumn+rankKey) {
		o.flow(text, i)
	} else {
		o.block(text, start, i)
	}
}

// block reads a line outside brackets, whose indentation runs from start to i.
func (o *outline) block(text string, start, i int) {
	if header := matchTable(text[i:]); header != "" {
		o.push(node{key: header, table: true, rank: o.closeTo(i-start, rankTable)})
		o.mark(start, false)
		return
	}
	for text[i] == '-' && (i+1 == len(text) || blanks[text[i+1]]) {
		o.push(node{rank: o.closeTo(i-start, rankItem)})
		if i = blanks.skip(text, i+1); i == len(text) {
			return
		}
	}
	rank := o.closeTo(i-start, rankKey)
	if key, next := readKey(text, i); next > i {
		o.push(node{key: key, rank: rank})
		i = next
	}
	o.mark(start, false)
	o.value(text, i)
}

func matchTable(line string) string {
	if line[0] != '[' {
		return ""
	}
	if parts := tableHeader.FindStringSubmatch(line); parts != nil {
		return parts[1]
	}
	return ""
}

// readKey reads "key: " or "key = " at text[i], and returns where the value starts; or i if there is no key.
func readKey(text string, i int) (key string, next int) {
	end := keyChars.skip(text, i)
	key = text[i:end]
	quoted := text[i] == '"' || text[i] == '\''
	if quoted {
		end = quoteEnd(text, i)
		key = unquote(text[i:end])
	}
	separator := blanks.skip(text, end)
	after := at(text, separator+1)
	isKey := at(text, separator) == '=' || (at(text, separator) == ':' && (quoted || after == 0 || blanks[after]))
	if key == "" || !isKey {
		return "", i
	}
	return key, blanks.skip(text, separator+1)
}

// quoteEnd returns the end of the string that starts at text[i], or of the line.
func quoteEnd(text string, i int) int {
	for j := i + 1; j < len(text); j++ {
		switch {
		case text[j] == text[i]:
			return j + 1
		case text[j] == '\\' && text[i] == '"':
			j++
		}
	}
	return len(text)
}

func unquote(s string) string { return strings.Trim(s, "\"' \t") }

// value reads the rest of a line.
func (o *outline) value(text string, i int) {
	rest := strings.TrimPrefix(text[i:], "'") // JSON is often put in single quotes.
	if c := at(rest, 0); (c == '{' && at(rest, 1) != '{' && at(rest, 1) != '%') || c == '[' {
		o.flow(text, len(text)-len(rest))
		return
	}
	end := i
	for end < len(text) && !startsComment(text, end) {
		if text[end] == '"' || text[end] == '\'' {
			end = quoteEnd(text, end)
		} else {
			end++
		}
	}
	o.top.setValue(unquote(text[i:end]))
	o.comment(text, end)
	if c := at(text, i); (c == '|' || c == '>') && end-i <= len("|2- ") && !o.top.document {
		o.push(node{document: true, rank: o.top.rank})
	}
}

func startsComment(text string, i int) bool { return text[i] == '#' && blanks[at(text, i-1)] }

// comment marks the rest of the line from i. An escaped line end stops it, since the line may be the middle
// of a long quoted string.
func (o *outline) comment(text string, i int) {
	if i == len(text) {
		return
	}
	o.mark(i, true)
	if n := strings.Index(text[i:], `\n`); n >= 0 {
		o.mark(i+n, false)
	}
}

// flow reads the rest of a line within brackets.
func (o *outline) flow(text string, i int) {
	for ; i < len(text); i = blanks.skip(text, i) {
		switch c := text[i]; {
		case c == '#' && (i == 0 || blanks[text[i-1]]):
			o.comment(text, i)
			return
		case c == '{' || c == '[':
			o.push(node{opener: c})
			i++
		case c == '}' || c == ']' || c == ',':
			o.closeFlow(c)
			i++
		default:
			i = o.flowScalar(text, i)
		}
	}
}

// closeFlow ends the current member, and at a closing bracket its container.
func (o *outline) closeFlow(c byte) {
	for o.top.inFlow && o.top.opener == 0 {
		o.top = o.top.parent
	}
	if c != ',' && o.top.opener != 0 {
		o.top = o.top.parent
	}
}

func (o *outline) flowScalar(text string, i int) (end int) {
	if key, next := readKey(text, i); next > i && o.top.inFlow {
		o.closeFlow(',')
		o.push(node{key: key})
		o.mark(i, false)
		return next
	}
	o.mark(i, false)
	if text[i] == '"' || text[i] == '\'' {
		end = quoteEnd(text, i)
	} else if n := strings.IndexAny(text[i:], " \t,{}[]"); n > 0 {
		end = i + n
	} else {
		end = len(text)
	}
	o.top.setValue(unquote(text[i:end]))
	return end
}
