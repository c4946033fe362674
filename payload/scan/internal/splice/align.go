package splice

import "sort"

// A run maps a range of decoded text to its source. It is either unchanged text or one escape sequence.
type run struct {
	from, to       int // in the decoded text
	rawFrom, rawTo int
	escape         bool
}

// An alignment maps decoded offsets to raw ones. Bytes outside every run are folded white space.
type alignment []run

func (a *alignment) add(r run) {
	if n := len(*a); n > 0 && !r.escape {
		if last := &(*a)[n-1]; !last.escape && r.from-last.to == r.rawFrom-last.rawTo && r.from-last.to <= 1 {
			last.to, last.rawTo = r.to, r.rawTo
			return
		}
	}
	*a = append(*a, r)
}

// start returns where the first decoded byte at or after offset begins. a must not be empty.
func (a alignment) start(offset int) int {
	i := sort.Search(len(a), func(i int) bool { return a[i].to > offset })
	switch {
	case i == len(a):
		return a[i-1].rawTo
	case a[i].escape || offset < a[i].from:
		return a[i].rawFrom
	}
	return a[i].rawFrom + offset - a[i].from
}

// end returns where the last decoded byte before offset ends.
func (a alignment) end(offset int) int {
	i := sort.Search(len(a), func(i int) bool { return a[i].from >= offset }) - 1
	switch {
	case i < 0:
		return a[0].rawFrom
	case a[i].escape || offset > a[i].to:
		return a[i].rawTo
	}
	return a[i].rawFrom + offset - a[i].from
}

// span returns the raw bytes of parent that s was decoded from.
func (a alignment) span(parent *Text, s Span) Span {
	start := a.start(s.Start)
	if s.Start == s.End {
		return Span{parent, start, start}
	}
	return Span{parent, start, max(start, a.end(s.End))}
}

// trimUnchanged shrinks an edit to the bytes that differ, so that the escapes around them stay as they were written.
func trimUnchanged(e Edit) Edit {
	same := func(a, b byte) bool { return a == b && a > ' ' && a < 0x7f }
	data := e.Text.Data
	// The edit keeps at least one old byte. An empty edit could land on the wrong side of a folded line break.
	for e.End-e.Start > 1 && e.New != "" && same(data[e.End-1], e.New[len(e.New)-1]) && data[e.End-2] > ' ' {
		e.End, e.New = e.End-1, e.New[:len(e.New)-1]
	}
	for e.End-e.Start > 1 && e.New != "" && same(data[e.Start], e.New[0]) && data[e.Start+1] > ' ' {
		e.Start, e.New = e.Start+1, e.New[1:]
	}
	return e
}
