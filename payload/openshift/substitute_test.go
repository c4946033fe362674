package openshift_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

func release(version string, components ...string) payload.Release {
	r := payload.Release{Source: imagetest.Ref("quay.io/ocp/release:" + version), Version: version}
	for _, name := range components {
		r.Components = append(r.Components, payload.Component{Name: name, Image: imagetest.Ref(component(version + name))})
	}
	return r
}

func named(role payload.Role, names ...string) []payload.Image {
	var images []payload.Image
	for _, name := range names {
		images = append(images, payload.Image{Source: imagetest.Ref(name), Origins: []payload.Origin{{File: "f", Role: role, Guess: true}}})
	}
	return images
}

func pairs(file string, namesAndPlaceholders ...string) payload.Document {
	text := "kind: ImageStream\nspec:\n  tags:\n"
	for pair := range slices.Chunk(namesAndPlaceholders, 2) {
		text += "  - {name: " + pair[0] + ", from: {kind: DockerImage, name: '" + pair[1] + "'}}\n"
	}
	return payload.Document{Path: file, Data: []byte(text)}
}

func TestPlaceholdersTakeTheNewestReleasesComponents(t *testing.T) {
	sources := &payload.Sources{
		Releases:  []payload.Release{release("4.9.0", "os", "cli"), release("4.10.0", "os", "cli")},
		Documents: []payload.Document{pairs("op/image-references", "os", "ph.test/x:rhel10", "cli", "ph.test/cli", "gone", "ph.test/x:gone")},
	}
	found := named(payload.RoleContainer, "ph.test/x:rhel10", "ph.test/cli:any", "ph.test/x:other", "ph.test/x:gone")
	images, made, problems := openshift.Substitute(found, sources, nil)
	want := []string{"ph.test/x:gone", "ph.test/x:other", component("4.10.0os"), component("4.10.0cli")}
	slices.Sort(want)
	if got := imagetest.Names(images); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if len(made) != 2 || made[1].Component != "os" || made[1].Image != found[0].Source || len(made[1].Origins) != 1 {
		t.Errorf("recorded %+v", made)
	}
	if len(problems) != 1 || problems[0].Code != payload.CodeForeign || problems[0].Image != "ph.test/x:gone" {
		t.Errorf("got %v", problems)
	}
	sources.Releases = nil
	if _, made, problems := openshift.Substitute(found, sources, nil); len(made)+len(problems) > 0 {
		t.Errorf("with no release: %v, %v", made, problems)
	}
}

func TestOnlyARuleServesAReplacementUnderACompiledInName(t *testing.T) {
	sources := &payload.Sources{
		Releases:  []payload.Release{release("4.9.0", "cli")},
		Documents: []payload.Document{pairs("image-references", "cli", "up.test/cli:v1")},
		Images:    slices.Concat(named(payload.RoleCompiledIn, "up.test/cli:v1", "up.test/job:v1"), named(payload.RoleListed, "up.test/job:v2")),
	}
	with := imagetest.Ref("up.test/job:downstream")
	images, made, problems := openshift.Substitute(named(payload.RoleField, "up.test/job:v1"), sources,
		[]payload.SubstituteRule{{Image: "up.test/job", With: with}})
	if got, want := imagetest.Names(images), []string{"up.test/cli:v1", "up.test/job:downstream", "up.test/job:v1"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if !images[0].From.IsZero() || images[2].From != with || images[1].Guess() || images[2].Guess() || len(made) != 2 || len(problems) > 0 {
		t.Errorf("got %+v, %+v, %v", images, made, problems)
	}
	if problems := openshift.CheckForeign(images, nil, []payload.Pattern{"up.test/job:downstream"}); len(problems) != 1 || problems[0].Image != "up.test/cli:v1" {
		t.Errorf("got %v", problems)
	}
}

func TestSubstitutionsThatCannotBeMade(t *testing.T) {
	one := []payload.Release{release("4.9.0", "cli", "os")}
	twin := release("4.9.0", "cli")
	twin.Components[0].Image = imagetest.Ref(component("arm"))
	byComponent := func(name string) []payload.SubstituteRule {
		return []payload.SubstituteRule{{Image: "up.test", Component: name}}
	}
	for want, tc := range map[string]struct {
		sources payload.Sources
		rules   []payload.SubstituteRule
	}{
		"needs an OpenShift release among the sources": {rules: byComponent("cli")},
		"has no component clii":                        {payload.Sources{Releases: one}, byComponent("clii")},
		"either with or component":                     {rules: byComponent("")},
		"have different components cli":                {payload.Sources{Releases: append([]payload.Release{twin}, one...)}, byComponent("cli")},
		"pinned where it cannot be":                    {payload.Sources{Releases: one, Images: named(payload.RoleRelatedImage, imagetest.Pinned("up.test/a", ""))}, byComponent("cli")},
		"for os here and for cli in a/": {sources: payload.Sources{Releases: one, Documents: []payload.Document{
			pairs("a/image-references", "cli", "ph.test/x:1"), pairs("b/image-references", "os", "ph.test/x:1"),
		}}},
	} {
		_, _, problems := openshift.Substitute(nil, &tc.sources, tc.rules)
		if problems.Worst() < payload.Finding || !strings.Contains(problems.Error(), want) {
			t.Errorf("got %v, want %q", problems, want)
		}
	}
}

func TestAReleaseDoesNotMakeOrdinaryImagesForeign(t *testing.T) {
	images := named(payload.RoleContainer, "quay.io/coreos/etcd:v3", component("4.9.0etcd"))
	if problems := openshift.CheckForeign(images, []payload.Release{release("4.9.0", "etcd")}, nil); len(problems) > 0 {
		t.Error(problems)
	}
}
