// Package charset reads the keys, certificates and lists that users give, none of which holds a zero byte.
package charset

import (
	"bytes"
	"errors"

	"github.com/relmirror/relmirror/payload"
)

// Decode is [payload.Text], with an error for the encodings that it leaves undecoded.
func Decode(data []byte) ([]byte, error) {
	text := payload.Text(data)
	// In UTF-16, every second byte of ASCII text is zero. In a binary key, few are.
	if 3*bytes.Count(text, []byte{0}) > len(text) {
		return nil, errors.New("it is UTF-16 without a byte order mark, or UTF-32: save it as UTF-8")
	}
	return text, nil
}
