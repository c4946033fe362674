package argocd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// An applicationSet is an ApplicationSet, and the projects that its applications may be in.
type applicationSet struct {
	object.Object
	projects []object.Object
}

func setOf(f *source.Finder, o object.Object) source.Source {
	if !o.Get("spec", "generators").Exists() { // It is a patch.
		return nil
	}
	return applicationSet{o, f.All(group, "AppProject")}
}

func (s applicationSet) Key() string { return object.Keys(s.Object) + object.Keys(s.projects...) }

const generateHint = `add the output of "argocd appset generate FILE -o yaml" to the sources`

func (s applicationSet) Read(_ context.Context, env source.Env) (y source.Yield, _ error) {
	g := &generation{Yield: &y, env: env, set: s, syntax: syntaxOf(s.Get("spec"), env.Limits)}
	var apps []application
	complete := true
	for _, generator := range s.Get("spec", "generators").Items() {
		more, ok := g.applications(generator)
		apps, complete = append(apps, more...), complete && ok
	}
	// A parameter that one element gains, every application has to have.
	useElements := complete && installOtherCharts(apps) && !slices.ContainsFunc(apps, func(a application) bool { return !a.element.Editable() })
	for _, a := range apps {
		if a.siblings = len(apps) - 1; !useElements {
			a.element = object.Value{}
		}
		y.Further = append(y.Further, a)
	}
	if complete {
		y.Cover(s.Object)
	}
	return y, nil
}

// installOtherCharts reports whether each application has a chart from a repository, and not all the same one.
func installOtherCharts(apps []application) bool {
	charts := map[[3]string]bool{}
	for _, a := range apps {
		first := a.sources()[0]
		if !first.Get("chart").Exists() {
			return false
		}
		charts[[3]string{first.Get("repoURL").String(), first.Get("chart").String(), first.Get("targetRevision").String()}] = true
	}
	return len(charts) > 1
}

// A generation is the expanding of one ApplicationSet.
type generation struct {
	*source.Yield
	env source.Env
	set applicationSet
	syntax
}

// fail reports that a part of the set cannot be followed, and returns false.
func (g *generation) fail(at object.Value, cause error, hint string) bool {
	g.Report(source.NotFollowed(at.Origin(), cause, hint))
	return false
}

func (g *generation) applications(generator object.Value) (apps []application, ok bool) {
	all, ok := g.generate(generator)
	spec := g.set.Get("spec")
	template := spec.Get("template")
	for _, kind := range generator.Keys() {
		template = template.Merge(generator.Get(kind, "template"))
	}
	for _, parameters := range all {
		app, err := g.render(template, parameters)
		if err == nil && spec.Get("templatePatch").Exists() {
			app, err = g.patch(app, spec.Get("templatePatch"), parameters)
		}
		a := application{Value: app, entry: g.set.Entry, projects: g.set.projects, element: parameters, placeholder: g.placeholder(elementValues)}
		if err == nil && len(a.sources()) == 0 {
			err = errors.New("it has no source")
		}
		if err != nil {
			return nil, g.fail(template, fmt.Errorf("its template: %w", err), generateHint)
		}
		apps = append(apps, a)
	}
	return apps, ok
}

func (g *generation) patch(app, patch, parameters object.Value) (object.Value, error) {
	text, err := g.render(patch, parameters)
	if err != nil {
		return app, err
	}
	docs, err := text.Documents()
	if err != nil {
		return app, fmt.Errorf("templatePatch is %w", err)
	}
	return app.Merge(docs[0]), nil
}
