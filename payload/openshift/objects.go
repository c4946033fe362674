package openshift

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

type metadata struct {
	Name        string            `json:"name" yaml:"name"`
	Annotations map[string]string `json:"annotations" yaml:"annotations"`
}

// An imageStream is an image-references file, a release's or an operator's.
type imageStream struct {
	Kind     string   `json:"kind" yaml:"kind"`
	Metadata metadata `json:"metadata" yaml:"metadata"`
	Spec     struct {
		Tags []streamTag `json:"tags" yaml:"tags"`
	} `json:"spec" yaml:"spec"`
}

type streamTag struct {
	Name        string            `json:"name" yaml:"name"`
	Annotations map[string]string `json:"annotations" yaml:"annotations"`
	From        struct {
		Kind string `json:"kind" yaml:"kind"`
		Name string `json:"name" yaml:"name"`
	} `json:"from" yaml:"from"`
}

func parseImageStream(data []byte) (*imageStream, error) {
	streams, err := decodeAll[imageStream](data)
	if err != nil {
		return nil, err
	}
	if len(streams) == 0 || streams[0].Kind != "ImageStream" {
		return nil, errors.New("it is not an ImageStream")
	}
	return &streams[0], nil
}

func (t streamTag) image() (payload.Ref, error) {
	if t.Name == "" || t.From.Kind != "DockerImage" {
		return payload.Ref{}, fmt.Errorf("the tag %q needs a name and a from of kind DockerImage", t.Name)
	}
	ref, err := payload.ParseRef(t.From.Name)
	if err != nil {
		return payload.Ref{}, fmt.Errorf("the tag %s: %w", t.Name, err)
	}
	return ref, nil
}

type configMap struct {
	Kind     string            `json:"kind" yaml:"kind"`
	Metadata metadata          `json:"metadata" yaml:"metadata"`
	Data     map[string]string `json:"data" yaml:"data"`
}

// configMapsWith returns the ConfigMaps of a manifest that holds marker. Other manifests are not parsed.
func configMapsWith(marker string, file payload.Document) ([]configMap, error) {
	if !isManifest(file.Path) || !bytes.Contains(file.Data, []byte(marker)) {
		return nil, nil
	}
	objects, err := decodeAll[configMap](file.Data)
	if err != nil {
		return nil, err
	}
	var configMaps []configMap
	for _, object := range objects {
		if object.Kind == "ConfigMap" {
			configMaps = append(configMaps, object)
		}
	}
	return configMaps, nil
}

// decodeAll reads one JSON value, or a stream of YAML documents.
func decodeAll[T any](data []byte) ([]T, error) {
	var one T
	if json.Unmarshal(data, &one) == nil {
		return []T{one}, nil
	}
	var all []T
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var next T
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, next)
	}
}
