//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestAMirrorThatOCFilledIsAdopted(t *testing.T) {
	for name, tc := range map[string]struct{ to, components, releases string }{
		"oc-mirror's repositories": {"mirror.test", "mirror.test/openshift/release", "mirror.test/openshift/release-images"},
		"one repository":           {"mirror.test/ocp4/openshift4", "mirror.test/ocp4/openshift4", "mirror.test/ocp4/openshift4"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOCPLab(t)
			pinned := map[string]string{}
			for _, version := range []string{"4.19.0", "4.20.0"} {
				release := ocpRelease + ":" + version + "-x86_64"
				o.buildVersion(version, map[string]lab.Manifest{"etcd": builtComponent("etcd" + version)})
				o.Program("oc", "adm", "release", "mirror", "--from", release, "--to", tc.components, "--to-release-image", tc.releases+":"+version+"-x86_64")
				pinned[version] = ocpRelease + "@" + o.Upstream.Digest(release).String()
			}

			// The run names only the newer release.
			o.Upstream.ResetLog()
			o.contains(o.Want(0, "sync", "--layout", "oc-mirror", "--to", tc.to, "--release", builtRelease).Stderr, "(0 copied, 4 already present)")
			o.wantNoBlobFetched()

			o.Upstream.Stop()
			const idms = "--idms-file=relmirror-out/config/openshift/idms.yaml"
			for version, release := range pinned {
				if unmapped := o.StartProgram("oc", "adm", "release", "info", release).Wait(); unmapped.Code == 0 {
					t.Fatal("oc read the release without our mirror set")
				}
				etcd := ocpComponents + "@" + builtComponent("etcd"+version).Digest.String()
				o.contains(o.Program("oc", "adm", "release", "info", idms, "--pullspecs", release).Stdout, version, etcd)
				o.check(os.Mkdir(o.Path("etcd-"+version), 0o755))
				o.Program("oc", "image", "extract", idms, "--confirm", "--path", "/:etcd-"+version, etcd)
				o.contains(o.Read("etcd-"+version+"/name"), "etcd"+version)
			}
		})
	}
}
