package main

import (
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

// signatureFlags have cosign's names where cosign has such a flag.
func (a *app) signatureFlags(f *pflag.FlagSet) {
	s := &a.settings
	a.setting(f, "verify-key", "refuse images that the cosign public key in `FILE` did not sign (repeatable: any one suffices)", replaceList(&s.VerifyKeys))
	a.setting(f, "certificate-identity", "refuse images with no keyless signature by `SUBJECT`, an e-mail address or a workflow's URL", setTo(&s.Identity.Subject))
	a.setting(f, "certificate-identity-regexp", "the same, for any subject that `REGEXP` matches", setTo(&s.Identity.SubjectRegexp))
	a.setting(f, "certificate-oidc-issuer", "the `URL` of the OIDC provider that must have vouched for that subject", setTo(&s.Identity.Issuer))
	a.setting(f, "trusted-root", "check keyless signatures against this trusted_root.json `FILE`, and fetch none", setTo(&s.TrustedRoot))
	a.boolSetting(f, "trust-stored-root", "check them against the root that the media or the lock carries", &s.TrustStoredRoot)
}

// saySigners says whose signatures this run verified. verified has the signers of each such image, among so many in all.
func saySigners(c *ui.Console, verified [][]payload.Signer, images int) {
	counts := map[string]int{}
	for _, signer := range slices.Concat(verified...) {
		counts[signer.String()]++
	}
	for _, signer := range slices.Sorted(maps.Keys(counts)) {
		c.Say("verified: %s signed by %s", ui.Count(counts[signer], "image"), signer)
	}
	if len(verified) > 0 && len(verified) < images {
		c.Say("not verified: %s", ui.Count(images-len(verified), "image"))
	}
}

func sayLockedSigners(c *ui.Console, lock *payload.Lock) {
	var verified [][]payload.Signer
	for _, img := range lock.Content.Images {
		if len(img.Signers) > 0 {
			verified = append(verified, img.Signers)
		}
	}
	saySigners(c, verified, len(lock.Content.Images))
}
