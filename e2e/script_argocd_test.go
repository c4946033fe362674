package e2e

import (
	"encoding/json"
	"strings"
	"text/template"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/yaml"
)

func init() {
	installReaders["argocd"] = argoInstalls
	installReaders["k3s"] = k3sInstalls
}

type argoSource struct {
	RepoURL, Chart, TargetRevision string
	Helm                           struct {
		ValueFiles   []string
		Values       string
		ValuesObject json.RawMessage
	}
}

type argoApplication struct {
	Metadata struct{ Name string }
	Spec     struct {
		Source  argoSource
		Sources []argoSource
	}
}

// argoInstalls reads Applications, and ApplicationSets with a list generator and Go templates. The ref "values" is
// the working directory.
func argoInstalls(ts *testscript.TestScript, objects []string) (installs []helmInstall) {
	for _, text := range objects {
		for _, app := range argoApplications(ts, text) {
			for _, source := range append(app.Spec.Sources, app.Spec.Source) {
				if source.Chart == "" {
					continue
				}
				install := helmInstall{name: app.Metadata.Name, chart: "oci://" + source.RepoURL + "/" + source.Chart, version: source.TargetRevision}
				for _, file := range source.Helm.ValueFiles {
					install.values = append(install.values, ts.ReadFile(strings.TrimPrefix(file, "$values/")))
				}
				if source.Helm.ValuesObject != nil {
					source.Helm.Values = string(source.Helm.ValuesObject)
				}
				install.values = append(install.values, source.Helm.Values)
				installs = append(installs, install)
			}
		}
	}
	return installs
}

func argoApplications(ts *testscript.TestScript, text string) (apps []argoApplication) {
	var set struct {
		Kind string
		Spec struct {
			Generators []struct {
				List struct{ Elements []map[string]string }
			}
			Template argoApplication
		}
	}
	if ts.Check(yaml.Unmarshal([]byte(text), &set)); set.Kind != "ApplicationSet" {
		apps = make([]argoApplication, 1)
		ts.Check(yaml.Unmarshal([]byte(text), &apps[0]))
		return apps
	}
	for _, element := range set.Spec.Generators[0].List.Elements {
		app := set.Spec.Template
		source := &app.Spec.Source
		for _, field := range []*string{&app.Metadata.Name, &source.RepoURL, &source.Chart, &source.TargetRevision, &source.Helm.Values} {
			var filled strings.Builder
			ts.Check(template.Must(template.New("").Option("missingkey=error").Parse(*field)).Execute(&filled, element))
			*field = filled.String()
		}
		apps = append(apps, app)
	}
	return apps
}

// k3sInstalls reads HelmCharts, each before its HelmChartConfig.
func k3sInstalls(ts *testscript.TestScript, objects []string) (installs []helmInstall) {
	for _, text := range objects {
		var o struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     struct{ Repo, Chart, Version, ValuesContent string }
		}
		if ts.Check(yaml.Unmarshal([]byte(text), &o)); o.Kind == "HelmChart" {
			installs = append(installs, helmInstall{name: o.Metadata.Name, chart: o.Spec.Repo + o.Spec.Chart, version: o.Spec.Version})
		}
		last := &installs[len(installs)-1]
		last.values = append(last.values, o.Spec.ValuesContent)
	}
	return installs
}
