// Package objects reads a stream of JSON or YAML with the decoder that the cluster version operator and
// opm use, so that whatever they accept is accepted, and means the same.
package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

// ErrTooLarge means that one object is longer than the caller allows.
var ErrTooLarge = errors.New("object too large")

// lookAhead is how far the decoder reads to tell JSON from YAML.
const lookAhead = 4096

// All yields each object of r as JSON, in which no key occurs twice: of equal keys, the last wins.
// It holds one object at a time, of at most limit bytes.
func All(r io.Reader, limit int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		allowance := &io.LimitedReader{R: r, N: limit + 1}
		decoder := yaml.NewYAMLOrJSONDecoder(allowance, lookAhead)
		for n := 1; ; n, allowance.N = n+1, limit+1 {
			raw, err := next(decoder)
			switch {
			case allowance.N == 0:
				err = ErrTooLarge
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				// The decoder counts lines from the start of each YAML document.
				err = fmt.Errorf("%w (in document %d of the file)", err, n)
			case raw == nil:
				continue
			}
			if !yield(raw, err) || err != nil {
				return
			}
		}
	}
}

// next returns nil for an empty document.
func next(decoder *yaml.YAMLOrJSONDecoder) ([]byte, error) {
	var raw json.RawMessage
	if err := decoder.Decode(&raw); err != nil || len(raw) == 0 {
		return nil, err
	}
	var value any
	duplicates, err := kjson.UnmarshalStrict(raw, &value, kjson.DisallowDuplicateFields)
	switch {
	case err != nil || value == nil:
		return nil, err
	case len(duplicates) > 0:
		// Decoding the original into a struct would merge the two values of a key.
		return json.Marshal(value)
	}
	return raw, nil
}
