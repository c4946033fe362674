package emit

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// besideOCMirror reports whether clusters may have mirror sets from oc-mirror or `oc adm release mirror` too.
func (p *plan) besideOCMirror() bool {
	return slices.ContainsFunc(p.locks, func(l *payload.Lock) bool { return l.Placement.Mirror.Layout == payload.LayoutOCMirror })
}

// openShiftRoutes returns the routes for OpenShift's formats.
//
// Beside oc-mirror's mirror sets they have its scopes: the whole namespace, wherever a repository keeps its path. That
// covers what oc-mirror copied earlier. Nodes also obey only the narrowest rule for a name, so a rule of ours for
// one repository's digests would hide oc-mirror's rule for the tags of its namespace.
func (p *plan) openShiftRoutes() []*route {
	if !p.besideOCMirror() {
		return p.routes
	}
	scopes := map[[2]payload.Repo]*route{}
	for _, r := range slices.Concat(p.routes, p.mappedRoutes()) {
		wide := route{source: r.source, target: r.target, keepsTags: r.keepsTags}
		prefix, keepsPath := strings.CutSuffix(r.target.String(), "/"+r.source.Path)
		if keepsPath && slices.Contains(p.prefixes, prefix) && !p.containsMirror(parent(r.source)) {
			wide.source, wide.target = parent(r.source), parent(r.target)
		}
		key := [2]payload.Repo{wide.source, wide.target}
		if scopes[key] == nil {
			scopes[key] = &wide
		}
		scope := scopes[key]
		scope.tagged = scope.tagged || r.tagged
		scope.owners = slices.Compact(slices.Sorted(slices.Values(slices.Concat(scope.owners, r.owners))))
	}
	// A namespace can also be the name of a repository, whose tags its narrower rule must then redirect.
	for _, r := range p.routes {
		if scope := scopes[[2]payload.Repo{r.source, r.target}]; scope != nil && r.tagged {
			scope.tagged = true
		}
	}
	return slices.SortedFunc(maps.Values(scopes), compareRoutes)
}

// mappedRoutes returns a route for each map rule, whether or not a lock has an image for it. The layout has rules for
// the repositories of all of Red Hat's releases, which keeps those resolvable that the mirror had before.
func (p *plan) mappedRoutes() (routes []*route) {
	for _, lock := range p.locks {
		m := lock.Placement.Mirror
		for _, rule := range m.Map {
			if source, err := payload.ParseRepo(rule.Source); err == nil && source.String() == rule.Source && !p.containsMirror(source) {
				routes = append(routes, &route{source: source, target: m.Repo(source), keepsTags: true, owners: []string{owner(lock)}})
			}
		}
	}
	return routes
}

var notInName = regexp.MustCompile(`[^a-z0-9-]`)

// catalogNames returns the names of a catalog's CatalogSource and ClusterCatalog. Subscriptions refer to the first, so
// the oc-mirror layout has oc-mirror's: the last part of the repository in the mirror, and the start of the tag there.
// Catalogs that would share such a name have their own after the prefix, since nothing says which of them clusters use.
func catalogNames(lock *payload.Lock, c payload.Catalog, out *output) (catalogSource, clusterCatalog string) {
	if lock.Placement.Mirror.Layout != payload.LayoutOCMirror || c.Named {
		return c.Name, c.Name
	}
	name := ocMirrorName(lock, c)
	sharesName := func(other payload.Catalog) bool {
		return other.Source != c.Source && !other.Named && ocMirrorName(lock, other) == name
	}
	if name != c.Name && slices.ContainsFunc(lock.Content.Catalogs, sharesName) {
		out.problems = append(out.problems, payload.Problem{
			Severity: payload.Warning, Code: payload.CodeCollision, Image: c.Source.String(),
			Message: "oc-mirror calls several of the catalogs cs-" + name + ", so this one's CatalogSource is cs-" + c.Name,
			Hint:    "if a Subscription has the source cs-" + name + ", change it to the new name of its catalog",
		})
		name = c.Name
	}
	return "cs-" + name, "cc-" + name
}

func ocMirrorName(lock *payload.Lock, c payload.Catalog) string {
	tag := cmp.Or(c.Source.Tag, c.Source.Digest.String())
	for _, img := range lock.Content.Images {
		if img.Source == c.Source && len(img.Tags) > 0 {
			tag = img.Tags[0]
		}
	}
	name := path.Base(lock.Placement.Mirror.Repo(c.Source.Repo).Path) + "-" + strings.ToLower(tag[:min(len(tag), 12)])
	name = notInName.ReplaceAllString(name, "-")
	// oc-mirror fails where its name is no valid one.
	return strings.TrimRight(name[:min(len(name), 60)], "-")
}

// parent returns the namespace of repo, which has no path if it is the whole registry.
func parent(repo payload.Repo) payload.Repo {
	dir, _ := path.Split(repo.Path)
	return payload.Repo{Host: repo.Host, Path: strings.TrimSuffix(dir, "/")}
}

// scopeName spells a repository, or a namespace as [parent] returns it.
func scopeName(repo payload.Repo) string { return path.Join(repo.Host, repo.Path) }
