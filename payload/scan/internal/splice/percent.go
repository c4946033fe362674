package splice

import (
	"fmt"
	"net/url"
	"strings"
)

// Percent decodes s as the payload of a data URL, where "+" is no space.
func (s Span) Percent() (*Text, error) {
	decoded, err := url.PathUnescape(s.String())
	if err != nil {
		return nil, err
	}
	return s.Text.child(decoded, &percent{source: s}), nil
}

type percent struct {
	source Span
	runs   alignment
	// escapes holds the escape of each byte that the source escapes; bare, those that it does not.
	escapes map[byte]string
	bare    [256]bool
	lower   bool
}

func (p *percent) align() {
	if p.escapes != nil {
		return
	}
	p.escapes = map[byte]string{}
	raw := p.source.Text.Data
	for i, at := 0, p.source.Start; at < p.source.End; i++ {
		size := 1
		if raw[at] == '%' {
			size = 3
			decoded, _ := url.PathUnescape(raw[at : at+size]) // The whole was decoded already.
			p.escapes[decoded[0]] = raw[at : at+size]
			p.lower = p.lower || strings.ContainsAny(raw[at:at+size], "abcdef")
		} else {
			p.bare[raw[at]] = true
		}
		p.runs.add(run{from: i, to: i + 1, rawFrom: at, rawTo: at + size, escape: size > 1})
		at += size
	}
}

func (p *percent) locate(*Text, int) int { return p.source.Start }

func (p *percent) toParent(t *Text, edits []Edit) ([]Edit, error) {
	p.align()
	inParent := make([]Edit, len(edits))
	for i, e := range edits {
		e = trimUnchanged(e)
		var b strings.Builder
		for _, c := range []byte(e.New) {
			b.WriteString(p.encodeByte(c))
		}
		inParent[i] = Edit{p.runs.span(t.parent, e.Span), b.String()}
	}
	return inParent, nil
}

// encodeByte percent-encodes c the way that the source does. A byte that the source lacks is escaped unless it is
// unreserved.
func (p *percent) encodeByte(c byte) string {
	escaped, seen := p.escapes[c]
	switch text := string(rune(c)); {
	case c < 0x80 && p.bare[c]:
		return text
	case seen:
		return escaped
	case c != ' ' && url.QueryEscape(text) == text:
		return text
	case p.lower:
		return fmt.Sprintf("%%%02x", c)
	}
	return fmt.Sprintf("%%%02X", c)
}
