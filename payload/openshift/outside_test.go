package openshift_test

import (
	"fmt"
	"slices"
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
	return openshift.CheckForeign(inv.Images, inv.Releases, nil)
}

func TestAnImageOutsideThePayload(t *testing.T) {
	const finding, vendors, unapplied = "a finding", "a vendor's", "unapplied"
	applied := pod("a", included, outside)
	for name, tc := range map[string]struct {
		release, version, manifest, want string
	}{
		"a build of one's own":    {releaseName, "4.20.0", applied, finding},
		"named like Red Hat's":    {"quay.io/me/ocp-release:1", "4.20.0", applied, finding},
		"a nightly":               {officialName, "4.20.0-0.nightly-2026-01-02-030405", applied, finding},
		"Red Hat's":               {officialName, "4.20.0", applied, vendors},
		"a copy of Red Hat's":     {"corp.test/quay.io/openshift-release-dev/ocp-release:1", "4.20.0", applied, vendors},
		"no annotation":           {releaseName, "4.20.0", pod("a", "", outside), unapplied},
		"no annotation, Red Hat":  {officialName, "4.20.0", pod("a", "", outside), unapplied},
		"another object has one":  {releaseName, "4.20.0", pod("a", "", outside) + pod("b", included, component("cli")), unapplied},
		"in two objects":          {releaseName, "4.20.0", applied + pod("b", "", outside), finding},
		"included in no profile":  {releaseName, "4.20.0", pod("a", `include.release.openshift.io/hypershift: "false"`, outside), unapplied},
		"another profile":         {releaseName, "4.20.0", pod("a", `include.release.openshift.io/hypershift: "true"`, outside), finding},
		"deleted":                 {releaseName, "4.20.0", pod("a", included+`, release.openshift.io/delete: "true"`, outside), unapplied},
		"before there were any":   {releaseName, "4.6.9", pod("a", "", outside), finding},
		"annotations, overridden": {releaseName, "4.20.0", applied + "metadata: {name: a}\n", unapplied},
	} {
		got := read(t, tc.release, imagetest.Files{"image-references": imageReferences(tc.version, "cli"), "pod.yaml": tc.manifest})
		places := map[string][]payload.Origin{}
		for _, p := range judge(inventoryOf(got)) {
			places[finding] = append(places[finding], p.Origins...)
		}
		for _, img := range got.Release.Foreign {
			if got.Release.Vendor {
				places[vendors] = append(places[vendors], img.Origins...)
			}
		}
		for _, img := range got.Release.Unapplied {
			places[unapplied] = append(places[unapplied], img.Origins...)
		}
		if at := places[tc.want]; len(places) != 1 || len(at) != 1 || at[0].String() != tc.release+"!/release-manifests/pod.yaml:7" {
			t.Errorf("%s: got %v, want it to be %s", name, places, tc.want)
		}
		// A finding's image is among the images, so that a waiver mirrors it.
		if taken := slices.Contains(imagetest.Names(got.Images), outside); taken != (tc.want == finding) {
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

func TestAVendorsImageIsAFindingInABuildOfOnesOwn(t *testing.T) {
	first := read(t, officialName, imagetest.Files{"a.yaml": pod("a", included, "ci.test/a:1") + pod("b", included, "ci.test/b:1")})
	own := read(t, releaseName, imagetest.Files{"a.yaml": pod("a", included, "ci.test/a:1")})
	if problems := judge(inventoryOf(first, own)); len(problems) != 1 || problems[0].Severity != payload.Finding || problems[0].Image != "ci.test/a:1" {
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
}
