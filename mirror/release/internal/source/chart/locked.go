package chart

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// Refetch returns have, and the charts from the web that locked needs beyond those. A bare lock has only their pins.
func Refetch(ctx context.Context, env source.Env, locked payload.Inventory, have []payload.Artifact) ([]payload.Artifact, error) {
	var web *helm.Fetcher
	for _, pin := range locked.Fetched {
		needed := slices.ContainsFunc(locked.Images, func(img payload.Image) bool { return img.Source == pin.Source })
		if !needed || pin.Source.Repo.Host != payload.LocalHost || slices.ContainsFunc(have, func(a payload.Artifact) bool { return a.Source == pin.Source }) {
			continue
		}
		if env.Offline {
			return nil, fmt.Errorf("%s: %w", pin.Request, fetch.ErrOffline)
		}
		if web == nil {
			remote, err := env.Connect()
			if err != nil {
				return nil, err
			}
			web = &helm.Fetcher{Web: remote.Web, Limits: env.Limits}
		}
		artifact, err := refetch(ctx, web, pin)
		if err != nil {
			return nil, err
		}
		have = append(have, artifact)
	}
	return have, nil
}

func refetch(ctx context.Context, web *helm.Fetcher, pin payload.Fetched) (payload.Artifact, error) {
	chart, _, err := web.Fetch(ctx, withVersion(pin.Request, pin.Source))
	if err != nil {
		return payload.Artifact{}, err
	}
	if got := digest.FromBytes(chart.Archive); got != pin.Digest {
		return payload.Artifact{}, fetch.Changed(pin, got)
	}
	chart.Source = pin.Source
	return helm.Artifact(chart)
}
