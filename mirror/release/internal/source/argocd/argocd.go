// Package argocd follows Argo CD's Applications and ApplicationSets to what it will install.
package argocd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

const group = "argoproj.io"

// Kind finds Argo CD's objects in manifests, builds and rendered charts.
var Kind = source.Kind{
	Follow: func(read source.Yield) []source.Source { return applications(read, false) },
	Install: func(read source.Yield) []source.Source {
		return append(applications(read, true), source.NewFinder(read).Each(group, "ApplicationSet", setOf)...)
	},
}

// applications returns the Applications that name a chart, or those that do not.
func applications(read source.Yield, withChart bool) []source.Source {
	return source.NewFinder(read).Each(group, "Application", func(f *source.Finder, o object.Object) source.Source {
		a := application{Value: o.Value, entry: o.Entry, written: o, projects: f.All(group, "AppProject")}
		sources := a.sources()
		if len(sources) == 0 || withChart != slices.ContainsFunc(sources, func(s object.Value) bool { return s.Get("chart").Exists() || s.Get("helm").Exists() }) {
			return nil
		}
		return a
	})
}

// An application is an Application as it is written, or as an ApplicationSet generates it.
type application struct {
	object.Value
	entry    string
	projects []object.Object
	// written is absent for a generated one.
	written object.Object
	// siblings is how many other applications are generated from its template.
	siblings int
	// element, if set, is its entry of a list generator, and can hold values that its siblings do not get.
	element object.Value
	// placeholder is how its template names the parameter elementValues.
	placeholder string
}

func (a application) name() string      { return a.Get("metadata", "name").String() }
func (a application) namespace() string { return a.Get("spec", "destination", "namespace").String() }

func (a application) sources() []object.Value {
	spec := a.Get("spec")
	for _, sources := range [][]object.Value{{spec.Get("sourceHydrator", "drySource")}, spec.Get("sources").Items(), {spec.Get("source")}} {
		if len(sources) > 0 && sources[0].Exists() {
			return sources
		}
	}
	return nil
}

func (a application) Key() string {
	return fmt.Sprint(object.Key(a.Value, a.element), object.Keys(a.projects...), a.entry, a.siblings)
}

func (a application) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	var y source.Yield
	followed := true
	for _, spec := range a.sources() {
		followed = (&reading{Yield: &y, env: env, app: a, spec: spec}).follow(ctx) && followed
	}
	if followed && a.written.Exists() {
		y.Cover(a.written)
	}
	return y, nil
}

// A reading is the following of one of an application's sources.
type reading struct {
	*source.Yield
	env  source.Env
	app  application
	spec object.Value
}

// fail reports that the source cannot be followed, and returns false.
func (r *reading) fail(cause error, hint string) bool {
	if !r.app.written.Exists() {
		cause = fmt.Errorf("its Application %s: %w", r.app.name(), cause)
	}
	r.Report(source.NotFollowed(r.spec.Origin(), cause, hint))
	return false
}

const renderedHint = `add the output of "argocd app manifests NAME" to the sources`

func (r *reading) follow(ctx context.Context) bool {
	address := r.spec.Get("repoURL").String()
	switch {
	case address == "":
		return r.fail(errors.New("its source has no repoURL"), "if this is a patch, name the folder whose kustomization applies it")
	case r.spec.Get("plugin").Exists():
		return r.fail(errPlugin, renderedHint)
	case strings.HasPrefix(address, "oci://"):
		return r.artifact(ctx)
	case r.spec.Get("chart").String() != "":
		return r.chartInRepository(ctx)
	case r.spec.Get("ref").Exists() && r.spec.Get("path").String() == "": // It only lends its files to the others.
		return true
	}
	dir := r.spec.Get("path").String()
	folder, ok := repository(r.env, r.Yield, r.app.entry, r.spec.Get("repoURL"), r.spec.Get("targetRevision").String(), dir)
	return ok && r.path(ctx, folder, dir)
}

var errPlugin = errors.New("a config management plugin makes its manifests")

// withVariables fills in Argo CD's build environment. The commit is not known here: unless the user has given a
// value for it, it stays a variable, which the scanner reports if it ends up in the name of an image.
func (r *reading) withVariables(v object.Value) object.Value {
	known := map[string]string{
		"$":                                 "$",
		"ARGOCD_APP_NAME":                   r.app.name(),
		"ARGOCD_APP_NAMESPACE":              r.app.namespace(),
		"ARGOCD_APP_PROJECT_NAME":           r.app.Get("spec", "project").String(),
		"ARGOCD_APP_SOURCE_REPO_URL":        r.spec.Get("repoURL").String(),
		"ARGOCD_APP_SOURCE_PATH":            r.spec.Get("path").String(),
		"ARGOCD_APP_SOURCE_TARGET_REVISION": r.spec.Get("targetRevision").String(),
	}
	return v.Expand(func(text object.Value) object.Value {
		return text.Becomes(os.Expand(text.String(), func(name string) string {
			if !strings.HasPrefix(name, "ARGOCD_APP_REVISION") {
				return known[name]
			}
			if given, isGiven := r.env.Options.Vars[name]; isGiven {
				return given
			}
			return "${" + name + "}"
		}))
	})
}
