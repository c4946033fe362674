package release

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/catalog"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/mirror/release/internal/source/deep"
	"github.com/relmirror/relmirror/mirror/release/internal/source/follow"
	"github.com/relmirror/relmirror/mirror/release/internal/source/imagearchive"
	"github.com/relmirror/relmirror/mirror/release/internal/source/live"
	"github.com/relmirror/relmirror/mirror/release/internal/source/local"
	"github.com/relmirror/relmirror/mirror/release/internal/source/ocp"
	"github.com/relmirror/relmirror/mirror/release/internal/source/packages"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
	"github.com/relmirror/relmirror/payload/openshift"
)

// Sources loads a release from its own files and from upstream.
type Sources struct {
	// Paths are files, folders and the URLs of files, recognised by their content, or "-" for standard input.
	Paths    []string
	Images   []Image
	Charts   []Chart
	Follow   []Follow
	Catalogs []Catalog
	// OpenShift are release payloads. ReleaseKeys, files with OpenPGP public keys, and the URLs of
	// SignatureStores replace each payload's own.
	OpenShift                    []OpenShift
	ReleaseKeys, SignatureStores []string
	// NoBootImages leaves out the KubeVirt boot disks of the payloads.
	NoBootImages bool
	// Graph, if set, builds the update graph image.
	Graph *GraphImage
	// Cluster takes the images that the objects of the cluster in [Env.Kubernetes] name.
	Cluster bool
	// DeepOperators also takes the images that are compiled into operators, and Deep those compiled into the
	// images that match a pattern.
	DeepOperators bool
	Deep          []payload.Pattern
	// NoDeep keeps [Sync], [Pack] and [Resolve] from looking into an operator whose resources' images are not known.
	NoDeep bool
	// Lock, if set, gives tags the digests that they had in an earlier run.
	Lock Lock
}

// An Image is one that is named directly.
type Image struct {
	Ref payload.Ref
	// Tags are further tags for it in the mirror.
	Tags []string
	// Directory, if set, is an OCI layout whose one image is read in place of upstream's.
	Directory string
	// Origin is where it was named, for messages and the lock. Here and in the other entries of [Sources], it
	// defaults to the name of the field that holds the entry.
	Origin payload.Origin
}

// A Chart is a Helm chart with options of its own.
type Chart struct {
	// Location is a directory, an archive, oci://HOST/PATH[:VERSION] or https://REPOSITORY/NAME[:VERSION].
	// https://REPOSITORY/* is every version of every chart there.
	Location string
	// Name names the chart's folders in the output. It defaults to the chart's own.
	Name    string
	Options HelmOptions
}

// Follow selects tags of an upstream repository. A tag must pass each of Range and Pattern that is set.
type Follow struct {
	Repository payload.Repo
	// Range is a semantic version range, such as ">=1.28 <2". Pattern is a regular expression for the whole
	// tag; in a tag that is no plain version, its first group is the version.
	Range, Pattern string
	// Newest, unless it is zero, keeps only that many of the highest versions.
	Newest int
	Origin payload.Origin
}

// Validate reports a range or a pattern that is malformed.
func (f Follow) Validate() error {
	_, err := follow.Rule(f).Select(nil)
	return err
}

// OpenShift names release payloads. Exactly one of its first four fields is set.
type OpenShift struct {
	Image   payload.Ref
	Channel openshift.Channel
	Nightly openshift.Nightly
	// Through selects the update from the oldest release of these channels to the newest.
	Through []openshift.Channel
	Origin  payload.Origin
}

// A GraphImage is the image from which the OpenShift Update Service reads the update graph. The zero value builds
// it from what oc-mirror does.
type GraphImage struct {
	// Data is the URL or the path of the graph data, a gzipped tar archive.
	Data string
	// Base is the image that the data is added to. It needs bash and cp.
	Base   payload.Ref
	Origin payload.Origin
}

// A Catalog is an operator catalog, and what to take from it.
type Catalog struct {
	olm.Selection
	// Name names the CatalogSource and the ClusterCatalog. Tag is a further tag for the catalog in the mirror.
	Name, Tag string
	Origin    payload.Origin
	// Repository, if set, is the catalog's path below the mirror's, where Tag replaces its own tag. One catalog may be
	// named several times, if each has a Repository or a Tag of its own.
	Repository string
	// Template, if set, is the path of a CatalogSource whose labels, annotations and spec the written one takes.
	Template string `json:"-"`
	// Directory, if set, is an OCI layout that holds the catalog, and Catalog is not used. In the mirror it is named as
	// the directory, with the tag latest, unless Repository or Tag is set.
	Directory string
}

func (src Sources) load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error) {
	switch {
	case src.NoDeep && src.searches():
		return inventory.Release{}, nil, report.Usagef("--deep and --no-deep contradict each other: remove one, here or in relmirror.yaml")
	case len(src.roots(s.env)) > 0:
	case src.searches():
		return inventory.Release{}, nil, report.Usagef("--deep searches the images of your sources, and no source was named; with a lock, a release record or media, leave it out, because they already include what --deep found when they were made")
	default:
		return inventory.Release{}, nil, errNoSources
	}
	if src.Lock != "" {
		stored, err := s.open(ctx, string(src.Lock))
		if err != nil {
			return inventory.Release{}, nil, err
		}
		env.Pins = source.NewPins(stored.lock)
	}
	return src.read(ctx, s, env)
}

func (src Sources) searches() bool { return src.DeepOperators || len(src.Deep) > 0 }

// read gathers the sources and finds their images, once env has any pins.
func (src Sources) read(ctx context.Context, s *session, env source.Env) (rel inventory.Release, _ openContent, _ error) {
	env.Credentials = slices.Concat(env.Credentials, secrets.Files{MaybeSecret: src.ReleaseKeys}.Identify())
	env.Skip = append(slices.Clip(env.Skip), string(src.Lock))
	for _, c := range src.Charts {
		env.Skip = append(append(env.Skip, c.Location), c.Options.Values...)
	}
	gathered, scanned, err := gather(ctx, env, s.report, src.roots(s.env)...)
	if err != nil {
		return rel, nil, err
	}
	if inImages := src.insideImages(gathered, scanned, env); len(inImages) > 0 && !gathered.Partial {
		inside, err := source.Gather(ctx, env, inImages...)
		if err != nil {
			return rel, nil, err
		}
		s.report.Add(inside.Problems...)
		gathered = source.Join(gathered, inside)
	}
	rel = inventory.Select(gathered, scanned, env, s.report)
	inventory.WarnOfUnusedRules(rel, gathered.Excluded, s.report)
	inventory.WarnOfEmptyFiles(gathered, scanned, s.report)
	artifacts := gathered.Artifacts
	return rel.Pinned(env.InMirror, s.report), func(context.Context) (transfer, error) { return s.fromUpstream(artifacts) }, nil
}

// insideImages returns the sources that look into the images which the other sources name.
func (src Sources) insideImages(gathered source.Yield, scanned inventory.Scanned, env source.Env) []source.Source {
	sources := packages.In(scanned.InText)
	hasUnknownOperands := len(scanned.Unaccounted) > 0 && env.Resolves && !src.NoDeep
	if !src.searches() && !hasUnknownOperands {
		return sources
	}
	return append(sources, deep.Search{
		Operators: src.DeepOperators, Patterns: src.Deep, InText: scanned.InText, Sources: *gathered.Stored(), Unaccounted: scanned.Unaccounted,
	})
}

// roots returns the sources that are named directly.
func (src Sources) roots(env Env) (roots []source.Source) {
	for _, path := range src.Paths {
		roots = append(roots, sourceAt(path))
	}
	for _, c := range src.Charts {
		if address, all := strings.CutSuffix(c.Location, "/*"); all && strings.HasPrefix(address, "http") {
			roots = append(roots, chart.Repository{URL: address, Options: source.HelmOptions(c.Options)})
			continue
		}
		roots = append(roots, chart.Source{Location: c.Location, Name: c.Name, Options: source.HelmOptions(c.Options)})
	}
	for _, rule := range src.Follow {
		rule.Origin.File = cmp.Or(rule.Origin.File, "Sources.Follow")
		roots = append(roots, follow.Rule(rule))
	}
	if len(src.OpenShift) > 0 {
		roots = append(roots, ocp.Selection{Entries: convert(src.OpenShift, OpenShift.entry), KeyFiles: src.ReleaseKeys, Stores: src.SignatureStores, NoBootImages: src.NoBootImages})
	}
	if src.Graph != nil {
		roots = append(roots, ocp.Graph(*src.Graph))
	}
	if len(src.Catalogs) > 0 {
		roots = append(roots, catalog.Catalogs(convert(src.Catalogs, Catalog.entry)))
	}
	if src.Cluster {
		roots = append(roots, live.Cluster(env.Kubernetes))
	}
	var upstream source.Known
	for _, img := range src.Images {
		if img.Directory == "" {
			upstream.Images = append(upstream.Images, img.listed())
		} else {
			roots = append(roots, imagearchive.Named{Path: img.Directory, Image: img.listed()})
		}
	}
	if len(upstream.Images) > 0 {
		roots = append(roots, upstream)
	}
	return roots
}

// sourceAt returns the source for one of [Sources.Paths].
func sourceAt(path string) source.Source {
	switch address, _, _ := strings.Cut(path, "?"); {
	case !strings.HasPrefix(path, "https://") && !strings.HasPrefix(path, "http://"):
		return local.Path(path)
	case strings.HasSuffix(address, ".tgz") || strings.HasSuffix(address, ".tar.gz"):
		return chart.Source{Location: path}
	}
	return local.URL(path)
}

func (o OpenShift) entry() ocp.Entry {
	o.Origin.File = cmp.Or(o.Origin.File, "Sources.OpenShift")
	return ocp.Entry(o)
}

func (c Catalog) entry() catalog.Entry {
	c.Origin.File = cmp.Or(c.Origin.File, "Sources.Catalogs")
	return catalog.Entry(c)
}

func (img Image) listed() payload.Image {
	origin := img.Origin
	origin.File, origin.Role, origin.Why = cmp.Or(origin.File, "Sources.Images"), payload.RoleListed, "it was named as an image"
	return payload.Image{Source: img.Ref, Tags: img.Tags, Origins: []payload.Origin{origin}}
}

// convert returns what to makes of each item. The result is never nil, so JSON has a list for it.
func convert[From, To any](items []From, to func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = to(item)
	}
	return converted
}
