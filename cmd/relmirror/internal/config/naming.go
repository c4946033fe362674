package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// Naming says what images are called in the mirror.
type Naming struct {
	To     string            `json:"to"`
	Layout payload.Layout    `json:"layout"`
	Pin    payload.Pin       `json:"pin"`
	Name   string            `json:"name"`
	Map    []payload.MapRule `json:"map"`
}

// Mirror returns the mirror that To names, with the other settings applied.
func (n Naming) Mirror() (payload.Mirror, error) {
	if n.To == "" {
		return payload.Mirror{}, errors.New("no mirror was named: add --to HOST[/PATH]")
	}
	if strings.IndexAny(n.To, "/.~") == 0 {
		return payload.Mirror{}, fmt.Errorf("--to: %q is a path, and not a registry's HOST[/PATH]: to copy images to a directory, use pack --media DIR", n.To)
	}
	m, err := payload.ParseMirror(n.To)
	if err != nil {
		return m, fmt.Errorf("--to: %w", err)
	}
	m.Layout, m.Owner = cmp.Or(n.Layout, m.Layout), cmp.Or(n.Name, m.Owner)
	for _, rule := range n.Map {
		// A target may be written in full. It is kept relative, so that it holds for any mirror.
		target := strings.TrimPrefix(strings.Trim(rule.Target, "/"), m.String()+"/")
		m.Map = append(m.Map, payload.MapRule{Source: strings.TrimRight(rule.Source, "/"), Target: target})
	}
	return m, m.Validate()
}

// PinMode returns Pin or its default.
func (n Naming) PinMode() payload.Pin { return cmp.Or(n.Pin, payload.PinBoth) }

// A SourceMirror is a cache or an earlier mirror through which upstream's images are read.
type SourceMirror struct {
	Upstream, Mirror payload.Mirror
}

// UnmarshalText reads "UPSTREAM=HOST[/PATH]".
func (s *SourceMirror) UnmarshalText(text []byte) error {
	upstream, through, ok := strings.Cut(string(text), "=")
	if !ok {
		return fmt.Errorf("%q is not UPSTREAM=HOST[/PATH], such as docker.io=cache.example/hub", text)
	}
	var upstreamErr, mirrorErr error
	s.Upstream, upstreamErr = payload.ParseMirror(upstream)
	s.Mirror, mirrorErr = payload.ParseMirror(through)
	return cmp.Or(upstreamErr, mirrorErr)
}

// Locate returns where repo is read: under the source mirror with the longest matching upstream, else at repo.
func (a Access) Locate(repo payload.Repo) payload.Repo {
	found, longest := repo, 0
	for _, s := range a.SourceMirrors {
		if prefix := s.Upstream.String(); s.Upstream.Holds(repo) && len(prefix) >= longest {
			path := s.Mirror.Path + strings.TrimPrefix(repo.String(), prefix)
			found, longest = payload.Repo{Host: s.Mirror.Host, Path: strings.TrimPrefix(path, "/")}, len(prefix)
		}
	}
	return found
}
