package schema

import (
	"encoding/json"
	"iter"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/relmirror/relmirror/payload"
)

// A Kind is one version of a custom kind.
type Kind struct {
	Name   string
	Schema *payload.Schema
}

// Defined yields the API versions of a CustomResourceDefinition. One that the server would refuse defines nothing.
func Defined(definition []byte) iter.Seq2[string, Kind] {
	return func(yield func(string, Kind) bool) {
		var crd apiextensions.CustomResourceDefinition
		if json.Unmarshal(definition, &crd) != nil {
			return
		}
		for _, version := range crd.Spec.Versions {
			if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
				continue
			}
			s := fromOpenAPI(version.Schema.OpenAPIV3Schema)
			s.Fields["metadata"] = BuiltIn("", "").Fields["metadata"]
			if !yield(crd.Spec.Group+"/"+version.Name, Kind{crd.Spec.Names.Kind, s}) {
				return
			}
		}
	}
}

func fromOpenAPI(props *apiextensions.JSONSchemaProps) *payload.Schema {
	s := &payload.Schema{Fields: map[string]*payload.Schema{}, MergeKeys: props.XListMapKeys}
	s.Unordered = props.XListType != nil && *props.XListType != "atomic"
	for name, field := range props.Properties {
		s.Fields[name] = fromOpenAPI(&field)
	}
	switch {
	case props.Items != nil && props.Items.Schema != nil:
		s.Items = fromOpenAPI(props.Items.Schema)
	case props.AdditionalProperties != nil && props.AdditionalProperties.Schema != nil:
		s.Items = fromOpenAPI(props.AdditionalProperties.Schema)
	}
	if props.Default != nil {
		s.Defaults = []string{string(props.Default.Raw)}
	}
	// Generators describe a quantity as a number or a string with its suffixes.
	if props.XIntOrString && strings.Contains(props.Pattern, "[KMGTPE]i") {
		s.Canonical = quantity
	}
	return s
}
