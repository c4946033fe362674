// Package splice maps places in decoded text back to the bytes that they were decoded from.
//
// A [Text] is either part of a file or the decoding of a span of another Text, so texts form chains:
// a YAML scalar in a gzip stream in a data URL in a YAML scalar. [Apply] carries edits up such chains.
package splice

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// ErrCannotEncode means that an edit cannot be written in the encoding of its source.
var ErrCannotEncode = errors.New("the new value cannot be written in the source's encoding")

// A Text is decoded text that knows where it came from. It is not safe for concurrent use.
type Text struct {
	Data string
	// OnChange, if set, returns the edits to enclosing texts that a new content needs, such as a checksum.
	OnChange func(data string) []Edit

	parent *Text
	codec  codec
	level  int

	firstLine int
	// breaks counts the lines that end before each multiple of lineBlock.
	breaks []int
}

// A codec relates a text to its parent.
type codec interface {
	// locate returns the place in the parent that best stands for an offset of t.
	locate(t *Text, offset int) int
	// toParent turns sorted, disjoint edits of t into edits of the parent.
	toParent(t *Text, edits []Edit) ([]Edit, error)
}

// Root returns a text that is part of a file and starts on the given line.
func Root(data string, firstLine int) *Text {
	return &Text{Data: data, firstLine: firstLine, breaks: []int{0}}
}

func (t *Text) child(data string, c codec) *Text {
	return &Text{Data: data, parent: t, codec: c, level: t.level + 1}
}

// A Span is a range of bytes of a text.
type Span struct {
	Text       *Text
	Start, End int
}

// All returns the span of the whole text.
func (t *Text) All() Span { return Span{Text: t, End: len(t.Data)} }

func (s Span) String() string { return s.Text.Data[s.Start:s.End] }

// Slice returns a part of s, by offsets within it.
func (s Span) Slice(start, end int) Span { return Span{s.Text, s.Start + start, s.Start + end} }

// From returns what follows an offset within s.
func (s Span) From(start int) Span { return Span{s.Text, s.Start + start, s.End} }

// Trim returns s without the white space around it.
func (s Span) Trim() Span {
	text := s.String()
	trimmed := strings.TrimSpace(text)
	start := strings.Index(text, trimmed)
	return s.Slice(start, start+len(trimmed))
}

// Line returns the line of the file on which s starts.
func (s Span) Line() int {
	t, offset := s.Text, s.Start
	for ; t.parent != nil; t = t.parent {
		offset = t.codec.locate(t, offset)
	}
	for n := len(t.breaks); n <= offset/lineBlock; n++ {
		t.breaks = append(t.breaks, t.breaks[n-1]+t.breaksIn((n-1)*lineBlock, n*lineBlock))
	}
	return t.firstLine + t.breaks[offset/lineBlock] + t.breaksIn(offset-offset%lineBlock, offset)
}

// lineBlock is the distance between the entries of [Text.breaks]. An entry for each line could outgrow the text.
const lineBlock = 1024

// breaksIn counts the lines that end in t.Data[from:to].
func (t *Text) breaksIn(from, to int) int {
	text := t.Data[from:to]
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(t.Data[from:min(to+1, len(t.Data))], "\r\n")
}

// An Edit replaces a span.
type Edit struct {
	Span
	New string
}

// Apply returns root's data with edits made, each to root or to a text decoded from it. Only the
// values that change are encoded again. Edits must not overlap unless they are equal.
func Apply(root *Text, edits []Edit) (string, error) {
	pending := map[*Text][]Edit{}
	levels := map[int][]*Text{}
	deepest := 0
	add := func(edits []Edit) {
		for _, e := range edits {
			if e.New == e.String() {
				continue
			}
			if pending[e.Text] == nil {
				levels[e.Text.level] = append(levels[e.Text.level], e.Text)
			}
			pending[e.Text] = append(pending[e.Text], e)
			deepest = max(deepest, e.Text.level)
		}
	}
	add(edits)
	for level := deepest; level > 0; level-- {
		for _, t := range levels[level] {
			own, err := disjoint(pending[t])
			if err != nil {
				return "", err
			}
			inParent, err := t.codec.toParent(t, own)
			if err != nil {
				return "", err
			}
			add(inParent)
			if t.OnChange != nil {
				add(t.OnChange(edited(t, own)))
			}
		}
	}
	own, err := disjoint(pending[root])
	if err != nil {
		return "", err
	}
	return edited(root, own), nil
}

func disjoint(edits []Edit) ([]Edit, error) {
	slices.SortFunc(edits, func(a, b Edit) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.New, b.New))
	})
	edits = slices.Compact(edits)
	for i := 1; i < len(edits); i++ {
		if edits[i].Start < edits[i-1].End {
			return nil, errors.New("two edits overlap")
		}
	}
	return edits, nil
}

func edited(t *Text, edits []Edit) string {
	if len(edits) == 0 {
		return t.Data
	}
	var b strings.Builder
	b.Grow(len(t.Data) + 64*len(edits))
	done := 0
	for _, e := range edits {
		b.WriteString(t.Data[done:e.Start])
		b.WriteString(e.New)
		done = e.End
	}
	b.WriteString(t.Data[done:])
	return b.String()
}

// LineBreak returns the way that t ends its lines.
func (t *Text) LineBreak() string {
	if strings.Contains(t.Data, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
