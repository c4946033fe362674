package release

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/keyless"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// A SignaturePolicy says whose signatures images must have. The zero value requires none.
type SignaturePolicy struct {
	// Rules are tried in order, and the first that matches an image applies. An image that none matches needs a signature
	// by Identity or by one of [Input.VerifyKeys]. If there are rules and neither of those, it is refused.
	Rules    []SignatureRule
	Identity Identity
	// TrustedRoot is a trusted_root.json for keyless signatures. By default that of Sigstore's public instance is
	// fetched, except for media, which is read with no network.
	TrustedRoot string
	// TrustStoredRoot takes the root that the media or the lock carries instead.
	TrustStoredRoot bool
}

// A SignatureRule accepts, for some images, a signature by any one of its keys and identities.
type SignatureRule struct {
	Images []payload.Pattern
	// Keys are files with cosign public keys.
	Keys       []string
	Identities []Identity
	// None accepts the images unchecked.
	None bool
}

// Validate reports a rule that selects nothing, or does not say what it wants.
func (r SignatureRule) Validate() error {
	switch {
	case len(r.Images) == 0:
		return errors.New(`a signature rule needs "images", such as [registry.k8s.io] or ["*"]`)
	case r.None == (len(r.Keys)+len(r.Identities) > 0):
		return errors.New(`a signature rule needs either "keys" or "identities", or else "none: true"`)
	}
	return errors.Join(convert(r.Images, payload.Pattern.Validate)...)
}

// An Identity is a signer without a key, as its certificate names it.
type Identity struct {
	// Subject is an e-mail address, or the URL of a build workflow. SubjectRegexp may match any part of it instead.
	Subject       string
	SubjectRegexp string
	// Issuer is the OIDC provider that vouched for it, such as https://token.actions.githubusercontent.com.
	Issuer string
}

// Validate reports an identity that is incomplete.
func (id Identity) Validate() error {
	if id.Issuer == "" || (id.Subject == "") == (id.SubjectRegexp == "") {
		return errors.New("a keyless signer needs its issuer, and either its subject or a regular expression for that")
	}
	_, err := regexp.Compile(id.SubjectRegexp)
	return err
}

func (id Identity) String() string {
	return payload.Signer{Identity: cmp.Or(id.Subject, id.SubjectRegexp), Issuer: id.Issuer}.String()
}

// signatureRules returns the policy's rules, and last the one for all other images, if there is one.
func (in Input) signatureRules() []SignatureRule {
	others := SignatureRule{Images: []payload.Pattern{"*"}, Keys: in.VerifyKeys}
	if in.Signatures.Identity != (Identity{}) {
		others.Identities = []Identity{in.Signatures.Identity}
	}
	if others.Validate() != nil {
		return in.Signatures.Rules
	}
	return append(slices.Clip(in.Signatures.Rules), others)
}

func (in Input) keyFiles() (names []string) {
	for _, rule := range in.signatureRules() {
		names = append(names, rule.Keys...)
	}
	return names
}

// A signatureCheck is a policy with its keys and its trusted root read.
type signatureCheck struct {
	rules []loadedRule
	// trustedRoot is what the lock is to carry: the root that this run uses, or else that of the lock before.
	trustedRoot []byte
}

type loadedRule struct {
	SignatureRule
	keys    []crypto.PublicKey
	keyless *keyless.Verifier
}

func loadSignatureCheck(ctx context.Context, s *session, in Input, storedRoot []byte) (c signatureCheck, err error) {
	c.trustedRoot = storedRoot
	var verifier *keyless.Verifier
	for _, rule := range in.signatureRules() {
		if err := errors.Join(append(convert(rule.Identities, Identity.Validate), rule.Validate())...); err != nil {
			return c, payload.Problem{Severity: payload.BadInput, Code: report.CodeUsage, Message: err.Error(),
				Hint: "as flags, they are --certificate-oidc-issuer, and --certificate-identity or --certificate-identity-regexp"}
		}
		keys, err := files.ParseAll("--verify-key", rule.Keys, mirror.ParseKey)
		if err == nil && len(rule.Identities) > 0 && verifier == nil {
			c.trustedRoot, verifier, err = loadTrustedRoot(ctx, s, in, storedRoot)
		}
		if err != nil {
			return c, err
		}
		c.rules = append(c.rules, loadedRule{rule, keys, verifier})
	}
	if verifier == nil && (in.Signatures.TrustedRoot != "" || in.Signatures.TrustStoredRoot) {
		s.report.Add(report.Unused("a trusted root was given, but no keyless signer is required, so it checks nothing",
			"add --certificate-identity and --certificate-oidc-issuer, or identities under signatures in relmirror.yaml"))
	}
	return c, nil
}

func loadTrustedRoot(ctx context.Context, s *session, in Input, stored []byte) (root []byte, verifier *keyless.Verifier, err error) {
	parse := func(data []byte) (*keyless.Verifier, error) {
		if root, err = payload.CheckedText(data); err != nil {
			return nil, err
		}
		return keyless.NewVerifier(root)
	}
	switch _, isMedia := in.From.(Media); {
	case in.Signatures.TrustedRoot != "":
		verifier, err = files.Parse("--trusted-root", in.Signatures.TrustedRoot, parse)
	case in.Signatures.TrustStoredRoot && stored == nil:
		err = report.Usagef("--trust-stored-root: there is no stored root, since no earlier run checked keyless signatures; give one as --trusted-root FILE")
	case in.Signatures.TrustStoredRoot:
		verifier, err = parse(stored)
	case isMedia:
		err = report.Usagef("keyless signatures are checked against Sigstore's trusted root, and the copy on the media is not trusted by default, since whoever could change the media could change it too: " +
			"give a trusted_root.json that you obtained separately as --trusted-root FILE, or, if you trust whoever packed the media, pass --trust-stored-root")
	case in.Offline:
		err = report.Usagef("--offline forbids fetching Sigstore's trusted root: give a trusted_root.json as --trusted-root FILE")
	default:
		if root, err = fetchTrustedRoot(ctx, s); err == nil {
			verifier, err = parse(root)
		}
	}
	return root, verifier, err
}

func fetchTrustedRoot(ctx context.Context, s *session) ([]byte, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	root, err := keyless.FetchRoot(ctx, client.HTTPClient())
	if err != nil {
		return nil, payload.Problem{
			Severity: payload.Failure, Code: payload.CodeUnreachable, Err: err,
			Message: fmt.Sprintf("could not fetch Sigstore's trusted root, which keyless signatures are checked against: %v", err),
			Hint:    "let this machine reach tuf-repo-cdn.sigstore.dev, or give a trusted_root.json as --trusted-root FILE",
		}
	}
	return root, nil
}

// ruleFor returns the index of the rule that applies to an image, or -1.
func (c signatureCheck) ruleFor(ref payload.Ref) int {
	return slices.IndexFunc(c.rules, func(r loadedRule) bool {
		_, matches := payload.MatchAny(r.Images, ref)
		return matches
	})
}

// idleRules warns of each required signer that no image is checked against, while other images pass unchecked. That is
// how a misspelt pattern, or rules in the wrong order, would switch the check off.
func (c signatureCheck) idleRules(images []payload.Image) (warnings payload.Problems) {
	used, someUnchecked := map[int]bool{}, false
	for _, img := range images {
		name := img.Source
		if name.Repo.Host == payload.LocalHost {
			name = img.From // Only a renamed catalog has a publisher.
		}
		if i := c.ruleFor(name); i >= 0 && !name.IsZero() {
			used[i], someUnchecked = true, someUnchecked || c.rules[i].None
		}
	}
	for i, rule := range c.rules {
		if someUnchecked && !rule.None && !used[i] {
			warnings = append(warnings, report.Unused(
				fmt.Sprintf("no image is checked for a signature by %s, which is required of %v, and some images are accepted unchecked", rule.signerNames(), rule.Images),
				"check the patterns under signatures in relmirror.yaml: the first rule that matches an image applies, and the flags apply only where none matches"))
		}
	}
	return warnings
}

func (r SignatureRule) signerNames() string {
	return strings.Join(slices.Concat(r.Keys, convert(r.Identities, Identity.String)), " or ")
}

// policy returns [mirror.Options.Policy].
func (c signatureCheck) policy() func(payload.Image) (*mirror.Signers, error) {
	if len(c.rules) == 0 {
		return nil
	}
	return func(img payload.Image) (*mirror.Signers, error) {
		i := c.ruleFor(img.Source)
		switch {
		case i < 0:
			return nil, payload.Problem{
				Severity: payload.Failure, Code: mirror.CodeUnsigned, Message: "no rule under signatures in relmirror.yaml says who must have signed it",
				Hint: fmt.Sprintf("add a rule with its keys or identities, or accept it unchecked with {images: [%s], none: true}", img.Source.Repo),
			}
		case c.rules[i].None:
			return nil, nil
		}
		return &mirror.Signers{Names: c.rules[i].signerNames(), Verify: c.rules[i].verify}, nil
	}
}

func (r loadedRule) verify(subject digest.Digest, layer ocispec.Descriptor, data []byte) (payload.Signer, error) {
	signer, err := cosign.SignerOf(r.keys, subject, layer, data)
	if err == nil || len(r.Identities) == 0 {
		return signer, err
	}
	return r.keyless.Verify(convert(r.Identities, func(id Identity) keyless.Identity { return keyless.Identity(id) }), subject, layer, data)
}
