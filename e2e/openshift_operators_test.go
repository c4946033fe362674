package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// An operator is a package with the channel stable, in which each version replaces the one before.
type operator struct {
	name     string
	versions []string
	// properties and related are further items, each after a comma, for every bundle's lists. annotations are its CSV's.
	properties, related, annotations string
}

// putOperators publishes a catalog, with each bundle at vendor.test/NAME/bundle:VERSION.
func (o *ocpLab) putOperators(catalog string, operators ...operator) lab.Manifest {
	files := map[string]string{}
	for _, op := range operators {
		text, entries, replaces := "", "", ""
		for _, version := range op.versions {
			name, bundle := op.name+".v"+version, "vendor.test/"+op.name+"/bundle:"+version
			o.Upstream.Put(bundle, lab.NewImage(lab.Image{Files: map[string]string{"manifests/csv.yaml": fmt.Sprintf(
				"apiVersion: operators.coreos.com/v1alpha1\nkind: ClusterServiceVersion\nmetadata:\n  name: %s\n  annotations: {%s}\n", name, op.annotations)}}))
			text += fmt.Sprintf("---\nschema: olm.bundle\npackage: %s\nname: %s\nimage: %s\nrelatedImages: [{image: '%[3]s'}%s]\n"+
				"properties: [{type: olm.package, value: {packageName: %[1]s, version: %[5]s}}%s]\n", op.name, name, bundle, op.related, version, op.properties)
			entries, replaces = entries+fmt.Sprintf("- {name: %s, replaces: %q}\n", name, replaces), name
		}
		files["configs/"+op.name+".yaml"] = fmt.Sprintf("schema: olm.package\nname: %s\ndefaultChannel: stable\n---\n"+
			"schema: olm.channel\npackage: %[1]s\nname: stable\nentries:\n%s%s", op.name, entries, text)
	}
	return o.Upstream.Put(catalog, lab.NewImage(lab.Image{Files: files, Labels: map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"}}))
}

// offers wants the catalog to have exactly these versions of its only package.
func (o *ocpLab) offers(catalog, versions string) {
	o.t.Helper()
	listed := o.Want(0, "list", "--catalog", catalog, "--package", "demo", "--packages").Stdout
	if fields := strings.Fields(listed); fields[len(fields)-1] != versions {
		o.t.Errorf("want %s in %s:\n%s", versions, catalog, listed)
	}
}

const imageSetHead = "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\nmirror:\n  operators:\n"

func TestCatalogsOfOneRunMeetEachOthersRequirements(t *testing.T) {
	o := newOCPLab(t)
	const issuer = "value: {group: cert-manager.io, kind: Issuer, version: v1}}"
	o.putOperators("catalog.test/certified/index:v1", operator{name: "db", versions: []string{"1.0.0"}, properties: ", {type: olm.gvk.required, " + issuer})
	o.putOperators("catalog.test/redhat/rh-index:v1", operator{name: "certs", versions: []string{"1.0.0"}, properties: ", {type: olm.gvk, " + issuer})
	sync := strings.Fields("sync --to mirror.test --catalog catalog.test/certified/index:v1 --package db")
	o.contains(o.Want(3, sync...).Stderr, "db.v1.0.0 requires the API cert-manager.io/v1 Issuer")
	sync = append(sync, "--catalog", "catalog.test/redhat/rh-index:v1", "--package", "certs")
	o.Want(0, sync...)
	o.Want(3, append(sync, "--exclude", "catalog.test/redhat")...)
}

func TestSamplesAndMissingRelatedImages(t *testing.T) {
	o := newOCPLab(t)
	o.Upstream.Seed("quay.io/myorg/myaddon:latest")
	o.Upstream.Deny("quay.io/myorg/myaddon")
	model := o.Upstream.Seed("vendor.test/demo/model:1")
	o.putOperators(operatorIndex, operator{
		name: "demo", versions: []string{"1.0.0"}, related: ", {image: 'oci://vendor.test/demo/model:1'}, {image: 'vendor.test/demo/missing:1.0.0'}",
		annotations: `alm-examples: '[{"apiVersion":"demo.io/v1","kind":"Addon","metadata":{"name":"x"},"spec":{"image":"quay.io/myorg/myaddon:latest"}}]'`,
	})
	sync := []string{"sync", "--to", "mirror.test", "--catalog", operatorIndex}
	const setting = `exclude: ["vendor.test/demo/missing:1.0.0"]`
	o.contains(o.Want(1, sync...).Stderr, "needed by package demo (demo.v1.0.0)", setting)

	o.Write("relmirror.yaml", setting)
	sync = append(sync, "-c", "relmirror.yaml")
	o.contains(o.Want(0, sync...).Stderr, "myaddon:latest: only an operator's sample")
	o.holds("mirror.test/demo/model:1", model)
	o.contains(o.Want(0, append([]string{"sync", "--skip-samples"}, sync[1:]...)...).Stderr, "!myaddon")
}

func TestACatalogNamedTwice(t *testing.T) {
	for _, tc := range []struct{ key, first, second, names string }{
		{"targetCatalog", "team-a/index:v1", "team-b/index:v1", "team-a-index-v1 team-b-index-v1"},
		{"targetTag", "s/index:team-a", "s/index:team-b", "index-team-a index-team-b"},
	} {
		t.Run(tc.key, func(t *testing.T) {
			o := newOCPLab(t)
			o.putOperators("catalog.test/s/index:v1", operator{name: "demo", versions: []string{"1.0.0", "1.1.0"}})
			entry := func(team, versions string) string {
				if tc.key == "targetCatalog" {
					team += "/index"
				}
				return fmt.Sprintf("  - {catalog: 'catalog.test/s/index:v1', %s: %s, packages: [{name: demo%s}]}\n", tc.key, team, versions)
			}
			o.Write("set.yaml", imageSetHead+entry("team-a", "")+entry("team-b", ", minVersion: 1.0.0"))
			o.Want(0, "sync", "-c", "set.yaml", "--to", "mirror.test/direct")
			o.contains(o.Read("relmirror-out/config/openshift/catalogsources.yaml"), strings.Fields(tc.names)...)
			o.contains(o.Read("relmirror-out/config/openshift/idms.yaml"), "!relmirror.invalid")

			o.Upstream.Put("catalog.test/s/index:v1", lab.Sample("a later catalog"))
			const lock = "relmirror-out/lock.json"
			o.Want(0, "sync", "-c", "set.yaml", "--lock", lock, "--to", "mirror.test/direct", "--out", "again")
			o.check(cli.CompareTrees(o.Path("relmirror-out"), o.Path("again")))
			o.Want(0, "pack", "--lock", lock, "--media", "disk")
			o.Upstream.Stop()
			o.Want(0, "sync", "--media", "disk", "--to", "mirror.test/carried", "--out", "carried")
			o.Want(0, "sync", "--from", lock, "--to", "mirror.test/copied", "--out", "copied")
			for _, mirror := range []string{"mirror.test/direct/", "mirror.test/carried/", "mirror.test/copied/"} {
				o.offers(mirror+tc.first, "1.1.0")
				o.offers(mirror+tc.second, "1.0.0,1.1.0")
			}
		})
	}
}

func TestListWhatUpstreamOffers(t *testing.T) {
	o := newOCPLab(t)
	o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0", "1.2.0", "1.10.0"}}, operator{name: "web", versions: []string{"2.0.0"}})
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	o.contains(squeeze(o.Want(0, "list", "--catalog", operatorIndex, "--packages").Stdout),
		"demo stable default demo.v1.10.0 1.0.0..1.10.0 web stable default web.v2.0.0 2.0.0")
	o.contains(o.Want(0, "list", "--catalog", operatorIndex, "--packages", "-o", "json").Stdout, `"defaultChannel": "stable"`, `"headVersion": "1.10.0"`)
	o.contains(o.Want(2, "list", "--catalog", operatorIndex, "--package", "dmeo", "--packages").Stderr, "it has demo, web")
	o.contains(o.Want(2, "list", "--packages").Stderr, "name one with --catalog")
	o.contains(o.Want(2, "list", "--catalog", operatorIndex, "--channel", "stable").Stderr, "after the --package", "releases: [{channel: stable}]")

	_, err := o.Serve("updates.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		nodes := ""
		if query := r.URL.Query(); query.Get("channel") == "stable-4.20" && query.Get("arch") == "multi" {
			nodes = `{"version": "4.20.10", "payload": "quay.io/ocp/release:ten"}, {"version": "4.20.2", "payload": "quay.io/ocp/release:two"}`
		}
		_, _ = io.WriteString(w, `{"nodes": [`+nodes+`]}`)
	}))
	o.check(err)
	list := strings.Fields("list --channel stable-4.20 --update-graph https://updates.test")
	o.contains(squeeze(o.Want(0, append(list, "--architecture", "multi")...).Stdout),
		"stable-4.20 4.20.2 quay.io/ocp/release:two stable-4.20 4.20.10 quay.io/ocp/release:ten")
	o.contains(o.Want(2, list...).Stderr, "has no OpenShift versions")
}

func TestACatalogInAnOCILayout(t *testing.T) {
	o := newOCPLab(t)
	whole := o.putOperators(operatorIndex, operator{name: "demo", versions: []string{"1.0.0", "1.1.0"}})
	// Media is an OCI layout.
	o.Want(0, "pack", "--image", operatorIndex, "--media", "packed")
	o.Write("team/my-index/index.json", fmt.Sprintf(`{"schemaVersion": 2, "manifests": [{"mediaType": %q, "digest": %q, "size": %d}]}`, whole.MediaType, whole.Digest, whole.Size))
	o.check(os.Rename(o.Path("packed/blobs"), o.Path("team/my-index/blobs")))
	o.Upstream.Remove("registry.test/ops/index@" + whole.Digest.String())

	o.Want(0, "sync", "--catalog", "oci://team/my-index", "--bundles", "all", "--to", "mirror.test/whole", "--out", "whole")
	o.holds("mirror.test/whole/my-index:latest", whole)
	o.offers("oci://"+o.Path("team/my-index"), "1.0.0,1.1.0")
	o.contains(o.Want(2, "list", "--catalog", "oci://team").Stderr, "the catalog in team: it has neither index.json")

	o.Write("team/relmirror.yaml", "catalogs: [{directory: my-index, packages: [demo]}]")
	o.Want(0, "sync", "-c", "team/relmirror.yaml", "--to", "mirror.test/own")
	o.offers("mirror.test/own/my-index:latest", "1.1.0")
	o.contains(o.Read("relmirror-out/config/openshift/catalogsources.yaml"), "name: my-index-latest", "mirror.test/own/my-index@")

	o.Write("set.yaml", imageSetHead+"  - {catalog: 'oci://"+o.Path("team/my-index")+"', targetCatalog: ibm/index, targetTag: v2, packages: [{name: demo}]}\n")
	o.Want(0, "pack", "-c", "set.yaml", "--media", "disk")
	o.check(os.RemoveAll(o.Path("team")))
	o.Want(0, "sync", "--media", "disk", "--to", "mirror.test", "--out", "carried")
	o.offers("mirror.test/ibm/index:v2", "1.1.0")
	o.check(o.mirror.AllWhole("mirror.test/ibm/index:v2", "mirror.test/demo/bundle:1.1.0"))
}

func TestARefreshLeavesAnUpdatePath(t *testing.T) {
	o := newOCPLab(t)
	run := func(command string) { o.Want(0, strings.Fields(command+" --catalog "+operatorIndex)...) }
	refresh := func(night string, versions ...string) {
		o.putOperators(operatorIndex, operator{name: "demo", versions: versions})
		run("sync --to mirror.test/plain")
		run("sync --to mirror.test/published --out out-" + night + " --publish " + night)
	}
	refresh("n1", "1.0.0")
	run("pack --media disk")
	refresh("n2", "1.0.0", "1.1.0", "1.2.0")
	run("sync --to mirror.test/plain")
	run("sync --to mirror.test/locked --out locked --lock relmirror-out/lock.json")
	run("pack --media disk")
	run("pack --media delta --since out-n1/lock.json")
	o.Want(0, "sync", "--media", "disk", "--to", "mirror.test/carried", "--out", "carried")
	for _, mirror := range []string{"plain", "published", "locked", "carried"} {
		o.offers("mirror.test/"+mirror+"/ops/index:v4.20", "1.1.0,1.2.0")
	}
	o.contains(o.Want(0, "list", "--lock", "delta").Stdout, "demo/bundle:1.1.0")

	// Without records, only the last run is known.
	refresh("n3", "1.0.0", "1.1.0", "1.2.0", "1.3.0")
	o.offers("mirror.test/plain/ops/index:v4.20", "1.3.0")
	o.offers("mirror.test/published/ops/index:v4.20", "1.1.0,1.2.0,1.3.0")
}
