package yamledit

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	kubeyaml "sigs.k8s.io/yaml"
)

// block spells a value on lines of its own. The encoder is that of Kubernetes, so a string such as "no" gets quotes.
func block(value any) string {
	data, _ := kubeyaml.Marshal(value) // What JSON decodes to can be encoded.
	return string(data)
}

// flow spells a value on one line.
func flow(value any, asJSON bool) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, flow(key, asJSON)+": "+flow(value[key], asJSON))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, flow(item, asJSON))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		if !asJSON {
			return quote(value, 0, true)
		}
	}
	return jsonText(value)
}

// quote spells a string in the given style if it can be, and otherwise in double quotes.
func quote(text string, style yaml.Style, inFlow bool) string {
	switch {
	case style&yaml.DoubleQuotedStyle != 0, strings.ContainsAny(text, "\r\n"):
	case style&yaml.SingleQuotedStyle != 0:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case inFlow && strings.ContainsAny(text, ",[]{}?"):
	case block(text) == text+"\n":
		return text
	}
	return jsonText(text)
}

func jsonText(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // What JSON decodes to can be encoded.
	return strings.TrimSuffix(text.String(), "\n")
}

// isCollection reports whether value is a mapping or a list with something in it.
func isCollection(value any) bool {
	mapping, _ := value.(map[string]any)
	list, _ := value.([]any)
	return len(mapping)+len(list) > 0
}
