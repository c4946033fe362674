package rules

import (
	"bytes"
	"encoding/json"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
)

func TestBuiltinRulesHaveNoUnknownKey(t *testing.T) {
	data, err := yaml.YAMLToJSON([]byte(fieldTable + operatorTable))
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(new([]payload.Rule)); err != nil {
		t.Error(err)
	}
}
