package config

import (
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// Verification says whose signatures images must have.
type Verification struct {
	VerifyKeys []Path          `json:"verifyKeys"`
	Signatures []SignatureRule `json:"signatures"`
	// Identity comes from flags. The file has Signatures for that.
	Identity        release.Identity `json:"-"`
	TrustedRoot     Path             `json:"trustedRoot"`
	TrustStoredRoot bool             `json:"trustStoredRoot"`
}

// A SignatureRule is a [release.SignatureRule] whose keys are relative to the file.
type SignatureRule struct {
	Images     []payload.Pattern  `json:"images"`
	Keys       []Path             `json:"keys"`
	Identities []release.Identity `json:"identities"`
	None       bool               `json:"none"`
}

// Validate reports a rule that selects nothing, or does not say what it wants.
func (r SignatureRule) Validate() error { return r.rule().Validate() }

func (r SignatureRule) rule() release.SignatureRule {
	return release.SignatureRule{Images: r.Images, Keys: Strings(r.Keys), Identities: r.Identities, None: r.None}
}

func (v Verification) policy() release.SignaturePolicy {
	policy := release.SignaturePolicy{Identity: v.Identity, TrustedRoot: string(v.TrustedRoot), TrustStoredRoot: v.TrustStoredRoot}
	for _, r := range v.Signatures {
		policy.Rules = append(policy.Rules, r.rule())
	}
	return policy
}
