package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

func TestEveryRuleNamesAField(t *testing.T) {
	for kind := range registry().AllKnownTypes() {
		BuiltIn(kind.ToAPIVersionAndKind())
	}
	BuiltIn("apiregistration.k8s.io/v1", "APIService")
	fields := map[string]*payload.Schema{}
	for typ, own := range described.fields {
		for name, s := range own {
			fields[typ.Name()+"."+name] = s
		}
	}
	// These types are only ever inlined.
	inlined := []string{"TypeMeta.apiVersion", "TypeMeta.kind", "VolumeSource.emptyDir", "Rule.scope"}
	for _, name := range slices.Concat(assigned, slices.Collect(maps.Keys(defaults)), slices.Collect(maps.Keys(mergeKeys))) {
		if fields[name] == nil && !slices.Contains(inlined, name) {
			t.Errorf("there is no field %s", name)
		}
		for _, text := range defaults[name] {
			if !json.Valid([]byte(text)) {
				t.Errorf("%s: %s is not JSON", name, text)
			}
		}
	}
}

func TestEqualQuantitiesHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"1000m": "1", "1": "1", "1Ki": "1024", "1024": "1024", "1e3": "1000", "0.0005": "0.001", "500m": "0.5", "0": "0", "0m": "0",
		"lots": "lots", "1e999999999": "1e999999999",
	} {
		if got := quantity(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
