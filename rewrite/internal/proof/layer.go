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

	// maxNodes bounds the outline.
	maxNodes int

	// Most layers have no hit, so these are made on first use. A long text is outlined a section at a time:
	// outline is that of text[sections[section]:sections[section+1]].
	outline  *outline
	sections []int
	section  int
	// breaks counts the line ends before the offset counted, which is where the last line was asked for.
	breaks, counted int
	// lineEnd is LF, or CR in a text that has no LF. It is set on first use.
	lineEnd string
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
	if l.lineEnd == "" {
		if l.lineEnd = "\n"; !strings.Contains(l.text, "\n") {
			l.lineEnd = "\r"
		}
	}
	if offset >= l.counted {
		l.breaks += strings.Count(l.text[l.counted:offset], l.lineEnd)
	} else {
		l.breaks -= strings.Count(l.text[offset:l.counted], l.lineEnd)
	}
	l.counted = offset
	return l.breaks + 1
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
	s := l.spanAt(offset)
	outerNodes := len(p.path)
	for n := s.node; n != nil; n = n.parent {
		p.path = append(p.path, n)
	}
	slices.Reverse(p.path[outerNodes:])
	p.comment = p.comment || s.comment
	return p
}

func (l *layer) spanAt(offset int) span {
	if l.sections == nil {
		l.sections = sections(l.text)
	}
	section := sort.SearchInts(l.sections[:len(l.sections)-1], offset+1) - 1
	start := l.sections[section]
	if l.outline == nil || section != l.section {
		l.outline, l.section = newOutline(l.text[start:l.sections[section+1]], l.maxNodes), section
	}
	return l.outline.at(offset - start)
}

// sectionSize is more than any one object that a cluster accepts.
const sectionSize = 4 << 20

// sections returns the offsets at which a long text is cut, with 0 and its length. It is cut before a YAML document,
// or before an item of a List as kubectl prints one.
func sections(text string) []int {
	cuts, at := []int{0}, 0
	if len(text) > sectionSize {
		for line := range strings.Lines(text) {
			if at-cuts[len(cuts)-1] > sectionSize && (strings.TrimRight(line, "\r\n") == "---" || strings.HasPrefix(line, "- apiVersion: ")) {
				cuts = append(cuts, at)
			}
			at += len(line)
		}
	}
	return append(cuts, len(text))
}

// overflowed reports whether the outline of l, or of a layer around it, is incomplete.
func (l *layer) overflowed() bool {
	return l != nil && (l.outline != nil && l.outline.room < 0 || l.parent.overflowed())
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
