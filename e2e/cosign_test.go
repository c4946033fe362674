//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestCosignVerifiesFromTheMirror(t *testing.T) {
	lab.Program(t, "cosign")
	for name, tc := range map[string]struct {
		format         string
		noReferrersAPI bool
	}{
		"tag":                           {format: "--new-bundle-format=false"},
		"bundle from the referrers API": {format: "--new-bundle-format=true"},
		"bundle from the fallback tag":  {format: "--new-bundle-format=true", noReferrersAPI: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Upstream.Configure(func(o *lab.RegistryOptions) { o.NoReferrers = tc.noReferrersAPI })
			mirror := l.Mirror(t, lab.MirrorOptions{})
			user := cli.New(t, l)
			user.Env = append(user.Env, "COSIGN_PASSWORD=")
			sign := func(key, image string) {
				user.Program("cosign", "sign", "--yes", "--recursive", "--key", key+".key", "--use-signing-config=false", "--tlog-upload=false", tc.format, image)
			}
			verify := func(key, image string) {
				user.Program("cosign", "verify", "--key", key+".pub", "--insecure-ignore-tlog", image)
			}
			for _, key := range []string{"vendor", "site", "later"} {
				user.Program("cosign", "generate-key-pair", "--output-key-prefix", key)
			}
			index := l.Upstream.Seed("source.test/shop/web:1", "linux/amd64")
			upstream, mirrored := "source.test/shop/web@"+index.Digest.String(), "mirror.test/shop/web@"+index.Digest.String()
			sync := []string{"sync", "--image", "source.test/shop/web:1", "--to", "mirror.test", "--verify-key"}
			sign("vendor", upstream)

			if refused := user.Want(1, append(sync, "site.pub")...); !strings.Contains(refused.Stderr, "--verify-key") {
				t.Errorf("the refusal does not explain itself:\n%s", refused)
			}
			if written := mirror.Log().Kind(lab.KindManifest).Writes(); len(written) > 0 {
				t.Errorf("an image that the key did not sign was written:\n%s", written)
			}
			user.Want(0, append(sync, "vendor.pub")...)
			verify("vendor", "mirror.test/shop/web@"+index.Children[0].Digest.String())

			// Both sides gain a signature, and the next run loses neither.
			sign("site", mirrored)
			sign("later", upstream)
			user.Want(0, append(sync, "later.pub")...)
			l.Upstream.Stop()
			for _, key := range []string{"vendor", "site", "later"} {
				verify(key, "mirror.test/shop/web:1")
			}
			user.Want(0, "verify", "--lock", "relmirror-out/lock.json")
		})
	}
}
