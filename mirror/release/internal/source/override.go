package source

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// HelmOptions shape the rendering of a chart, as helm's flags of the same names do.
type HelmOptions struct {
	Values, Set, APIVersions            []string
	KubeVersion, ReleaseName, Namespace string
}

// IsZero reports whether no option is set.
func (o HelmOptions) IsZero() bool {
	return len(o.Values)+len(o.Set)+len(o.APIVersions) == 0 && o.KubeVersion+o.ReleaseName+o.Namespace == ""
}

// An Override is Helm options that the user gave, with their files read.
type Override struct {
	// Chart is one of [Chart.Selectors]. If it is empty, the options are for every chart.
	Chart       string             `json:"chart,omitempty"`
	Values      []payload.Document `json:"values,omitempty"`
	Set         []string           `json:"set,omitempty"`
	APIVersions []string           `json:"apiVersions,omitempty"`
	KubeVersion string             `json:"kubeVersion,omitempty"`
	// A holder's release has a name and a namespace already, and keeps them.
	ReleaseName string `json:"-"`
	Namespace   string `json:"-"`
	// Problems are those of reading the files. They matter once a chart takes the options.
	Problems payload.Problems `json:"-"`
}

// ReadOverride reads the values files of opts.
func (e Env) ReadOverride(chart string, opts HelmOptions) Override {
	override := Override{Chart: chart, Set: opts.Set, APIVersions: opts.APIVersions, KubeVersion: opts.KubeVersion, ReleaseName: opts.ReleaseName, Namespace: opts.Namespace}
	for _, name := range opts.Values {
		if e.IsCredential(name) {
			override.Problems = append(override.Problems, secrets.Refuse(name, "reading it as a chart's values"))
			continue
		}
		data, err := e.Files.Read(name)
		if err == nil {
			err = yamledit.CheckSize(name, data, e.Limits.OrDefault().ParseMemory)
		}
		if err != nil {
			override.Problems = append(override.Problems, report.UnreadableAt(name, err)...)
			continue
		}
		if !hasContent.Match(payload.Text(data)) {
			override.Problems = append(override.Problems, report.At(name, payload.Warning, report.CodeUnused,
				"the values file is empty, so it changes nothing", "check the command that wrote it"))
		}
		doc := payload.Document{Path: filepath.Base(name), Data: data}
		if info, err := os.Stat(name); err == nil {
			doc.Mode = info.Mode().Perm()
		}
		override.Values = append(override.Values, doc)
	}
	return override
}

// hasContent matches a line of YAML that is not blank, a comment or a separator.
var hasContent = regexp.MustCompile(`(?m)^[\s-]*[^#\s-]`)

// FollowedOverrides returns the options for the charts of holders: those of a stored release, then this run's.
func (e Env) FollowedOverrides() []Override {
	if e.Stored == nil {
		return e.Overrides
	}
	return slices.Concat(e.Stored.Overrides, e.Overrides)
}

// Selects reports whether the options are for a chart that is known by these names.
func (o Override) Selects(selectors []string) bool {
	return o.Chart == "" || slices.Contains(selectors, o.Chart)
}

// ApplyTo returns chart with the options after its own.
func (o Override) ApplyTo(chart payload.Chart) payload.Chart {
	// One settings file may serve both sides of an air gap. What a stored chart has from it is not applied again.
	if o.Chart != "" {
		o.Values = slices.DeleteFunc(slices.Clone(o.Values), func(file payload.Document) bool {
			return slices.ContainsFunc(chart.Values, func(own payload.Document) bool { return bytes.Equal(own.Data, file.Data) })
		})
		o.Set, o.APIVersions = without(o.Set, chart.Set), without(o.APIVersions, chart.APIVersions)
	}
	chart.Values = slices.Concat(chart.Values, o.Values)
	chart.Set = slices.Concat(chart.Set, o.Set)
	chart.APIVersions = slices.Concat(chart.APIVersions, o.APIVersions)
	chart.KubeVersion = cmp.Or(o.KubeVersion, chart.KubeVersion)
	chart.ReleaseName = cmp.Or(o.ReleaseName, chart.ReleaseName)
	chart.Namespace = cmp.Or(o.Namespace, chart.Namespace)
	return chart
}

func without(items, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(unwanted, item) })
}
