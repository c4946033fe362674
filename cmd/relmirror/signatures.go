package main

import (
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

// signatureFlags have cosign's names where cosign has such a flag.
func (a *app) signatureFlags(f *pflag.FlagSet) {
	s := &a.settings
	a.setting(f, "verify-key", "refuse images that the cosign public key in `FILE` did not sign (repeatable: a signature by any one of the keys is enough)", replaceList(&s.VerifyKeys))
	a.setting(f, "certificate-identity", "refuse images with no keyless signature by `SUBJECT`, an e-mail address or a workflow's URL", setTo(&s.Identity.Subject))
	a.setting(f, "certificate-identity-regexp", "refuse images with no keyless signature by a subject that `REGEXP` matches", setTo(&s.Identity.SubjectRegexp))
	a.setting(f, "certificate-oidc-issuer", "require keyless signers to have logged in through the OIDC provider at `URL`", setTo(&s.Identity.Issuer))
	a.setting(f, "trusted-root", "check keyless signatures against this Sigstore trusted_root.json `FILE`, instead of downloading one", setTo(&s.TrustedRoot))
	a.boolSetting(f, "trust-stored-root", "check keyless signatures against the Sigstore trusted root that is stored in the media or the lock", &s.TrustStoredRoot)
}

// saySigners says whose signatures this run verified. verified has the signers of each such image, among so many in
// all, of which some may be charts.
func saySigners(c *ui.Console, verified [][]payload.Signer, images, charts int) {
	count := func(n int) string { return ui.Count(n, "image") }
	if charts > 0 {
		count = func(n int) string { return english.Plural(n, "image or chart", "images or charts") }
	}
	counts := map[string]int{}
	for _, signer := range slices.Concat(verified...) {
		counts[signer.String()]++
	}
	for _, signer := range slices.Sorted(maps.Keys(counts)) {
		c.Say("verified: %s signed by %s", count(counts[signer]), signer)
	}
	if len(verified) > 0 && len(verified) < images {
		c.Say("not verified: %s", count(images-len(verified)))
	}
}

func sayLockedSigners(c *ui.Console, lock *payload.Lock) {
	var verified [][]payload.Signer
	for _, img := range lock.Content.Images {
		if len(img.Signers) > 0 {
			verified = append(verified, img.Signers)
		}
	}
	saySigners(c, verified, len(lock.Content.Images), payload.CountCharts(lock.Content.Images))
}
