//go:build e2e

package e2e

import (
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// This also shows that the signatures which the other tests make are what cosign takes them for.
func TestCosignVerifiesKeylessSignaturesFromTheMirror(t *testing.T) {
	lab.Program(t, "cosign")
	for form, sign := range keylessForms {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			l, authority := lab.New(t), newSigstore(t)
			l.Mirror(t, lab.MirrorOptions{})
			user := cli.New(t, l)
			user.Write("root.json", authority.trustedRoot())
			sign(authority, l, "source.test/shop/web", l.Upstream.Seed("source.test/shop/web:1"), signing{identity: testIdentity})
			signer := []string{"--trusted-root", "root.json", "--certificate-identity", testIdentity, "--certificate-oidc-issuer", testIssuer}

			user.Want(0, append([]string{"sync", "--image", "source.test/shop/web:1", "--to", "mirror.test"}, signer...)...)
			l.Upstream.Stop()
			user.Program("cosign", append([]string{"verify", "mirror.test/shop/web:1", "--insecure-ignore-sct"}, signer...)...)
		})
	}
}
