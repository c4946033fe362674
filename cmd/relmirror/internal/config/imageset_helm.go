package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A setHelm is the charts of an [imageSet].
type setHelm struct {
	Repositories []setRepository `json:"repositories"`
	Local        []setLocalChart `json:"local"`
}

type setChart struct {
	Name       string      `json:"name"`
	Version    string      `json:"version"`
	Path       Path        `json:"path"`
	ImagePaths []imagePath `json:"imagePaths"`
	setPlatforms
}

type setLocalChart struct{ setChart }

func (c setLocalChart) Validate() error {
	if c.Path == "" {
		return errors.New(`a local chart needs the key "path"`)
	}
	return Chart{Chart: PathOrRef(c.Path), Name: c.Name}.Validate()
}

type setRepository struct {
	Name   string     `json:"name"`
	URL    string     `json:"url"`
	Charts []setChart `json:"charts"`
}

func (r setRepository) Validate() error {
	if r.URL == "" {
		return errors.New(`a repository needs the key "url"`)
	}
	return nil
}

// An imagePath is a JSONPath to further images in what a chart renders, such as {.spec.agents[*].image}.
type imagePath string

func (p imagePath) rule() payload.Rule {
	path := strings.TrimPrefix(strings.ReplaceAll(strings.Trim(string(p), "{$} "), "..", ".**."), ".")
	return payload.Rule{Path: path, Is: payload.IsImage, Why: "it is under imagePaths"}
}

func (p imagePath) Validate() error {
	if p.rule().Validate() != nil {
		return fmt.Errorf("%q under imagePaths is not a plain path such as {.spec.agents[*].image}: write [*] in place of a filter or a range", p)
	}
	return nil
}

func (h setHelm) addTo(s *Settings) {
	add := func(chart Chart, paths []imagePath) {
		s.Charts = append(s.Charts, chart)
		for _, path := range paths {
			s.Rules = append(s.Rules, path.rule())
		}
	}
	for _, repository := range h.Repositories {
		prefix := strings.TrimRight(repository.URL, "/") + "/"
		if len(repository.Charts) == 0 {
			add(Chart{Chart: PathOrRef(prefix + "*")}, nil)
		}
		for _, c := range repository.Charts {
			chart := Chart{Chart: PathOrRef(prefix + c.Name)}
			if c.Version != "" {
				// The version keeps apart the folders of one chart that is taken twice.
				chart.Chart, chart.Name = chart.Chart+PathOrRef(":"+c.Version), c.Name+"-"+c.Version
			}
			add(chart, c.ImagePaths)
		}
	}
	for _, c := range h.Local {
		add(Chart{Chart: PathOrRef(c.Path), Name: c.Name}, c.ImagePaths)
	}
}
