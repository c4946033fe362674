// Package attached tells signatures, attestations and SBOMs apart, and takes an SBOM out of its envelopes.
package attached

import (
	"cmp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// A Kind is what an attached document is for.
type Kind string

// The kinds.
const (
	Signature   Kind = "signature"
	Attestation Kind = "attestation"
	SBOM        Kind = "sbom"
	Other       Kind = "other"
)

// InToto is the media type of the attestations that BuildKit puts in an image's own index.
const InToto = "application/vnd.in-toto+json"

const cosignSignature = "https://sigstore.dev/cosign/sign/v1"

// Classify returns the kind of one layer of an attached manifest, and the predicate type or media type that shows it.
// tag is cosign's tag for the manifest, if it has one. Without its annotations, an attestation of an SBOM is just an attestation.
func Classify(tag string, manifest, layer ocispec.Descriptor) (kind Kind, documentType string) {
	predicate := cmp.Or(layer.Annotations["predicateType"], layer.Annotations["in-toto.io/predicate-type"],
		manifest.Annotations["dev.sigstore.bundle.predicateType"])
	documentType = cmp.Or(predicate, manifest.ArtifactType, layer.MediaType)
	types := strings.ToLower(documentType + " " + layer.MediaType)
	switch {
	case strings.HasSuffix(tag, ".sig"), predicate == cosignSignature, mentions(types, "notary.signature", "cosign.simplesigning"),
		manifest.Annotations["dev.sigstore.bundle.content"] == "message-signature":
		return Signature, documentType
	case strings.HasSuffix(tag, ".sbom"), mentions(types, "spdx", "cyclonedx", "syft", "sbom"):
		return SBOM, documentType
	case strings.HasSuffix(tag, ".att"), predicate != "", mentions(types, "in-toto", "dsse", "sigstore.bundle"):
		return Attestation, documentType
	}
	return Other, documentType
}

func mentions(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
