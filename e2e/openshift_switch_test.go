package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestAnUpdatePathStartsAtTheCatalogInTheMirror(t *testing.T) {
	o := newOCPLab(t)
	old := o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0"}})
	o.check(o.mirror.Put("mirror.test/adopted/ops/index:v4.20", old))
	o.check(o.mirror.Put("mirror.test/unreadable/ops/index:v4.20", lab.Sample("no catalog")))
	const sync = "sync --catalog " + operatorIndex + " --to mirror.test/%s --out %s"
	o.do(0, sync, "new-folder", "lost")
	o.do(0, sync+" --bundles all", "whole", "whole")

	o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0", "1.1.0", "1.2.0"}})
	for _, mirror := range []string{"adopted", "new-folder", "whole"} {
		// The second run has the first one's lock, and must give the same.
		for range 2 {
			o.do(0, sync+" --layout oc-mirror", mirror, mirror)
			o.offers("mirror.test/"+mirror+"/ops/index:v4.20", "1.1.0,1.2.0")
		}
	}
	o.contains(o.do(0, sync+" --overwrite-tags", "unreadable", "unreadable").Stderr, "operators installed from it may have no update")
}

func TestAnotherLayoutOverOperatorsAloneIsTold(t *testing.T) {
	o := newOCPLab(t)
	o.check(o.mirror.Put("mirror.test/theirs/ops/index:v4.20", o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0"}})))
	const sync, warning = "sync --catalog " + operatorIndex + " --to mirror.test/", "ops/index has a catalog from another tool"
	o.contains(o.do(0, sync+"theirs --layout host").Stderr, warning, "add --layout oc-mirror")
	for range 2 {
		o.contains(o.do(0, sync+"ours --out ours").Stderr, "!another tool")
	}
}

func TestCatalogsThatOCMirrorWouldNameAlike(t *testing.T) {
	o := newOCPLab(t)
	o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0", "1.1.0"}})
	o.Write("set.yaml", imageSetHead+
		"  - {catalog: '"+operatorIndex+"', targetCatalog: team-a/index, packages: [{name: demo}]}\n"+
		"  - {catalog: '"+operatorIndex+"', targetCatalog: team-b/index, packages: [{name: demo, minVersion: 1.0.0}]}\n")
	o.contains(o.do(0, "sync -c set.yaml --layout oc-mirror --to mirror.test").Stderr, "oc-mirror calls several of the catalogs cs-index-v4-20")
	o.contains(o.Read("relmirror-out/config/openshift/catalogsources.yaml"), "name: cs-team-a-index-v4-20\n", "name: cs-team-b-index-v4-20\n")
}

func TestARelatedImageThatIsDeniedMayBeGone(t *testing.T) {
	o := newOCPLab(t)
	o.Upstream.Deny("quay.io/demo/deleted")
	o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0"}, related: ", {image: 'quay.io/demo/deleted:1'}"})
	const sync = "sync --to mirror.test --catalog " + operatorIndex
	o.contains(o.do(1, sync).Stderr, "needed by package demo (demo.v1.0.0)", "add credentials for quay.io", "pass --exclude quay.io/demo/deleted:1 ")
	o.do(0, sync+" --exclude quay.io/demo/deleted:1")
}

func TestASampleWhoseLayersAreRefusedIsDropped(t *testing.T) {
	o := newOCPLab(t)
	o.Upstream.Seed("quay.io/myorg/myaddon:latest")
	o.Upstream.Inject(func(r lab.Request) bool { return r.Kind == lab.KindBlob && strings.Contains(r.String(), "myaddon") }, lab.Refuse(http.StatusForbidden, "DENIED"))
	o.putOperators(operatorIndex, operator{
		name: "demo", versions: []string{"1.0.0"},
		annotations: `alm-examples: '[{"apiVersion":"demo.io/v1","kind":"Addon","metadata":{"name":"x"},"spec":{"image":"quay.io/myorg/myaddon:latest"}}]'`,
	})
	for _, command := range []string{"sync --to mirror.test", "pack --media disk"} {
		o.contains(o.do(0, "%s --catalog %s", command, operatorIndex).Stderr, "it is mirrored too if its registry has it", "myaddon:latest: only an operator's sample")
	}
	o.contains(o.Read("relmirror-out/mapping.txt"), "!myaddon")
	o.do(0, "verify --lock relmirror-out/lock.json")
	o.do(0, "sync --media disk --to mirror.test/carried --out carried")
	// An image that the user asks for is no sample.
	o.do(1, "sync --to mirror.test --image quay.io/myorg/myaddon:latest --catalog "+operatorIndex)
}

func TestAnAdditionalImageInAnOCILayout(t *testing.T) {
	o := newOCPLab(t)
	app := o.Upstream.Seed("vendor.test/app:1", "linux/amd64", "linux/arm64")
	// Media is an OCI layout.
	o.do(0, "pack --image vendor.test/app:1 --media packed")
	o.Write("site/images/app/index.json", fmt.Sprintf(`{"schemaVersion": 2, "manifests": [{"mediaType": %q, "digest": %q, "size": %d}]}`, app.MediaType, app.Digest, app.Size))
	o.check(os.Rename(o.Path("packed/blobs"), o.Path("site/images/app/blobs")))
	o.Upstream.Stop()

	o.Write("site/set.yaml", imageSet+"mirror: {additionalImages: [{name: 'oci://images/app'}, {name: 'oci://images/app', targetRepo: team/app, targetTag: v2}]}")
	o.do(0, "sync -c site/set.yaml --layout oc-mirror --to mirror.test/direct")
	o.do(0, "pack -c site/set.yaml --media disk")
	o.do(0, "sync --media disk --to mirror.test/carried --out carried")
	for _, mirror := range []string{"mirror.test/direct/", "mirror.test/carried/"} {
		o.holds(mirror+"images/app:latest", app)
		o.holds(mirror+"team/app:v2", app)
	}

	const locked = "sync --lock relmirror-out/lock.json --to mirror.test/locked --out locked"
	o.contains(o.do(1, locked).Stderr, "name that source again in addition to --lock")
	o.do(0, locked+" -c site/set.yaml")

	for name, want := range map[string]string{"../App": "give it a targetRepo", "images/gone": "images/gone: "} {
		o.Write("site/set.yaml", imageSet+"mirror: {additionalImages: [{name: 'oci://"+name+"'}]}")
		o.contains(o.do(2, "list -c site/set.yaml").Stderr, want)
	}
}

func TestARelatedImageWithAnInvalidName(t *testing.T) {
	o := newOCPLab(t)
	o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0"}, related: ", {image: 'vendor.test/demo/x@sha256:abc'}"})
	const sync = "sync --to mirror.test --catalog " + operatorIndex
	o.contains(o.do(3, sync).Stderr, "package demo", `--exclude "vendor.test/demo/x@sha256:abc"`)
	o.do(0, sync+" --exclude vendor.test/demo/x@sha256:abc")
}
