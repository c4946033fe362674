package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// attests is the annotation by which BuildKit ties an attestation in an index to its image.
const attests = "vnd.docker.reference.digest"

var (
	platformForm   = regexp.MustCompile(`^[a-z0-9_]+/[a-z0-9_-]+(/[a-z0-9_.]+)?$`)
	archAliases    = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}
	impliedVariant = map[string]string{"amd64": "v1", "arm64": "v8", "arm": "v7"}
)

// A Selection is a set of platforms as "os/arch[/variant]", sorted. One without a variant selects all variants.
type Selection []string

// Select reads the platforms that a user named.
func Select(names []string) (Selection, error) {
	var s Selection
	for _, name := range names {
		lower := strings.ToLower(name)
		if !platformForm.MatchString(lower) {
			return nil, fmt.Errorf("%q is not a platform", name)
		}
		parts := strings.Split(lower, "/")
		parts[1] = cmp.Or(archAliases[parts[1]], parts[1])
		s = append(s, strings.Join(parts, "/"))
	}
	slices.Sort(s)
	return slices.Compact(s), nil
}

func (s Selection) String() string { return strings.Join(s, ",") }

// Matches reports whether s selects p.
func (s Selection) Matches(p ocispec.Platform) bool {
	arch := cmp.Or(archAliases[p.Architecture], p.Architecture)
	general := p.OS + "/" + arch
	return slices.Contains(s, general) || slices.Contains(s, general+"/"+cmp.Or(p.Variant, impliedVariant[arch]))
}

// PlatformName spells p without a variant that its architecture implies. It is empty for what does not run.
func PlatformName(p *ocispec.Platform) string {
	if p == nil || p.OS == "" || p.Architecture == "" || p.OS == "unknown" {
		return ""
	}
	arch := cmp.Or(archAliases[p.Architecture], p.Architecture)
	if p.Variant == "" || p.Variant == impliedVariant[arch] {
		return p.OS + "/" + arch
	}
	return p.OS + "/" + arch + "/" + p.Variant
}

// Platforms returns the names of the platforms that an index lists, sorted.
func (doc *Document) Platforms() []string {
	var names []string
	for _, child := range doc.Manifests {
		if name := PlatformName(child.Platform); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Keep returns the children of an index that s keeps: the images that it selects, their attestations,
// and whatever has no platform. It reports false if the index has platforms and s selects none.
func (s Selection) Keep(index *Document) (kept []digest.Digest, ok bool) {
	selected := map[digest.Digest]bool{}
	for _, child := range index.Manifests {
		if PlatformName(child.Platform) != "" && s.Matches(*child.Platform) {
			selected[child.Digest] = true
		}
	}
	seen := map[digest.Digest]bool{}
	for _, child := range index.Manifests {
		image, isAttestation := child.Annotations[attests]
		neutral := !isAttestation && PlatformName(child.Platform) == ""
		if (neutral || selected[child.Digest] || selected[digest.Digest(image)]) && !seen[child.Digest] {
			kept = append(kept, child.Digest)
			seen[child.Digest] = true
		}
	}
	return kept, len(selected) > 0 || len(index.Platforms()) == 0
}
