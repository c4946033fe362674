// Package compiled finds the images that other images name inside themselves: defaults compiled into an
// operator's binary or set in its configuration, and references in the manifests that it carries.
//
// Start with [Find]. What it returns are guesses that cannot be rewritten, only mirrored and redirected.
package compiled

import (
	"cmp"
	"context"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/internal/memo"
	"github.com/relmirror/relmirror/payload/scan"
)

// CodeUnsettled marks text that looks like an image, and that no tag list confirms.
const CodeUnsettled payload.Code = "unsettled"

const defaultJobs = 4

// Options adjust [Find]. The zero value works.
type Options struct {
	// Known are names that the release uses elsewhere, or that rules replace. They show where a host begins, and where a
	// tag ends if upstream no longer has it.
	Known []payload.Ref
	// Scan shapes the search of bundled manifests.
	Scan scan.Options
	// Jobs is how many images are read at once; 4 by default.
	Jobs int
	// Resources are the custom resources that each searched image manages. Their versions are tried as tags.
	Resources map[payload.Ref][]Resource
	// Cautious is for a search that the user did not ask for. It reads one platform of each image, contacts only well-known
	// registries and those of Known, lists no tags, takes only what a registry confirms, and takes one version of each
	// operand. An image that cannot be read is a warning.
	Cautious bool
}

// A Resource is an object for which an operator starts pods.
type Resource struct {
	Kind string
	// Versions are the values of its version fields, such as spec.version.
	Versions []string
	// Repositories, if a rule knows them, are those of its images. Their names need not be whole in the operator.
	Repositories []payload.Repo
}

// repositories returns those that rules know for any resource.
func (o Options) repositories() (all []payload.Repo) {
	for _, resources := range o.Resources {
		for _, r := range resources {
			all = appendNew(all, math.MaxInt, r.Repositories...)
		}
	}
	return all
}

// A Result is what some images name.
type Result struct {
	// Images are guesses with [payload.RoleCompiledIn]. Their origins are "image!/file".
	Images []payload.Image
	// Digests holds the digest of each image that was read or confirmed, so that it is resolved only once.
	Digests map[payload.Ref]digest.Digest
	// Problems include the images that could not be read.
	Problems payload.Problems
}

// LooksLikeOperator reports whether an image's name, or the component or workload that it belongs to,
// says that it is an operator or a controller.
func LooksLikeOperator(img payload.Image) bool {
	base := path.Base(img.Source.Repo.Path)
	if img.Kind != "" && img.Kind != payload.KindComponent || strings.HasSuffix(base, "-bundle") {
		return false
	}
	names := []string{base, img.Source.Tag}
	for _, o := range img.Origins {
		switch o.Role {
		case payload.RoleBundle:
			return false
		case payload.RoleComponent:
			names = append(names, o.Field)
		case payload.RoleContainer:
			names = append(names, o.Object[strings.LastIndexAny(o.Object, " /")+1:])
		}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(name, "operator") || strings.Contains(name, "controller")
	})
}

// Find streams the layers of images, each distinct layer once. It fails only if ctx ends.
func Find(ctx context.Context, r payload.Reader, images []payload.Image, opts Options) (*Result, error) {
	resolver := newResolver(r, images, opts)
	f := &finder{reader: r, cautious: opts.Cautious, query: query{opts.Scan, resolver.hosts, opts.repositories()}}
	f.Digests = map[payload.Ref]digest.Digest{}
	var group errgroup.Group
	group.SetLimit(cmp.Or(opts.Jobs, defaultJobs))
	for _, img := range images {
		group.Go(func() error {
			f.search(ctx, img)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(f.occurrences, func(a, b occurrence) int { return cmp.Compare(a.origin.File, b.origin.File) })
	if !opts.Cautious {
		f.add(resolver.resolve(ctx, f.occurrences))
	}
	for _, img := range images {
		inImage := slices.DeleteFunc(slices.Clone(f.occurrences), func(o occurrence) bool { return o.image != img.Source })
		f.add(newOperator(resolver, img.Source, opts).confirm(ctx, inImage))
	}
	f.Images, f.Problems = payload.Merge(f.Images), f.Problems.Sorted()
	return &f.Result, ctx.Err()
}

func (f *finder) add(images []payload.Image, problems payload.Problems) {
	for _, img := range images {
		if img.Digest != "" {
			f.Digests[img.Source] = cmp.Or(f.Digests[img.Source], img.Digest)
		}
		f.Images = append(f.Images, payload.Image{Source: img.Source, Origins: img.Origins})
	}
	f.Problems = append(f.Problems, problems...)
}

type finder struct {
	reader   payload.Reader
	query    query
	cautious bool
	layers   memo.Map[digest.Digest, *layerHits]

	mu sync.Mutex // guards all below
	Result
	occurrences []occurrence
}

// An occurrence is a hit in a file that no later layer hides, with its origin.
type occurrence struct {
	hit
	image  payload.Ref
	origin payload.Origin
}

func (f *finder) search(ctx context.Context, img payload.Image) {
	d, occurrences, err := f.read(ctx, img)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		p := layers.Problem(img, err)
		p.Severity, p.Message = min(p.Severity, payload.Failure), "cannot search it for the images that it starts: "+p.Message
		if img.Guess() || f.cautious {
			// Resolving the image decides whether it is dropped, a finding or a failure.
			p.Severity = payload.Warning
		}
		f.Problems = append(f.Problems, p)
		return
	}
	f.Digests[img.Source] = d
	f.occurrences = append(f.occurrences, occurrences...)
}

func (f *finder) read(ctx context.Context, img payload.Image) (digest.Digest, []occurrence, error) {
	ref := cmp.Or(img.From, img.Source)
	ref.Digest = cmp.Or(img.Digest, ref.Digest)
	root, err := layers.Open(ctx, f.reader, ref)
	if err != nil {
		return "", nil, err
	}
	if f.cautious {
		root.Images = root.Images[:1]
	}
	var occurrences []occurrence
	for _, platform := range root.Images {
		defaults, err := searchConfig(ctx, platform)
		if err != nil {
			return "", nil, err
		}
		for _, h := range defaults {
			occurrences = append(occurrences, h.in(img.Source))
		}
		var above []layers.Mask
		for _, layer := range slices.Backward(platform.Manifest.Layers) {
			found, err := f.layers.Do(layer.Digest, func() (*layerHits, error) { return searchLayer(ctx, platform, layer, f.query) })
			if err != nil {
				return "", nil, err
			}
			for _, h := range found.hits {
				hidden := slices.ContainsFunc(above, func(m layers.Mask) bool { return m.Hides(h.file) })
				if !hidden && !isPlaceholder(img, h.file) {
					occurrences = append(occurrences, h.in(img.Source))
				}
			}
			above = append(above, found.mask)
		}
	}
	return root.Digest, occurrences, nil
}

// isPlaceholder reports whether file is one of a component's manifests, which the release holds with
// real images in place of their placeholders.
func isPlaceholder(img payload.Image, file string) bool {
	return img.Kind == payload.KindComponent && strings.HasPrefix(file, "manifests/")
}
