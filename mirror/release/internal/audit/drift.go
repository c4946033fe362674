package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/live"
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
var upgradeOnly = regexp.MustCompile(`(^|/)` + source.RenderedDir + `[^/]+/upgrade/(templates|charts)/`)

// A Comparison finds how live objects differ from their manifests.
type Comparison struct {
	// Cluster has the live objects. If it is nil, they are those given to [Comparison.AddLive].
	Cluster *cluster.Client
	// Namespace, from the user or the context, is that of a manifest which names none.
	Namespace string
	Waive     []payload.WaiveRule
	Report    *report.Report

	manifests, previous []payload.Object
	// liveByName has an entry for each manifest's name, with the live objects of that name.
	liveByName map[objectName][]payload.Object
	schemas    cluster.Schemas
}

// Drift is the result of a [Comparison].
type Drift struct {
	// Compared counts the manifests' objects that were looked for.
	Compared    int
	Differences []rewrite.Difference
}

// An objectName leaves out the namespace, which manifests often do.
type objectName struct{ group, kind, name string }

func nameOf(o payload.Object) objectName { return objectName{cluster.Group(o), o.Kind, o.Name} }

// Comparable returns the objects of the manifests that a cluster should have, and reports the others.
func (m Manifests) Comparable(rep *report.Report) []payload.Object {
	return slices.DeleteFunc(m.Objects(rep), func(o payload.Object) bool {
		switch {
		case o.IsSecret():
			rep.Add(about(o, payload.Warning, codeNotCompared, "not compared, since Secrets are not read"))
		case o.Name == "":
			rep.Add(about(o, payload.Note, codeNotCompared, "not compared, since it has no name"))
		}
		return o.IsSecret() || o.Name == ""
	})
}

func about(o payload.Object, severity payload.Severity, code payload.Code, message string) payload.Problem {
	return payload.Problem{Severity: severity, Code: code, Origins: []payload.Origin{o.Origin()}, Message: o.String() + ": " + message}
}

// Expect sets the manifests of this release, and those of the one before.
func (c *Comparison) Expect(manifests, previous []payload.Object) {
	c.manifests, c.previous, c.liveByName = manifests, previous, map[objectName][]payload.Object{}
	for _, o := range slices.Concat(previous, manifests) {
		c.liveByName[nameOf(o)] = nil
		c.schemas.Learn(o)
	}
}

// AddLive keeps a live object from a file, if a manifest may need it.
func (c *Comparison) AddLive(o payload.Object) {
	c.schemas.Learn(o)
	if objects, wanted := c.liveByName[nameOf(o)]; wanted {
		c.liveByName[nameOf(o)] = append(objects, o)
	}
}

// findMatch returns the one among objects, which have o's name, that is in o's namespace.
// The error wraps [payload.ErrNotFound] if none is.
func (c *Comparison) findMatch(o payload.Object, objects []payload.Object) (payload.Object, error) {
	namespace := cmp.Or(o.Namespace, c.Namespace)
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
			Severity: payload.BadInput, Code: report.CodeUsage, Origins: []payload.Origin{o.Origin()},
			Message: fmt.Sprintf("%s names no namespace, and several namespaces have an object of that name", o), Hint: "choose the one to compare with --namespace",
		}
	}
	return objects[0], nil
}

type lookup struct {
	live payload.Object
	err  error
}

// lookUp finds the live object of each manifest.
func (c *Comparison) lookUp(ctx context.Context, manifests []payload.Object) []lookup {
	all, _ := work.Map(manifests, getsAtOnce, func(o payload.Object) (found lookup, _ error) {
		if c.Cluster != nil {
			found.live, found.err = c.Cluster.Get(ctx, o)
		} else {
			found.live, found.err = c.findMatch(o, c.liveByName[nameOf(o)])
		}
		return found, nil
	})
	return all
}

// learnDefinitions reads the definitions of the manifests' custom kinds. One that cannot be read only makes
// the comparison stricter.
func (c *Comparison) learnDefinitions(ctx context.Context) {
	var definitions []payload.Object
	for _, o := range c.manifests {
		d, custom := c.Cluster.Definition(o)
		if custom && !slices.ContainsFunc(definitions, func(have payload.Object) bool { return have.Name == d.Name }) {
			definitions = append(definitions, d)
		}
	}
	for _, found := range c.lookUp(ctx, definitions) {
		c.schemas.Learn(found.live)
	}
}

// Drift reports each difference that is not waived, and returns them.
func (c *Comparison) Drift(ctx context.Context) (Drift, error) {
	drift := Drift{Differences: []rewrite.Difference{}}
	if c.Cluster != nil {
		c.learnDefinitions(ctx)
	}
	previous, current := byName(c.previous), byName(c.manifests)
	for i, found := range c.lookUp(ctx, c.manifests) {
		// An object that is new in this release has no previous manifest, and so no dropped fields.
		old, _ := c.findMatch(c.manifests[i], previous[nameOf(c.manifests[i])])
		c.compare(c.manifests[i], old, found, &drift)
	}
	dropped := slices.DeleteFunc(c.previous, func(o payload.Object) bool {
		_, err := c.findMatch(o, current[nameOf(o)])
		return !errors.Is(err, payload.ErrNotFound)
	})
	for i, found := range c.lookUp(ctx, dropped) {
		if found.err == nil {
			c.Report.Add(about(dropped[i], payload.Warning, codeLeftOver, "this object was removed from the manifests since the previous release, but is still in the cluster"))
		} else if !errors.Is(found.err, payload.ErrNotFound) {
			c.Report.Add(live.Waivable(report.Unreadable(found.err), c.Waive)...)
		}
	}
	return drift, ctx.Err()
}

func byName(objects []payload.Object) map[objectName][]payload.Object {
	index := map[objectName][]payload.Object{}
	for _, o := range objects {
		index[nameOf(o)] = append(index[nameOf(o)], o)
	}
	return index
}

func (c *Comparison) compare(manifest, previous payload.Object, found lookup, drift *Drift) {
	differences, err := []rewrite.Difference{{Origin: manifest.Origin(), Change: rewrite.ChangeAbsent}}, found.err
	switch {
	case err == nil:
		if found.live.APIVersion != manifest.APIVersion {
			c.Report.Add(about(manifest, payload.Warning, codeNotCompared,
				fmt.Sprintf("the manifest has apiVersion %s and the live object has %s, so some differences may only come from the API version", manifest.APIVersion, found.live.APIVersion)))
		}
		differences, err = rewrite.Drift(manifest, previous, found.live, c.schemas.Of(found.live))
	case errors.Is(err, payload.ErrNotFound) && cluster.IsHook(manifest):
		c.Report.Add(about(manifest, payload.Note, codeNotCompared, "not in the cluster, which is normal for a hook"))
		return
	case errors.Is(err, payload.ErrNotFound) && upgradeOnly.MatchString(filepath.ToSlash(manifest.File)):
		c.Report.Add(about(manifest, payload.Note, codeNotCompared, "not in the cluster, which is normal: the chart creates it only during an upgrade"))
		return
	case errors.Is(err, payload.ErrNotFound):
		err = nil
	}
	if err != nil {
		c.Report.Add(live.Waivable(report.Unreadable(err), c.Waive)...)
		return
	}
	drift.Compared++
	for _, d := range differences {
		p := payload.Problem{Severity: payload.Finding, Code: codeDrift, Origins: []payload.Origin{d.Origin}, Message: d.Object + ": " + describeDifference(d)}
		if _, waived := c.Report.Waives(p); !waived {
			drift.Differences = append(drift.Differences, d)
		}
		c.Report.Add(p)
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
	return "the cluster has a different value for " + d.Field
}
