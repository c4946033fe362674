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
	// spelling holds the escape of each byte that the source escapes; bare, those that it does not.
	spelling map[byte]string
	bare     [256]bool
	lower    bool
}

func (p *percent) align() {
	if p.spelling != nil {
		return
	}
	p.spelling = map[byte]string{}
	raw := p.source.Text.Data
	for i, at := 0, p.source.Start; at < p.source.End; i++ {
		size := 1
		if raw[at] == '%' {
			size = 3
			decoded, _ := url.PathUnescape(raw[at : at+size]) // The whole was decoded already.
			p.spelling[decoded[0]] = raw[at : at+size]
			p.lower = p.lower || strings.ContainsAny(raw[at:at+size], "abcdef")
		} else {
			p.bare[raw[at]] = true
		}
		p.runs.add(run{from: i, to: i + 1, rawFrom: at, rawTo: at + size, escape: size > 1})
		at += size
	}
}

func (p *percent) locate(*Text, int) int { return p.source.Start }

func (p *percent) lift(t *Text, edits []Edit) ([]Edit, error) {
	p.align()
	lifted := make([]Edit, len(edits))
	for i, e := range edits {
		e = narrow(e)
		var b strings.Builder
		for _, c := range []byte(e.New) {
			b.WriteString(p.spell(c))
		}
		lifted[i] = Edit{p.runs.span(t.parent, e.Span), b.String()}
	}
	return lifted, nil
}

// spell writes a byte as the source does elsewhere, and escapes one that is new to it unless no URL does.
func (p *percent) spell(c byte) string {
	escaped, seen := p.spelling[c]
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
