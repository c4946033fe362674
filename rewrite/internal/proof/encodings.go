package proof

import (
	"bytes"
	"encoding/base64"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

const (
	encodingEscapes = "an escaped string"
	encodingPercent = "percent-encoding"
	encodingBase64  = "base64"
	encodingGzip    = "gzip"
	encodingUTF16   = "UTF-16"
	encodingWide    = "UTF-16 or UTF-32"

	gzipMagic = "\x1f\x8b\x08"
)

// decoded is what a part of a text decodes to. The part runs from anchors[0].outer to end.
type decoded struct {
	encoding, text string
	anchors        []anchor
	end            int
}

// parts yields parts in order, without overlap.
type parts = iter.Seq[decoded]

// wideASCII matches ASCII text in UTF-16 or UTF-32, without its first character.
var wideASCII = regexp.MustCompile(`\x00{1,3}[\t-~](?:\x00{1,3}[\t-~]){3,}`)

// wideEncoded yields the ASCII text in text[from:to] that has zero bytes between its characters.
// The scanner refuses such text, but a name in it must not pass the proof.
func wideEncoded(text string, from, to int) parts {
	return func(yield func(decoded) bool) {
		if strings.IndexByte(text[from:to], 0) < 0 {
			return
		}
		for _, match := range wideASCII.FindAllStringIndex(text[from:to], -1) {
			start := from + max(match[0]-1, 0)
			for line := range strings.Lines(text[start : from+match[1]]) {
				if !yield(decoded{encodingWide, strings.ReplaceAll(line, "\x00", ""), []anchor{{0, start}}, start + len(line)}) {
					return
				}
				start += len(line)
			}
		}
	}
}

// backslashed yields the parts of text that hold the escapes of JSON and YAML. A part runs between quotes
// or line ends, whether or not it is quoted, so a stray quote cannot hide one.
func backslashed(text string) parts {
	return func(yield func(decoded) bool) {
		if !strings.Contains(text, `\`) {
			return
		}
		quoted := false
		for start := 0; start < len(text); {
			end := start + strings.IndexAny(text[start:], "\"\n\\")
			if end < start {
				return
			}
			if text[end] == '\\' {
				part, changed := unescape(text, start, quoted)
				if changed && !yield(part) {
					return
				}
				end = part.end
			}
			quoted = !quoted && at(text, end) == '"'
			start = end + 1
		}
	}
}

var (
	blanks        = newCharset(" \t")
	simpleEscapes = map[byte]string{'n': "\n", 'r': "\r", 't': "\t", '"': `"`, '/': "/", '\\': `\`, ' ': " "}
	escapeDigits  = map[byte]int{'x': 2, 'u': 4, 'U': 8}
)

// unescape decodes from start to the next quote or line end. Within quotes, an escaped line end joins lines.
func unescape(text string, start int, quoted bool) (part decoded, changed bool) {
	var out strings.Builder
	anchors := []anchor{{0, start}}
	i := start
	for i < len(text) && text[i] != '"' && text[i] != '\n' {
		value, next := text[i:i+1], i+1
		if text[i] == '\\' {
			value, next = readEscape(text, i, quoted)
		}
		out.WriteString(value)
		changed = changed || next > i+1
		if i = next; value == "\n" || value == "" {
			anchors = append(anchors, anchor{out.Len(), i})
		}
	}
	return decoded{encoding: encodingEscapes, text: out.String(), anchors: anchors, end: i}, changed
}

// readEscape returns the value and end of the escape at text[i]. An unknown one stands for itself.
func readEscape(text string, i int, quoted bool) (value string, end int) {
	c := at(text, i+1)
	if value, ok := simpleEscapes[c]; ok {
		return value, i + 2
	}
	if end := i + 2 + escapeDigits[c]; end > i+2 && end <= len(text) {
		if code, err := strconv.ParseUint(text[i+2:end], 16, 31); err == nil {
			return string(rune(code)), end
		}
	}
	if next := nextLine(text, i+1); quoted && next > i+1 {
		return "", next
	}
	return `\`, i + 1
}

// nextLine skips a line end at text[i] and the indentation after it. Without one it returns i.
func nextLine(text string, i int) int {
	for _, lineEnd := range []string{"\n", "\r\n"} {
		if strings.HasPrefix(text[i:], lineEnd) {
			return blanks.skip(text, i+len(lineEnd))
		}
	}
	return i
}

// percentEncoded yields the words of text[from:to] that hold a "%XX".
func percentEncoded(text string, from, to int) parts {
	const delimiters = " \t\r\n\""
	text = text[:to]
	return func(yield func(decoded) bool) {
		for i := from; i < to; i++ {
			next := strings.IndexByte(text[i:], '%')
			if next < 0 {
				return
			}
			if i += next; !isPercentEscape(text, i) {
				continue
			}
			start := from + strings.LastIndexAny(text[from:i], delimiters) + 1
			if header, _, ok := strings.Cut(text[start:i], ","); ok && strings.Contains(header, "data:") {
				start += len(header) + 1
			}
			end := to
			if n := strings.IndexAny(text[i:], delimiters); n >= 0 {
				end = i + n
			}
			if !yield(decoded{encodingPercent, unpercent(text[start:end]), []anchor{{0, start}}, end}) {
				return
			}
			from, i = end, end
		}
	}
}

func isPercentEscape(text string, i int) bool {
	return text[i] == '%' && hexDigits[at(text, i+1)] && hexDigits[at(text, i+2)]
}

// unpercent keeps a stray "%", where net/url would give up on the whole word.
func unpercent(word string) string {
	var out strings.Builder
	for i := 0; i < len(word); i++ {
		c := word[i]
		if isPercentEscape(word, i) {
			code, _ := strconv.ParseUint(word[i+1:i+3], 16, 8)
			c, i = byte(code), i+2
		}
		out.WriteByte(c)
	}
	return out.String()
}

const (
	minBase64 = 10 // encodes a name as short as "nginx:1"
	// Shorter runs are mostly words and digests, and count only if they decode to text.
	minBinaryBase64 = 130
	minWrapWidth    = 40
)

var (
	base64Chars         = newCharset(alphanumeric + "+/-_")
	standardBase64Chars = newCharset(alphanumeric + "+/")
)

// base64Encoded yields the runs of text[from:to] that are base64 in either alphabet, wrapped or not.
func base64Encoded(text string, from, to int) parts {
	text = text[:to]
	return func(yield func(decoded) bool) {
		var buf []byte
		for start := from; start < to; start++ {
			end := base64Chars.skip(text, start)
			if end-start >= minBase64 {
				end = wrappedEnd(text, start, end)
				buf = decodeBase64(buf[:0], text[start:end])
				worthReading := end-start >= minBinaryBase64 || isReadable(buf)
				if worthReading && !yield(decoded{encodingBase64, string(buf), []anchor{{0, start}}, end}) {
					return
				}
			}
			start = end
		}
	}
}

// wrappedEnd follows the run text[start:end] onto further lines, for as long as each fills the same width.
func wrappedEnd(text string, start, end int) int {
	width := end - start
	for width >= minWrapWidth && end-start == width {
		next := nextLine(text, end)
		nextEnd := standardBase64Chars.skip(text, next)
		endsRun := strings.IndexByte("\x00\r\n=\"'", at(text, nextEnd)) >= 0
		if next == end || nextEnd == next || nextEnd-next > width || !endsRun {
			break
		}
		start, end = next, nextEnd
	}
	return end
}

// decodeBase64 appends what run decodes to, leaving out a last digit that makes no byte.
func decodeBase64(buf []byte, run string) []byte {
	var small [128]byte
	clean := small[:0]
	for _, c := range []byte(run) {
		switch {
		case c == '-':
			clean = append(clean, '+')
		case c == '_':
			clean = append(clean, '/')
		case standardBase64Chars[c]:
			clean = append(clean, c)
		}
	}
	if len(clean)%4 == 1 {
		clean = clean[:len(clean)-1]
	}
	buf, _ = base64.RawStdEncoding.AppendDecode(buf, clean) // Only digits are left, in a valid number.
	return buf
}

// isReadable reports whether data is mostly ASCII text, or is in an encoding that may hold some.
func isReadable(data []byte) bool {
	if bytes.HasPrefix(data, []byte(gzipMagic)) {
		return true
	}
	ascii := 0
	for _, c := range data {
		if (c >= ' ' && c <= '~') || c == '\n' || c == 0 {
			ascii++
		}
	}
	return ascii*4 >= len(data)*3
}
