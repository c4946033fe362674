package splice

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Decode returns data as UTF-8, with the function that restores its encoding, or nil if it is UTF-8
// already. A byte order mark stays in the text. ok is false for data that is not text.
func Decode(data string) (text string, encode func(string) string, ok bool) {
	charset := wideCharset(data)
	switch {
	case charset != nil:
	case isBinary(data):
		return "", nil, false
	case utf8.ValidString(data):
		return data, nil, true
	default:
		// Code page 437 has a printable character for every byte, so any legacy encoding survives it.
		return decodeLegacy(data)
	}
	text, err := charset.NewDecoder().String(data)
	encode = encoder(charset)
	return text, encode, err == nil && !isBinary(text) && encode(text) == data
}

const bom = "\ufeff"

func decodeLegacy(data string) (text string, encode func(string) string, ok bool) {
	rest, marked := strings.CutPrefix(data, bom)
	text, err := charmap.CodePage437.NewDecoder().String(rest)
	encode = encoder(charmap.CodePage437)
	if !marked {
		return text, encode, err == nil
	}
	return text, func(s string) string { return bom + encode(s) }, err == nil
}

func encoder(charset encoding.Encoding) func(string) string {
	return func(text string) string {
		data, _ := charset.NewEncoder().String(text) // The text came from this charset, and edits are ASCII.
		return data
	}
}

// wideCharset recognises UTF-16 and UTF-32 by their mark, and UTF-16 also by the zeros of ASCII text.
func wideCharset(data string) encoding.Encoding {
	if len(data) < 2 {
		return nil
	}
	zeros := func(at int) bool {
		return len(data) >= 4 && data[at] == 0 && data[at+2] == 0 && data[1-at] != 0 && data[3-at] != 0
	}
	switch {
	case strings.HasPrefix(data, "\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case strings.HasPrefix(data, "\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case strings.HasPrefix(data, "\xff\xfe") || zeros(1):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case strings.HasPrefix(data, "\xfe\xff") || zeros(0):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// isBinary judges by the share of control characters near the start.
func isBinary(data string) bool {
	head := data[:min(len(data), 4096)]
	controls := 0
	for _, c := range []byte(head) {
		if c < '\t' || (c > '\r' && c < ' ' && c != 0x1b && c != 0x1a) {
			controls++
		}
	}
	return controls*50 > len(head) || IsGzip(data)
}
