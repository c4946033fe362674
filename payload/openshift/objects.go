package openshift

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/internal/objects"
)

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Annotations map[string]string `json:"annotations"`
}

type streamTag struct {
	Name        string            `json:"name"`
	Annotations map[string]string `json:"annotations"`
	From        struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"from"`
}

// parseImageStream reads an image-references file, a release's or an operator's.
func parseImageStream(file payload.Document) (object, error) {
	all, err := objectsOf(file)
	if err != nil || len(all) == 0 || all[0].Kind != "ImageStream" {
		return object{}, cmp.Or(err, errors.New("it is not an ImageStream"))
	}
	return all[0], all[0].mistyped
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
		// Tags are an ImageStream's.
		Tags []streamTag `json:"tags"`
	} `json:"spec"`

	file string
	// mistyped is the error for a field that this kind uses in another way. The other fields are still read.
	mistyped error
}

// title names the object as [payload.Origin.Object] does.
func (o object) title() string {
	return payload.Object{Kind: o.Kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name}.String()
}

// isManifest reports whether the cluster version operator reads the file.
func isManifest(file string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file))
}

// eachObject visits the objects of one kind in the manifests that hold marker. Other manifests are not parsed.
func eachObject(files []payload.Document, kind, marker string, visit func(object) error) error {
	for _, file := range files {
		if !isManifest(file.Path) || !bytes.Contains(file.Data, []byte(marker)) {
			continue
		}
		all, err := objectsOf(file)
		for _, o := range all {
			if err == nil && o.Kind == kind {
				err = visit(o)
			}
		}
		if err != nil {
			return layers.Malformed(fmt.Errorf("%s: %w", file.Path, err))
		}
	}
	return nil
}

func objectsOf(file payload.Document) (all []object, _ error) {
	text, err := payload.CheckedText(file.Data)
	if err != nil {
		return nil, err
	}
	for document, err := range objects.All(bytes.NewReader(text), int64(len(text))) {
		if err != nil {
			return nil, err
		}
		o := object{file: file.Path}
		o.mistyped = json.Unmarshal(document, &o)
		all = append(all, o)
	}
	return all, nil
}
