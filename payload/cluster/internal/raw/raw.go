// Package raw picks parts out of JSON without decoding the rest, which is most of a pod.
package raw

import (
	"bytes"
	"encoding/json"
	"iter"
)

// A Value is valid JSON, or empty. Anything else gives meaningless results, and no panic.
type Value []byte

// Members yields the keys of an object, as they are spelt between their quotes, with their values.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		at := v.skipSeparators(0)
		if at == len(v) || v[at] != '{' {
			return
		}
		for at = v.skipSeparators(at + 1); at < len(v) && v[at] == '"'; {
			keyEnd := v.stringEnd(at)
			start := v.skipSeparators(keyEnd)
			end := v.valueEnd(start)
			if end == start || !yield(v[at+1:keyEnd-1], v[start:end]) {
				return
			}
			at = v.skipSeparators(end)
		}
	}
}

// Elements yields the elements of an array.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		at := v.skipSeparators(0)
		if at == len(v) || v[at] != '[' {
			return
		}
		for at = v.skipSeparators(at + 1); ; {
			end := v.valueEnd(at)
			if end == at || !yield(v[at:end]) {
				return
			}
			at = v.skipSeparators(end)
		}
	}
}

// Get returns the value at a path of keys, or an empty one.
func (v Value) Get(path ...string) Value {
	if len(path) == 0 {
		return v
	}
	for key, value := range v.Members() {
		if string(key) == path[0] {
			return value.Get(path[1:]...)
		}
	}
	return nil
}

// Text returns the string that v is, or "".
func (v Value) Text() string {
	if len(v) < 2 || v[0] != '"' {
		return ""
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return string(v[1 : len(v)-1])
	}
	var s string
	_ = json.Unmarshal(v, &s) // v is valid.
	return s
}

// A Filter names the members to leave out. One whose own filter is not nil is kept, and filtered in turn.
// The filter of an array applies to each element.
type Filter map[string]Filter

// Append adds v to out, without what f names.
func (f Filter) Append(out []byte, v Value) []byte {
	if len(f) == 0 || len(v) == 0 {
		return append(out, v...)
	}
	switch v[0] {
	case '[':
		out = append(out, '[')
		for element := range v.Elements() {
			out = append(f.Append(out, element), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case '{':
		out = append(out, '{')
		for key, value := range v.Members() {
			if inner, named := f[string(key)]; !named || inner != nil {
				out = append(append(append(out, '"'), key...), '"', ':')
				out = append(inner.Append(out, value), ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return append(out, v...)
}

func (v Value) skipSeparators(at int) int {
	for at < len(v) && (v[at] <= ' ' || v[at] == ',' || v[at] == ':') {
		at++
	}
	return at
}

// stringEnd returns the offset after the string that starts at the given one.
func (v Value) stringEnd(at int) int {
	for at++; at < len(v); at++ {
		switch v[at] {
		case '"':
			return at + 1
		case '\\':
			at++
		}
	}
	return len(v)
}

// valueEnd returns the offset after the value that starts at the given one, or that one if none does.
func (v Value) valueEnd(at int) int {
	switch {
	case at == len(v):
		return at
	case v[at] == '"':
		return v.stringEnd(at)
	case v[at] != '{' && v[at] != '[':
		for at < len(v) && v[at] > ' ' && v[at] != ',' && v[at] != '}' && v[at] != ']' {
			at++
		}
		return at
	}
	for depth := 0; at < len(v); at++ {
		switch v[at] {
		case '"':
			at = v.stringEnd(at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
	return len(v)
}
