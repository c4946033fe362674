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

// A Site is Helm options that the user gave, with their files read.
type Site struct {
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

// ReadSite reads the values files of opts.
func (e Env) ReadSite(chart string, opts HelmOptions) Site {
	site := Site{Chart: chart, Set: opts.Set, APIVersions: opts.APIVersions, KubeVersion: opts.KubeVersion, ReleaseName: opts.ReleaseName, Namespace: opts.Namespace}
	for _, name := range opts.Values {
		if e.IsCredential(name) {
			site.Problems = append(site.Problems, secrets.Refuse(name, "reading it as a chart's values"))
			continue
		}
		data, err := e.Files.Read(name)
		if err == nil {
			err = yamledit.CheckSize(name, data, e.Limits.OrDefault().ParseMemory)
		}
		if err != nil {
			site.Problems = append(site.Problems, report.UnreadableAt(name, err)...)
			continue
		}
		if !hasContent.Match(payload.Text(data)) {
			site.Problems = append(site.Problems, report.At(name, payload.Warning, report.CodeUnused,
				"the values file is empty, so it changes nothing", "check the command that wrote it"))
		}
		doc := payload.Document{Path: filepath.Base(name), Data: data}
		if info, err := os.Stat(name); err == nil {
			doc.Mode = info.Mode().Perm()
		}
		site.Values = append(site.Values, doc)
	}
	return site
}

// hasContent matches a line of YAML that is not blank, a comment or a separator.
var hasContent = regexp.MustCompile(`(?m)^[\s-]*[^#\s-]`)

// FollowedSites returns the options for the charts of holders: those of a stored release, then this run's.
func (e Env) FollowedSites() []Site {
	if e.Stored == nil {
		return e.Sites
	}
	return slices.Concat(e.Stored.Sites, e.Sites)
}

// Selects reports whether the options are for a chart that is known by these names.
func (s Site) Selects(selectors []string) bool {
	return s.Chart == "" || slices.Contains(selectors, s.Chart)
}

// ApplyTo returns chart with the options after its own.
func (s Site) ApplyTo(chart payload.Chart) payload.Chart {
	// One settings file may serve both sides of an air gap. What a stored chart has from it is not applied again.
	if s.Chart != "" {
		s.Values = slices.DeleteFunc(slices.Clone(s.Values), func(file payload.Document) bool {
			return slices.ContainsFunc(chart.Values, func(own payload.Document) bool { return bytes.Equal(own.Data, file.Data) })
		})
		s.Set, s.APIVersions = without(s.Set, chart.Set), without(s.APIVersions, chart.APIVersions)
	}
	chart.Values = slices.Concat(chart.Values, s.Values)
	chart.Set = slices.Concat(chart.Set, s.Set)
	chart.APIVersions = slices.Concat(chart.APIVersions, s.APIVersions)
	chart.KubeVersion = cmp.Or(s.KubeVersion, chart.KubeVersion)
	chart.ReleaseName = cmp.Or(s.ReleaseName, chart.ReleaseName)
	chart.Namespace = cmp.Or(s.Namespace, chart.Namespace)
	return chart
}

func without(items, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(unwanted, item) })
}
