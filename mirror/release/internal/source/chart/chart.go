// Package chart reads Helm charts, from disk or from upstream, and renders them with their values.
package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// Kind takes a chart's folder or archive among the local sources for a chart.
var Kind = source.Kind{Open: func(path string, _ fs.FileInfo) source.Source {
	if helm.IsChart(path) {
		return Source{Location: path}
	}
	return nil
}}

// A Source is a chart with options of its own.
type Source struct {
	// Location is a directory, an archive, an oci:// reference or a repository URL.
	Location string
	// Name names the chart's folders in the output. It defaults to the chart's own.
	Name    string
	Options source.HelmOptions
}

// Key implements [source.Source].
func (s Source) Key() string { return fmt.Sprintf("%q", s) }

// Read implements [source.Source]. A chart that cannot be had does not keep the other images from being copied.
func (s Source) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	chart, pinned, err := s.load(ctx, env, &y)
	if err == nil {
		y.Artifacts, err = Artifacts(chart)
	}
	if errors.Is(err, errDependency) {
		y.Report(source.NotFollowed(payload.Origin{File: path.Join(checkout.Name(s.Location), "Chart.yaml"), Object: "the chart"}, err,
			`run "helm dependency build" in the chart's directory, or name the published chart with --chart`))
		return s.standing(env, y), nil
	}
	if err != nil {
		y.Report(report.UnreadableAt(s.place(), err)...)
		return s.standing(env, y), nil
	}
	origin := payload.Origin{File: "charts/" + chart.Name, Role: payload.RoleChart}
	y.Images = []payload.Image{{Source: chart.Source, Kind: payload.KindChart, Digest: pinned, Origins: []payload.Origin{origin}}}
	chart.Name = cmp.Or(s.Name, chart.Name)
	y = source.Join(y, render(ctx, env, chart, s.place(), env.ReadOverride("", s.Options)))
	return s.standing(env, y), nil
}

// standing marks what a folder yields with no options of its own, since a holder may install it with others.
func (s Source) standing(env source.Env, y source.Yield) source.Yield {
	if chartFile := filepath.Join(s.Location, "Chart.yaml"); s.Name == "" && s.Options.IsZero() && files.Exists(chartFile) {
		return inRepository(env, y, checkout.Name(s.Location))
	}
	return y
}

// place names the chart in messages, without the password or the query of its URL.
func (s Source) place() string {
	if files.Exists(s.Location) {
		return s.Location
	}
	return fetch.Redacted(s.Location)
}

func (s Source) load(ctx context.Context, env source.Env, y *source.Yield) (payload.Chart, digest.Digest, error) {
	if strings.Contains(s.Location, "://") {
		return s.fetch(ctx, env, y)
	}
	if _, err := os.Stat(s.Location); errors.Is(err, fs.ErrNotExist) {
		return payload.Chart{}, "", report.At(s.place(), payload.BadInput, payload.CodeUnreadable, "no such file or directory",
			`check the path; for a chart in a repository, write https://REPOSITORY/NAME, with the address that "helm repo list" shows`)
	}
	chart, err := helm.LoadWithout(ctx, s.Location, env.Limits, func(file string) bool {
		isCredential := env.IsCredential(file)
		if isCredential {
			y.Report(secrets.LeftOut(file))
		}
		return isCredential
	})
	if err != nil && files.Exists(filepath.Join(s.Location, "Chart.yaml")) {
		// It may only lack its dependencies. Any other fault is best told by the first error, which has the user's path.
		dir := checkout.Name(s.Location)
		switch built, buildErr := InFolder(ctx, env, env.Checkouts.Around(dir), dir); {
		case errors.Is(buildErr, errDependency):
			err = buildErr
		case buildErr == nil && len(built.vendored) > 0:
			built.vendor(payload.Origin{File: dir}, y)
			return payload.Chart{Name: built.name, Source: built.Source, Archive: built.Data}, "", nil
		}
	}
	return chart, "", err
}

// fetch downloads the chart and pins it. A lock from before charts were pinned has only the chart's image.
func (s Source) fetch(ctx context.Context, env source.Env, y *source.Yield) (payload.Chart, digest.Digest, error) {
	if env.Offline {
		return payload.Chart{}, "", fetch.ErrOffline
	}
	remote, err := env.Connect()
	if err != nil {
		return payload.Chart{}, "", err
	}
	request := fetch.WithoutSecrets(s.Location)
	var pin payload.Fetched
	if env.Pins != nil {
		pin, _ = fetch.Pin(env.Pins.Lock, request)
	}
	chart, pinned, err := helm.Fetch(ctx, withVersion(s.Location, pin.Source), env.Pins.Reader(remote.Images), remote.Web, env.Limits)
	if env.Pins != nil && strings.HasPrefix(request, "oci://") && errors.Is(err, payload.ErrNotFound) && pin.Request == "" {
		err = fetch.NotLocked(request)
	}
	if err != nil {
		return chart, "", err
	}
	got := payload.Fetched{Request: request, Source: chart.Source, Digest: cmp.Or(pinned, digest.FromBytes(chart.Archive))}
	y.Fetched = []payload.Fetched{got}
	switch {
	case pin.Request != "" && pin.Digest != got.Digest:
		err = fetch.Changed(pin, got.Digest)
	case env.Pins != nil && pinned == "" && !holdsBlob(env.Pins.Images[chart.Source], got.Digest):
		err = fetch.NotLocked(request)
	}
	return chart, pinned, err
}

// versionInAddress matches the end of a chart's address: its name, any version, and any query.
var versionInAddress = regexp.MustCompile(`^([^?]*/[^/:@?]+)(?::[^/@?]*)?(\?.*)?$`)

// withVersion returns the address of the version that a lock has, if it has one and the address leaves a choice.
func withVersion(location string, locked payload.Ref) string {
	parts := versionInAddress.FindStringSubmatch(location)
	if locked.Tag == "" || parts == nil || strings.HasSuffix(parts[1], ".tgz") || strings.HasSuffix(parts[1], ".tar.gz") {
		return location
	}
	return parts[1] + ":" + strings.ReplaceAll(locked.Tag, "_", "+") + parts[2]
}

func holdsBlob(img payload.Image, blob digest.Digest) bool {
	return len(img.Manifests) > 0 && slices.ContainsFunc(img.Manifests[0].Blobs, func(d ocispec.Descriptor) bool { return d.Digest == blob })
}

// Artifacts packages those of charts that no registry has, so that they can be copied like any image.
func Artifacts(charts ...payload.Chart) (artifacts []payload.Artifact, err error) {
	for _, chart := range charts {
		if chart.Source.Repo.Host != payload.LocalHost {
			continue
		}
		artifact, err := helm.Artifact(chart)
		if err != nil {
			return nil, err
		}
		artifacts = append(artifacts, artifact)
	}
	return artifacts, nil
}

// Stored is a chart of a stored release. It is rendered again, with this run's values after its own.
type Stored payload.Chart

// Key implements [source.Source].
func (s Stored) Key() string { return s.Name }

// Read implements [source.Source].
func (s Stored) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	y := render(ctx, env, payload.Chart(s), "charts/"+s.Name, source.Override{})
	if env.Stored != nil && env.Stored.Charts[s.Name] != "" {
		y = inRepository(env, y, "/"+env.Stored.Charts[s.Name])
	}
	return y, nil
}

func render(ctx context.Context, env source.Env, chart payload.Chart, place string, own source.Override) (y source.Yield) {
	selectors := []string{chart.Name}
	for _, override := range append([]source.Override{own}, env.Overrides...) {
		if override.Selects(selectors) {
			y.Report(override.Problems...)
			chart = override.ApplyTo(chart)
		}
	}
	chart.Namespace = cmp.Or(chart.Namespace, env.Namespace)
	rendering, err := helm.RenderWithin(ctx, chart, env.Limits)
	if err != nil {
		rendering = &helm.Rendering{Problems: report.UnreadableAt("charts/"+chart.Name, err)}
	}
	y.Report(rendering.Problems...)
	y.Charts = []source.Chart{{Chart: chart, Place: place, Rendering: *rendering, Selectors: selectors}}
	for _, doc := range rendering.Documents {
		y.Manifests = append(y.Manifests, manifestOf(doc, ""))
	}
	return y
}

func manifestOf(rendered payload.Document, entry string) *object.Manifest {
	rendered.Path = source.RenderedDir + rendered.Path
	return &object.Manifest{Document: rendered, Entry: entry}
}
