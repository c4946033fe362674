package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/relmirror/relmirror/payload"
)

// defaultKubeVersion is that of the Helm release that is linked in.
const defaultKubeVersion = "1.37.0"

// A renderer renders one chart with many sets of values, all of which enable the same subcharts.
type renderer struct {
	name         string
	chart        *chart.Chart
	release      common.ReleaseOptions
	capabilities *common.Capabilities
	schemas      map[*chart.Chart]*jsonschema.Schema
}

func newRenderer(c payload.Chart, values table) (*renderer, error) {
	loaded, err := unpack(c.Name, c.Archive)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(c.Name, loaded.Name())
	if loaded.Metadata.Type == "library" {
		return nil, badInput(name, errors.New("a library chart cannot be installed"), "name the chart that uses it")
	}
	capabilities, err := capabilitiesOf(c, loaded.Metadata)
	if err != nil {
		return nil, badInput(name, err, "give the cluster's version with --kube-version, such as "+defaultKubeVersion)
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, badInput(name, err, "")
	}
	release := common.ReleaseOptions{
		Name: cmp.Or(c.ReleaseName, name), Namespace: cmp.Or(c.Namespace, "default"), Revision: 1, IsInstall: true,
	}
	r := &renderer{name: name, chart: loaded, release: release, capabilities: capabilities}
	return r, r.compileSchemas()
}

// validatedRenderer returns c's renderer and its user's values, which its schemas accept.
func validatedRenderer(c payload.Chart) (*renderer, table, error) {
	values, err := userValues(c)
	if err != nil {
		return nil, nil, err
	}
	r, err := newRenderer(c, values)
	if err != nil {
		return nil, nil, err
	}
	return r, values, r.validate(values)
}

func capabilitiesOf(c payload.Chart, metadata *chart.Metadata) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(c.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("not a Kubernetes version: %w", err)
	}
	if metadata.KubeVersion != "" && !chartutil.IsCompatibleRange(metadata.KubeVersion, version.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, not %s", metadata.KubeVersion, version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, c.APIVersions)
	return capabilities, nil
}

// charts yields the chart and its enabled subcharts, each with the keys that lead to its values.
func (r *renderer) charts() iter.Seq2[*chart.Chart, valuePath] {
	return func(yield func(*chart.Chart, valuePath) bool) {
		var visit func(*chart.Chart, valuePath) bool
		visit = func(c *chart.Chart, scope valuePath) bool {
			return yield(c, scope) && !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool {
				return !visit(sub, scope.child(sub.Name()))
			})
		}
		visit(r.chart, nil)
	}
}

// effective returns values as the templates see them, with the defaults filled in.
func (r *renderer) effective(values table) (table, error) {
	merged, err := commonutil.CoalesceValues(r.chart, values)
	if err != nil {
		return nil, badInput(r.name, err, "")
	}
	return merged, nil
}

// render returns the documents of an installation, and those of the templates that only an upgrade renders.
func (r *renderer) render(ctx context.Context, values table, funcs template.FuncMap) (*Rendering, error) {
	files, err := r.execute(ctx, values, r.release, funcs)
	if err != nil {
		return nil, err
	}
	rendering := &Rendering{}
	if waiting := r.awaitingUpgrade(files); len(waiting) > 0 {
		upgrade := r.release
		upgrade.Revision, upgrade.IsInstall, upgrade.IsUpgrade = 2, false, true
		upgraded, err := r.execute(ctx, values, upgrade, funcs)
		for _, problem := range payload.AsProblems(err, payload.Warning, payload.CodeUnreadable) {
			problem.Severity, problem.Message = payload.Warning, "images that only an upgrade needs may be missing: "+problem.Message
			rendering.Problems = append(rendering.Problems, problem)
		}
		for _, name := range waiting {
			_, inChart, _ := strings.Cut(name, "/")
			files[path.Join(r.name, upgradeDir, inChart)] = upgraded[name]
		}
	}
	rendering.Documents = r.documents(files)
	return rendering, ctx.Err()
}

const upgradeDir = "upgrade"

var (
	asksForUpgrade = regexp.MustCompile(`\.Release\.Is(Upgrade|Install)`)
	mayRunImage    = regexp.MustCompile(`(?i)image|container|pod|job|deployment|statefulset|daemonset`)
)

// awaitingUpgrade returns the templates that rendered nothing, test for an upgrade, and could name an image. An upgrade is
// rendered only if there are any, because many charts fail one without the passwords of the installed release.
func (r *renderer) awaitingUpgrade(files map[string]string) []string {
	var names []string
	for c := range r.charts() {
		for _, file := range c.Templates {
			name := path.Join(c.ChartFullPath(), file.Name)
			text, executed := files[name]
			empty := executed && !hasContent.MatchString(strings.ReplaceAll(text, "---", ""))
			if empty && asksForUpgrade.Match(file.Data) && mayRunImage.Match(file.Data) {
				names = append(names, name)
			}
		}
	}
	return names
}

// execute runs the templates, with funcs in place of Helm's functions of the same names.
func (r *renderer) execute(ctx context.Context, values table, release common.ReleaseOptions, funcs template.FuncMap) (map[string]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	const skipSchemas = true // Helm's check downloads what a schema refers to; see validate.
	top, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, values, release, r.capabilities, skipSchemas)
	if err != nil {
		return nil, badInput(r.name, err, "")
	}
	// A template cannot be interrupted, so a cancelled call leaves it to finish alone.
	var files map[string]string
	done := make(chan error, 1)
	go func() {
		var err error
		files, err = engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, r.chart, top)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, r.templateProblem(err)
		}
	}
	return files, nil
}

// templatePlace finds the template and line in the engine's errors, which have no fields for them.
var templatePlace = regexp.MustCompile(`([^\s(:"]+/templates/[^:\n]+):(\d+)`)

func (r *renderer) templateProblem(err error) payload.Problem {
	problem := badInput(r.name, err, "if the chart needs values, give them with --values or --set")
	problem.Message = strings.Join(strings.Fields(problem.Message), " ")
	if place := templatePlace.FindStringSubmatch(err.Error()); place != nil {
		line, _ := strconv.Atoi(place[2]) // Digits only.
		problem.Origins = []payload.Origin{{File: r.documentPath(place[1]), Line: line}}
	}
	return problem
}

// documentPath replaces the chart's own name, with which Helm's paths start, by its name in the release.
func (r *renderer) documentPath(helmPath string) string {
	_, rest, _ := strings.Cut(helmPath, "/")
	return r.name + "/" + rest
}
