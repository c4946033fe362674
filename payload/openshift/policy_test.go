package openshift_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

func imagePolicy(annotations, scopes string) string {
	return fmt.Sprintf("apiVersion: config.openshift.io/v1\nkind: ClusterImagePolicy\nmetadata: {name: vendor, annotations: {%s}}\nspec: {scopes: [%s]}\n", annotations, scopes)
}

func sigTag(d digest.Digest) string { return "sha256-" + d.Encoded() + ".sig" }

// Subjects for the signatures of an index, whose children are the last two.
var root, amd64, arm64 = digest.FromString("index"), digest.FromString("amd64"), digest.FromString("arm64")

// resolved makes each image of inv an index with signatures of the given subjects.
func resolved(inv *payload.Inventory, signed ...digest.Digest) *payload.Inventory {
	index := payload.Manifest{Children: []digest.Digest{amd64, arm64}}
	index.Digest = root
	for i := range inv.Images {
		inv.Images[i].Manifests = []payload.Manifest{index}
		for _, d := range signed {
			inv.Images[i].Attachments = append(inv.Images[i].Attachments, payload.Attachment{Subject: d, Tag: sigTag(d)})
		}
	}
	return inv
}

func policyVerdicts(t *testing.T, inv *payload.Inventory, mirror payload.Reader) string {
	t.Helper()
	var verdicts []string
	for _, p := range imagetest.Must(openshift.CheckImagePolicies(t.Context(), inv, mirror)) {
		verdicts = append(verdicts, p.Severity.String()+" "+p.Image)
	}
	slices.Sort(verdicts)
	return strings.Join(verdicts, ", ")
}

func TestImagePoliciesNeedSignatures(t *testing.T) {
	const (
		release, both = "finding quay.io/ocp/release", "finding quay.io/ocp/art, finding quay.io/ocp/release"
		featureSet    = included + ", release.openshift.io/feature-set: "
	)
	for name, tc := range map[string]struct {
		annotations, scopes string
		signed              []digest.Digest
		want                string
	}{
		"a repository":         {included, "quay.io/ocp/release", nil, release},
		"a namespace":          {included, "quay.io/ocp", nil, both},
		"a domain":             {included, "'*.io'", nil, both},
		"a tag":                {included, releaseName, nil, release},
		"part of a name":       {included, "quay.io/ocp/rel, quay.i", nil, ""},
		"the index is signed":  {included, "quay.io", []digest.Digest{root}, ""},
		"each child is signed": {included, "quay.io", []digest.Digest{amd64, arm64}, ""},
		"one child is signed":  {included, "quay.io", []digest.Digest{amd64}, both},
		"never applied":        {"", "quay.io", nil, ""},
		"a preview":            {featureSet + "TechPreviewNoUpgrade", "quay.io/ocp/release", nil, "warning quay.io/ocp/release"},
		"the default set":      {featureSet + "'TechPreviewNoUpgrade,Default'", "quay.io/ocp/release", nil, release},
		"a feature gate":       {included + ", release.openshift.io/feature-gate: Sigstore", "quay.io/ocp/release", nil, "warning quay.io/ocp/release"},
	} {
		inv := inventoryOf(read(t, releaseName, imagetest.Files{"policy.yaml": imagePolicy(tc.annotations, tc.scopes)}))
		if got := policyVerdicts(t, resolved(inv, tc.signed...), nil); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestSignaturesInTheMirrorSatisfyAPolicy(t *testing.T) {
	inv := resolved(inventoryOf(read(t, releaseName, imagetest.Files{"policy.yaml": imagePolicy(included, "quay.io/ocp")})))
	mirror := imagetest.New()
	mirror.Add("quay.io/ocp/art:"+sigTag(amd64), imagetest.Files{})
	mirror.Add("quay.io/ocp/art:"+sigTag(arm64), imagetest.Files{})
	if got := policyVerdicts(t, inv, mirror); got != "finding quay.io/ocp/release" {
		t.Errorf("got %q", got)
	}
}

func TestAPolicyHoldsForWhatItsOwnReleaseRuns(t *testing.T) {
	boot := fmt.Sprintf(`{"kind": "ConfigMap", "metadata": {"name": "coreos-bootimages"}, "data": {"stream": %q}}`,
		`{"architectures": {"x86_64": {"images": {"kubevirt": {"digest-ref": "`+component("disk")+`"}}}}}`)
	older := read(t, releaseName+"-older", imagetest.Files{"image-references": imageReferences("4.12.0", "old")})
	newer := read(t, releaseName, imagetest.Files{"policy.yaml": imagePolicy(included, "quay.io/ocp"), "boot.json": boot})
	inv := resolved(inventoryOf(older, newer), root)
	for i, img := range inv.Images {
		if slices.Contains([]string{older.Release.Source.String(), component("old"), component("disk")}, img.Source.String()) {
			inv.Images[i].Attachments = nil
		}
	}
	if got := policyVerdicts(t, inv, nil); got != "warning quay.io/ocp/art" {
		t.Errorf("got %q, want only a warning for the boot disk", got)
	}
}
