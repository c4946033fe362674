package olm

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v4"
)

var errObjectTooLarge = errors.New("object too large")

// objects yields each value of a stream of JSON or YAML, as JSON. It holds one at a time.
func objects(r io.Reader, limit int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		buffered := bufio.NewReader(r)
		start, _ := buffered.Peek(buffered.Size()) // A shorter file ends the peek early.
		allowance := &io.LimitedReader{R: buffered}
		next := yamlValues(allowance)
		if looksLikeJSON(start) {
			next = jsonValues(allowance)
		}
		for {
			allowance.N = limit + 1
			raw, err := next()
			switch {
			case allowance.N == 0:
				err = errObjectTooLarge
			case errors.Is(err, io.EOF):
				return
			case err == nil && string(raw) == "null":
				continue
			}
			if !yield(raw, err) || err != nil {
				return
			}
		}
	}
}

// looksLikeJSON tells JSON from YAML's flow style by the quote before the first key.
func looksLikeJSON(start []byte) bool {
	rest, braced := bytes.CutPrefix(bytes.TrimSpace(start), []byte("{"))
	return braced && bytes.HasPrefix(bytes.TrimSpace(rest), []byte(`"`))
}

func jsonValues(r io.Reader) func() ([]byte, error) {
	decoder := json.NewDecoder(r)
	return func() ([]byte, error) {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		return raw, err
	}
}

func yamlValues(r io.Reader) func() ([]byte, error) {
	decoder := yaml.NewDecoder(r)
	return func() ([]byte, error) {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		keepAsText(&document)
		var value any
		if err := document.Decode(&value); err != nil {
			return nil, err
		}
		return json.Marshal(value)
	}
}

// keepAsText marks as strings what JSON has no other form for: dates, and keys that look like numbers.
func keepAsText(n *yaml.Node) {
	for i, child := range n.Content {
		key := n.Kind == yaml.MappingNode && i%2 == 0
		if tag := child.ShortTag(); child.Kind == yaml.ScalarNode && (tag == "!!timestamp" || (key && tag != "!!merge")) {
			child.Tag = "!!str"
		}
		keepAsText(child)
	}
}
