package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/memo"
)

const chartForms = "write oci://HOST/PATH[:VERSION], https://REPOSITORY/NAME[:VERSION] or https://HOST/PATH.tgz"

// Fetch downloads the chart that ref names:
//
//	oci://HOST/PATH[:VERSION][@DIGEST]   from a registry, through r
//	https://REPOSITORY/NAME[:VERSION]    from a chart repository, through web
//	https://HOST/PATH.tgz                an archive, through web
//
// VERSION may be a range, such as "~1.2". Without one, the highest version that is no pre-release is taken.
// A chart from a registry keeps its name in Source, and the digest that was read is returned with it.
// Any other is named as by [Load], and has no digest.
func Fetch(ctx context.Context, ref string, r payload.Reader, web *http.Client, limits payload.Limits) (payload.Chart, digest.Digest, error) {
	return (&Fetcher{Registry: r, Web: web, Limits: limits}).Fetch(ctx, ref)
}

// A Fetcher downloads many charts, and each repository's index and each archive on the web only once.
// It is safe for concurrent use.
type Fetcher struct {
	Registry payload.Reader
	Web      *http.Client
	Limits   payload.Limits

	indexes  memo.Map[string, map[string][]indexEntry]
	archives memo.Map[string, []byte]
}

// Fetch is as the function [Fetch].
func (f *Fetcher) Fetch(ctx context.Context, ref string) (payload.Chart, digest.Digest, error) {
	shown := payload.HidePasswords(ref)
	switch scheme, rest, _ := strings.Cut(ref, "://"); scheme {
	case "oci":
		if shown != ref {
			return payload.Chart{}, "", badInput(shown, errors.New("an oci:// address takes no user or password"),
				"log in with docker or podman, or give a credential file with --authfile")
		}
		return fetchFromRegistry(ctx, rest, f.Registry, f.Limits.OrDefault().FileSize)
	case "https", "http":
		c, err := f.fetchFromWeb(ctx, ref)
		return c, "", err
	}
	shown, _, _ = strings.Cut(shown, "?")
	return payload.Chart{}, "", badInput("--chart "+shown, errors.New("not the address of a chart"),
		chartForms+"; give a local chart as an argument, without --chart")
}

func fetchFromRegistry(ctx context.Context, name string, r payload.Reader, limit int64) (payload.Chart, digest.Digest, error) {
	place := "oci://" + name
	source, err := findInRegistry(ctx, place, name, r)
	if err != nil {
		return payload.Chart{}, "", err
	}
	root, data, err := r.Manifest(ctx, source)
	if err != nil {
		return payload.Chart{}, "", fetchFailure(place, err)
	}
	layer, found := chartLayer(data)
	if !found {
		return payload.Chart{}, "", badInput(place, errors.New("not a Helm chart"), "if this is a container image, name it with --image instead")
	}
	if layer.Size > limit {
		return payload.Chart{}, "", tooLarge(place, limit)
	}
	blob, err := r.Blob(ctx, source.Repo, layer)
	if err != nil {
		return payload.Chart{}, "", fetchFailure(place, err)
	}
	defer blob.Close()
	archive, err := io.ReadAll(blob)
	if err != nil {
		return payload.Chart{}, "", fetchFailure(place, err)
	}
	c, err := fromArchive(place, archive)
	if err != nil {
		return payload.Chart{}, "", err
	}
	c.Source = source
	return c, root.Digest, nil
}

// findInRegistry turns "HOST/PATH[:VERSION][@DIGEST]" into a reference, listing tags if there is no exact version.
func findInRegistry(ctx context.Context, place, name string, r payload.Reader) (payload.Ref, error) {
	path, version := cutVersion(name)
	exact, err := payload.ParseRef(tagOf(name))
	if err == nil && (exact.Digest != "" || (version != "" && !isWildcard(version))) {
		return exact, nil
	}
	repo, repoErr := payload.ParseRepo(path)
	if repoErr != nil || strings.Contains(name, "@") {
		return payload.Ref{}, badInput(place, errors.Join(err, repoErr), chartForms)
	}
	tags, err := r.Tags(ctx, repo)
	if err != nil {
		return payload.Ref{}, fetchFailure(place, err)
	}
	versions := make([]string, len(tags))
	for i, tag := range tags {
		versions[i] = strings.ReplaceAll(tag, "_", "+")
	}
	best, err := chooseVersion(place, versions, version)
	if err != nil {
		return payload.Ref{}, err
	}
	return payload.Ref{Repo: repo, Tag: tags[best]}, nil
}

// isWildcard recognises the one kind of range that is also a valid tag.
func isWildcard(version string) bool { return strings.HasSuffix(strings.ToLower(version), ".x") }

// cutVersion splits at the colon of the last path element.
func cutVersion(name string) (path, version string) {
	last := strings.LastIndex(name, "/") + 1
	element, version, _ := strings.Cut(name[last:], ":")
	return name[:last] + element, version
}

// chooseVersion returns the index of wanted in versions or, if wanted is a range or empty, of the highest in it.
func chooseVersion(place string, versions []string, wanted string) (int, error) {
	if exact := slices.Index(versions, wanted); exact >= 0 && wanted != "" {
		return exact, nil
	}
	wanted = cmp.Or(wanted, "*")
	allowed, err := semver.NewConstraint(wanted)
	if err != nil {
		return 0, badInput(place, fmt.Errorf("%q is neither a version nor a range: %w", wanted, err), "")
	}
	best, highest := -1, (*semver.Version)(nil)
	for i, text := range versions {
		// Strict, so that a tag such as "20240101" is not taken for the highest version.
		version, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
		if err == nil && allowed.Check(version) && (highest == nil || version.GreaterThan(highest)) {
			best, highest = i, version
		}
	}
	if best < 0 {
		problem := fetchFailure(place, fmt.Errorf("version %s %w among the chart's %d published versions", wanted, payload.ErrNotFound, len(versions)))
		problem.Hint = "name a published version; a pre-release must be named exactly"
		return 0, problem
	}
	return best, nil
}

func chartLayer(data []byte) (ocispec.Descriptor, bool) {
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil || manifest.Config.MediaType != configType {
		return ocispec.Descriptor{}, false
	}
	for _, layer := range manifest.Layers {
		if (layer.MediaType == layerType || layer.MediaType == legacyLayerType) && layer.Digest.Validate() == nil {
			return layer, true
		}
	}
	return ocispec.Descriptor{}, false
}

// fetchFailure describes a failure to fetch the chart at place.
func fetchFailure(place string, cause error) payload.Problem {
	problem := payload.Classify(cause, payload.Failure, payload.CodeUnreadable)[0]
	problem.Origins = []payload.Origin{{File: place}}
	switch problem.Code {
	case payload.CodeNotFound:
		problem.Hint = "check the chart's name and version"
	case payload.CodeDenied:
		problem.Hint = cmp.Or(problem.Hint, `check the name and your credentials, or download the chart with "helm pull" and give relmirror the file`)
	case payload.CodeLimit:
		problem.Hint = cmp.Or(problem.Hint, "raise it with --max-file-size")
	}
	return problem
}
