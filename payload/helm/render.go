package helm

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/relmirror/relmirror/payload"
)

// Codes of the problems that this package reports.
const (
	// CodeNoValue is a reference that no value of the chart points at the mirror.
	CodeNoValue payload.Code = "no-chart-value"
	// CodeSideEffect is a change, other than to a reference, that the values for the mirror make.
	CodeSideEffect payload.Code = "chart-side-effect"
)

// A Rendering is what a chart would install.
type Rendering struct {
	// Documents are sorted by path. Each has the path of its template or CRD file, under "NAME/";
	// hooks are under "NAME/hooks/", and templates that only an upgrade renders under "NAME/upgrade/".
	Documents []payload.Document
	// Images are those that the chart and its enabled subcharts declare in the annotation artifacthub.io/images.
	Images   []payload.Image
	Problems payload.Problems
}

// Render renders c as "helm template --include-crds" does: lookup finds nothing, and random values
// differ from call to call. It uses no network. An error in the chart or its values is a
// [payload.Problem], at the template and line where those are known.
func Render(ctx context.Context, c payload.Chart) (*Rendering, error) {
	return RenderWithin(ctx, c, payload.Limits{})
}

// RenderWithin is [Render] with other limits than the default ones. A chart that passes one is a
// [payload.Problem] with [payload.CodeLimit].
func RenderWithin(ctx context.Context, c payload.Chart, limits payload.Limits) (*Rendering, error) {
	w := newWorker(limits)
	defer w.Close()
	r, values, err := validatedRenderer(w, c)
	if err != nil {
		return nil, err
	}
	rendering, err := r.render(ctx, values, false)
	if err != nil {
		return nil, err
	}
	for sub := range r.charts() {
		rendering.addDeclared(r.documentPath(path.Join(sub.ChartFullPath(), chartFile)), sub)
	}
	rendering.Images = payload.Merge(rendering.Images)
	return rendering, nil
}

const imagesAnnotation = "artifacthub.io/images"

func (r *Rendering) addDeclared(file string, c *chart.Chart) {
	origin := payload.Origin{
		File: file, Field: "annotations." + imagesAnnotation, Role: payload.RoleAnnotation,
		Why: "the chart declares it in " + imagesAnnotation,
	}
	warn := func(text string, cause error) {
		r.Problems = append(r.Problems, payload.Problem{
			Severity: payload.Warning, Code: payload.CodeInvalid, Image: text, Origins: []payload.Origin{origin}, Err: cause,
			Message: fmt.Sprintf("ignored in %s: %v", imagesAnnotation, cause),
			Hint:    "if the release needs an image that its templates do not name, add it with --image",
		})
	}
	var declared []struct {
		Image string `yaml:"image"`
	}
	if err := yaml.Unmarshal([]byte(c.Metadata.Annotations[imagesAnnotation]), &declared); err != nil {
		warn("", err)
	}
	for _, entry := range declared {
		origin.Line = lineInChartFile(c, entry.Image)
		ref, err := payload.ParseRef(entry.Image)
		if err != nil {
			warn(entry.Image, err)
			continue
		}
		r.Images = append(r.Images, payload.Image{Source: ref, Origins: []payload.Origin{origin}})
	}
}

// lineInChartFile returns the first line of c's Chart.yaml that holds text, or 0.
func lineInChartFile(c *chart.Chart, text string) int {
	for _, file := range c.Raw {
		if file.Name == chartFile && text != "" {
			lines := strings.Split(string(file.Data), "\n")
			return slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) }) + 1
		}
	}
	return 0
}
