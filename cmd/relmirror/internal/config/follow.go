package config

import (
	"errors"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// Follow is a [release.Follow] in the file.
type Follow struct {
	Repository payload.Repo `json:"repository"`
	Range      string       `json:"range"`
	Pattern    string       `json:"pattern"`
	Newest     Count        `json:"newest"`

	Origin payload.Origin
}

// Validate reports a selector that is malformed, or that would take a whole repository unasked.
func (f Follow) Validate() error {
	if f.Repository == (payload.Repo{}) {
		return errors.New(`follow needs the key "repository"`)
	}
	if f.Range == "" && f.Pattern == "" {
		return errors.New(`follow needs a range or a pattern; range: "*" takes every version`)
	}
	return f.rule().Validate()
}

func (f Follow) rule() release.Follow {
	return release.Follow{Repository: f.Repository, Range: f.Range, Pattern: f.Pattern, Newest: int(f.Newest), Origin: f.Origin}
}
