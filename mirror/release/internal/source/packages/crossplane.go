package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// codeInstalledTwice marks a Crossplane package that the release installs, and that another one depends on.
const codeInstalledTwice payload.Code = "installed-twice"

const crossplaneFile = "package.yaml"

// crossplaneMeta is the object that describes a package.
type crossplaneMeta struct {
	APIVersion string
	Spec       struct {
		DependsOn []dependency
		// Controller is set in old providers, whose package is apart from the image that runs.
		Controller struct{ Image string }
	}
}

// A dependency names its package in one of the first four fields. Version is a range or a digest.
type dependency struct{ Package, Configuration, Provider, Function, Version string }

// readCrossplane reads a Provider's, a Configuration's or a Function's package, and chooses its dependencies' versions.
func readCrossplane(ctx context.Context, env source.Env, p pkg, content *content) (y source.Yield, _ error) {
	meta, err := readMeta(ctx, content)
	if err != nil {
		return y, err
	}
	origin := payload.Origin{File: p.fileName(crossplaneFile), Field: "spec.controller.image", Role: payload.RoleContainer, Why: "a Crossplane package runs it"}
	if ref, err := payload.ParseRef(meta.Spec.Controller.Image); err == nil {
		y.Images = append(y.Images, payload.Image{Source: ref, Origins: []payload.Origin{origin}})
	}
	for i, d := range meta.Spec.DependsOn {
		origin.Field, origin.Role = fmt.Sprintf("spec.dependsOn[%d]", i), payload.RoleDependency
		origin.Why = fmt.Sprintf("a Crossplane package depends on its repository, in the version %q", d.Version)
		p.addDependency(ctx, env, d, origin, &y)
	}
	return y, nil
}

// readMeta looks in the layer that is marked as the base or, if none is, in all from the top.
func readMeta(ctx context.Context, content *content) (meta crossplaneMeta, _ error) {
	layers := content.Layers
	if i := slices.IndexFunc(layers, func(d ocispec.Descriptor) bool { return d.Annotations["io.crossplane.xpkg"] == "base" }); i >= 0 {
		layers = layers[i : i+1]
	}
	for _, layer := range slices.Backward(layers) {
		files, err := content.files(ctx, layer, "", func(name string) bool { return name == crossplaneFile })
		if err != nil {
			return meta, err
		}
		if len(files) > 0 {
			return parseMeta(files[0].Data)
		}
	}
	return meta, nil
}

func parseMeta(data []byte) (crossplaneMeta, error) {
	const group = "meta.pkg.crossplane.io/"
	for _, doc := range yamledit.Split(string(payload.Text(data))) {
		if !strings.Contains(doc.Text, group) {
			continue // The definitions can be tens of megabytes.
		}
		var meta crossplaneMeta
		if err := yaml.Unmarshal([]byte(doc.Text), &meta); err != nil {
			return meta, fmt.Errorf("%s: %w", crossplaneFile, err)
		}
		if strings.HasPrefix(meta.APIVersion, group) {
			return meta, nil
		}
	}
	return crossplaneMeta{}, nil
}

func (p pkg) addDependency(ctx context.Context, env source.Env, d dependency, origin payload.Origin, y *source.Yield) {
	name := cmp.Or(d.Package, d.Configuration, d.Provider, d.Function)
	if first, _, _ := strings.Cut(name, "/"); !strings.ContainsAny(first, ".:") {
		name = p.Source.Repo.Host + "/" + name // Crossplane 1 has a default registry, which is likeliest to be the package's own.
	}
	ref, err := payload.ParseRef(name)
	if _, excluded := payload.MatchAny(env.Options.Exclude, payload.Ref{Repo: ref.Repo}); err == nil && excluded {
		y.Excluded = append(y.Excluded, ref)
		return
	}
	if err == nil {
		ref, err = p.chooseVersion(ctx, env, ref.Repo, d.Version)
	}
	if err != nil {
		problem := source.NotFollowed(origin, fmt.Errorf("choosing the version %q: %w", d.Version, err), "if the cluster does not install this dependency, pass --exclude "+name)
		if problem.Image = name; !env.Resolves && problem.Severity == payload.Finding {
			problem.Severity = payload.Warning
		}
		y.Report(problem)
		return
	}
	img := payload.Image{Source: ref, Origins: []payload.Origin{origin}}
	y.Images, y.Further = append(y.Images, img), append(y.Further, p.within(img))
	if slices.ContainsFunc(p.named, func(named payload.Ref) bool { return named.Repo == ref.Repo }) {
		y.Report(img.Problem(payload.Warning, codeInstalledTwice,
			"the release also installs this dependency itself; Crossplane knows packages by name, so once that object names the mirror it installs a second copy",
			"remove that object, or set spec.skipDependencyResolution on the package that depends on it"))
	}
}

// chooseVersion prefers a version that the release installs itself. Otherwise it takes the highest in the range, as
// Crossplane does.
func (p pkg) chooseVersion(ctx context.Context, env source.Env, repo payload.Repo, version string) (payload.Ref, error) {
	if d, err := digest.Parse(version); err == nil {
		return payload.Ref{Repo: repo, Digest: d}, nil
	}
	within, err := semver.NewConstraint(version)
	if err != nil {
		return payload.Ref{}, errors.New("it is neither a range nor a digest")
	}
	var tags []string
	for _, named := range p.named {
		if named.Repo == repo {
			tags = append(tags, named.Tag)
		}
	}
	if highest(tags, within) == "" {
		remote, err := env.Connect()
		if err != nil {
			return payload.Ref{}, err
		}
		if tags, err = env.Pins.Reader(remote.Images).Tags(ctx, repo); err != nil {
			return payload.Ref{}, err
		}
	}
	if tag := highest(tags, within); tag != "" {
		return payload.Ref{Repo: repo, Tag: tag}, nil
	}
	return payload.Ref{}, fmt.Errorf("none of the %d tags of %s is in that range", len(tags), repo)
}

// highest passes over the tags with "_", which only Helm takes for the "+" of a version.
func highest(tags []string, within *semver.Constraints) string {
	return fetch.Highest(lists.Filter(tags, func(tag string) bool { return !strings.Contains(tag, "_") }), within)
}
