package payload

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the content of a text file as UTF-8, without its byte order mark. Only the mark
// decides: UTF-16 with one is decoded, and all other bytes pass through unchanged, valid UTF-8 or not.
func Text(data []byte) []byte {
	// This cannot fail: the decoder puts U+FFFD in the place of damaged UTF-16.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
