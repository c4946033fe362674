package source

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// RenderedDir is the folder of the output, and of origins, that holds what Helm and Kustomize made.
const RenderedDir = "rendered/"

// A Yield is what one source holds, or several together.
type Yield struct {
	// Files are the user's own, and Builds the output of Kustomize trees.
	Files, Builds []File
	Charts        []Chart
	// Images are named where there is no text to rewrite.
	Images []payload.Image
	// Installed are the charts and artifacts that holders name. Following finds them again in a stored release.
	Installed []payload.Image
	Releases  []payload.Release
	Catalogs  []payload.Catalog
	// Artifacts are the content of those among Images that no registry has.
	Artifacts []payload.Artifact
	// Digests are what tags meant when the source read them, so that each is resolved once.
	Digests map[payload.Ref]digest.Digest
	// Further are the sources that this one names.
	Further []Source

	// Fetched is what a source downloaded by itself. Followers use [Env.Fetch], which keeps its own record.
	Fetched []payload.Fetched
	Following

	// Paths are the local paths that were named as sources, and Roots their names in package checkout.
	Paths, Roots []string
	// Consumed are the names of the files that went into a build, and so are no manifests themselves.
	Consumed []string
	// Excluded are the images that the source left out because the options exclude them.
	Excluded []payload.Ref

	Problems payload.Problems
	// Partial is set when some of the release is unknown, so that nothing may be copied.
	Partial bool

	// Repo and Layout are set by [Gather], if the release has a Kustomize tree or a holder.
	Repo   *Repo
	Layout checkout.Layout
	// names has the final name for each provisional one, and localNames the user's for the paths in origins.
	names, localNames map[string]string
}

// A File is a document, and where it came from.
type File struct {
	payload.Document
	// Name is its path as the user would write it. It is empty in a stored release, which holds no path of the
	// user's machine.
	Name string
	// InRepository is its name in package checkout, and Root that of the named path under which it was found.
	InRepository, Root string
	// Followed is set for a build that following made, and makes again from a stored release.
	Followed bool
}

func (f File) manifest() *object.Manifest {
	return &object.Manifest{Document: f.Document, File: f.InRepository, Entry: path.Dir(path.Join("/", f.InRepository))}
}

// A Chart is a chart with its values, and what it would install.
type Chart struct {
	payload.Chart
	// Place names it in messages.
	Place string
	// Rendering is empty, apart from its problems, if the chart does not render.
	Rendering helm.Rendering
	// Selectors are the names by which an [Override] can choose it.
	Selectors []string
	// Dir is the name of its folder, if it lies among the sources and no holder installs it.
	Dir string
	// Installs are the holders that install it with these values.
	Installs []Install
}

// An Install is one holder's use of a chart.
type Install struct {
	Holder payload.Origin
	// NewValues is equal for installs that gain their values in one place.
	NewValues string
	// Changes returns what makes the holder's values equal to the given file.
	Changes func(values []byte) ([]object.Change, error)
}

// Followed reports whether a holder installs the chart.
func (c Chart) Followed() bool { return len(c.Installs) > 0 }

// HasHolders reports whether the release has something to follow, whether or not that could be done.
func (y Yield) HasHolders() bool {
	return len(y.Holders) > 0 || slices.ContainsFunc(y.Problems, func(p payload.Problem) bool { return p.Code == CodeNotFollowed })
}

// Report adds problems.
func (y *Yield) Report(problems ...payload.Problem) { y.Problems = append(y.Problems, problems...) }

// Join returns all that yields hold, in order, without their further sources.
func Join(yields ...Yield) Yield {
	all := Yield{Digests: map[payload.Ref]digest.Digest{}}
	for _, y := range yields {
		all.Files = append(all.Files, y.Files...)
		all.Builds = append(all.Builds, y.Builds...)
		all.Charts = append(all.Charts, y.Charts...)
		all.Images = append(all.Images, y.Images...)
		all.Installed = append(all.Installed, y.Installed...)
		all.Releases = append(all.Releases, y.Releases...)
		all.Catalogs = append(all.Catalogs, y.Catalogs...)
		all.Artifacts = append(all.Artifacts, y.Artifacts...)
		all.Fetched = append(all.Fetched, y.Fetched...)
		all.Paths = append(all.Paths, y.Paths...)
		all.Roots = append(all.Roots, y.Roots...)
		all.Consumed = append(all.Consumed, y.Consumed...)
		all.Excluded = append(all.Excluded, y.Excluded...)
		all.Problems = append(all.Problems, y.Problems...)
		all.Partial = all.Partial || y.Partial
		all.join(y.Following)
		maps.Copy(all.Digests, y.Digests)
		if y.Repo != nil {
			all.Repo, all.Layout, all.names, all.localNames = y.Repo, y.Layout, y.names, y.localNames
		}
	}
	return all
}

// Stored returns what media and records keep, from which a later run finds the same images with no network.
func (y Yield) Stored() *payload.Sources {
	stored := &payload.Sources{
		Documents: Documents(y.Files), Builds: Documents(slices.DeleteFunc(slices.Clone(y.Builds), func(f File) bool { return f.Followed })),
		Images: payload.Merge(y.Images), Releases: y.Releases, Catalogs: y.Catalogs,
	}
	for _, chart := range y.Charts {
		if !chart.Followed() {
			stored.Charts = append(stored.Charts, chart.Chart)
		}
	}
	if y.Repo != nil {
		stored.Followed = y.Repo.encode(stored.Documents)
	}
	return stored
}

// Searched returns all that [Yield.Stored] holds, in the form in which it is searched for secrets: with the followed
// builds and charts made, and with the user's values for those charts.
func (y Yield) Searched() *payload.Sources {
	sources := y.Stored()
	if y.Repo == nil {
		return sources
	}
	sources.Builds = Documents(y.Builds)
	for _, f := range sources.Followed {
		if isInTree(f.Path) {
			f.Path = originPath(f.Path)
			sources.Documents = append(sources.Documents, f)
		}
	}
	for _, added := range y.Added {
		sources.Documents = append(sources.Documents, payload.Document{Path: y.Final(added.Path), Data: added.Data})
	}
	for _, c := range y.Charts {
		if c.Followed() {
			// The first values are the holder's own, which are searched where they are written.
			sources.Charts = append(sources.Charts, payload.Chart{Name: c.Name, Archive: c.Archive, Values: c.Values[1:], Set: c.Set})
		}
	}
	return sources
}

// Pinned returns what the lock records of all that was downloaded.
func (y Yield) Pinned() []payload.Fetched {
	all := slices.Clone(y.Fetched)
	if y.Repo != nil {
		for _, d := range y.Repo.Downloads {
			all = append(all, d.Fetched)
		}
	}
	slices.SortFunc(all, func(a, b payload.Fetched) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return slices.Compact(all)
}

// Rendered returns the output of Kustomize and Helm, under [RenderedDir].
func (y Yield) Rendered() []payload.Document {
	docs := Documents(y.Builds)
	for _, chart := range y.Charts {
		docs = append(docs, chart.Rendering.Documents...)
	}
	for i := range docs {
		docs[i].Path = RenderedDir + docs[i].Path
	}
	return docs
}

// Names maps the path of each file and build to the name that the user knows it by.
func (y Yield) Names() map[string]string {
	names := map[string]string{}
	maps.Copy(names, y.localNames)
	for _, f := range y.placed() {
		names[f.Path] = f.Name
	}
	return names
}

// placed returns the files and the builds under their paths in origins.
func (y Yield) placed() []File {
	builds := slices.Clone(y.Builds)
	for i := range builds {
		builds[i].Path = RenderedDir + builds[i].Path
	}
	return slices.Concat(y.Files, builds)
}

// Documents returns the files without their origin.
func Documents(files []File) (docs []payload.Document) {
	for _, f := range files {
		docs = append(docs, f.Document)
	}
	return docs
}
