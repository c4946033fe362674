// Package ocmirror knows where oc-mirror and `oc adm release mirror` put OpenShift releases, so that a mirror which
// they filled can be used as it is. Those tools place a release's images by their role, and a [payload.Mirror] by
// their source repository, so [Repositories.Place] bridges the two with map rules.
package ocmirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// Repositories are the paths, below a mirror's own, that hold release images and their components. An empty field
// stands for oc-mirror's path.
type Repositories struct{ Releases, Components string }

const (
	releasesPath   = "openshift/release-images"
	componentsPath = "openshift/release"
	// ownPath is the mirror's path itself, where `oc adm release mirror --to` puts everything.
	ownPath = "."
)

// Red Hat's repositories always get a rule, so that a run without a release, or with a release of another major
// version, sends their images to the same place as every other run.
var (
	redHatReleases   = []string{"quay.io/openshift-release-dev/ocp-release"}
	redHatComponents = []string{"quay.io/openshift-release-dev/ocp-v4.0-art-dev", "quay.io/openshift-release-dev/ocp-v5.0-art-dev"}
)

// Place returns m with map rules that send the images of releases to r, if m has the oc-mirror layout. The rules that
// m has already win. A source repository that holds both a release image and components goes with the components.
func (r Repositories) Place(m payload.Mirror, releases []payload.Release) payload.Mirror {
	if m.Layout != payload.LayoutOCMirror {
		return m
	}
	images, components := slices.Clone(redHatReleases), slices.Clone(redHatComponents)
	for _, release := range releases {
		images = append(images, release.Source.Repo.String())
		for _, c := range release.Components {
			components = append(components, c.Image.Repo.String())
		}
	}
	m.Map = withRules(m, components, cmp.Or(r.Components, componentsPath))
	m.Map = withRules(m, images, cmp.Or(r.Releases, releasesPath))
	return m
}

// withRules returns m's rules, and one to target for each of sources that is outside the mirror and has none.
func withRules(m payload.Mirror, sources []string, target string) []payload.MapRule {
	rules := slices.Clone(m.Map)
	for _, source := range slices.Compact(slices.Sorted(slices.Values(sources))) {
		under := func(prefix string) bool { return strings.HasPrefix(source+"/", prefix+"/") }
		if !under(m.String()) && !slices.ContainsFunc(m.Map, func(rule payload.MapRule) bool { return under(rule.Source) }) {
			rules = append(rules, payload.MapRule{Source: source, Target: target})
		}
	}
	return rules
}

// Both tools tag a release image "<version>-<arch>", and a component "<version>-<arch>-<name>".
const versionAndArch = `^\d+\.\d+\.\d+\S*?-(x86_64|aarch64|ppc64le|s390x|multi)`

var (
	releaseTag   = regexp.MustCompile(versionAndArch + `$`)
	componentTag = regexp.MustCompile(versionAndArch + `-[a-z]`)
)

// Find returns the repositories of m in which another tool's releases are, going by their tags. A field is empty if
// there is none. Only an outage is an error, since registries refuse a repository that does not exist in many ways.
func Find(ctx context.Context, registry payload.Reader, m payload.Mirror) (found Repositories, _ error) {
	paths := []string{releasesPath, componentsPath}
	if m.Path != "" {
		paths = append(paths, ownPath)
	}
	lists, err := work.Map(paths, len(paths), func(below string) ([]string, error) {
		tags, err := registry.Tags(ctx, repoAt(m, below))
		if errors.Is(err, payload.ErrUnreachable) {
			return nil, fmt.Errorf("looking for OpenShift releases in %s: %w", repoAt(m, below), err)
		}
		return tags, ctx.Err()
	})
	for i, tags := range lists {
		for _, tag := range tags {
			if componentTag.MatchString(tag) {
				found.Components = cmp.Or(found.Components, paths[i])
			} else if releaseTag.MatchString(tag) {
				found.Releases = cmp.Or(found.Releases, paths[i])
			}
		}
	}
	// An ordinary image can have a tag like a release's, but it has no components beside it.
	if found.Components == "" {
		return Repositories{}, err
	}
	return found, err
}

func repoAt(m payload.Mirror, below string) payload.Repo {
	return payload.Repo{Host: m.Host, Path: path.Join(m.Path, below)}
}

// CodeOtherLayout warns of a run that ignores the releases or catalogs which another tool put in the mirror.
const CodeOtherLayout payload.Code = "other-layout"

// CheckLayout warns if another tool's releases were found in r, and m's layout would not use them for images.
func (r Repositories) CheckLayout(m payload.Mirror, images []payload.Image) payload.Problems {
	theirs := repoAt(m, r.Components)
	usesTheirs := func(img payload.Image) bool {
		return m.Repo(img.Source.Repo) == theirs && m.Layout != payload.LayoutFlat
	}
	if r.Components == "" || m.Layout == payload.LayoutOCMirror || slices.ContainsFunc(images, usesTheirs) {
		return nil
	}
	return otherLayout(fmt.Sprintf("%s has OpenShift releases from oc-mirror, oc adm release mirror or --layout oc-mirror, which the %s layout does not use: "+
		"they are copied again, CatalogSources get other names, and the mirror sets can conflict with those that your clusters have", theirs, m.Layout))
}

// CheckCatalogs is [Repositories.CheckLayout] for a mirror that holds only operators. It warns if the mirror has one of
// catalogs where oc-mirror puts it, in a repository that relmirror has never written to.
func CheckCatalogs(ctx context.Context, registry payload.Reader, m payload.Mirror, catalogs []payload.Catalog) payload.Problems {
	theirs := m
	theirs.Layout = payload.LayoutOCMirror
	isKeepTag := func(tag string) bool { _, ok := payload.ParseKeepTag(tag); return ok }
	for _, c := range catalogs {
		if m.Holds(c.Source.Repo) {
			continue
		}
		repo := theirs.Repo(c.Source.Repo)
		tags, _ := registry.Tags(ctx, repo) // The copy reports an outage.
		if slices.Contains(tags, c.Source.Tag) && !slices.ContainsFunc(tags, isKeepTag) {
			return otherLayout(fmt.Sprintf("%s has a catalog from another tool; if that is oc-mirror, the %s layout gives CatalogSources other names, "+
				"and its mirror sets can conflict with those that your clusters have", repo, m.Layout))
		}
	}
	return nil
}

func otherLayout(message string) payload.Problems {
	return payload.Problems{{Severity: payload.Warning, Code: CodeOtherLayout, Message: message, Hint: "to reuse what is already in the mirror, add --layout oc-mirror"}}
}

// Reader returns upstream, except that a blob is read from the mirror m if it is there. Looking into a release, a
// catalog or a bundle that was mirrored before then downloads nothing.
func (r Repositories) Reader(upstream, registry payload.Reader, m payload.Mirror) payload.Reader {
	return mirrorFirst{upstream, registry, m, repoAt(m, cmp.Or(r.Releases, releasesPath))}
}

type mirrorFirst struct {
	payload.Reader
	registry payload.Reader
	mirror   payload.Mirror
	// releases is tried for every blob, because a repository is known to hold a release only once that is read.
	releases payload.Repo
}

func (r mirrorFirst) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	for _, copied := range slices.Compact([]payload.Repo{r.mirror.Repo(repo), r.releases}) {
		if blob, err := r.registry.Blob(ctx, copied, d); err == nil {
			return blob, nil
		}
	}
	return r.Reader.Blob(ctx, repo, d)
}
