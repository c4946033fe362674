package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const operatorIndex = "registry.test/ops/index:v4.20"

// putCatalog publishes the packages db and web. Each bundle names an operand that its relatedImages omit.
func (o *ocpLab) putCatalog() lab.Manifest {
	files := map[string]string{"tmp/cache/digest": "of the whole catalog"}
	for _, name := range []string{"db", "web"} {
		text := fmt.Sprintf("schema: olm.package\nname: %s\ndefaultChannel: stable\n---\nschema: olm.channel\npackage: %[1]s\nname: stable\n"+
			"entries: [{name: %[1]s.v1}, {name: %[1]s.v2, replaces: %[1]s.v1}]\n", name)
		for v := 1; v <= 2; v++ {
			operand := fmt.Sprintf("registry.test/ops/%s-operand:v%d", name, v)
			o.Upstream.Seed(operand)
			operator := o.Upstream.PutUntagged("registry.test/ops/"+name, lab.Sample(fmt.Sprint(name, v)))
			bundle := o.Upstream.PutUntagged("registry.test/ops/"+name+"-bundle", lab.NewImage(lab.Image{Files: map[string]string{
				"manifests/deployment.yaml": "apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n      containers:\n" +
					"      - image: " + operator + "\n        env: [{name: RELATED_IMAGE_OPERAND, value: '" + operand + "'}]\n",
			}}))
			text += fmt.Sprintf("---\nschema: olm.bundle\npackage: %s\nname: %[1]s.v%d\nimage: %s\nrelatedImages: [{image: '%s'}]\n"+
				"properties: [{type: olm.package, value: {packageName: %[1]s, version: %[2]d.0.0}}]\n", name, v, bundle, operator)
		}
		files["configs/"+name+"/catalog.yaml"] = text
	}
	image := lab.Image{
		Files: files, Docker: true, Labels: map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"},
		Entrypoint: []string{"/bin/opm"}, Cmd: []string{"serve", "/configs", "--cache-dir=/tmp/cache"},
	}
	arm := image
	arm.Platform = "linux/arm64"
	return o.Upstream.Put(operatorIndex, lab.NewIndex(lab.NewImage(image), lab.NewImage(arm)))
}

func TestCatalogIsFilteredAndMirrored(t *testing.T) {
	o := newOCPLab(t)
	upstream := o.putCatalog()
	sync := []string{"sync", "--to", "mirror.test", "--catalog", operatorIndex, "--package", "db"}
	o.contains(o.Want(0, sync...).Stderr, "registry.test/ops/db-operand:v2: bundle db.v2 names it and its relatedImages do not")
	filtered, err := o.mirror.Whole("mirror.test/ops/index:v4.20")
	if err != nil || filtered == upstream.Digest {
		t.Fatalf("the mirror's catalog is %s: %v", filtered, err)
	}
	o.holds("mirror.test/ops/db-operand:v2", lab.Sample("registry.test/ops/db-operand:v2"))
	o.contains(o.Read("relmirror-out/mapping.txt"), "ops/db-bundle", "!ops/web", "!db-operand:v1")
	for _, file := range []string{"openshift/catalogsources.yaml", "openshift-olmv1/clustercatalogs.yaml"} {
		o.contains(o.Read("relmirror-out/config/"+file), "name: index-v4-20", "mirror.test/ops/index@"+filtered.String())
	}
	o.Want(0, "verify", "--lock", "relmirror-out/lock.json", "--rehash")

	o.Want(0, append(sync, "--out", "again", "--lock", "relmirror-out/lock.json")...)
	o.check(cli.CompareTrees(o.Path("relmirror-out"), o.Path("again")))

	o.Want(0, append(sync, "--channel", "stable", "--min-version", "1.0.0", "--package", "web")...)
	o.contains(o.Read("relmirror-out/mapping.txt"), "db-operand:v1", "db-operand:v2", "web-operand:v2", "!web-operand:v1")
	if o.mirror.Digest("mirror.test/ops/index:v4.20") == filtered {
		t.Error("the catalog's tag did not move to the wider choice")
	}
}

func TestALockAloneRebuildsAFilteredCatalog(t *testing.T) {
	o := newOCPLab(t)
	upstream := o.putCatalog()
	o.Want(0, "sync", "--to", "mirror.test/first", "--catalog", operatorIndex, "--package", "db")
	filtered := "@" + o.mirror.Digest("mirror.test/first/ops/index:v4.20").String()
	o.Upstream.Put(operatorIndex, lab.Sample("a later catalog"))
	const lock = "--lock=relmirror-out/lock.json"
	o.Want(0, "sync", lock, "--to", "mirror.test/second", "--out", "second")
	o.Want(0, "pack", lock, "--media", "disk")
	o.Want(0, "sync", "--media", "disk", "--to", "mirror.test/third", "--out", "third")
	o.check(o.mirror.AllWhole("mirror.test/second/ops/index:v4.20"+filtered, "mirror.test/third/ops/index:v4.20"+filtered))

	o.Upstream.Remove("registry.test/ops/index@" + upstream.Digest.String())
	o.contains(o.Want(0, "sync", lock, "--to", "mirror.test/second", "--out", "second").Stderr, "the filtered catalog cannot be made again")
	o.Want(1, "pack", lock, "--media", "another")
}

func TestCatalogNamedByDigest(t *testing.T) {
	o := newOCPLab(t)
	upstream := o.putCatalog()
	sync := []string{"sync", "--to", "mirror.test", "--catalog", "registry.test/ops/index@" + upstream.Digest.String()}
	o.Want(0, append(sync, "--package", "db")...)
	o.Want(0, "verify", "--lock", "relmirror-out/lock.json")
	o.contains(o.Read("relmirror-out/config/openshift/catalogsources.yaml"), "mirror.test/ops/index@sha256:", "!"+upstream.Digest.String())

	o.Want(0, append(sync, "--bundles", "all")...)
	o.holds("mirror.test/ops/index@"+upstream.Digest.String(), upstream)
	o.contains(o.Read("relmirror-out/config/openshift/catalogsources.yaml"), upstream.Digest.String())
}

func TestCatalogMistakesWriteNothing(t *testing.T) {
	o := newOCPLab(t)
	o.check(o.mirror.Put("mirror.test/own/index:v1", o.putCatalog()))
	o.mirror.ResetLog()
	for want, flags := range map[string]string{
		"it has db, web":          "--catalog INDEX --package bd",
		"has no channel fast":     "--catalog INDEX --package db --channel fast",
		"after the --package":     "--catalog INDEX --min-version 1.0.0",
		"after the --catalog":     "--package db --catalog INDEX",
		"is not a full version":   "--catalog INDEX --package db --max-version 2",
		"named twice":             "--catalog INDEX --catalog INDEX",
		"not an operator catalog": "--catalog registry.test/ops/db-operand:v1",
		"mirror (under --to)":     "--catalog mirror.test/own/index:v1 --package db",
		"named by its image":      "--release 4.20.2",
		"no source was named":     "--deep --lock lock.json",
		"deploy/ is not a file":   "--catalog INDEX --deep deploy/",
	} {
		o.contains(o.Want(2, strings.Fields("sync --to mirror.test "+strings.ReplaceAll(flags, "INDEX", operatorIndex))...).Stderr, want)
	}
	if writes := o.mirror.Log().Writes(); len(writes) > 0 {
		t.Errorf("the mirror was written to:\n%s", writes)
	}
}

func TestNothingOfACatalogIsLeftPointingUpstream(t *testing.T) {
	o := newOCPLab(t)
	o.putCatalog()
	sync := []string{"sync", "--to", "mirror.test/all", "--catalog", operatorIndex, "--package", "db"}
	o.contains(o.Want(3, append(sync, "--layout", "flat")...).Stderr, "db-operand:v2: will be pulled from upstream: its name is in no file")

	o.contains(o.Want(0, append(sync, "--exclude", operatorIndex, "-o", "json")...).Stdout, "idms.yaml", "!catalogsources.yaml")
}

func TestImageSetConfigurationIsMirrored(t *testing.T) {
	o := newOCPLab(t)
	o.putCatalog()
	release, extra := o.putRelease("4.20.0", nil), o.Upstream.Seed("registry.test/ubi9/ubi:latest")
	o.Write("set.yaml", `kind: ImageSetConfiguration
apiVersion: mirror.openshift.io/v2alpha1
mirror:
  platform:
    release: `+ocpRelease+`:4.20.0-multi
  operators:
  - catalog: `+operatorIndex+`
    targetCatalog: mine/index
    targetTag: small
    packages: [{name: web}]
  additionalImages:
  - {name: registry.test/ubi9/ubi, targetTag: base}
  blockedImages:
  - name: web-operand
`)
	o.contains(o.Want(0, "sync", "-c", "set.yaml", "--to", "mirror.test").Stderr, "web-operand:v2: excluded")
	o.holds("mirror.test/ocp/release:4.20.0-multi", release)
	o.holds("mirror.test/ubi9/ubi:latest", extra)
	o.holds("mirror.test/ubi9/ubi:base", extra)
	o.contains(o.Want(2, "sync", "set.yaml", "--to", "mirror.test").Stderr, "set.yaml: an ImageSetConfiguration is a configuration file, not a source", "give it with -c")
	o.check(o.mirror.AllWhole("mirror.test/mine/index:small"))
}

func TestCatalogAndStandInAreCopiedOnFromTheMirror(t *testing.T) {
	o := newOCPLab(t)
	o.putCatalog()
	upstream, downstream := o.Upstream.Seed("quay.io/up/job:v1"), o.Upstream.Seed("registry.test/own/job:v7")
	o.Upstream.Put("registry.test/own/manager:v1", lab.NewImage(lab.Image{Files: map[string]string{"manager": "failedquay.io/up/job:v1then"}}))
	sync := []string{"sync", "--to", "mirror.test", "--catalog", operatorIndex, "--package", "db", "--image", "registry.test/own/manager:v1", "--deep=*/manager"}
	o.Want(0, sync...)
	o.holds("mirror.test/up/job:v1", upstream)

	o.Write("relmirror.yaml", "substitute: {image: quay.io/up/job, with: 'registry.test/own/job:v7'}")
	o.Want(0, append(sync, "-c", "relmirror.yaml")...)
	o.holds("mirror.test/up/job:v1", downstream)

	o.Upstream.Stop()
	first := o.mirror
	o.mirror = o.Mirror(t, lab.MirrorOptions{Host: "second.test"})
	o.Want(0, "sync", "--from", "relmirror-out/lock.json", "--to", "second.test", "--out", "second")
	o.holds("second.test/up/job:v1", downstream)
	o.check(o.mirror.AllWhole("second.test/ops/index:v4.20@" + first.Digest("mirror.test/ops/index:v4.20").String()))
}
