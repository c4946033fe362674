package payload

import (
	"crypto"
	"crypto/x509"

	"github.com/opencontainers/go-digest"
)

// A Signer is someone whose signature was verified: the holder of a key, or an identity that signs without one.
type Signer struct {
	// Key is the SHA-256 of the public key in DER form.
	Key digest.Digest `json:"key,omitempty"`
	// Identity is the subject of a keyless signature's certificate, and Issuer the OIDC provider that vouched for it.
	Identity string `json:"identity,omitempty"`
	Issuer   string `json:"issuer,omitempty"`
}

// KeySigner returns the holder of key, or the zero Signer for a kind of key that X.509 does not have.
func KeySigner(key crypto.PublicKey) Signer {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return Signer{}
	}
	return Signer{Key: digest.FromBytes(der)}
}

// String gives "key sha256:HEX" or "IDENTITY (ISSUER)".
func (s Signer) String() string {
	if s.Key != "" {
		return "key " + s.Key.String()
	}
	return s.Identity + " (" + s.Issuer + ")"
}
