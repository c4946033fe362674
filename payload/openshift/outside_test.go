package openshift_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

const (
	officialName = "quay.io/openshift-release-dev/ocp-release:4.20.0-x86_64"
	included     = `include.release.openshift.io/self-managed-high-availability: "true"`
	outside      = "ci.test/origin:debug"
)

// pod has its image on line 7.
func pod(name, annotations, image string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Pod\nmetadata: {name: %s, namespace: demo, annotations: {%s}}\nspec:\n  containers:\n  - image: %s\n", name, annotations, image)
}

func inventoryOf(results ...*openshift.Result) *payload.Inventory {
	inv := &payload.Inventory{}
	for _, r := range results {
		inv.Images, inv.Releases = payload.Merge(inv.Images, r.Images), append(inv.Releases, r.Release)
	}
	return inv
}

func judge(inv *payload.Inventory) payload.Problems {
	return append(openshift.CheckForeign(inv.Images, inv.Releases, nil), openshift.CheckLeftOut(inv)...)
}

func TestAnImageOutsideThePayload(t *testing.T) {
	applied := pod("a", included, outside)
	for name, tc := range map[string]struct {
		release, version, manifest string
		want                       payload.Severity
	}{
		"a build of one's own":    {releaseName, "4.20.0", applied, payload.Finding},
		"named like Red Hat's":    {"quay.io/me/ocp-release:1", "4.20.0", applied, payload.Finding},
		"a nightly":               {officialName, "4.20.0-0.nightly-2026-01-02-030405", applied, payload.Finding},
		"Red Hat's":               {officialName, "4.20.0", applied, payload.Warning},
		"a copy of Red Hat's":     {"corp.test/quay.io/openshift-release-dev/ocp-release:1", "4.20.0", applied, payload.Warning},
		"no annotation":           {releaseName, "4.20.0", pod("a", "", outside), payload.Note},
		"no annotation, Red Hat":  {officialName, "4.20.0", pod("a", "", outside), payload.Note},
		"another object has one":  {releaseName, "4.20.0", pod("a", "", outside) + pod("b", included, component("cli")), payload.Note},
		"in two objects":          {releaseName, "4.20.0", applied + pod("b", "", outside), payload.Finding},
		"included in no profile":  {releaseName, "4.20.0", pod("a", `include.release.openshift.io/hypershift: "false"`, outside), payload.Note},
		"another profile":         {releaseName, "4.20.0", pod("a", `include.release.openshift.io/hypershift: "true"`, outside), payload.Finding},
		"deleted":                 {releaseName, "4.20.0", pod("a", included+`, release.openshift.io/delete: "true"`, outside), payload.Note},
		"before there were any":   {releaseName, "4.6.9", pod("a", "", outside), payload.Finding},
		"annotations, overridden": {releaseName, "4.20.0", applied + "metadata: {name: a}\n", payload.Note},
	} {
		got := read(t, tc.release, imagetest.Files{"image-references": imageReferences(tc.version, "cli"), "pod.yaml": tc.manifest})
		problems := judge(inventoryOf(got))
		if len(problems) != 1 || problems[0].Severity != tc.want || !strings.Contains(problems[0].Error(), outside) ||
			!strings.HasPrefix(problems[0].Error(), tc.release+"!/release-manifests/pod.yaml:7: ") {
			t.Errorf("%s: got the %s %v, want one %s", name, problems.Worst(), problems, tc.want)
		}
		// A finding's image is among the images, so that a waiver mirrors it.
		if taken := slices.Contains(imagetest.Names(got.Images), outside); taken != (tc.want == payload.Finding) {
			t.Errorf("%s: taken: %t", name, taken)
		}
	}
}

func TestWhatTheScanSaysOfAnUnappliedObjectIsANote(t *testing.T) {
	got := read(t, releaseName, imagetest.Files{"a.yaml": pod("a", "", "${IMAGE}"), "b.yaml": pod("b", included, "${IMAGE}")})
	if len(got.Problems) < 2 || got.Problems[0].Severity != payload.Note || got.Problems[1].Severity != payload.Warning {
		t.Errorf("got %#v", got.Problems)
	}
}

func TestVendorsReleasesShareOneWarning(t *testing.T) {
	first := read(t, officialName, imagetest.Files{"a.yaml": pod("a", included, "ci.test/a:1") + pod("b", included, "ci.test/b:1")})
	second := read(t, officialName+"-next", imagetest.Files{"a.yaml": pod("b", included, "ci.test/b:1") + pod("c", included, "ci.test/c:1")})
	problems := judge(inventoryOf(first, second))
	if len(problems) != 1 || problems[0].Severity != payload.Warning || !strings.HasSuffix(problems[0].Message, ": ci.test/a:1, ci.test/b:1, ci.test/c:1") {
		t.Errorf("got %v", problems)
	}

	own := read(t, releaseName, imagetest.Files{"a.yaml": pod("a", included, "ci.test/a:1")})
	if problems := judge(inventoryOf(first, own)); len(problems) != 2 || problems[0].Severity != payload.Finding || problems[0].Image != "ci.test/a:1" {
		t.Errorf("beside a build of one's own, got %v", problems)
	}
}

func TestAVendorsOutsideImageCanBeAskedFor(t *testing.T) {
	const upstreamCLI = "ci.test/origin:cli"
	got := read(t, officialName, imagetest.Files{"a.yaml": pod("a", included, upstreamCLI), "b.yaml": pod("b", "", outside)})
	namedAs := func(role payload.Role) payload.Problems {
		inv := inventoryOf(got)
		for _, name := range []string{upstreamCLI, outside} {
			inv.Images = append(inv.Images, payload.Image{Source: imagetest.Ref(name), Origins: []payload.Origin{{Role: role}}})
		}
		return judge(inv)
	}
	if problems := namedAs(payload.RoleListed); len(problems) > 0 {
		t.Errorf("named directly: %v", problems)
	}
	if problems := namedAs(payload.RoleInitContainer); len(problems) != 1 || problems[0].Severity != payload.Finding {
		t.Errorf("an upstream build in the user's own manifest: %v", problems)
	}

	for name, tc := range map[string]struct {
		opts payload.Options
		want []string
	}{
		"no rule":        {},
		"another waiver": {opts: payload.Options{Waive: []payload.WaiveRule{{Code: openshift.CodeUnsigned}}}},
		"waiver":         {payload.Options{Waive: []payload.WaiveRule{{Code: payload.CodeForeign}}}, []string{upstreamCLI}},
		"substitute":     {payload.Options{Substitute: []payload.SubstituteRule{{Image: upstreamCLI, Component: "cli"}}}, []string{upstreamCLI}},
		"exclude":        {payload.Options{Exclude: []payload.Pattern{"ci.test"}}, []string{upstreamCLI, outside}},
	} {
		if selected := imagetest.Names(openshift.Selected(got.Release, tc.opts)); !slices.Equal(selected, tc.want) {
			t.Errorf("%s: selects %v", name, selected)
		}
	}

	inv := inventoryOf(got)
	inv.Options.Exclude = []payload.Pattern{"ci.test"}
	if problems := judge(inv); len(problems) > 0 {
		t.Errorf("excluded: %v", problems)
	}
}
