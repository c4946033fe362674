package splice

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"strings"
)

// ErrTooLarge means that a value decodes to more than the caller allows.
var ErrTooLarge = errors.New("decoded value is too large")

// An opaque codec has no mapping of offsets: any edit encodes the whole value again.
type opaque struct {
	source Span
	encode func(string) string
}

// Opaque returns the text that s decodes to, given the function that encodes it again.
func (s Span) Opaque(decoded string, encode func(string) string) *Text {
	return s.Text.child(decoded, opaque{s, encode})
}

func (o opaque) locate(*Text, int) int { return o.source.Start }

func (o opaque) toParent(t *Text, edits []Edit) ([]Edit, error) {
	return []Edit{{o.source, o.encode(edited(t, edits))}}, nil
}

// Base64 decodes s, which may be padded or not, and wrapped or not. A new value keeps the alphabet.
func (s Span) Base64() (*Text, bool) {
	s = s.Trim()
	raw := s.String()
	packed := raw
	if strings.ContainsAny(raw, " \r\n") {
		packed = strings.Join(strings.Fields(raw), "")
	}
	encoding := base64.StdEncoding
	if strings.ContainsAny(packed, "-_") {
		encoding = base64.URLEncoding
	}
	if len(packed)%4 != 0 {
		encoding = encoding.WithPadding(base64.NoPadding)
	}
	decoded, err := encoding.DecodeString(packed)
	if err != nil {
		return nil, false
	}
	return s.Opaque(string(decoded), func(data string) string {
		return wrapLike(raw, encoding.EncodeToString([]byte(data)))
	}), true
}

// wrapLike breaks text into lines as long as the first of model.
func wrapLike(model, text string) string {
	width := strings.IndexAny(model, " \r\n")
	if width <= 0 {
		return text
	}
	rest := model[width:]
	gap := rest[:len(rest)-len(strings.TrimLeft(rest, " \r\n"))]
	var b strings.Builder
	for ; len(text) > width; text = text[width:] {
		b.WriteString(text[:width] + gap)
	}
	return b.String() + text
}

// IsGzip reports whether data starts as a gzip stream does.
func IsGzip(data string) bool { return strings.HasPrefix(data, "\x1f\x8b\x08") }

// Gunzip decompresses s. It measures first, so that a value past the limit, or one whose size reserve
// refuses, costs no memory.
func (s Span) Gunzip(limit int64, reserve func(size int64) bool) (*Text, error) {
	r, err := gzip.NewReader(strings.NewReader(s.String()))
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(io.Discard, io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if size > limit || !reserve(size) {
		return nil, ErrTooLarge
	}
	if err := r.Reset(strings.NewReader(s.String())); err != nil {
		return nil, err
	}
	header := r.Header
	var decoded strings.Builder
	decoded.Grow(int(size))
	if _, err := io.CopyN(&decoded, r, size); err != nil {
		return nil, err
	}
	return s.Opaque(decoded.String(), func(data string) string {
		var b strings.Builder
		w := gzip.NewWriter(&b)
		w.Header = header
		_, _ = io.WriteString(w, data) // Writing to memory cannot fail, and the header was read from a stream.
		_ = w.Close()
		return b.String()
	}), nil
}
