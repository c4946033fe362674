package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/rewrite"
)

const (
	codeDrift       payload.Code = "drift"
	codeNotCompared payload.Code = "not-compared"
	codeLeftOver    payload.Code = "left-over"

	getsAtOnce = 8
)

// upgradeOnly matches the files of a rendered chart that a first installation does not have.
var upgradeOnly = regexp.MustCompile(`(^|/)` + renderedDir + `[^/]+/upgrade/(templates|charts)/`)

// A comparison holds manifests and the live objects that may be theirs.
type comparison struct {
	manifests, previous []payload.Object
	// offered has an entry for each manifest's name, with the objects of that name in the files.
	offered map[objectName][]payload.Object
	schemas cluster.Schemas
	home    string
}

// An objectName leaves out the namespace, which manifests often do.
type objectName struct{ group, kind, name string }

func nameOf(o payload.Object) objectName { return objectName{cluster.Group(o), o.Kind, o.Name} }

func (a *audit) newComparison(ctx context.Context, opts AuditOptions) (c *comparison, err error) {
	c = &comparison{offered: map[objectName][]payload.Object{}, home: a.home}
	if c.manifests, err = a.comparable(ctx, "--against", opts.Against); err != nil {
		return nil, err
	}
	if c.previous, err = a.comparable(ctx, "--previous", opts.Previous); err != nil {
		return nil, err
	}
	for _, o := range slices.Concat(c.previous, c.manifests) {
		c.offered[nameOf(o)] = nil
		c.schemas.Learn(o)
	}
	return c, nil
}

// comparable returns the objects under sources that a cluster should have, and reports the others.
func (a *audit) comparable(ctx context.Context, flag string, sources []config.Path) ([]payload.Object, error) {
	docs, err := a.readManifests(ctx, sources)
	if err != nil {
		return nil, err
	}
	objects := slices.DeleteFunc(a.objectsOf(docs), func(o payload.Object) bool {
		switch {
		case o.IsSecret():
			a.reportObject(o, payload.Warning, codeNotCompared, "not compared, since Secrets are not read")
		case o.Name == "":
			a.reportObject(o, payload.Note, codeNotCompared, "not compared, since it has no name")
		}
		return o.IsSecret() || o.Name == ""
	})
	if len(sources) > 0 && len(objects) == 0 && !a.has(payload.BadInput) {
		return nil, Usagef("%s %s holds no Kubernetes object that can be compared", flag, strings.Join(config.Strings(sources), ", "))
	}
	return objects, nil
}

// objectsOf parses docs. What does not parse stops the run, unless its name says that it is no manifest.
func (r *Run) objectsOf(docs []payload.Document) (all []payload.Object) {
	for _, doc := range docs {
		objects, problems := cluster.Objects(doc)
		name := strings.ToLower(doc.Path)
		for _, p := range problems {
			if name != "-" && !slices.ContainsFunc([]string{".yaml", ".yml", ".json"}, func(ext string) bool { return strings.HasSuffix(name, ext) }) {
				p.Severity, p.Code = payload.Warning, codeNotCompared
			}
			r.report(p)
		}
		all = append(all, objects...)
	}
	return all
}

func (r *Run) reportObject(o payload.Object, severity payload.Severity, code payload.Code, message string) {
	r.report(payload.Problem{Severity: severity, Code: code, Origins: []payload.Origin{o.Origin()}, Message: o.String() + ": " + message})
}

// offer keeps a live object from a file, if a manifest may need it.
func (c *comparison) offer(o payload.Object) {
	c.schemas.Learn(o)
	if objects, wanted := c.offered[nameOf(o)]; wanted {
		c.offered[nameOf(o)] = append(objects, o)
	}
}

// counterpart returns the one among objects of o's name that is o. The error wraps [payload.ErrNotFound] if none is.
func (c *comparison) counterpart(o payload.Object, objects []payload.Object) (payload.Object, error) {
	namespace := cmp.Or(o.Namespace, c.home)
	for _, accepted := range []string{namespace, "", cmp.Or(namespace, "default")} {
		if i := slices.IndexFunc(objects, func(other payload.Object) bool { return other.Namespace == accepted }); i >= 0 {
			return objects[i], nil
		}
	}
	switch {
	case namespace != "" || len(objects) == 0:
		return payload.Object{}, payload.ErrNotFound
	case len(objects) > 1:
		return payload.Object{}, payload.Problem{
			Severity: payload.BadInput, Code: CodeUsage, Origins: []payload.Origin{o.Origin()},
			Message: fmt.Sprintf("%s names no namespace, and several have it", o), Hint: "say which with --namespace",
		}
	}
	return objects[0], nil
}

type lookup struct {
	live payload.Object
	err  error
}

// lookUp finds the live object of each manifest.
func (a *audit) lookUp(ctx context.Context, manifests []payload.Object) []lookup {
	found := make([]lookup, len(manifests))
	var group errgroup.Group
	group.SetLimit(getsAtOnce)
	for i, o := range manifests {
		group.Go(func() error {
			if a.kube != nil {
				found[i].live, found[i].err = a.kube.Get(ctx, o)
			} else {
				found[i].live, found[i].err = a.drift.counterpart(o, a.drift.offered[nameOf(o)])
			}
			return nil
		})
	}
	_ = group.Wait() // found holds the errors.
	return found
}

// learnDefinitions reads the definitions of the manifests' custom kinds. One that cannot be read only makes
// the comparison stricter.
func (a *audit) learnDefinitions(ctx context.Context) {
	var definitions []payload.Object
	for _, o := range a.drift.manifests {
		d, custom := a.kube.Definition(o)
		if custom && !slices.ContainsFunc(definitions, func(have payload.Object) bool { return have.Name == d.Name }) {
			definitions = append(definitions, d)
		}
	}
	for _, found := range a.lookUp(ctx, definitions) {
		a.drift.schemas.Learn(found.live)
	}
}

func (a *audit) findDrift(ctx context.Context) error {
	c := a.drift
	if a.kube != nil {
		a.learnDefinitions(ctx)
	}
	previous, current := byName(c.previous), byName(c.manifests)
	for i, found := range a.lookUp(ctx, c.manifests) {
		// Without a previous manifest there is nothing that it set.
		old, _ := c.counterpart(c.manifests[i], previous[nameOf(c.manifests[i])])
		a.compare(c.manifests[i], old, found)
	}
	dropped := slices.DeleteFunc(c.previous, func(o payload.Object) bool {
		_, err := c.counterpart(o, current[nameOf(o)])
		return !errors.Is(err, payload.ErrNotFound)
	})
	for i, found := range a.lookUp(ctx, dropped) {
		if found.err == nil {
			a.reportObject(dropped[i], payload.Warning, codeLeftOver, "this release does not have it, and the cluster still does")
		} else if !errors.Is(found.err, payload.ErrNotFound) {
			a.reportUnread(unreadable(found.err)...)
		}
	}
	return ctx.Err()
}

func byName(objects []payload.Object) map[objectName][]payload.Object {
	index := map[objectName][]payload.Object{}
	for _, o := range objects {
		index[nameOf(o)] = append(index[nameOf(o)], o)
	}
	return index
}

func (a *audit) compare(manifest, previous payload.Object, found lookup) {
	differences, err := []rewrite.Difference{{Origin: manifest.Origin(), Change: rewrite.ChangeAbsent}}, found.err
	switch {
	case err == nil:
		if found.live.APIVersion != manifest.APIVersion {
			a.reportObject(manifest, payload.Warning, codeNotCompared,
				fmt.Sprintf("it is %s and the live object %s, so fields may differ by version alone", manifest.APIVersion, found.live.APIVersion))
		}
		differences, err = rewrite.Drift(manifest, previous, found.live, a.drift.schemas.Of(found.live))
	case errors.Is(err, payload.ErrNotFound) && cluster.IsHook(manifest):
		a.reportObject(manifest, payload.Note, codeNotCompared, "not there, as a hook need not be")
		return
	case errors.Is(err, payload.ErrNotFound) && upgradeOnly.MatchString(filepath.ToSlash(manifest.File)):
		a.reportObject(manifest, payload.Note, codeNotCompared, "not there, and only an upgrade of the chart makes it")
		return
	case errors.Is(err, payload.ErrNotFound):
		err = nil
	}
	if err != nil {
		a.reportUnread(unreadable(err)...)
		return
	}
	a.result.Compared++
	for _, d := range differences {
		p := payload.Problem{Severity: payload.Finding, Code: codeDrift, Origins: []payload.Origin{d.Origin}, Message: d.Object + ": " + describeDifference(d)}
		if _, waived := a.waiverFor(p); !waived {
			a.result.Drift = append(a.result.Drift, d)
		}
		a.report(p)
	}
}

func describeDifference(d rewrite.Difference) string {
	switch d.Change {
	case rewrite.ChangeAbsent:
		return "not in the cluster"
	case rewrite.ChangeLacks:
		return "the cluster lacks " + d.Field
	case rewrite.ChangeKept:
		return "the cluster kept " + d.Field + ", which this release dropped"
	}
	return "the cluster has another " + d.Field
}
