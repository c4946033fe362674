package drift

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A value is decoded JSON. It is nil where there is none, as it is for null.
type value = any

func decode(text []byte) (v value, err error) {
	if len(text) > 0 {
		dec := json.NewDecoder(bytes.NewReader(text))
		dec.UseNumber()
		err = dec.Decode(&v)
	}
	return v, err
}

func encode(v value) string {
	if v == nil {
		return ""
	}
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // It came from JSON.
	return strings.TrimSuffix(text.String(), "\n")
}

var noSchema = &payload.Schema{}

func fieldSchema(s *payload.Schema, name string) *payload.Schema {
	return cmp.Or(s.Fields[name], itemSchema(s))
}

func itemSchema(s *payload.Schema) *payload.Schema { return cmp.Or(s.Items, noSchema) }

// canonical is the same for equal values.
func canonical(v value, s *payload.Schema) string {
	switch v := v.(type) {
	case string:
		if s.Canonical != nil {
			return s.Canonical(v)
		}
	case json.Number:
		if s.Canonical != nil {
			return s.Canonical(v.String())
		}
		if f, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return encode(v)
}

// isUnset reports whether the server takes v for no value at all.
func isUnset(v value, s *payload.Schema) bool {
	if v == nil || !s.DropsZero {
		return v == nil
	}
	switch v := v.(type) {
	case map[string]value:
		for name, field := range v {
			if !isUnset(field, fieldSchema(s, name)) {
				return false
			}
		}
		return true
	case []value:
		return len(v) == 0
	}
	return v == false || v == "" || v == json.Number("0")
}

// isDefault reports whether the server may have put v there by itself.
func isDefault(v value, s *payload.Schema) bool {
	return s.Assigned || slices.ContainsFunc(s.Defaults, func(text string) bool {
		d, err := decode([]byte(text))
		return err == nil && canonical(d, s) == canonical(v, s)
	})
}

// withExactDefault returns s with the one default that applies beside the given fields.
func withExactDefault(s *payload.Schema, beside map[string]value) *payload.Schema {
	by, ok := beside[s.DefaultBy].(string)
	if !ok || s.DefaultFor == nil {
		return s
	}
	exact := *s
	exact.Defaults = []string{s.DefaultFor(by)}
	return &exact
}

// identity is the same for the elements of a merged list that are one element.
func identity(element value, list *payload.Schema) string {
	s := itemSchema(list)
	fields, ok := element.(map[string]value)
	if !ok || len(list.MergeKeys) == 0 {
		return canonical(element, s)
	}
	parts := make([]string, len(list.MergeKeys))
	for i, key := range list.MergeKeys {
		if field := fieldSchema(s, key); !isUnset(fields[key], field) && !isDefault(fields[key], field) {
			parts[i] = canonical(fields[key], field)
		}
	}
	return strings.Join(parts, ",")
}

func fieldPath(path, name string) string {
	switch {
	case name == "" || strings.ContainsAny(name, `.[]" `):
		return path + "[" + strconv.Quote(name) + "]"
	case path == "":
		return name
	}
	return path + "." + name
}

func indexPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func elementPath(path string, element value, list *payload.Schema) string {
	fields, ok := element.(map[string]value)
	if !ok || len(list.MergeKeys) == 0 {
		return path + "[" + encode(element) + "]"
	}
	var keys []string
	for _, key := range list.MergeKeys {
		if fields[key] != nil {
			keys = append(keys, key+"="+strings.Trim(encode(fields[key]), `"`))
		}
	}
	return path + "[" + strings.Join(keys, ",") + "]"
}
