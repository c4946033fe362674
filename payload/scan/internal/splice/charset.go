package splice

import (
	"errors"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/charset"
)

// ErrBinary means that data is not text in any encoding.
var ErrBinary = errors.New("it is an archive or other binary data")

var utf16Marks = map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian}

// Decode returns data as text. For UTF-16 it also returns the function that encodes an edited text the same
// way. Other data is returned as it is, with any UTF-8 byte order mark, and encode is nil.
// Any error but [ErrBinary] means text that cannot be read, and says why.
func Decode(data string) (text string, encode func(string) string, err error) {
	text = data
	if order, marked := utf16Marks[data[:min(len(data), 2)]]; marked {
		text = string(payload.Text([]byte(data)))
		encode = func(text string) string {
			data, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text) // UTF-16 has every character.
			return data
		}
	}
	switch err := charset.Check(text); {
	case err != nil:
		return "", nil, err
	case isBinary(text):
		return "", nil, ErrBinary
	case encode != nil && text != "" && encode(text) != data:
		return "", nil, errors.New("it starts as UTF-16, but is cut short or goes on in another encoding: save it as UTF-8")
	}
	return text, encode, nil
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
