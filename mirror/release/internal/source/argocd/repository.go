package argocd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/gobwas/glob"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// repository returns the checkout of a git repository, in which one of the wanted paths is expected.
// The user's checkout never stands for a version or a commit, since it may be at any other.
func repository(env source.Env, y *source.Yield, entry string, address object.Value, revision string, wanted ...string) (checkout.Folder, bool) {
	request := checkout.Request{URL: address.String(), Ref: strings.TrimPrefix(revision, "refs/heads/"), From: entry}
	if request.Ref == "HEAD" {
		request.Ref = ""
	} else if fixedRevision.MatchString(revision) {
		request.Own = checkout.Other
	}
	for _, request.Path = range wanted {
		if _, _, err := env.Checkouts.Repository(request); err == nil {
			break
		}
	}
	return y.Repository(env, address.Origin(), request)
}

// fixedRevision matches a commit, a tag, a version and a range of versions.
var fixedRevision = regexp.MustCompile(`^([0-9a-f]{7,40}$|refs/tags/|v?\d+\.[\dx*]|[<>=~^*])`)

// chartInRepository follows a source with a chart. An address without a scheme is a registry's.
func (r *reading) chartInRepository(ctx context.Context) bool {
	address, name, version := r.spec.Get("repoURL"), r.spec.Get("chart"), r.spec.Get("targetRevision")
	location := address.String()
	if !strings.Contains(location, "://") {
		location = "oci://" + location
	}
	d, err := r.env.Fetch.Chart(ctx, location, name.String(), version.String())
	if err != nil {
		return r.fail(err, "")
	}
	found := chart.Downloaded(d)
	r.pointAtMirror(found.PointAtMirror(name, version, func(at chart.Address, _ source.Mirror) []object.Change {
		return address.Set(strings.TrimPrefix(at.Repository, "oci://"))
	}), func(target payload.Repo) string { return path.Dir(target.String()) }, d.Source)
	return r.install(ctx, found, packaged{found})
}

// artifact follows a source whose address starts with oci://. It names a chart, or an archive of files.
func (r *reading) artifact(ctx context.Context) bool {
	address, revision := r.spec.Get("repoURL"), r.spec.Get("targetRevision")
	d, err := r.fetchArtifact(ctx, address.String(), revision.String())
	if err != nil {
		return r.fail(err, "")
	}
	files, err := d.Unpack(r.env.Limits)
	if err != nil {
		return r.fail(err, "")
	}
	r.pointAtMirror(func(to source.Mirror) (changes []object.Change, _ payload.Problems) {
		target, moved := to.RenameByTag(d.Source)
		if moved {
			changes = address.Set("oci://" + target.Repo.String())
		}
		if moved && target.Tag != d.Source.Tag { // The flat layout changes tags.
			changes = append(changes, revision.Set(d.Digest.String())...)
		}
		return changes, nil
	}, func(target payload.Repo) string { return "oci://" + target.String() }, d.Source)
	dir := path.Clean(r.spec.Get("path").String())
	if dir == "." && isPackagedChart(files) {
		return r.install(ctx, chart.Downloaded(d), packaged{chart.Downloaded(d)})
	}
	r.Installed = append(r.Installed, d.Image("", address.Origin()))
	return r.path(ctx, checkout.Artifact(files, nil), dir)
}

func (r *reading) fetchArtifact(ctx context.Context, address, revision string) (_ fetch.Download, err error) {
	var a fetch.Artifact
	if a.Repo, err = payload.ParseRepo(strings.TrimPrefix(address, "oci://")); err != nil {
		return fetch.Download{}, err
	}
	_, notVersion := semver.NewVersion(revision)
	_, notRange := semver.NewConstraint(revision)
	switch {
	case digest.Digest(revision).Validate() == nil:
		a.Digest = digest.Digest(revision)
	case notVersion != nil && notRange == nil:
		a.Range = revision
	default:
		a.Tag = revision
	}
	if r.spec.Get("helm").Exists() || r.spec.Get("chart").Exists() { // A signed chart has a second layer.
		a.MediaType = fetch.ChartLayer
	}
	return r.env.Fetch.Artifact(ctx, a)
}

// isPackagedChart reports whether an archive's files are all in one folder, which is a chart.
func isPackagedChart(files []payload.Document) bool {
	at := slices.IndexFunc(files, func(f payload.Document) bool {
		return path.Base(f.Path) == "Chart.yaml" && strings.Count(f.Path, "/") == 1
	})
	return at >= 0 && !slices.ContainsFunc(files, func(f payload.Document) bool { return !checkout.Contains(path.Dir(files[at].Path), f.Path) })
}

// pointAtMirror adds the editor of the source's address. spell gives the new address for the mirror's copy of from.
// Argo CD refuses an address that the application's project does not list, so that gets a warning.
func (r *reading) pointAtMirror(edit source.Editor, spell func(payload.Repo) string, from payload.Ref) {
	r.Kept = append(r.Kept, r.spec.Get("repoURL").Places()...)
	name := cmp.Or(r.app.Get("spec", "project").String(), "default")
	r.Editors = append(r.Editors, func(to source.Mirror) ([]object.Change, payload.Problems) {
		changes, problems := edit(to)
		target, _ := to.RenameByTag(from)
		for _, project := range r.app.projects {
			allowed := project.Get("spec", "sourceRepos")
			if address := spell(target.Repo); changes != nil && project.Name == name && !permits(allowed.Strings(), address) {
				problems = append(problems, source.Assumed(allowed.Origin(),
					fmt.Sprintf("AppProject %s does not permit %s, from which its applications get charts or manifests in the rewritten repository", name, address),
					fmt.Sprintf("add %q to its sourceRepos", address)))
			}
		}
		return changes, problems
	})
}

// permits reports whether one of a project's sourceRepos matches an address.
func permits(patterns []string, address string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matcher, err := glob.Compile(pattern, '/')
		return pattern == "*" || (err == nil && matcher.Match(address))
	})
}
