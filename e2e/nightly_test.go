package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// do runs a command line, which must exit with code.
func (o *ocpLab) do(code int, format string, args ...any) cli.Result {
	o.t.Helper()
	return o.Want(code, strings.Fields(fmt.Sprintf(format, args...))...)
}

// putNightly publishes a release whose one component was built from commit.
func (o *ocpLab) putNightly(version, commit string) lab.Manifest {
	references := fmt.Sprintf(`{"kind": "ImageStream", "metadata": {"name": %q}, "spec": {"tags": [{"name": "etcd",
		"from": {"kind": "DockerImage", "name": %q}, "annotations": {
		"io.openshift.build.source-location": "https://github.com/openshift/etcd", "io.openshift.build.commit.id": %q}}]}}`,
		version, o.Upstream.PutUntagged(ocpComponents, lab.Sample(commit)), commit)
	return o.Upstream.Put(ocpRelease+":"+version, lab.NewImage(lab.Image{Files: map[string]string{"release-manifests/image-references": references}}))
}

func TestNightlyPayloadsFloatDifferAndArePruned(t *testing.T) {
	o := newOCPLab(t)
	const publish = "sync --to mirror.test --name ocp --release " + ocpRelease + ":%s --publish %s"
	first, second := o.putNightly("4.21.0-1", "aaaa"), o.putNightly("4.21.0-2", "bbbb")
	o.do(0, publish+" --float latest", "4.21.0-1", "1")
	o.holds("mirror.test/ocp/release:latest", first)

	listing := lab.Is(http.MethodPut, lab.KindManifest).About("ocp_2").First(1)
	o.mirror.Inject(listing, lab.Refuse(http.StatusConflict, "CONFLICT"))
	o.do(1, publish+" --float latest", "4.21.0-2", "2")
	o.holds("mirror.test/ocp/release:latest", first)
	o.contains(o.do(0, publish+" --float latest", "4.21.0-2", "2").Stderr,
		fmt.Sprintf("moved mirror.test/ocp/release:latest from %s to %s", first.Digest, second.Digest))
	o.holds("mirror.test/ocp/release:latest", second)

	o.contains(o.do(0, "diff %s:ocp_1 %[1]s:ocp_2", records).Stdout, "https://github.com/openshift/etcd aaaa..bbbb")
	o.contains(o.do(0, "diff -o markdown %s:ocp_1 %[1]s:ocp_2", records).Stdout, "(https://github.com/openshift/etcd/compare/aaaa...bbbb)")

	// A floating tag follows the version that is replaced.
	fixed := o.putNightly("4.21.0-3", "cccc")
	o.do(0, publish+" --force", "4.21.0-3", "2")
	o.holds("mirror.test/ocp/release:latest", fixed)
	o.contains(o.do(0, "releases --to mirror.test").Stdout, " latest ")

	o.do(0, "prune --to mirror.test --name ocp --keep 1 --yes")
	o.check(o.mirror.CollectGarbage(t.Context()))
	o.do(0, "verify --rehash --lock %s:ocp_latest", records)
	if gone := "mirror.test/ocp/release:4.21.0-1"; o.mirror.Digest(gone) != "" {
		t.Errorf("%s is still there", gone)
	}
}

func TestAReleaseImageFloatsByWhatItsTagsSayAndNotTheirList(t *testing.T) {
	o := newOCPLab(t)
	o.mirror.CacheTagsByRepository()
	const publish = "sync --to mirror.test --name ocp --release " + ocpRelease + ":%s --publish %[1]s --float %s"
	var last lab.Manifest
	for _, version := range []string{"4.21.0-1", "4.21.0-2", "4.21.0-3"} {
		last = o.putNightly(version, version)
		o.do(0, publish, version, "latest")
	}
	o.holds("mirror.test/ocp/release:latest", last)

	theirs := lab.Sample("theirs")
	o.check(o.mirror.Put("mirror.test/ocp/release:stable", theirs))
	o.contains(o.do(2, publish, "4.21.0-3", "stable").Stderr, "--overwrite-tags")
	o.holds("mirror.test/ocp/release:stable", theirs)
}

// everyKind writes a relmirror.yaml with a payload, a filtered catalog, a substitution, a chart and a trimmed image.
func (o *ocpLab) everyKind() {
	o.putRelease("4.20.0", nil)
	o.putCatalog()
	o.Upstream.Seed("quay.io/shop/web:1", "linux/amd64", "linux/arm64")
	o.Write("app/pod.yaml", "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: busybox:1\n")
	o.Write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	o.Write("chart/values.yaml", "image: quay.io/shop/web:1\n")
	o.Write("chart/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - image: {{ .Values.image }}\n")
	o.Write("relmirror.yaml", `sources: [app, chart]
releases: `+ocpRelease+`:4.20.0-multi
catalogs: [{catalog: '`+operatorIndex+`', packages: [{name: db}]}]
substitute: {image: busybox, component: cli}
platforms: [linux/amd64]
`)
}

func TestPromotionOfEveryKindEqualsADirectSync(t *testing.T) {
	o := newOCPLab(t)
	o.everyKind()
	o.Mirror(t, lab.MirrorOptions{Host: "prod.test", Auth: lab.AuthNone})
	// A bundle pulls its operand by tag, which the flat layout would rename.
	settings := o.Read("relmirror.yaml")
	o.Write("relmirror.yaml", settings+"map: [{source: registry.test/ops/db-operand, target: operand}]\n")
	o.do(0, "sync -c relmirror.yaml --to mirror.test/nightly --layout flat --name shop --publish 1")
	o.Write("relmirror.yaml", settings)
	o.Upstream.Stop()
	const promote = "sync --from mirror.test/nightly/relmirror-releases:shop_1 --to prod.test --name shop --publish 1.0 --out promoted"
	o.do(0, promote)
	o.do(0, promote)
	o.do(0, "verify --rehash --lock prod.test/relmirror-releases:shop_1.0")
	o.Upstream.Resume()
	// The version is accepted again only for the same content.
	o.do(0, "sync -c relmirror.yaml --to prod.test --name shop --publish 1.0 --out direct")
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("promoted")))
}

func TestEveryKindIsPublishedFromMedia(t *testing.T) {
	o := newOCPLab(t)
	o.everyKind()
	o.do(0, "pack -c relmirror.yaml --media disk")
	o.Upstream.Stop()
	for range 2 {
		o.do(0, "sync --media disk --to mirror.test --name shop --publish 1 --float latest")
	}
	o.do(0, "rewrite --lock %s:shop_latest --to mirror.test --name shop --out fetched", records)
	o.check(cli.CompareTrees(o.Path("relmirror-out/manifests"), o.Path("fetched/manifests")))
}

func TestEveryKindIsSharded(t *testing.T) {
	o := newOCPLab(t)
	o.everyKind()
	o.Write("lock.json", o.do(0, "lock -c relmirror.yaml").Stdout)
	o.do(0, "sync -c relmirror.yaml --lock lock.json --to mirror.test --shard 0/2")
	o.do(0, "sync -c relmirror.yaml --lock lock.json --to mirror.test --shard 1/2")
	o.mirror.ResetLog()
	o.do(0, "sync -c relmirror.yaml --lock lock.json --to mirror.test --publish 1")
	images := o.mirror.Log().Kind(lab.KindUpload).Where(func(r lab.Request) bool { return r.Repository != "relmirror-releases" })
	if len(images) > 0 {
		t.Errorf("the last run had blobs to upload:\n%s", images)
	}
	o.do(0, "verify --rehash --lock %s:default_1", records)
}

func TestPruneInEachLayoutWithTokensAndPagedLists(t *testing.T) {
	for name, naming := range map[string]string{"flat": "layout: flat", "mapped": "layout: host\nmap: [{source: quay.io/shop/web, target: front}]"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			mirror, o := l.Mirror(t, lab.MirrorOptions{Auth: lab.AuthToken}), &ocpLab{Lab: l, User: cli.New(t, l), t: t}
			mirror.Inject(lab.Is(http.MethodGet, lab.KindTags), lab.EditRequest(func(r *http.Request) {
				query := r.URL.Query()
				query.Set("n", "3")
				r.URL.RawQuery = query.Encode()
			}))
			l.Upstream.Configure(func(opts *lab.RegistryOptions) { opts.PageSize = 1 })
			o.User.Env = append(o.User.Env, "RELMIRROR_CONFIG=relmirror.yaml", "RELMIRROR_AUTHFILE="+o.Write("auth.json",
				fmt.Sprintf(`{"auths": {"mirror.test": {"username": %q, "password": %q}}}`, lab.DefaultLogin.User, lab.DefaultLogin.Password)))
			o.Write("relmirror.yaml", "to: mirror.test/k8s\nname: shop\nfloat: [latest]\nimages: [quay.io/shop/db:1]\n"+
				"follow: [{repository: quay.io/shop/web, range: 1.x, newest: 1}]\n"+naming+"\n")
			l.Upstream.Seed("quay.io/shop/db:1")
			for _, night := range []string{"1.8.0", "1.9.0", "1.10.0"} {
				l.Upstream.Seed("quay.io/shop/web:"+night, "linux/amd64", "linux/arm64")
				o.do(0, "sync --publish %s --out %[1]s", night)
			}
			o.do(0, "sync --publish unchanged")
			o.do(0, "prune --keep 3 --yes")
			o.check(mirror.CollectGarbage(t.Context()))
			o.do(3, "verify --lock 1.8.0/lock.json")
			for _, record := range strings.Fields(o.do(0, "releases -o name").Stdout) {
				o.contains(record, "!1.8.0")
				o.do(0, "verify --rehash --lock %s", record)
			}
			o.contains(o.Read("relmirror-out/mapping.txt"), "1.10.0", "!1.9.0")
		})
	}
}

// The run is killed with each of its writes to the records or to an existing tag on the way.
func TestKilledPublicationListsOnlyWholeReleases(t *testing.T) {
	for _, step := range []string{"/_staged_", "/shop/web/manifests/1", "/red_2", "/red_latest"} {
		t.Run(strings.Trim(step, "/"), func(t *testing.T) {
			t.Parallel()
			h := newHistory(t)
			h.user.Env = append(h.user.Env, "RELMIRROR_FLOAT=latest")
			h.publish("red", h.put("web", "1", "old"), "web:1")
			needs, args := h.put("web", "1", "new"), h.syncArgs("red", "web:1")
			write := lab.Match(func(r lab.Request) bool { return r.Method == http.MethodPut && strings.Contains(r.URI, step) })
			hung := h.mirror.Inject(write.First(1), lab.Hang)
			run := h.user.Start(args...)
			run.Until(func() bool { return hung.Load() > 0 })
			run.Signal(os.Kill)
			run.Wait()
			tags, _ := h.mirror.Tags(records)
			if slices.Contains(tags, "red_2") != (step == "/red_latest") || h.mirror.Digest(records+":red_latest") != h.mirror.Digest(records+":red_1") {
				t.Errorf("after the kill: %v", tags)
			}
			h.user.Want(0, args...)
			h.published("red", needs)
			h.prune("red", 1)
			h.check(true)
		})
	}
}
