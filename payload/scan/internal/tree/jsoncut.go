package tree

import (
	"encoding/json"
	"strings"
)

// CutJSON divides a long JSON List between its items, or a long stream between its values, into texts of
// about size bytes for [ValidJSON], so that only a few trees are in memory at a time. head and tail are what
// surrounds them, and hold nothing but a List's own kind and metadata. For any other text, and for invalid
// JSON, there are no texts.
func CutJSON(data string, size int) (head string, texts []string, tail string) {
	if len(data) < 4*size {
		return "", nil, ""
	}
	body := strings.TrimPrefix(data, bom)
	decoder, start := json.NewDecoder(strings.NewReader(body)), 0
	if isValidJSON(body) {
		start, texts, tail = cutItems(decoder, body, size)
	} else if texts, tail = cutValues(decoder, body, size); strings.Trim(tail, jsonSpace) != "" {
		return "", nil, ""
	}
	return data[:len(data)-len(body)+start], texts, tail
}

// cutValues divides the values that come next in decoder, which reads data. rest follows the last of texts.
func cutValues(decoder *json.Decoder, data string, size int) (texts []string, rest string) {
	start := int(decoder.InputOffset())
	for decoder.More() && decoder.Decode(&discard{}) == nil {
		if end := int(decoder.InputOffset()); end-start > size || !decoder.More() {
			texts, start = append(texts, data[start:end]), end
		}
	}
	return texts, data[start:]
}

// cutItems divides the items of a List, which begin at start. data is one valid value, so decoder cannot fail.
func cutItems(decoder *json.Decoder, data string, size int) (start int, texts []string, rest string) {
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return 0, nil, ""
	}
	isList := false
	for decoder.More() {
		var value json.RawMessage
		switch key, _ := decoder.Token(); {
		case key == "items" && start == 0:
			if token, _ := decoder.Token(); token != json.Delim('[') {
				return 0, nil, ""
			}
			start = int(decoder.InputOffset())
			texts, rest = cutValues(decoder, data, size)
			_, _ = decoder.Token()
		case key == "kind" && decoder.Decode(&value) == nil:
			isList = strings.HasSuffix(string(value), `List"`)
		case (key == "apiVersion" || key == "metadata") && decoder.Decode(&value) == nil && !strings.Contains(string(value), "annotations"):
		default:
			return 0, nil, ""
		}
	}
	if !isList {
		return 0, nil, ""
	}
	return start, texts, rest
}
