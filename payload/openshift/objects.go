package openshift

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/objects"
)

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Annotations map[string]string `json:"annotations"`
}

// An imageStream is an image-references file, a release's or an operator's.
type imageStream struct {
	Kind     string   `json:"kind"`
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Tags []streamTag `json:"tags"`
	} `json:"spec"`
}

type streamTag struct {
	Name        string            `json:"name"`
	Annotations map[string]string `json:"annotations"`
	From        struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"from"`
}

func parseImageStream(data []byte) (*imageStream, error) {
	documents, err := documentsOf(data)
	if err != nil {
		return nil, err
	}
	var stream imageStream
	if len(documents) > 0 {
		err = json.Unmarshal(documents[0], &stream)
	}
	if stream.Kind != "ImageStream" {
		return nil, errors.New("it is not an ImageStream")
	}
	return &stream, err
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

// An object is one of a payload's manifests, with the fields that matter of any kind.
type object struct {
	Kind     string   `json:"kind"`
	Metadata metadata `json:"metadata"`
	// Data is a ConfigMap's.
	Data map[string]string `json:"data"`
	Spec struct {
		// Scopes are a ClusterImagePolicy's.
		Scopes []string `json:"scopes"`
	} `json:"spec"`
}

// title names the object as [payload.Origin.Object] does.
func (o object) title() string {
	return payload.Object{Kind: o.Kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name}.String()
}

// isManifest reports whether the cluster version operator reads the file.
func isManifest(file string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file))
}

// objectsWith returns the objects of one kind in a manifest that holds marker. Other manifests are not parsed.
func objectsWith(kind, marker string, file payload.Document) ([]object, error) {
	if !isManifest(file.Path) || !bytes.Contains(file.Data, []byte(marker)) {
		return nil, nil
	}
	all, err := objectsOf(file)
	return slices.DeleteFunc(all, func(o object) bool { return o.Kind != kind }), err
}

func objectsOf(file payload.Document) ([]object, error) {
	documents, err := documentsOf(file.Data)
	all := make([]object, len(documents))
	for i, document := range documents {
		// The JSON is valid, so the only error is a field that another kind uses in another way. The rest is still read.
		_ = json.Unmarshal(document, &all[i])
	}
	return all, err
}

// documentsOf returns the objects of a file, each as JSON.
func documentsOf(data []byte) ([][]byte, error) {
	text, err := payload.CheckedText(data)
	if err != nil {
		return nil, err
	}
	var documents [][]byte
	for document, err := range objects.All(bytes.NewReader(text), int64(len(text))) {
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}
