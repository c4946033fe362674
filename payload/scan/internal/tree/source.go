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
	// The result of the last call to offset. Calls mostly come in order, so going on from here avoids rereading a long
	// line.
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
