package payload

import (
	"iter"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// A Kind marks an image that is treated differently from an ordinary one.
type Kind string

// The kinds. An ordinary image has none.
const (
	KindRelease   Kind = "release"   // an OpenShift release image: never trimmed, and tagged last
	KindComponent Kind = "component" // pinned by a release image: never trimmed
	KindCatalog   Kind = "catalog"   // an operator catalog
	KindChart     Kind = "chart"     // a Helm chart: no node pulls it
	// KindUpdateGraph is the image, built here, from which the OpenShift Update Service reads the update graph.
	KindUpdateGraph Kind = "updateGraph"
)

// An Image is one thing that a release needs. Digest and the fields after it are set once it is resolved.
type Image struct {
	// Source is the name as the release has it, and identifies the image.
	Source Ref `json:"source"`
	// From, if set, is where the content is read in place of Source: the mirror serves it under Source's name.
	From Ref  `json:"from,omitzero"`
	Kind Kind `json:"kind,omitempty"`
	// Tags are further readable tags for the mirror, such as "<release tag>-<component>".
	Tags    []string `json:"tags,omitempty"`
	Origins []Origin `json:"origins"`

	// Digest is the image's digest in the mirror.
	Digest digest.Digest `json:"digest,omitempty"`
	// UpstreamDigest is set when it differs from Digest: the index was trimmed, or the catalog filtered.
	UpstreamDigest digest.Digest `json:"upstreamDigest,omitempty"`
	// Manifests holds the root first, then everything that it reaches, each once.
	Manifests   []Manifest   `json:"manifests,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// Signers are those whose signature of the image was verified, by the last run that checked it.
	Signers []Signer `json:"signers,omitempty"`
}

// A Manifest describes an image manifest or an index, and what it refers to.
type Manifest struct {
	ocispec.Descriptor
	// Children are the manifests that an index lists.
	Children []digest.Digest `json:"children,omitempty"`
	// Blobs are the config, then the layers. Foreign layers come last, and one that could not be copied is left out.
	Blobs []ocispec.Descriptor `json:"blobs,omitempty"`
	// Foreign are the layers that the manifest gives URLs for, with those URLs.
	Foreign []ocispec.Descriptor `json:"foreign,omitempty"`
}

// An Attachment is a signature, attestation or SBOM of one of an image's manifests.
type Attachment struct {
	Subject digest.Digest `json:"subject"`
	// Tag is cosign's tag for it, such as "sha256-<hex>.sig". It is empty for an OCI referrer.
	Tag string `json:"tag,omitempty"`
	// Manifests holds the root first. A referrer's root carries the artifact type and annotations that list it.
	Manifests []Manifest `json:"manifests"`
}

// Guess reports whether every origin is a guess: the value looks like an image, but no field or rule says that it is one.
func (img Image) Guess() bool {
	return len(img.Origins) > 0 && !slices.ContainsFunc(img.Origins, func(o Origin) bool { return !o.Guess })
}

// AllManifests yields the image's manifests, then those of its attachments.
func (img Image) AllManifests() iter.Seq[Manifest] {
	all := slices.Clip(img.Manifests)
	for _, a := range img.Attachments {
		all = append(all, a.Manifests...)
	}
	return slices.Values(all)
}

// Problem returns a problem about this image, at its origins.
func (img Image) Problem(severity Severity, code Code, message, hint string) Problem {
	return Problem{Severity: severity, Code: code, Image: img.Source.String(), Origins: img.Origins, Message: message, Hint: hint}
}

// Merge returns one image for each Source, sorted by name, with the origins and tags of all that had it.
// An image may share its Origins with the lists.
func Merge(lists ...[]Image) []Image {
	var merged []Image
	index := map[Ref]int{}
	for _, img := range slices.Concat(lists...) {
		i, seen := index[img.Source]
		if !seen {
			index[img.Source] = len(merged)
			img.Origins, img.Tags = slices.Clip(img.Origins), slices.Clone(img.Tags)
			merged = append(merged, img)
			continue
		}
		merged[i].mergeFrom(img)
	}
	for i := range merged {
		img := &merged[i]
		img.Origins = sortedOrigins(img.Origins)
		slices.Sort(img.Tags)
		img.Tags = slices.Compact(img.Tags)
	}
	slices.SortFunc(merged, func(a, b Image) int { return compareRefs(a.Source, b.Source) })
	return merged
}

// sortedOrigins returns origins sorted and without duplicates. It copies them only if they need a change, since a large
// input has very many.
func sortedOrigins(origins []Origin) []Origin {
	same := func(a, b Origin) bool { return compareOrigins(a, b) == 0 && a.Guess == b.Guess }
	for i := 1; i < len(origins); i++ {
		if compareOrigins(origins[i-1], origins[i]) > 0 || same(origins[i-1], origins[i]) {
			origins = slices.Clone(origins)
			slices.SortStableFunc(origins, compareOrigins)
			return slices.Clip(slices.CompactFunc(origins, same))
		}
	}
	return slices.Clip(origins)
}

func (img *Image) mergeFrom(other Image) {
	img.Origins = append(img.Origins, other.Origins...)
	img.Tags = append(img.Tags, other.Tags...)
	if img.Kind == "" || other.Kind == KindRelease {
		img.Kind = other.Kind
	}
	if img.From.IsZero() {
		img.From = other.From
	}
	if img.Digest == "" {
		img.Digest, img.UpstreamDigest = other.Digest, other.UpstreamDigest
		img.Manifests, img.Attachments, img.Signers = other.Manifests, other.Attachments, other.Signers
	}
}

// Size returns the bytes of the distinct manifests and blobs of images, attachments included.
func Size(images []Image) int64 {
	sizes := map[digest.Digest]int64{}
	for _, img := range images {
		for m := range img.AllManifests() {
			sizes[m.Digest] = m.Size
			for _, b := range m.Blobs {
				sizes[b.Digest] = b.Size
			}
		}
	}
	var total int64
	for _, size := range sizes {
		total += size
	}
	return total
}

// CountCharts returns how many of images are Helm charts.
func CountCharts(images []Image) (charts int) {
	for _, img := range images {
		if img.Kind == KindChart {
			charts++
		}
	}
	return charts
}
