package chart

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// errDependency marks a dependency that cannot be had, in a chart that is otherwise sound.
var errDependency = errors.New("dependency")

// A builder does what "helm dependency build" does, in memory, and keeps what charts/ has already.
type builder struct {
	fetcher *fetch.Fetcher
	folder  checkout.Folder
	// parents are the charts that led here through file:// addresses.
	parents []string
}

// dependencies are the charts that a chart's folder lacked.
type dependencies struct {
	// archives have paths from the chart's folder.
	archives []payload.Document
	// fetched is empty if they all come from the repository.
	fetched []payload.Fetched
	// files are the names of the repository's files that went into them.
	files []string
}

// lacking returns the dependencies that are not among a chart's files, and its lock, if it has one. A chart that does
// not load lacks none: packaging it reports why.
func lacking(files []payload.Document) (missing []*helmchart.Dependency, _ *helmchart.Lock) {
	var buffered []*archive.BufferedFile
	for _, f := range files {
		if strings.HasPrefix(f.Path, "charts/") || strings.HasPrefix(f.Path, "Chart.") || strings.HasPrefix(f.Path, "requirements.") {
			buffered = append(buffered, &archive.BufferedFile{Name: f.Path, Data: f.Data})
		}
	}
	loaded, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, nil
	}
	for _, d := range loaded.Metadata.Dependencies {
		if d.Repository != "" && !slices.ContainsFunc(loaded.Dependencies(), func(c *helmchart.Chart) bool { return c.Name() == d.Name }) {
			missing = append(missing, d)
		}
	}
	return missing, loaded.Lock
}

// build returns what the chart in dir, which has these files, lacks.
func (b builder) build(ctx context.Context, dir string, files []payload.Document) (all dependencies, _ error) {
	missing, lock := lacking(files)
	for _, d := range missing {
		found, err := b.get(ctx, dir, d, lock)
		if err != nil {
			return all, fmt.Errorf("%w %s: %w", errDependency, d.Name, err)
		}
		file := fmt.Sprintf("charts/%s-%s.tgz", path.Base(d.Name), found.Version())
		if !slices.ContainsFunc(all.archives, func(f payload.Document) bool { return f.Path == file }) { // Aliases may share a chart.
			all.archives = append(all.archives, payload.Document{Path: file, Data: found.Data})
		}
		all.fetched, all.files = append(all.fetched, found.fetched...), append(all.files, found.files...)
	}
	return all, nil
}

func (b builder) get(ctx context.Context, dir string, d *helmchart.Dependency, lock *helmchart.Lock) (Package, error) {
	if local, isLocal := strings.CutPrefix(d.Repository, "file://"); isLocal {
		local = checkout.Locate(dir, local)
		b.parents = append(slices.Clip(b.parents), b.folder.Name(dir))
		if slices.Contains(b.parents, b.folder.Name(local)) && (b.folder.Name(local) != "" || len(b.parents) > maxNesting) {
			return Package{}, errors.New("it depends on itself")
		}
		return b.load(ctx, local)
	}
	d, err := locked(d, lock)
	if err != nil {
		return Package{}, err
	}
	if isAlias(d.Repository) {
		return Package{}, fmt.Errorf("the repository %s is a name from helm repo add, which relmirror does not read; write its URL in Chart.yaml, or commit Chart.lock", d.Repository)
	}
	download, err := b.fetcher.Chart(ctx, d.Repository, d.Name, d.Version)
	return Package{Download: download, fetched: []payload.Fetched{download.Fetched}}, err
}

// maxNesting ends a cycle among the charts of an artifact, whose folders have no names to compare.
const maxNesting = 16

func isAlias(repository string) bool {
	return strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:")
}

// locked returns the lock's entry for a dependency or, if there is no lock, the dependency itself.
func locked(d *helmchart.Dependency, lock *helmchart.Lock) (*helmchart.Dependency, error) {
	if lock == nil {
		return d, nil
	}
	for _, entry := range lock.Dependencies {
		sameRepository := isAlias(d.Repository) || strings.TrimRight(entry.Repository, "/") == strings.TrimRight(d.Repository, "/")
		if entry.Name == d.Name && sameRepository && Satisfies(entry.Version, d.Version) {
			return entry, nil
		}
	}
	return nil, errors.New(`no version of it in Chart.lock fits Chart.yaml; run "helm dependency update" in the chart's directory`)
}

// Satisfies reports whether a version is in a range. An empty range has every version.
func Satisfies(version, wanted string) bool {
	constraint, badRange := semver.NewConstraint(wanted)
	parsed, badVersion := semver.NewVersion(version)
	return wanted == "" || wanted == version || (badRange == nil && badVersion == nil && constraint.Check(parsed))
}

// HasFetchedDependencies reports whether the chart's folder lacked a dependency that is not in the repository.
func (p Package) HasFetchedDependencies() bool { return len(p.fetched) > 0 }

// vendor pins the fetched dependencies, and adds them to the chart's folder in the tree, so that a controller does
// not fetch them. Those from file:// are added with them, since Helm fetches all again if one is missing.
func (p Package) vendor(at payload.Origin, y *source.Yield) {
	if !p.HasFetchedDependencies() {
		return
	}
	y.Fetched = append(y.Fetched, p.fetched...)
	chartFile := p.templates["Chart.yaml"].Path
	if chartFile == "" {
		y.Editors = append(y.Editors, source.Uneditable(at, "its chart is in an OCI artifact, and lacks its dependencies", `run "helm dependency build" before the artifact is pushed`))
		return
	}
	for _, f := range p.vendored {
		y.Added = append(y.Added, payload.Document{Path: path.Join(path.Dir(chartFile), f.Path), Data: f.Data})
	}
	y.Editors = append(y.Editors, source.Warns(source.Assumed(payload.Origin{File: chartFile},
		"relmirror added this chart's dependencies to its charts/ folder in the rewritten repository; unless you commit those archives, the chart still needs upstream",
		"if .gitignore excludes them, add them with git add --force")))
}
