package e2e

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	imageSet      = "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\n"
	graphImage    = "mirror.test/openshift/graph-image:latest"
	updateService = "relmirror-out/config/openshift-update-service/updateservice.yaml"
)

// serveGraphData publishes graph data and a base image at oc-mirror's addresses. It returns a function that changes the data.
func (o *ocpLab) serveGraphData() (change func()) {
	o.Upstream.Seed("registry.access.redhat.com/ubi9/ubi:latest", "linux/amd64", "linux/arm64")
	var changed atomic.Bool
	_, err := o.Serve("api.openshift.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		files := map[string]string{"version": "1.1.0", "channels/stable-4.20.yaml": "versions: [4.20.0]"}
		if changed.Load() {
			files["channels/stable-4.21.yaml"] = "versions: [4.21.0]"
		}
		if r.URL.Path == "/api/upgrades_info/graph-data" {
			_, _ = io.Copy(w, lab.FileLayer(files).Open())
		}
	}))
	o.check(err)
	return func() { changed.Store(true) }
}

func TestUpdateGraphIsBuiltAndTravels(t *testing.T) {
	o := newOCPLab(t)
	change := o.serveGraphData()
	o.putRelease("4.20.0", nil)
	o.Write("set.yaml", imageSet+"archiveSize: 1\nmirror: {platform: {graph: true, release: '"+ocpRelease+":4.20.0-multi'}}")
	o.Write("site.yaml", "to: mirror.test\nlayout: oc-mirror\ncaFiles: "+o.CAFile)
	const files = "-c set.yaml -c site.yaml"
	o.contains(o.do(0, "sync %s --out direct", files).Stderr, "next: for updates, apply direct/config/openshift-update-service")
	built, err := o.mirror.Whole(graphImage)
	o.check(err)
	o.contains(o.do(0, "sync %s --out again", files).Stderr, "(0 copied, ")
	o.do(0, "pack %s --media disk", files)
	if volumes, _ := filepath.Glob(o.Path("disk/volume-*")); len(volumes) != 1 {
		t.Errorf("archiveSize gave the volumes %q", volumes)
	}

	o.mirror = o.Mirror(t, lab.MirrorOptions{})
	o.do(0, "sync -c site.yaml --lock direct/lock.json --out locked")
	o.check(o.mirror.AllWhole(graphImage + "@" + built.String()))

	// A lock holds the image still, and a run without one moves the tag.
	change()
	o.contains(o.do(0, "sync %s --lock direct/lock.json --out locked", files).Stderr, "the graph data has changed", "!moved ")
	o.contains(o.do(0, "sync %s --out next", files).Stderr, "moved "+graphImage+" from "+built.String())

	o.mirror = o.Mirror(t, lab.MirrorOptions{})
	o.Upstream.Stop()
	o.do(0, "sync -c site.yaml --media disk")
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("relmirror-out")))
	o.check(o.mirror.AllWhole(graphImage + "@" + built.String()))
	o.contains(o.Read(updateService), "name: update-service-oc-mirror", "releases: mirror.test/openshift/release-images\n",
		"graphDataImage: mirror.test/openshift/graph-image@"+built.String(), "oc patch clusterversion")
	o.contains(o.Read("relmirror-out/config/openshift/ca.yaml"), "updateservice-registry:")
	// The UpdateService's other name is a repository of OpenShift releases, which has no tag latest.
	o.contains(o.Want(0, "audit", updateService, "--lock", "relmirror-out/lock.json", "--check-mirror").Stderr, "audited 1 image ")
	o.contains(o.Read("relmirror-out/config/openshift/idms.yaml"), "!graph-image", "!ubi9")
}

func TestGraphImageFromOtherAddresses(t *testing.T) {
	o := newOCPLab(t)
	o.Upstream.Seed("base.test/minimal:1")
	data, err := io.ReadAll(lab.FileLayer(map[string]string{"channels/stable-4.20.yaml": "versions: []"}).Open())
	o.check(err)
	o.Write("graph.tar.gz", string(data))
	o.Write("page.html", "<html>")
	const sync = "sync --to mirror.test --graph --graph-base-image base.test/minimal:1 --graph-data "
	o.contains(o.do(2, sync+"page.html").Stderr, "the graph data: it is not a gzipped tar archive")
	o.do(0, sync+"graph.tar.gz")
	o.check(o.mirror.AllWhole(graphImage))
	o.contains(o.Read(updateService), "name: relmirror\n", "releases: mirror.test/openshift-release-dev/ocp-release\n")
}

func TestOCMirrorsCatalogIsRefreshedUnderItsNames(t *testing.T) {
	o := newOCPLab(t)
	o.putCatalog()
	o.check(o.mirror.Put("mirror.test/ops/index:v4.20", lab.NewImage(lab.Image{
		Files: map[string]string{"configs/old": ""}, Labels: map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"},
	})))
	o.Write("template.yaml", "kind: CatalogSource\nmetadata: {name: ignored, annotations: {team: db}}\n"+
		"spec: {image: upstream.test/ignored, priority: 10000000, updateStrategy: {registryPoll: {interval: 30m}}}")
	set := imageSet + "mirror: {operators: [{catalog: '" + operatorIndex + "', packages: [{name: db}], targetCatalogSourceTemplate: template.yaml}]}"
	const sources = "relmirror-out/config/openshift/catalogsources.yaml"
	o.Write("set.yaml", set)
	o.do(0, "pack -c set.yaml --media disk")
	o.contains(o.do(0, "sync --media disk --layout oc-mirror --to mirror.test").Stderr, "moved mirror.test/ops/index:v4.20")
	o.contains(o.Read(sources), "name: cs-index-v4-20\n", "team: db", "priority: 10000000", "interval: 30m", "image: mirror.test/ops/index@", "!ignored")
	o.contains(o.Read("relmirror-out/config/openshift-olmv1/clustercatalogs.yaml"), "name: cc-index-v4-20\n")

	for text, want := range map[string]string{
		strings.Replace(set, "v2alpha1", "v1alpha2", 1):                                                          "cs-index",
		strings.Replace(set, "packages:", "targetCatalog: a/my.ops, targetTag: Spring.2026.final, packages:", 1): "cs-my-ops-spring-2026",
		"catalogs: {catalog: '" + operatorIndex + "', name: index-v4-20, packages: db}":                          "index-v4-20",
	} {
		o.Write("set.yaml", text)
		o.do(0, "sync -c set.yaml --layout oc-mirror --to mirror.test")
		o.contains(o.Read(sources), "name: "+want+"\n")
	}

	team := func(name string) string {
		return "{catalog: '" + operatorIndex + "', targetTag: " + name + ", packages: [{name: " + name + "}]}"
	}
	o.Write("set.yaml", imageSet+"mirror: {operators: ["+team("db")+", "+team("web")+"]}")
	o.do(0, "sync -c set.yaml --layout oc-mirror --to mirror.test")
	o.contains(o.Read(sources), "name: cs-index-db\n", "name: cs-index-web\n")

	o.Write("set.yaml", set)
	o.Write("template.yaml", "kind: Subscription")
	o.contains(o.do(2, "sync -c set.yaml --to mirror.test").Stderr, "template.yaml: it is not a CatalogSource")
}

func TestKubeVirtContainerDecidesOnBootImages(t *testing.T) {
	o := newOCPLab(t)
	disk := lab.Sample("boot disk")
	stream := `{"architectures": {"x86_64": {"images": {"kubevirt": {"digest-ref": "` + o.Upstream.PutUntagged(ocpComponents, disk) + `"}}}}}`
	release := o.putRelease("4.20.0", map[string]string{
		"0000_50_boot.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: coreos-bootimages}\ndata: {stream: '" + stream + "'}",
	})
	o.Upstream.Put(ocpRelease+":4.20.0-x86_64", release)
	for _, tc := range []struct{ key, layout, want string }{
		{"kubeVirtContainer: false, ", "path", "!"}, {"", "path", ""}, {"", "oc-mirror", "!"}, {"kubeVirtContainer: true, ", "oc-mirror", ""},
	} {
		o.Write("set.yaml", imageSet+"mirror: {platform: {"+tc.key+"release: '"+ocpRelease+":4.20.0-x86_64'}}")
		o.do(0, "sync -c set.yaml --layout %s --to mirror.test --out %[1]s", tc.layout)
		o.contains(o.Read(tc.layout+"/lock.json"), tc.want+disk.Digest.String())
	}
	o.holds("mirror.test/openshift/release:4.20.0-x86_64-kube-virt-container", disk)
}

func TestAHelmRepositoryWithoutChartsIsTakenWhole(t *testing.T) {
	o := newOCPLab(t)
	files := map[string]string{"/index.yaml": "entries: {web: [{version: 1.0.0, urls: [1.0.0.tgz]}, {version: 2.0.0, urls: [2.0.0.tgz]}], lib: [{version: 1.0.0, type: library}]}"}
	for _, version := range []string{"1.0.0", "2.0.0"} {
		archive, err := io.ReadAll(lab.FileLayer(map[string]string{
			"web/Chart.yaml":         "{apiVersion: v2, name: web, version: " + version + "}",
			"web/templates/pod.yaml": "apiVersion: v1\nkind: Pod\nspec: {containers: [{image: 'quay.io/shop/web:" + version + "'}]}\nhelper: busybox",
		}).Open())
		o.check(err)
		files["/"+version+".tgz"] = string(archive)
	}
	_, err := o.Serve("charts.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, files[r.URL.Path]) }))
	o.check(err)
	o.Write("set.yaml", imageSet+"mirror: {helm: {repositories: [{name: all, url: 'https://charts.test'}]}}")
	o.contains(o.do(0, "list -o name -c set.yaml").Stdout, "quay.io/shop/web:1.0.0", "quay.io/shop/web:2.0.0", "!busybox")
	o.Write("set.yaml", imageSet+"mirror: {helm: {repositories: [{name: all, url: 'https://charts.test', charts: [{name: web, imagePaths: ['{.helper}']}]}]}}")
	o.contains(o.do(0, "list -o name -c set.yaml").Stdout, "!web:1.0.0", "docker.io/library/busybox")
}
