package inventory

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// The subjects of an index's signatures. The last two are its children.
var root, amd64, arm64 = digest.FromString("index"), digest.FromString("amd64"), digest.FromString("arm64")

func sigTag(d digest.Digest) string { return "sha256-" + d.Encoded() + ".sig" }

// index returns a resolved image in quay.io/ocp, with signatures of the given subjects.
func index(name, tag string, signed ...digest.Digest) payload.Image {
	manifest := payload.Manifest{Children: []digest.Digest{amd64, arm64}}
	manifest.Digest = root
	img := payload.Image{
		Source:  payload.Ref{Repo: payload.Repo{Host: "quay.io", Path: "ocp/" + name}, Tag: tag},
		Origins: []payload.Origin{{File: "release"}}, Manifests: []payload.Manifest{manifest},
	}
	for _, d := range signed {
		img.Attachments = append(img.Attachments, payload.Attachment{Subject: d, Tag: sigTag(d)})
	}
	return img
}

// releaseWith returns a release with one component and one policy.
func releaseWith(policy payload.ImagePolicy, signed ...digest.Digest) *payload.Inventory {
	release, component := index("release", "4", signed...), index("art", "cli", signed...)
	return &payload.Inventory{Images: []payload.Image{release, component}, Releases: []payload.Release{{
		Source: release.Source, Components: []payload.Component{{Image: component.Source}}, ImagePolicies: []payload.ImagePolicy{policy},
	}}}
}

func wantVerdicts(t *testing.T, inv *payload.Inventory, mirror payload.Reader, want string) {
	t.Helper()
	problems, err := CheckImagePolicies(t.Context(), inv, mirror)
	var verdicts []string
	for _, p := range problems {
		verdicts = append(verdicts, p.Severity.String()+" "+p.Image)
	}
	slices.Sort(verdicts)
	if got := strings.Join(verdicts, ", "); got != want || err != nil {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}

func TestImagePoliciesNeedSignatures(t *testing.T) {
	const release, both = "finding quay.io/ocp/release", "finding quay.io/ocp/art, finding quay.io/ocp/release"
	for name, tc := range map[string]struct {
		scope, want string
		signed      []digest.Digest
		optional    bool
	}{
		"a repository":         {scope: "quay.io/ocp/release", want: release},
		"a namespace":          {scope: "quay.io/ocp", want: both},
		"a domain":             {scope: "*.io", want: both},
		"a tag":                {scope: "quay.io/ocp/release:4", want: release},
		"part of a name":       {scope: "quay.io/ocp/rel"},
		"part of a host":       {scope: "quay.i"},
		"the index is signed":  {scope: "quay.io", signed: []digest.Digest{root}},
		"each child is signed": {scope: "quay.io", signed: []digest.Digest{amd64, arm64}},
		"one child is signed":  {scope: "quay.io", signed: []digest.Digest{amd64}, want: both},
		"an optional policy":   {scope: "quay.io/ocp/release", optional: true, want: "warning quay.io/ocp/release"},
	} {
		t.Run(name, func(t *testing.T) {
			wantVerdicts(t, releaseWith(payload.ImagePolicy{Scopes: []string{tc.scope}, Optional: tc.optional}, tc.signed...), nil, tc.want)
		})
	}
}

// A mirrorWith has manifests under these names, and no others.
type mirrorWith struct {
	payload.Reader
	names []string
}

func (m mirrorWith) Manifest(_ context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if !slices.Contains(m.names, ref.String()) {
		return ocispec.Descriptor{}, nil, payload.ErrNotFound
	}
	return ocispec.Descriptor{}, nil, nil
}

func TestSignaturesInTheMirrorSatisfyAPolicy(t *testing.T) {
	mirror := mirrorWith{names: []string{"quay.io/ocp/art:" + sigTag(amd64), "quay.io/ocp/art:" + sigTag(arm64)}}
	wantVerdicts(t, releaseWith(payload.ImagePolicy{Scopes: []string{"quay.io"}}), mirror, "finding quay.io/ocp/release")
}

func TestAPolicyHoldsForWhatItsOwnReleaseRuns(t *testing.T) {
	inv := releaseWith(payload.ImagePolicy{Scopes: []string{"quay.io"}}, root)
	older, disk := index("release", "3"), index("art", "disk")
	disk.Origins[0].Role = payload.RoleBootImage
	inv.Releases[0].Components = append(inv.Releases[0].Components, payload.Component{Image: disk.Source})
	inv.Images, inv.Releases = append(inv.Images, older, disk), append(inv.Releases, payload.Release{Source: older.Source})
	wantVerdicts(t, inv, nil, "warning quay.io/ocp/art")
}

func TestImagesThatReleasesLeaveOut(t *testing.T) {
	a, b, c, d := index("a", "1"), index("b", "1"), index("c", "1"), index("d", "1")
	inv := &payload.Inventory{Releases: []payload.Release{
		{Vendor: true, Foreign: []payload.Image{a, b}},
		{Vendor: true, Foreign: []payload.Image{b, c}, Unapplied: []payload.Image{d}},
		{Foreign: []payload.Image{index("own", "1")}},
	}}
	problems := checkLeftOut(inv)
	if len(problems) != 2 || problems[0].Severity != payload.Note || problems[0].Image != "quay.io/ocp/d:1" ||
		problems[1].Severity != payload.Warning || !strings.HasSuffix(problems[1].Message, ": quay.io/ocp/a:1, quay.io/ocp/b:1, quay.io/ocp/c:1") {
		t.Errorf("want a note and one warning, got %v", problems)
	}
	inv.Images, inv.Options.Exclude = []payload.Image{a, d}, []payload.Pattern{"quay.io/ocp/b", "quay.io/ocp/c"}
	if problems := checkLeftOut(inv); len(problems) > 0 {
		t.Errorf("all are taken or excluded, and got %v", problems)
	}
}
