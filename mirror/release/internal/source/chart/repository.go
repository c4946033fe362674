package chart

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// A Repository yields every version of every chart in a Helm repository, except library charts, which render nothing.
type Repository struct {
	URL     string
	Options source.HelmOptions
}

// Key implements [source.Source].
func (r Repository) Key() string { return fmt.Sprintf("%q", r) }

// Read implements [source.Source].
func (r Repository) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	remote, err := env.Connect()
	if err != nil {
		return y, err
	}
	data, err := payload.Download(ctx, remote.Web, r.URL+"/index.yaml", "*/*", env.Limits.FileSize)
	if err != nil {
		return y, err
	}
	var index struct {
		Entries map[string][]struct{ Version, Type string }
	}
	if err := yaml.Unmarshal(data, &index); err != nil || len(index.Entries) == 0 {
		return y, fmt.Errorf("%s/index.yaml lists no chart: check the repository's address", payload.HidePasswords(r.URL))
	}
	for _, name := range slices.Sorted(maps.Keys(index.Entries)) {
		for _, entry := range index.Entries[name] {
			if entry.Type != "library" {
				y.Further = append(y.Further, Source{Location: r.URL + "/" + name + ":" + entry.Version, Name: name + "-" + entry.Version, Options: r.Options})
			}
		}
	}
	return y, nil
}
