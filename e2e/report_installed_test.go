//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestReportReadsWhatCosignAttaches(t *testing.T) {
	lab.Program(t, "cosign")
	for _, format := range []string{"--new-bundle-format=false", "--new-bundle-format=true"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			user := cli.New(t, l)
			user.Env = append(user.Env, "COSIGN_PASSWORD=")
			image := "source.test/shop/web@" + l.Upstream.Seed("source.test/shop/web:1").Digest.String()
			user.Write("web.spdx.json", spdxDocument)
			user.Program("cosign", "generate-key-pair")
			signed := []string{"--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false", format, image}
			user.Program("cosign", append([]string{"sign"}, signed...)...)
			user.Program("cosign", append([]string{"attest", "--type", "spdxjson", "--predicate", "web.spdx.json"}, signed...)...)
			user.Want(0, "pack", "--image", "source.test/shop/web:1", "--media", "usb", "--verify-key", "cosign.pub")

			if table := user.Want(0, "report", "usb", "--sboms", "sboms").Stdout; !strings.Contains(table, "1 signature, 1 SBOM") {
				t.Errorf("the attachments are not told apart:\n%s", table)
			}
			names, _ := filepath.Glob(filepath.Join(user.Dir, "sboms", "*.spdx.json"))
			if got, _ := os.ReadFile(strings.Join(names, "")); !strings.Contains(string(got), "SPDX-2.3") || strings.Contains(string(got), "predicate") {
				t.Errorf("%v holds %q, and not the bare SBOM", names, got)
			}
		})
	}
}

func TestAScannerReadsMediaAndTheReport(t *testing.T) {
	lab.Program(t, "syft")
	t.Parallel()
	g := newGap(t, "--volume-size", "1MB")
	g.Env = append(g.Env, "SYFT_CHECK_FOR_APP_UPDATE=false")
	image := g.lab.Upstream.Seed("quay.io/shop/db:1")
	g.Write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	g.Write("shop/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\n")
	g.Want(0, g.pack("1", "--chart", "shop")...)
	g.lab.Upstream.Stop()

	_, addr := g.serve("usb")
	g.wantSaid(g.Program("syft", "registry:"+addr+"/shop/db:1", "-o", "json"), image.Digest.String())
	g.Write("usb.cdx.json", g.Want(0, "report", "usb", "-o", "cyclonedx").Stdout)
	// Syft makes no package of a component of the type container, so only the chart shows that it read the report.
	g.wantSaid(g.Program("syft", "convert", "usb.cdx.json", "-o", "syft-table"), "charts/shop")
}
