package config

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

const okdGraph = "https://origin-release.ci.openshift.org/graph"

// A setPlatform is the OpenShift releases of an [imageSet].
type setPlatform struct {
	Channels          []setChannel `json:"channels"`
	Release           *setRef      `json:"release"`
	Architectures     []string     `json:"architectures"`
	KubeVirtContainer *bool        `json:"kubeVirtContainer"`
	Graph             bool         `json:"graph"`
	// Platforms select the multi-architecture release, which is copied whole.
	Platforms []struct{ Os, Architecture string } `json:"platforms"`
	Origin    payload.Origin
}

func (p setPlatform) addTo(s *Settings) {
	if len(p.Platforms) > 0 {
		p.Architectures = []string{"multi"}
	}
	if releases := p.releases(); len(releases) > 0 {
		s.Releases, s.SetHasReleases = append(s.Releases, releases...), true
	}
	if p.Graph {
		s.Graph, s.GraphOrigin = true, p.Origin
	}
	if p.KubeVirtContainer != nil {
		s.NoBootImages, s.SetHasKubeVirt = !*p.KubeVirtContainer, true
	}
}

func (p setPlatform) releases() (releases []Release) {
	if p.Release != nil {
		releases = append(releases, Release{Release: p.Release.Ref, Origin: p.Release.Origin})
	}
	architectures := p.Architectures
	if len(architectures) == 0 {
		architectures = []string{""}
	}
	for _, c := range p.Channels {
		for _, arch := range architectures {
			releases = append(releases, c.release(arch))
		}
	}
	// Of several OpenShift channels, oc-mirror also takes the update through them all.
	for _, arch := range architectures {
		joined := slices.DeleteFunc(slices.Clone(releases), func(r Release) bool { return r.Channel == "" || r.Graph != "" || r.Architecture != arch })
		if len(joined) > 1 {
			releases = append(releases, Release{Joins: joined, Origin: joined[len(joined)-1].Origin})
		}
	}
	return releases
}

type setChannel struct {
	Name         string `json:"name"`
	Type         string `json:"type"`
	ShortestPath bool   `json:"shortestPath"`
	Full         bool   `json:"full"`
	MinVersion   string `json:"minVersion"`
	MaxVersion   string `json:"maxVersion"`
	Origin       payload.Origin
}

func (c *setChannel) Validate() error {
	if c.Type != "" && c.Type != "ocp" && c.Type != "okd" {
		return fmt.Errorf(`"type: %s" is neither ocp nor okd`, c.Type)
	}
	return c.release("").InChannel("").Validate()
}

func (c *setChannel) release(arch string) Release {
	r := Release{Channel: c.Name, Architecture: arch, MinVersion: c.MinVersion, MaxVersion: c.MaxVersion, Full: c.Full, Origin: c.Origin}
	// As in oc-mirror, a path without a minVersion starts at the channel's oldest release, and shortestPath without
	// any range selects only the newest.
	if c.ShortestPath && (c.Full || c.MinVersion != "" || c.MaxVersion != "") {
		r.ShortestPath, r.Full = true, c.MinVersion == ""
	}
	if c.Type == "okd" {
		r.Graph = okdGraph
	}
	return r
}
