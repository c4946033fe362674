package catalog

import (
	"encoding/json"
	"errors"

	"sigs.k8s.io/yaml"
)

// parseTemplate returns a CatalogSource as JSON, if it can serve a catalog image.
func parseTemplate(text []byte) (json.RawMessage, error) {
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	var object struct {
		Kind     string
		Metadata struct{ Labels, Annotations map[string]string }
		Spec     struct{ SourceType, ConfigMap string }
	}
	switch err := json.Unmarshal(data, &object); {
	case err != nil:
		return nil, err
	case object.Kind != "CatalogSource":
		return nil, errors.New("it is not a CatalogSource")
	case object.Spec.ConfigMap != "" || (object.Spec.SourceType != "" && object.Spec.SourceType != "grpc"):
		return nil, errors.New("a mirrored catalog is served from its image: remove configMap, and set sourceType to grpc")
	}
	return data, nil
}
