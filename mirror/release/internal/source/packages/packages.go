// Package packages follows the images that a controller unpacks and that name further images: Crossplane's packages, and
// Tekton's and Carvel's bundles. Start with [In].
package packages

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// CodeNested marks a bundle that a controller fetches under the name which another bundle gives it.
const CodeNested payload.Code = "nested-bundle"

// A format reads one kind of package. It returns nothing for an image that is not of its kind.
type format func(ctx context.Context, env source.Env, p pkg, content *content) (source.Yield, error)

var (
	tektonField      = regexp.MustCompile(`(taskRef|pipelineRef|\bref)\.(bundle|params\[[^]]*]\.value)$`)
	crossplaneObject = regexp.MustCompile(`^(Provider|Configuration|Function) `)
)

// formatOf returns the format that the places of an image suggest, or nil.
func formatOf(img payload.Image) format {
	for _, o := range img.Origins {
		switch {
		case o.Field == "spec.package" && crossplaneObject.MatchString(o.Object),
			o.Role == payload.RoleArg && strings.HasPrefix(img.Source.Repo.Host, "xpkg."): // as Crossplane's own chart passes them
			return readCrossplane
		case tektonField.MatchString(o.Field):
			return readTekton
		case strings.HasSuffix(o.Field, "imgpkgBundle.image"):
			return readCarvel
		}
	}
	return nil
}

// In returns a source for each package among the images of a release.
func In(images []payload.Image) (sources []source.Source) {
	var named []payload.Ref
	var found []pkg
	for _, img := range images {
		if read := formatOf(img); read != nil {
			named, found = append(named, img.Source), append(found, pkg{Image: img, read: read})
		}
	}
	for _, p := range found {
		p.named = named
		sources = append(sources, p)
	}
	return sources
}

// A pkg is an image that may be a package.
type pkg struct {
	payload.Image
	read format
	// named are the packages that the release's own text names, and that rewriting therefore points at the mirror.
	named []payload.Ref
	// parent is the package that names this one, if the text does not.
	parent payload.Ref
}

// Key implements [source.Source].
func (p pkg) Key() string { return p.Source.String() }

// Read implements [source.Source]. A package that cannot be read does not keep other images from being copied.
func (p pkg) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	if _, excluded := payload.MatchAny(env.Options.Exclude, p.Source); excluded {
		return source.Yield{}, nil
	}
	content, err := open(ctx, env, p.Image)
	if err != nil {
		return p.notFollowed(env, err), nil
	}
	y, err := p.read(ctx, env, p, content)
	if err != nil {
		y = p.notFollowed(env, err)
	}
	y.Digests = map[payload.Ref]digest.Digest{p.Source: content.digest}
	return y, nil
}

func (p pkg) notFollowed(env source.Env, err error) (y source.Yield) {
	if errors.Is(err, payload.ErrNotFound) && env.Resolves {
		return y // Resolving the image says so.
	}
	problem := source.NotFollowed(p.Origins[0], fmt.Errorf("reading the package for the images that it names: %w", err),
		"run again where its registry can be reached; or name its images with --image, and waive "+string(source.CodeNotFollowed)+" in relmirror.yaml")
	if problem.Code == payload.CodeNotLocked {
		return y // Pinning the image says so.
	}
	if problem.Image = p.Source.String(); problem.Severity == payload.Finding && (!env.Resolves || p.Guess()) {
		problem.Severity = payload.Warning
	}
	y.Report(problem)
	return y
}

// within returns the source for an image that p names, and that may be a package too.
func (p pkg) within(img payload.Image) pkg {
	return pkg{Image: img, read: p.read, named: p.named, parent: p.Source}
}

// fileName names a file of the package, for an origin.
func (p pkg) fileName(file string) string { return p.Source.String() + "!/" + file }

// scan returns the images that files of the package name. Its problems are warnings, since the user cannot edit them.
func (p pkg) scan(ctx context.Context, env source.Env, files []payload.Document, why string) (y source.Yield, _ error) {
	result, err := scan.Scan(ctx, files, env.Scan())
	if err != nil {
		return y, err
	}
	inside := func(origins []payload.Origin) []payload.Origin {
		origins = slices.Clone(origins)
		for i, o := range origins {
			origins[i].File, origins[i].Why = p.fileName(o.File), why+", where "+o.Why
		}
		return origins
	}
	for _, img := range result.Images() {
		img.Origins = inside(img.Origins)
		y.Images = append(y.Images, img)
	}
	for _, problem := range result.Problems() {
		problem.Severity, problem.Origins = min(problem.Severity, payload.Warning), inside(problem.Origins)
		problem.Hint = "if the cluster pulls an image for this, add it with --image"
		y.Report(problem)
	}
	return y, nil
}

// nested reports a bundle that only another bundle names. Its controller fetches it itself, so the nodes' configuration
// does not redirect it, and the name cannot be rewritten.
func (p pkg) nested(controller, hint string) payload.Problems {
	if p.parent.IsZero() || slices.Contains(p.named, p.Source) {
		return nil
	}
	return payload.Problems{p.Problem(payload.Finding, CodeNested,
		fmt.Sprintf("this bundle is mirrored, but %s will fetch it from upstream, because its name is inside another bundle and the nodes' configuration does not apply", controller),
		fmt.Sprintf("%s; or, if the cluster does not use it, add to relmirror.yaml: waive: [{code: %s, image: %q}]", hint, CodeNested, p.Source.Repo))}
}
