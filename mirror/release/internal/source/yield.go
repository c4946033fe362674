package source

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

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
	Images   []payload.Image
	Releases []payload.Release
	Catalogs []payload.Catalog
	// Artifacts are the content of those among Images that no registry has.
	Artifacts []payload.Artifact
	// Digests are what tags meant when the source read them, so that each is resolved once.
	Digests map[payload.Ref]digest.Digest
	// Further are the sources that this one names.
	Further []Source

	// Paths are the local paths that were named as sources.
	Paths []string
	// Consumed are the real paths of the files that went into a build, and so are no manifests themselves.
	Consumed []string
	// Excluded are the images that the source left out because the options exclude them.
	Excluded []payload.Ref

	Problems payload.Problems
	// Partial is set when some of the release is unknown, so that nothing may be copied.
	Partial bool
}

// A File is a document, and where it came from.
type File struct {
	payload.Document
	// Name is its path as the user would write it, and Root the named path under which it was found.
	// Both are empty in a stored release, which holds no path of the user's machine.
	Name, Root string
}

// A Chart is a chart with its values, and what it would install.
type Chart struct {
	payload.Chart
	// Place names it in messages.
	Place string
	// Rendering is empty, apart from its problems, if the chart does not render.
	Rendering helm.Rendering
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
		all.Releases = append(all.Releases, y.Releases...)
		all.Catalogs = append(all.Catalogs, y.Catalogs...)
		all.Artifacts = append(all.Artifacts, y.Artifacts...)
		all.Paths = append(all.Paths, y.Paths...)
		all.Consumed = append(all.Consumed, y.Consumed...)
		all.Excluded = append(all.Excluded, y.Excluded...)
		all.Problems = append(all.Problems, y.Problems...)
		all.Partial = all.Partial || y.Partial
		maps.Copy(all.Digests, y.Digests)
	}
	return all
}

// Stored returns what media and records keep, from which a later run finds the same images with no network.
func (y Yield) Stored() *payload.Sources {
	stored := &payload.Sources{
		Documents: Documents(y.Files), Builds: Documents(y.Builds),
		Images: payload.Merge(y.Images), Releases: y.Releases, Catalogs: y.Catalogs,
	}
	for _, chart := range y.Charts {
		stored.Charts = append(stored.Charts, chart.Chart)
	}
	return stored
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
