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

	"github.com/dustin/go-humanize"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm/internal/worker"
)

// DefaultKubeVersion is the Kubernetes version that is assumed for a chart that is given none. It is that of
// the Helm release that is linked in.
const DefaultKubeVersion = "1.37.0"

// A renderer renders one chart with many sets of values, all of which enable the same subcharts.
type renderer struct {
	name        string
	chart       *chart.Chart
	release     common.ReleaseOptions
	kubeVersion string
	apiVersions []string
	worker      *worker.Worker
	schemas     map[*chart.Chart]*jsonschema.Schema
}

func newWorker(limits payload.Limits) *worker.Worker {
	limits = limits.OrDefault()
	return &worker.Worker{Time: limits.RenderTime, Memory: limits.RenderMemory}
}

func newRenderer(w *worker.Worker, c payload.Chart, values table) (*renderer, error) {
	loaded, err := unpack(c.Name, c.Archive)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(c.Name, loaded.Name())
	if loaded.Metadata.Type == "library" {
		return nil, badInput(name, errors.New("a library chart cannot be installed"), "name the chart that uses it")
	}
	kubeVersion := cmp.Or(c.KubeVersion, DefaultKubeVersion)
	if err := checkKubeVersion(kubeVersion, loaded.Metadata); err != nil {
		return nil, badInput(name, err, "give the cluster's version with --kube-version, such as "+DefaultKubeVersion)
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, badInput(name, err, "")
	}
	release := common.ReleaseOptions{
		Name: cmp.Or(c.ReleaseName, name), Namespace: cmp.Or(c.Namespace, "default"), Revision: 1, IsInstall: true,
	}
	r := &renderer{name: name, chart: loaded, release: release, kubeVersion: kubeVersion, apiVersions: c.APIVersions, worker: w}
	return r, r.compileSchemas()
}

// validatedRenderer returns c's renderer and its user's values, which its schemas accept.
func validatedRenderer(w *worker.Worker, c payload.Chart) (*renderer, table, error) {
	values, err := userValues(c)
	if err != nil {
		return nil, nil, err
	}
	r, err := newRenderer(w, c, values)
	if err != nil {
		return nil, nil, err
	}
	return r, values, r.validate(values)
}

func checkKubeVersion(text string, metadata *chart.Metadata) error {
	version, err := common.ParseKubeVersion(text)
	if err != nil {
		return fmt.Errorf("not a Kubernetes version: %w", err)
	}
	if metadata.KubeVersion != "" && !chartutil.IsCompatibleRange(metadata.KubeVersion, version.String()) {
		return fmt.Errorf("the chart needs Kubernetes %s, not %s", metadata.KubeVersion, version)
	}
	return nil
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
func (r *renderer) render(ctx context.Context, values table, deterministic bool) (*Rendering, error) {
	files, err := r.execute(ctx, values, r.release, deterministic)
	if err != nil {
		return nil, err
	}
	rendering := &Rendering{}
	if waiting := r.awaitingUpgrade(files); len(waiting) > 0 {
		upgrade := r.release
		upgrade.Revision, upgrade.IsInstall, upgrade.IsUpgrade = 2, false, true
		upgraded, err := r.execute(ctx, values, upgrade, deterministic)
		if r.worker.Err() != nil {
			return nil, err
		}
		for _, problem := range payload.AsProblems(err, payload.Warning, payload.CodeUnreadable) {
			problem.Severity, problem.Message = payload.Warning, "the chart could not be rendered as an upgrade, so images that only an upgrade needs may be missing: "+problem.Message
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

func (r *renderer) execute(ctx context.Context, values table, release common.ReleaseOptions, deterministic bool) (map[string]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	job := worker.Job{Values: values, Release: release, KubeVersion: r.kubeVersion, APIVersions: r.apiVersions, Deterministic: deterministic}
	files, err := r.worker.Render(ctx, r.chart, job)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, worker.ErrTime):
		return nil, r.limitProblem(fmt.Sprintf("longer than the limit of %gs", r.worker.Time.Seconds()), "--max-render-time")
	case errors.Is(err, worker.ErrMemory):
		return nil, r.limitProblem("more memory than the limit of "+humanize.IBytes(uint64(r.worker.Memory)), "--max-render-memory")
	case r.worker.Err() != nil:
		problem := badInput(r.name, err, "check that the machine has memory to spare, and run the command again")
		problem.Severity = payload.Failure
		return nil, problem
	case err != nil:
		return nil, r.templateProblem(err)
	}
	return files, nil
}

func (r *renderer) limitProblem(takes, flag string) payload.Problem {
	problem := badInput(r.name, fmt.Errorf("rendering the chart takes %s (%s)", takes, flag),
		"look for an endless loop, or a value that passes itself to tpl; if the chart is correct, raise the limit with "+flag)
	problem.Code = payload.CodeLimit
	return problem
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
