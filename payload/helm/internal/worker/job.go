package worker

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
)

// A Job is all that one rendering needs beside the chart.
type Job struct {
	Values      map[string]any
	Release     common.ReleaseOptions
	KubeVersion string
	// APIVersions are those that the cluster has beside Helm's defaults.
	APIVersions []string
	// Deterministic replaces the template functions whose results vary.
	Deterministic bool
}

// A request is a job for a child process. Chart is nil if it is that of the previous request.
type request struct {
	Chart *flatChart
	Job   Job
}

// A result holds the text of each template, or the chart's error.
type result struct {
	Files map[string]string
	Error string
}

func (j Job) render(ctx context.Context, c *chart.Chart) result {
	files, err := j.execute(ctx, c)
	if err != nil {
		return result{Error: err.Error()}
	}
	return result{Files: files}
}

func (j Job) execute(ctx context.Context, c *chart.Chart) (map[string]string, error) {
	version, err := common.ParseKubeVersion(j.KubeVersion)
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, j.APIVersions)
	const skipSchemas = true // Helm's check downloads what a schema refers to, so package helm has its own.
	top, err := commonutil.ToRenderValuesWithSchemaValidation(c, j.Values, j.Release, capabilities, skipSchemas)
	if err != nil {
		return nil, err
	}
	var templates engine.Engine
	if j.Deterministic {
		templates.CustomTemplateFuncs = deterministicFuncs()
	}
	return templates.RenderWithContext(ctx, c, top)
}

// A flatChart is what templates can see of a chart, in a form that gob can send. Gob keeps integers and
// floating-point numbers apart, which JSON would not, and templates print them differently.
type flatChart struct {
	Metadata         []byte // JSON
	Values           map[string]any
	Templates, Files []*common.File
	Subcharts        []*flatChart
}

// registerTypes tells gob of the collections that values hold.
func registerTypes() {
	gob.Register(map[string]any{})
	gob.Register([]any{})
	gob.Register(common.Values{})
}

func flatten(c *chart.Chart) (*flatChart, error) {
	metadata, err := json.Marshal(c.Metadata)
	if err != nil {
		return nil, err
	}
	flat := &flatChart{Metadata: metadata, Values: c.Values, Templates: c.Templates, Files: c.Files}
	for _, sub := range c.Dependencies() {
		flatSub, err := flatten(sub)
		if err != nil {
			return nil, err
		}
		flat.Subcharts = append(flat.Subcharts, flatSub)
	}
	return flat, nil
}

func (f *flatChart) restore() (*chart.Chart, error) {
	restoreEmptyLists(f.Values)
	c := &chart.Chart{Values: f.Values, Templates: f.Templates, Files: f.Files}
	for _, flatSub := range f.Subcharts {
		sub, err := flatSub.restore()
		if err != nil {
			return nil, err
		}
		c.AddDependency(sub)
	}
	return c, json.Unmarshal(f.Metadata, &c.Metadata)
}

// restoreEmptyLists undoes, in place, gob's decoding of an empty list as a nil one, which toYaml would print as null.
func restoreEmptyLists(value any) any {
	switch node := value.(type) {
	case common.Values:
		restoreEmptyLists(map[string]any(node))
	case map[string]any:
		for key, item := range node {
			node[key] = restoreEmptyLists(item)
		}
	case []any:
		if node == nil {
			return []any{}
		}
		for i, item := range node {
			node[i] = restoreEmptyLists(item)
		}
	}
	return value
}
