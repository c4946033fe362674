package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// Following says how the objects of a GitOps repository are followed.
type Following struct {
	// Repos say where the other git repositories are checked out.
	Repos []Repo `json:"repos"`
	// Offline forbids fetching charts, artifacts and URLs.
	Offline bool `json:"offline"`
	// HelmFor gives options to single charts.
	HelmFor []HelmFor `json:"helmFor"`
}

// A Repo says where a git repository is checked out.
type Repo struct {
	URL string `json:"url"`
	Dir Path   `json:"dir"`
}

// UnmarshalText reads "URL=DIR".
func (r *Repo) UnmarshalText(text []byte) error {
	url, dir, _ := strings.Cut(string(text), "=")
	r.URL, r.Dir = url, Path(dir)
	return r.Validate()
}

func (r *Repo) rebase(dir string) { r.Dir.rebase(dir) }

// Validate reports a repository that lacks one of its parts.
func (r Repo) Validate() error {
	if r.URL == "" || r.Dir == "" {
		return errors.New("write URL=DIR, such as https://git.example/shop/deploy=../deploy")
	}
	return nil
}

// HelmFor gives options to the charts of one name.
type HelmFor struct {
	Name string `json:"name"`
	HelmOptions
}

// Validate reports options that are for no chart.
func (h HelmFor) Validate() error {
	if h.Name == "" {
		return errors.New(`it needs the key "name"`)
	}
	return nil
}

// AddValuesFor reads "NAME=FILE".
func (f *Following) AddValuesFor(pair string) error {
	name, file, _ := strings.Cut(pair, "=")
	if name == "" || file == "" {
		return fmt.Errorf("%q is not NAME=FILE", pair)
	}
	f.HelmFor = append(f.HelmFor, HelmFor{Name: name, HelmOptions: HelmOptions{Values: []Path{Path(file)}}})
	return nil
}

func (f Following) addTo(in *release.Input) {
	in.Offline, in.HelmFor = f.Offline, f.ChartOptions()
	for _, r := range f.Repos {
		in.Repos = append(in.Repos, release.Repo{URL: r.URL, Dir: string(r.Dir)})
	}
}

// ChartOptions returns HelmFor as package release takes it.
func (f Following) ChartOptions() (all []release.HelmFor) {
	for _, h := range f.HelmFor {
		all = append(all, release.HelmFor{Name: h.Name, Options: h.Options()})
	}
	return all
}

// afterChartName matches what follows the name in the last part of a chart's location.
var afterChartName = regexp.MustCompile(`[:@?].*|(-v?\d+\.\d+\.\d+.*)?\.(tgz|tar\.gz)$`)

// KeepChartOptions is called before media or a record take the place of the file's sources. The options of its charts
// then go to the stored charts of the same names. It warns of the values files that are not on this machine.
func (s *Settings) KeepChartOptions() (problems payload.Problems) {
	var kept []HelmFor
	for _, c := range s.Charts {
		name := cmp.Or(c.Name, afterChartName.ReplaceAllString(path.Base(filepath.ToSlash(string(c.Chart))), ""))
		c.Values = slices.DeleteFunc(slices.Clone(c.Values), func(file Path) bool {
			_, err := os.Stat(string(file))
			if err != nil {
				problems = append(problems, payload.Problem{Severity: payload.Warning, Code: CodeUsage, Origins: []payload.Origin{{File: string(file)}},
					Message: "this values file is not on this machine, so the chart " + name + " keeps the values that were stored with it in the media or release record"})
			}
			return err != nil
		})
		if !reflect.ValueOf(c.HelmOptions).IsZero() {
			kept = append(kept, HelmFor{Name: name, HelmOptions: c.HelmOptions})
		}
	}
	s.HelmFor, s.Charts = append(kept, s.HelmFor...), nil
	return problems
}
