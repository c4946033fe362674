package config

import (
	"bytes"
	"encoding"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

const (
	checkout   = "../../../.."
	schemaFile = checkout + "/docs/relmirror.schema.json"
)

type schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Title      string             `json:"title,omitempty"`
	Type       []string           `json:"type,omitempty"`
	Enum       []string           `json:"enum,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Others     any                `json:"additionalProperties,omitempty"` // a schema, or false
	AnyOf      []*schema          `json:"anyOf,omitempty"`
}

var choices = map[reflect.Type][]string{
	reflect.TypeFor[payload.Layout]():   {"path", "host", "flat", "oc-mirror"},
	reflect.TypeFor[payload.Pin]():      {"both", "digest", "tag"},
	reflect.TypeFor[payload.NodeType](): {"openshift", "containerd", "crio", "k3s", "talos", "docker"},
	reflect.TypeFor[payload.Meaning]():  {"image", "notImage"},
}

// schemaOf follows the decoder's rules, from the same fields.
func schemaOf(t reflect.Type) *schema {
	// Unquoted, a version such as 1.30 is a number to a validator. The decoder takes it as written.
	scalar := &schema{Type: []string{"string", "number", "boolean"}}
	readsText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch fields := fieldsOf(t); {
	case choices[t] != nil:
		return &schema{Enum: choices[t]}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return &schema{AnyOf: []*schema{{Type: []string{"array", "null"}, Items: schemaOf(t.Elem())}, schemaOf(t.Elem())}}
	case t.Kind() == reflect.Map:
		return &schema{Type: []string{"object"}, Others: schemaOf(t.Elem())}
	case t.Kind() == reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case t.Kind() == reflect.Int:
		return &schema{Type: []string{"integer"}}
	case len(fields) > 0:
		object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: false}
		if readsText || shortForms[t] != "" {
			object.Type = append(object.Type, "string")
		}
		for key, field := range fields {
			object.Properties[key] = schemaOf(field.Type)
		}
		return object
	}
	return scalar
}

func TestPublishedSchemaIsCurrent(t *testing.T) {
	root := schemaOf(reflect.TypeFor[Settings]())
	root.Dialect, root.Title = "https://json-schema.org/draft/2020-12/schema", "relmirror.yaml"
	want, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(schemaFile, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(schemaFile); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date: run make docs (%v)", schemaFile, err)
	}
}

func validate(t *testing.T, text []byte) error {
	t.Helper()
	published, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	return published.Validate(document)
}

func TestSchemaAndLoaderAcceptTheExamples(t *testing.T) {
	files := []string{"testdata/format1.yaml"}
	err := filepath.WalkDir(checkout+"/examples", func(path string, e fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(e.Name(), "relmirror.yaml") {
			files = append(files, path)
		}
		return err
	})
	if err != nil || len(files) < 2 {
		t.Fatalf("found only %v: %v", files, err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if err := validate(t, text); err != nil {
			t.Errorf("%s: %v", file, err)
		}
		if _, err := Load(file); err != nil {
			t.Error(err)
		}
	}
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for _, text := range []string{"exlude: [a]", "layout: deep", "charts: [{chart: a, value: b}]", "noAttachments: 1"} {
		if validate(t, []byte(text)) == nil {
			t.Errorf("%q passed", text)
		}
	}
}
