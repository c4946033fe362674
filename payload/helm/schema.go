package helm

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	schemaFile = "values.schema.json"
	schemaURL  = "file:///" + schemaFile
)

// compileSchemas prepares each chart's schema. One that refers to another document is left out,
// because rendering reads nothing but the chart.
func (r *renderer) compileSchemas() error {
	r.schemas = map[*chart.Chart]*jsonschema.Schema{}
	for c := range r.charts() {
		if len(c.Schema) == 0 {
			continue
		}
		schema, err := compileSchema(c.Schema)
		if _, external := errors.AsType[*jsonschema.LoadURLError](err); external {
			continue
		}
		if err != nil {
			return badInput(r.schemaPath(c), err, "")
		}
		r.schemas[c] = schema
	}
	return nil
}

func compileSchema(data []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

// validate checks values against the schemas of the chart and its subcharts, as an installation would.
func (r *renderer) validate(values table) error {
	if len(r.schemas) == 0 {
		return nil
	}
	effective, err := r.effective(values)
	if err != nil {
		return err
	}
	for c, scope := range r.charts() {
		schema := r.schemas[c]
		if schema == nil {
			continue
		}
		if err := schema.Validate(scope.in(effective)); err != nil {
			problem := badInput(r.schemaPath(c), err, "correct them in --values or --set")
			_, details, _ := strings.Cut(err.Error(), "\n") // The first line only names the schema.
			problem.Message = fmt.Sprintf("the values do not fit the chart's schema: %s", strings.Join(strings.Fields(details), " "))
			return problem
		}
	}
	return nil
}

func (r *renderer) schemaPath(c *chart.Chart) string {
	return r.documentPath(path.Join(c.ChartFullPath(), schemaFile))
}
