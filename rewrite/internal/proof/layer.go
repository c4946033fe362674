package proof

import (
	"slices"
	"sort"
	"strings"
)

// A layer is a file's text, or text decoded from a part of another layer.
type layer struct {
	text     string
	parent   *layer
	encoding string
	depth    int
	// anchors tie offsets in text to offsets in the parent. They are sorted, and the first is at 0.
	anchors []anchor

	// Most layers have no hit, so these are made on first use.
	outline    *outline
	lineStarts []int
}

type anchor struct{ inner, outer int }

// outer returns the offset in the parent of the part that text[offset] was decoded from.
func (l *layer) outer(offset int) int {
	return l.anchors[sort.Search(len(l.anchors), func(i int) bool { return l.anchors[i].inner > offset })-1].outer
}

// line returns the line of the file that holds text[offset]. A file that is compressed or UTF-16 as a
// whole has the lines of its decoded text.
func (l *layer) line(offset int) int {
	if l.parent != nil && !l.wholeFile() {
		return l.parent.line(l.outer(offset))
	}
	if l.lineStarts == nil {
		start := 0
		l.lineStarts = []int{}
		for line := range strings.Lines(l.text) {
			l.lineStarts = append(l.lineStarts, start)
			start += len(line)
		}
	}
	return sort.SearchInts(l.lineStarts, offset+1)
}

func (l *layer) wholeFile() bool {
	return l.parent == nil || ((l.encoding == encodingGzip || l.encoding == encodingUTF16) && l.parent.wholeFile())
}

// locate returns the place of text[offset], through all the layers around it.
func (l *layer) locate(offset int) place {
	var p place
	if l.parent != nil {
		p = l.parent.locate(l.outer(offset))
	}
	if l.outline == nil {
		l.outline = newOutline(l.text)
	}
	s := l.outline.at(offset)
	outerNodes := len(p.path)
	for n := s.node; n != nil; n = n.parent {
		p.path = append(p.path, n)
	}
	slices.Reverse(p.path[outerNodes:])
	p.comment = p.comment || s.comment
	return p
}

// inside names the encodings around the layer, for a message.
func (l *layer) inside() string {
	var encodings []string
	for ; l.parent != nil; l = l.parent {
		encodings = append(encodings, l.encoding)
	}
	if len(encodings) == 0 {
		return ""
	}
	return " (in " + strings.Join(encodings, " in ") + ")"
}
