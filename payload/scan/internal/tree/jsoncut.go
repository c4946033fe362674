package tree

import (
	"encoding/json"
	"strings"
	"unsafe"
)

// isValidJSON neither copies nor changes text.
func isValidJSON(text string) bool {
	return json.Valid(unsafe.Slice(unsafe.StringData(text), len(text)))
}

// CutJSON divides a long JSON List between its items, or a long stream between its values, into texts of
// about size bytes for [ValidJSON]. head and tail are what surrounds them, and hold nothing but a List's own
// kind and metadata. For any other text, and for invalid JSON, there are no texts.
func CutJSON(data string, size int) (head string, texts []string, tail string) {
	if len(data) < 4*size {
		return "", nil, ""
	}
	r := &jsonReader{data: data, at: len(data) - len(strings.TrimPrefix(data, bom))}
	r.skip()
	first := r.at
	if !isValidJSON(data[first:]) {
		return data[:first], r.cutValues(size, isValidJSON), ""
	}
	start, end := r.listItems()
	if start == end {
		return "", nil, ""
	}
	items := &jsonReader{data: data[start:end]}
	return data[:start], items.cutValues(size, func(string) bool { return true }), data[end:]
}

// cutValues divides the rest of the text between values. It returns nil unless valid takes each, with the
// gap that follows it.
func (r *jsonReader) cutValues(size int, valid func(string) bool) []string {
	var texts []string
	start := r.at
	for r.at < len(r.data) {
		value := r.at
		r.skip()
		r.pass()
		if r.skip(); !valid(r.data[value:r.at]) {
			return nil
		}
		if r.at-start > size || r.at == len(r.data) {
			texts, start = append(texts, r.data[start:r.at]), r.at
		}
	}
	return texts
}

// listItems returns the range between the brackets of a valid List's items, which is empty for any other value.
func (r *jsonReader) listItems() (start, end int) {
	if r.data[r.at] != '{' {
		return 0, 0
	}
	isList := false
	r.at++
	for r.skip(); r.data[r.at] != '}'; r.skip() {
		key := r.quoted()
		r.skip()
		value := r.at
		r.pass()
		switch {
		case key == "items" && r.data[value] == '[' && end == 0:
			start, end = value+1, r.at-1
		case key == "kind":
			isList = strings.HasSuffix(r.data[value:r.at], `List"`)
		case key != "apiVersion" && (key != "metadata" || strings.Contains(r.data[value:r.at], "annotations")):
			return 0, 0
		}
	}
	if !isList {
		return 0, 0
	}
	return start, end
}

// pass moves past one value without reading it. The text need not be valid.
func (r *jsonReader) pass() {
	depth, inString := 0, false
	for ; r.at < len(r.data); r.at++ {
		closes := false
		switch c := r.data[r.at]; {
		case inString && c == '\\':
			r.at++
		case c == '"':
			inString, closes = !inString, inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ']' || c == ','):
			return
		case c == '}' || c == ']':
			depth, closes = depth-1, true
		}
		if closes && depth == 0 {
			r.at++
			return
		}
	}
	r.at = len(r.data)
}
