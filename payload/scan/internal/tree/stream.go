package tree

import (
	"iter"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// Cut divides a YAML stream into texts of about size bytes that can each be parsed alone.
func Cut(data string, size int) []string {
	var texts []string
	for data != "" {
		end := nextMarker(data, size)
		texts, data = append(texts, cutList(data[:end], size)...), data[end:]
	}
	return texts
}

// cutList divides a long List, as kubectl prints one, between its items.
func cutList(data string, size int) []string {
	_, afterKey, found := strings.Cut(data, "\nitems:")
	items := strings.TrimLeft(afterKey, "\r\n")
	indent := len(items) - len(strings.TrimLeft(items, " "))
	// An alias may lead from one item into another.
	if len(data) < 4*size || !found || !strings.HasPrefix(items[indent:], "- ") || !isList(data) || hasAnchor(data) {
		return []string{data}
	}
	dash := items[:indent+len("- ")]
	start := len(data) - len(items)
	texts, at := []string{data[:start]}, start
	for line := range strings.Lines(items) {
		isItem := strings.HasPrefix(line, dash)
		if !isItem && line[0] > ' ' && line[0] != '#' && line[0] != '-' {
			break
		}
		if isItem && at-start > size {
			texts, start = append(texts, data[start:at]), at
		}
		at += len(line)
	}
	return append(texts, data[start:at], data[at:])
}

func isList(document string) bool {
	rest, first := strings.CutPrefix(document, "kind:")
	if !first {
		_, rest, _ = strings.Cut(document, "\nkind:")
	}
	kind, _, _ := strings.Cut(rest, "\n")
	return strings.HasSuffix(strings.Trim(kind, " \"'\r"), "List")
}

// hasAnchor reports whether data may hold a YAML anchor. It can be wrong only towards true, and ignores a script's "a &&
// b" or "&>".
func hasAnchor(data string) bool {
	for {
		before, after, found := strings.Cut(data, "&")
		if !found || after == "" {
			return false
		}
		if (before == "" || strings.ContainsAny(before[len(before)-1:], " \t\n[{,")) && (isWordByte(after[0]) || after[0] == '-' || after[0] == '.') {
			return true
		}
		data = after
	}
}

// nextMarker returns the offset of the first line after from that starts a YAML document, or the length
// of data. No scalar can hold such a line, so a stream can be cut there without being parsed.
func nextMarker(data string, from int) int {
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
func Documents(s splice.Span) iter.Seq[splice.Span] {
	return func(yield func(splice.Span) bool) {
		data := s.String()
		for start := 0; start < len(data); {
			start = len(data) - len(strings.TrimPrefix(data[start:], bom))
			end := nextMarker(data, start)
			if !yield(trimDocument(s.Slice(start, end))) {
				return
			}
			start = end
		}
	}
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
