package splice

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Style is the way that a YAML or JSON scalar is written.
type Style uint8

// The styles.
const (
	Plain Style = iota
	SingleQuoted
	DoubleQuoted // JSON's strings too
	Literal
	Folded
	Bare     // a JSON number, true, false or null
	Verbatim // in a template: the value is its own source, and is never quoted anew
)

// Scalar returns the text of the scalar that has the given value and is written at an offset of t,
// perhaps after an anchor or a tag.
func (t *Text) Scalar(at int, style Style, value string) *Text {
	return t.child(value, &scalar{at: at, style: style})
}

type scalar struct {
	at      int
	style   Style
	aligned bool
	body    int // where the value's own bytes begin
	runs    alignment
}

func (s *scalar) locate(t *Text, offset int) int {
	if !s.align(t) {
		return s.at
	}
	return s.runs.start(offset)
}

func (s *scalar) toParent(t *Text, edits []Edit) ([]Edit, error) {
	if !s.align(t) {
		return nil, ErrCannotEncode
	}
	if value := edited(t, edits); s.needsQuotes(t.Data, value, edits) {
		if strings.ContainsRune(value, utf8.RuneError) {
			return nil, ErrCannotEncode // Writing the whole value would lose a byte that is not UTF-8.
		}
		whole := s.runs.span(t.parent, t.All())
		return []Edit{{whole, `"` + escape(value) + `"`}}, nil
	}
	inParent := make([]Edit, len(edits))
	for i, e := range edits {
		written := s.runs.span(t.parent, e.Span).String()
		e = trimUnchanged(e)
		raw := s.runs.span(t.parent, e.Span)
		text, err := s.encode(e.New, raw, written)
		if err != nil {
			return nil, err
		}
		inParent[i] = Edit{raw, text}
	}
	return inParent, nil
}

var notString = regexp.MustCompile(`^(?i:[-+.]?\d[\d_.e+-]*|0x[\da-f]+|true|false|yes|no|on|off|null|y|n|)$`)

// needsQuotes reports whether a value that had no quotes would be misread without them now.
func (s *scalar) needsQuotes(old, value string, edits []Edit) bool {
	if s.style != Plain {
		return s.style == Bare
	}
	for _, e := range edits {
		if strings.ContainsAny(e.New, "[]{},#\n") {
			return true
		}
	}
	return value != old && notString.MatchString(value)
}

// encode spells text as the scalar does at raw. written is the source of the value being replaced.
func (s *scalar) encode(text string, raw Span, written string) (string, error) {
	switch {
	case s.style == DoubleQuoted && strings.Contains(written, `\/`):
		return strings.ReplaceAll(escape(text), "/", `\/`), nil
	case s.style == DoubleQuoted:
		return escape(text), nil
	case s.style == Verbatim:
		return text, nil
	case s.style == Literal:
		return strings.ReplaceAll(text, "\n", raw.Text.LineBreak()+s.indent(raw.Text.Data)), nil
	case strings.Contains(text, "\n"):
		return "", ErrCannotEncode
	case s.style == SingleQuoted:
		return strings.ReplaceAll(text, "'", "''"), nil
	}
	return text, nil
}

func (s *scalar) indent(raw string) string {
	before := raw[:s.runs[0].rawFrom]
	return before[strings.LastIndexAny(before, "\r\n")+1:]
}

var escape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace

// align pairs the value with its source. Folding and indentation change only white space, so the other
// characters of the two come in the same order in every style. It reports whether they did.
func (s *scalar) align(t *Text) bool {
	if s.aligned {
		return s.runs != nil
	}
	s.aligned = true
	raw, value := t.parent.Data, t.Data
	s.body = s.skipHeader(raw)
	escapes := (s.style == DoubleQuoted || s.style == SingleQuoted) && strings.ContainsAny(value, `\'`)
	if !escapes && strings.HasPrefix(raw[s.body:], value) && (value != "" || s.style != Plain) {
		s.runs = alignment{{to: len(value), rawFrom: s.body, rawTo: s.body + len(value)}}
		return true
	}
	var runs alignment
	at := s.body
	for i, want := range value {
		if isSpace(want) {
			continue
		}
		got, size, escaped := s.next(raw[at:])
		for ; size > 0 && isSpace(got); got, size, escaped = s.next(raw[at:]) {
			at += size
		}
		if size == 0 || (!escaped && got != want) {
			return false
		}
		if escaped && want > 0xFFFF && raw[at+1] == 'u' {
			size *= 2 // a surrogate pair
		}
		// A byte that is not UTF-8 is parsed as U+FFFD, so like an escape it has another length in the source.
		_, length := utf8.DecodeRuneInString(value[i:])
		runs.add(run{from: i, to: i + length, rawFrom: at, rawTo: at + size, escape: escaped || length != size})
		at = min(at+size, len(raw))
	}
	s.runs = runs
	return runs != nil
}

func isSpace(r rune) bool {
	return r == ' ' || r == '\n' || r == '\t' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

// next reads one character or escape. Of an escape, the rune only tells white space from the rest.
func (s *scalar) next(raw string) (r rune, size int, escaped bool) {
	switch {
	case s.style == SingleQuoted && strings.HasPrefix(raw, "''"):
		return '\'', 2, true
	case s.style != DoubleQuoted || len(raw) < 2 || raw[0] != '\\':
		r, size = utf8.DecodeRuneInString(raw)
		return r, size, false
	}
	digits := 0
	switch raw[1] {
	case 'n', 'r', 't', 'N', 'L', 'P':
		return ' ', 2, true
	case 'x':
		digits = 2
	case 'u':
		digits = 4
	case 'U':
		digits = 8
	default:
		r, size = utf8.DecodeRuneInString(raw[1:])
		return r, 1 + size, true
	}
	size = min(2+digits, len(raw))
	code, _ := strconv.ParseInt(raw[2:size], 16, 32) // The parser has accepted these digits.
	return rune(code), size, true
}

// skipHeader passes the anchor, the tag, and the opening quote or the block's first line.
func (s *scalar) skipHeader(raw string) int {
	at := min(s.at, len(raw))
	if s.style == Verbatim || s.style == Bare {
		return at
	}
	for at < len(raw) {
		if c := raw[at]; c == '&' || c == '!' {
			at = indexFrom(raw, at, " \t\r\n")
		} else if c == '#' {
			at = indexFrom(raw, at, "\r\n")
		} else if c <= ' ' {
			at++
		} else {
			break
		}
	}
	switch s.style {
	case Plain:
		return at
	case Literal, Folded:
		return indexFrom(raw, at, "\r\n")
	}
	return min(at+1, len(raw))
}

func indexFrom(s string, from int, chars string) int {
	if i := strings.IndexAny(s[from:], chars); i >= 0 {
		return from + i
	}
	return len(s)
}
