package ocp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

// The defaults, and the image's path in the mirror, are oc-mirror's.
const defaultGraphData = "https://api.openshift.com/api/upgrades_info/graph-data"

var (
	defaultGraphBase = payload.Ref{Repo: payload.Repo{Host: "registry.access.redhat.com", Path: "ubi9/ubi"}, Tag: "latest"}
	graphName        = payload.Ref{Repo: payload.Repo{Host: payload.LocalHost, Path: "openshift/graph-image"}, Tag: "latest"}
)

// dataField marks the origin that names the graph data, from which a run with only a lock builds the image again.
const dataField = "graphData"

// A Graph has the fields of release.GraphImage.
type Graph struct {
	Data   string
	Base   payload.Ref
	Origin payload.Origin
}

// Key implements [source.Source].
func (Graph) Key() string { return "" }

// Read implements [source.Source].
func (g Graph) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	g.Data, g.Base = cmp.Or(g.Data, defaultGraphData), cmp.Or(g.Base, defaultGraphBase)
	g.Origin.File, g.Origin.Role = cmp.Or(g.Origin.File, "Sources.Graph"), payload.RoleListed
	img := payload.Image{Source: graphName, Kind: payload.KindUpdateGraph, Origins: []payload.Origin{
		g.Origin, {File: storedAddress(g.Data), Field: dataField, Role: payload.RoleListed},
	}}
	if env.Pins != nil {
		locked, ok := env.Pins.Images[graphName]
		if !ok {
			return source.Yield{}, env.Pins.NotLocked(img)
		}
		y := g.rebuild(ctx, env, locked)
		// Without its content, the image stays as the lock describes it, and the copy looks for it in the mirror.
		if img.From = locked.From; len(y.Artifacts) == 0 {
			img = locked
		}
		y.Images = []payload.Image{img}
		return y, nil
	}
	artifact, base, err := g.build(ctx, env)
	if err != nil {
		return source.Yield{}, report.UnreadableAt(g.Origin.String(), err)
	}
	img.From = base
	return source.Yield{Images: []payload.Image{img}, Artifacts: []payload.Artifact{*artifact}}, nil
}

// build returns the image, and its base by digest.
func (g Graph) build(ctx context.Context, env source.Env) (_ *payload.Artifact, base payload.Ref, _ error) {
	remote, err := env.Connect()
	if err != nil {
		return nil, base, err
	}
	var data []byte
	if isURL(g.Data) {
		data, err = payload.Download(ctx, remote.Web, g.Data, "*/*", env.Limits.FileSize)
	} else {
		data, err = env.Files.Read(g.Data)
	}
	if err != nil {
		return nil, base, fmt.Errorf("the graph data: %w", err)
	}
	artifact, err := openshift.GraphImage(ctx, remote.Images, graphName, g.Base, data)
	if err != nil {
		return nil, base, err
	}
	base = payload.Ref{Repo: g.Base.Repo, Digest: artifact.UpstreamDigest}
	artifact.UpstreamDigest = "" // The image is no edition of its base, as a trimmed index is of the whole.
	return artifact, base, nil
}

// rebuild yields the content of a locked graph image. A failure is only a warning: the destination may have the
// image, and the copy fails if it does not.
func (g Graph) rebuild(ctx context.Context, env source.Env, locked payload.Image) (y source.Yield) {
	g.Base = locked.From
	artifact, _, err := g.build(ctx, env)
	if err == nil && artifact.Root.Digest == locked.Digest {
		return source.Yield{Artifacts: []payload.Artifact{*artifact}}
	}
	y.Report(locked.Problem(payload.Warning, payload.CodeUnreadable,
		"the lock's update graph image cannot be built again: "+report.Unreadable(cmp.Or(err, errDataChanged))[0].Message,
		"if the destination lacks it, copy it from a mirror with --from, or make a new lock; to keep the graph data from changing, download it and name the file with --graph-data"))
	return y
}

var errDataChanged = errors.New("the graph data has changed")

// RebuildGraph yields the content of the graph image among locked images, if there is one.
func RebuildGraph(ctx context.Context, env source.Env, locked []payload.Image) source.Yield {
	for _, img := range locked {
		if i := slices.IndexFunc(img.Origins, func(o payload.Origin) bool { return o.Field == dataField }); img.Source == graphName && i >= 0 {
			return Graph{Data: img.Origins[i].File}.rebuild(ctx, env, img)
		}
	}
	return source.Yield{}
}

func isURL(address string) bool { return strings.Contains(address, "://") }

// storedAddress returns what a lock may say of an address: no password, no token and no folder of this machine.
func storedAddress(address string) string {
	if u, err := url.Parse(address); err == nil && isURL(address) {
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return filepath.Base(address)
}
