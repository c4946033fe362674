package chart

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// A Release is a chart that a holder installs.
type Release struct {
	// Holder is the object, or the entry of a file, that asks for it. Name is the holder's name for it, by which a
	// user can choose it, and Entry is as in [object.Manifest].
	Holder      object.Value
	Name, Entry string
	Chart       Package
	// ReleaseName is Name by default.
	ReleaseName, Namespace string
	KubeVersion            string
	APIVersions            []string

	Values []Layer
	// NewValues is the mapping that gains the keys which no layer has. It should be one that overrides the others.
	NewValues object.Value
	// ValuesList, for a holder that lists its values, takes the place of NewValues: it gains a mapping with those keys.
	ValuesList *object.Value
	// Transformed, if set, selects the rendered files that go through Kustomize or the like before they are applied.
	// Their paths start below the chart's folder, as in "hooks/templates/job.yaml".
	Transformed func(payload.Document) bool
}

// IsInstalled reports whether Helm passes a rendered file on at an installation: a template, or a hook if hooks is set.
// It is for [Release.Transformed].
func IsInstalled(doc payload.Document, hooks bool) bool {
	return !IsCRD(doc) && !strings.HasPrefix(doc.Path, "upgrade/") && (hooks || !strings.HasPrefix(doc.Path, "hooks/"))
}

// IsCRD reports whether a rendered file is from the crds folder of the chart or of a subchart.
func IsCRD(doc payload.Document) bool { return crdFile.MatchString(doc.Path) }

var crdFile = regexp.MustCompile(`^(charts/[^/]+/)*crds/`)

// Install renders the chart, and adds it to y with the editor of its values. If it does not render, it reports that,
// and ok is false. transformed is the YAML of the files that [Release.Transformed] selects. They do not count:
// the caller adds the build that they go into.
func (r Release) Install(ctx context.Context, env source.Env, y *source.Yield) (transformed []byte, ok bool) {
	at := r.Holder.Origin()
	y.Holders = append(y.Holders, r.Holder)
	merged, err := merge(r.Values)
	if err != nil {
		y.Report(source.NotFollowed(at, err, "correct the values"))
		return nil, false
	}
	if slices.ContainsFunc(r.Values, func(l Layer) bool { return IsEncrypted(l.Value.JSON()) }) {
		y.Report(source.NotFollowed(at, ErrEncrypted, "run relmirror on a decrypted copy of the repository, to find any images that the encrypted values add"))
	}
	c := r.chart(env, merged, y)
	rendering, err := env.Renderings.Do(identity(c.Chart), func() (*helm.Rendering, error) { return helm.RenderWithin(ctx, c.Chart, env.Limits) })
	if err != nil {
		y.Report(source.NotFollowed(at, err, "check its values; if the chart asks about the cluster, describe that with --kube-version and --api-versions"))
		return nil, false
	}
	if r.ValuesList != nil {
		r.NewValues = *r.ValuesList
	}
	c.Installs = []source.Install{{
		Holder: at, NewValues: object.Key(r.NewValues),
		Changes: func(wanted []byte) ([]object.Change, error) { return r.changes(merged, wanted) },
	}}
	transformed = r.add(c, *rendering, y)
	r.addPackage(c.Chart, y)
	for _, l := range r.Values {
		y.Kept = append(y.Kept, l.Value.Places()...)
	}
	return transformed, true
}

// chart returns the chart with the release's values, and then with the user's.
func (r Release) chart(env source.Env, values object.Value, y *source.Yield) source.Chart {
	releaseName := cmp.Or(r.ReleaseName, r.Name)
	c := source.Chart{Place: r.Holder.Origin().Object, Selectors: []string{r.Name, path.Join(r.Namespace, r.Name), releaseName}}
	c.Chart = payload.Chart{
		Name: "chart", Source: r.Chart.Source, Archive: r.Chart.Data, KubeVersion: r.KubeVersion, APIVersions: r.APIVersions,
		Values: []payload.Document{{Path: "values.yaml", Data: values.JSON()}},
	}
	if r.Chart.changed != nil {
		c.Archive = r.Chart.changed
	}
	if r.Chart.name != "" {
		c.Selectors = append(c.Selectors, r.Chart.name)
	}
	for _, override := range env.FollowedOverrides() {
		if override.Selects(c.Selectors) {
			y.Report(override.Problems...)
			c.Chart = override.ApplyTo(c.Chart)
		}
	}
	c.ReleaseName, c.Namespace = releaseName, r.Namespace
	return c
}

// identity is equal for two charts that render alike.
func identity(c payload.Chart) string {
	c.Archive = []byte(digest.FromBytes(c.Archive))
	return digest.FromString(fmt.Sprint(c)).Encoded()
}

// add adds the rendered chart under its name in the output. A chart of the repository keeps its own name, which it
// also has when nothing installs it.
func (r Release) add(c source.Chart, rendering helm.Rendering, y *source.Yield) (transformed []byte) {
	selected := make([]bool, len(rendering.Documents))
	for i, doc := range rendering.Documents {
		doc.Path = strings.TrimPrefix(doc.Path, c.Name+"/")
		selected[i] = r.Transformed != nil && r.Transformed(doc)
	}
	name := source.Provisional(cmp.Or(r.Chart.name, r.Name), fmt.Sprint(identity(c.Chart), selected))
	c.Rendering = source.MoveRendering(rendering, func(file string) string { return name + strings.TrimPrefix(file, c.Name) })
	c.Name = name
	for i, doc := range c.Rendering.Documents {
		if selected[i] {
			transformed = append(append(transformed, "\n---\n"...), doc.Data...)
			y.Covered = append(y.Covered, object.Span{Path: source.RenderedDir + doc.Path})
		} else {
			y.Manifests = append(y.Manifests, r.Chart.traced(manifestOf(doc, r.Entry), strings.TrimPrefix(doc.Path, name+"/")))
		}
	}
	y.Charts = append(y.Charts, c)
	y.Report(c.Rendering.Problems...)
	return transformed
}

// addPackage adds the chart to what the mirror gets, and notes the files that went into the release.
func (r Release) addPackage(c payload.Chart, y *source.Yield) {
	c.Archive = r.Chart.Data
	artifacts, err := Artifacts(c)
	if err != nil {
		y.Report(source.NotFollowed(r.Holder.Origin(), err, ""))
	}
	origin := r.Holder.Origin()
	origin.Role = payload.RoleChart
	y.Artifacts, y.Installed = append(y.Artifacts, artifacts...), append(y.Installed, r.Chart.Image(payload.KindChart, origin))
	y.Applied = append(y.Applied, r.Chart.files...)
	r.Chart.vendor(r.Holder.Origin(), y)
	for _, l := range r.Values {
		for _, p := range l.Value.Places() {
			if len(p.Path) == 1 { // a values file
				y.Applied = append(y.Applied, p.File)
			}
		}
	}
}
