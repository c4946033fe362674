// Package charset explains why a file cannot be read as text. It never decodes: only payload.Text does.
package charset

import (
	"errors"
	"regexp"
	"strings"
)

// wideASCII matches ASCII characters with zero bytes between them: sixteen in a row, or a text of nothing else.
var wideASCII = regexp.MustCompile(`(\x00{1,3}[\s -~]){16}|\A(\x00{0,3}[\s -~]\x00{1,3}){2,}[\s -~]?\z|\A(\x00{1,3}[\s -~]){2,}\z`)

// Check returns an error if text, or something appended to it, is UTF-16 or UTF-32.
// It returns nil for other text, and for binary data.
func Check(text string) error {
	zero := strings.IndexByte(text, 0)
	if zero < 0 {
		return nil
	}
	sample := text[max(zero-1, 0):min(len(text), zero+4096)]
	// Binary formats hold such strings too, but they also have padding, which text lacks.
	if wideASCII.MatchString(sample) && !strings.Contains(sample, "\x00\x00\x00\x00\x00\x00\x00\x00") {
		return errors.New("it is UTF-16 without a byte order mark, or UTF-32: save it as UTF-8")
	}
	return nil
}
