// Package keyless checks cosign's keyless signatures, in both forms, with no network. Such a signature comes with a
// short-lived certificate that names the signer, and a transparency log's word on when it was made.
package keyless

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/payload"
)

// An Identity is a signer that is accepted: the subject of a certificate, as text or as a regular expression, and its OIDC issuer.
type Identity struct{ Subject, SubjectRegexp, Issuer string }

// A Verifier checks signatures against one trusted root. It is safe for concurrent use.
type Verifier struct{ sigstore *verify.Verifier }

// NewVerifier reads a trusted_root.json. A certificate must be in a certificate transparency log if the root lists any.
func NewVerifier(trustedRoot []byte) (*Verifier, error) {
	trusted, err := root.NewTrustedRootFromJSON(trustedRoot)
	if err != nil {
		return nil, fmt.Errorf("not a Sigstore trusted_root.json: %w", err)
	}
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trusted.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	sigstore, err := verify.NewVerifier(trusted, options...)
	return &Verifier{sigstore}, err
}

// Verify returns which of identities signed subject. layer is one that [cosign.IsSignature] accepts, and data its bytes.
func (v *Verifier) Verify(identities []Identity, subject digest.Digest, layer ocispec.Descriptor, data []byte) (payload.Signer, error) {
	signed, artifact, err := parse(subject, layer, data)
	if err != nil {
		return payload.Signer{}, err
	}
	if entries, _ := signed.TlogEntries(); len(entries) == 0 {
		return payload.Signer{}, errNotLogged
	}
	// The identity is compared afterwards, so that a refusal can say who did sign.
	result, err := v.sigstore.Verify(signed, verify.NewPolicy(artifact, verify.WithoutIdentitiesUnsafe()))
	switch {
	case err != nil:
		return payload.Signer{}, fmt.Errorf("a keyless signature is not valid: %w", err)
	case result.Signature.Certificate == nil:
		return payload.Signer{}, errNoCertificate
	case result.Statement != nil && result.Statement.GetPredicateType() != cosign.SignaturePredicate:
		return payload.Signer{}, fmt.Errorf("it has an attestation (%s), which is no signature", result.Statement.GetPredicateType())
	}
	certificate := *result.Signature.Certificate
	signer := payload.Signer{Identity: certificate.SubjectAlternativeName, Issuer: certificate.Issuer}
	for _, id := range identities {
		wanted, err := verify.NewShortCertificateIdentity(id.Issuer, "", id.Subject, id.SubjectRegexp)
		if err == nil && wanted.Verify(certificate) == nil {
			return signer, nil
		}
	}
	return payload.Signer{}, fmt.Errorf("it is signed by %s", signer)
}

var (
	errNotLogged     = errors.New("a keyless signature has no transparency log entry")
	errNoCertificate = errors.New("it is signed with a key that was not given")
)

// parse returns a signature as a bundle, and what that must have signed.
func parse(subject digest.Digest, layer ocispec.Descriptor, data []byte) (*bundle.Bundle, verify.ArtifactPolicyOption, error) {
	if !cosign.IsBundle(layer) {
		if !cosign.Claims(subject, data) {
			return nil, nil, errors.New("its signature is that of another image")
		}
		signed, err := fromAnnotations(layer.Annotations, data)
		return signed, verify.WithArtifact(bytes.NewReader(data)), err
	}
	var signed bundle.Bundle
	if err := signed.UnmarshalJSON(data); err != nil {
		return nil, nil, fmt.Errorf("a Sigstore bundle cannot be read: %w", err)
	}
	if signed.GetVerificationMaterial().GetPublicKey() != nil {
		return nil, nil, errNoCertificate
	}
	sum, err := hex.DecodeString(subject.Encoded())
	return &signed, verify.WithArtifactDigest(subject.Algorithm().String(), sum), err
}
