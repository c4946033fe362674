package chart

import (
	"context"
	"path"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// inRepository notes that y is what the chart in a folder of the repository yields when no holder installs it. The
// holders that it renders, as an app of apps does, begin in that folder and are edited in its templates.
func inRepository(env source.Env, y source.Yield, dir string) source.Yield {
	y.Standing = path.Join(dir, "Chart.yaml")
	for i := range y.Charts {
		y.Charts[i].Dir = dir
	}
	for _, m := range y.Manifests {
		_, template, _ := strings.Cut(strings.TrimPrefix(m.Path, source.RenderedDir), "/")
		m.Entry, m.Trace = dir, func() []object.Written {
			folder, file := env.Checkouts.Around(dir), path.Join(dir, template)
			doc, _ := folder.Read(file) // A hook or a packaged subchart has no such file, and so no places.
			return object.InTemplate(folder.Name(file), doc.Data, m.Data)
		}
	}
	return y
}

// InTree is a chart of the rewritten tree that no holder installs. Only the holders that it renders count: its own
// images are renamed by the values in charts/.
type InTree struct{ Name, Dir string }

// Key implements [source.Source].
func (t InTree) Key() string { return t.Dir }

// Read implements [source.Source].
func (t InTree) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	found, err := InFolder(ctx, env, env.Checkouts.Around(t.Dir), t.Dir)
	if err != nil {
		return source.Yield{}, err
	}
	y := inRepository(env, render(ctx, env, payload.Chart{Name: t.Name, Source: found.Source, Archive: found.Data}, t.Dir, source.Override{}), t.Dir)
	y.Charts, y.Problems = nil, nil
	return y, nil
}
