package ocp

import (
	"slices"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

func TestARuleAsksForAnImageThatAReleaseLeavesOut(t *testing.T) {
	named := func(tag string) []payload.Image {
		return []payload.Image{{Source: payload.Ref{Repo: payload.Repo{Host: "ci.test", Path: "origin"}, Tag: tag}}}
	}
	release := payload.Release{Vendor: true, Foreign: named("cli"), Unapplied: named("debug")}
	for name, tc := range map[string]struct {
		opts payload.Options
		want []string
	}{
		"no rule":        {},
		"another waiver": {opts: payload.Options{Waive: []payload.WaiveRule{{Code: openshift.CodeUnsigned}}}},
		"waiver":         {payload.Options{Waive: []payload.WaiveRule{{Code: payload.CodeForeign}}}, []string{"cli"}},
		"substitute":     {payload.Options{Substitute: []payload.SubstituteRule{{Image: "ci.test/origin:cli", Component: "cli"}}}, []string{"cli"}},
		"exclude":        {payload.Options{Exclude: []payload.Pattern{"ci.test"}}, []string{"cli", "debug"}},
	} {
		var tags []string
		for _, img := range requested(release, tc.opts) {
			tags = append(tags, img.Source.Tag)
		}
		if !slices.Equal(tags, tc.want) {
			t.Errorf("%s: got %v, want %v", name, tags, tc.want)
		}
	}
}
