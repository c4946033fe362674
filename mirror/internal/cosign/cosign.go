// Package cosign checks signatures that cosign made with a key, in both its forms: a simple-signing
// layer under a tag, and a Sigstore bundle. It consults no transparency log.
package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

const (
	simpleSigningLayer = "application/vnd.dev.cosign.simplesigning.v1+json"
	simpleSigningType  = "cosign container image signature"
	bundleLayerPrefix  = "application/vnd.dev.sigstore.bundle"
	statementType      = "application/vnd.in-toto+json"

	// SignatureAnnotation holds the signature of a layer under a .sig tag.
	SignatureAnnotation = "dev.cosignproject.cosign/signature"
	// SignaturePredicate is the predicate type that tells a signature in a bundle from an attestation.
	SignaturePredicate = "https://sigstore.dev/cosign/sign/v1"
)

// Tags returns the tags under which cosign stores the signatures, attestations and SBOM of subject.
func Tags(subject digest.Digest) []string {
	stem := subject.Algorithm().String() + "-" + subject.Encoded()
	if len(stem+".sbom") > 128 {
		return nil // A SHA-512 does not fit in a tag.
	}
	return []string{stem + ".sig", stem + ".att", stem + ".sbom"}
}

// IsTag reports whether tag has the form of those that [Tags] returns.
func IsTag(tag string) bool {
	stem, _, _ := strings.Cut(tag, ".")
	subject := digest.Digest(strings.Replace(stem, "-", ":", 1))
	return subject.Validate() == nil && slices.Contains(Tags(subject), tag)
}

// Accumulates reports whether tag names a list that anyone may add to, not a single document.
func Accumulates(tag string) bool { return !strings.HasSuffix(tag, ".sbom") }

// Supports reports whether key is of a kind that cosign signs with.
func Supports(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey, *rsa.PublicKey:
		return true
	case ed25519.PublicKey:
		return len(key) == ed25519.PublicKeySize
	}
	return false
}

// IsSignature reports whether a layer is worth passing to [Signs].
func IsSignature(layer ocispec.Descriptor) bool {
	return layer.MediaType == simpleSigningLayer || IsBundle(layer)
}

// IsBundle reports whether a layer is a Sigstore bundle.
func IsBundle(layer ocispec.Descriptor) bool {
	return strings.HasPrefix(layer.MediaType, bundleLayerPrefix)
}

// SignerOf returns the one of keys by which the layer, whose bytes are data, is a signature of subject.
func SignerOf(keys []crypto.PublicKey, subject digest.Digest, layer ocispec.Descriptor, data []byte) (payload.Signer, error) {
	for i, key := range keys {
		if Signs(keys[i:i+1], subject, layer, data) {
			return payload.KeySigner(key), nil
		}
	}
	return payload.Signer{}, errors.New("it is signed by somebody else")
}

// Signs reports whether the layer, whose bytes are data, is a signature of subject by one of keys.
func Signs(keys []crypto.PublicKey, subject digest.Digest, layer ocispec.Descriptor, data []byte) bool {
	if layer.MediaType != simpleSigningLayer {
		return bundleSigns(keys, subject, data)
	}
	signature, err := base64.StdEncoding.DecodeString(layer.Annotations[SignatureAnnotation])
	return err == nil && verifies(keys, data, signature) && Claims(subject, data)
}

// Claims reports whether data, the text of a signature under a .sig tag, is about subject.
func Claims(subject digest.Digest, data []byte) bool {
	var claim struct {
		Critical struct {
			Type  string
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			}
		}
	}
	return json.Unmarshal(data, &claim) == nil && claim.Critical.Type == simpleSigningType && claim.Critical.Image.Digest == subject
}

func bundleSigns(keys []crypto.PublicKey, subject digest.Digest, data []byte) bool {
	var bundle struct {
		Envelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []struct{ Sig []byte }
		} `json:"dsseEnvelope"`
	}
	if json.Unmarshal(data, &bundle) != nil || bundle.Envelope.PayloadType != statementType {
		return false
	}
	envelope := bundle.Envelope
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(statementType), statementType, len(envelope.Payload), envelope.Payload)
	for _, signature := range envelope.Signatures {
		if verifies(keys, message, signature.Sig) {
			return statementSigns(subject, envelope.Payload)
		}
	}
	return false
}

// statementSigns checks the predicate too, or any attestation by the key would pass for a signature.
func statementSigns(subject digest.Digest, data []byte) bool {
	type named struct{ Digest map[digest.Algorithm]string }
	var statement struct {
		PredicateType string
		Subject       []named
	}
	if json.Unmarshal(data, &statement) != nil || statement.PredicateType != SignaturePredicate {
		return false
	}
	return slices.ContainsFunc(statement.Subject, func(s named) bool { return s.Digest[subject.Algorithm()] == subject.Encoded() })
}

func verifies(keys []crypto.PublicKey, message, signature []byte) bool {
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	return slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			// The larger curves come with SHA-256 or with the hash of their own size, by cosign's version.
			ownSize := map[int][]byte{384: sum384[:], 521: sum512[:]}[key.Params().BitSize]
			return ecdsa.VerifyASN1(key, sum256[:], signature) || (ownSize != nil && ecdsa.VerifyASN1(key, ownSize, signature))
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil
		case ed25519.PublicKey:
			prehashed := &ed25519.Options{Hash: crypto.SHA512}
			return ed25519.Verify(key, message, signature) || ed25519.VerifyWithOptions(key, sum512[:], signature, prehashed) == nil
		}
		return false
	})
}
