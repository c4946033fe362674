package tree

import (
	"strings"
	"unicode/utf8"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

const bom = "\ufeff"

// A source is the text that a tree was read from.
type source struct {
	span  splice.Span
	lines []int
	// The place last asked for. Places are mostly asked for in order, which keeps a long line linear.
	line, column, at int
}

// offset turns the YAML parser's line and column into an offset in the source's text.
func (s *source) offset(line, column int) int {
	data := s.span.String()
	if s.lines == nil {
		s.lines = lineStarts(data)
	}
	if line != s.line {
		s.line, s.column, s.at = line, 1, s.lines[min(line, len(s.lines))-1]
	}
	for ; s.column < column && s.at < len(data); s.column++ {
		_, size := utf8.DecodeRuneInString(data[s.at:])
		s.at += size
	}
	for ; s.column > column && s.at > 0; s.column-- {
		_, size := utf8.DecodeLastRuneInString(data[:s.at])
		s.at -= size
	}
	return s.span.Start + s.at
}

// lineStarts counts lines as the YAML parser does, for which NEL, LS and PS end one too.
func lineStarts(data string) []int {
	starts := make([]int, 1, 1+len(data)/24)
	for i, r := range data {
		switch r {
		case '\r':
			if !strings.HasPrefix(data[i+1:], "\n") {
				starts = append(starts, i+1)
			}
		case '\n', '\u0085', '\u2028', '\u2029':
			starts = append(starts, i+utf8.RuneLen(r))
		}
	}
	return starts
}

// A SyntaxError says where a text stops being YAML or JSON.
type SyntaxError struct {
	At splice.Span
	// Context is where the construct that failed began.
	Context splice.Span
	Message string
}

func (e *SyntaxError) Error() string { return e.Message }

// NextMarker returns the offset of the first line after from that starts a YAML document, or the length
// of data. No scalar can hold such a line, so a stream can be cut there without being parsed.
func NextMarker(data string, from int) int {
	for from++; from < len(data); from += 3 {
		i := strings.Index(data[from:], "---")
		if i < 0 {
			break
		}
		from += i
		before := strings.TrimSuffix(data[:from], bom)
		if before != "" && strings.ContainsAny(before[len(before)-1:], "\r\n") && isMarker(data[from:]) {
			return len(before)
		}
	}
	return len(data)
}

func isMarker(s string) bool {
	return strings.HasPrefix(s, "---") && (len(s) == 3 || s[3] <= ' ')
}

// Documents cuts a YAML stream into its documents, without byte order marks and directives.
func Documents(s splice.Span) []splice.Span {
	var docs []splice.Span
	data := s.String()
	for start := 0; start < len(data); {
		start = len(data) - len(strings.TrimPrefix(data[start:], bom))
		end := NextMarker(data, start)
		docs = append(docs, trimDocument(s.Slice(start, end)))
		start = end
	}
	return docs
}

func trimDocument(s splice.Span) splice.Span {
	if text := s.String(); isMarker(text) {
		// Files joined with cat have their mark after the separator.
		if rest := strings.TrimLeft(text[3:], " \r\n"); strings.HasPrefix(rest, bom) {
			s = s.From(len(text) - len(rest) + len(bom))
		}
	}
	for {
		// Ctrl-Z ends files from DOS.
		text := strings.TrimRight(s.String(), "\x1a")
		s = s.Slice(0, len(text))
		last := strings.LastIndexAny(strings.TrimRight(text, " \r\n"), "\r\n") + 1
		if !strings.HasPrefix(text[last:], "%YAML") && !strings.HasPrefix(text[last:], "%TAG") {
			return s
		}
		s = s.Slice(0, last)
	}
}
