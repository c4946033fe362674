//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	builtRelease = ocpRelease + ":4.20.0-x86_64"
	incidentsDir = "testdata/incidents"
)

// buildRelease has oc make a payload of the given components and of an operator whose manifest names them all.
func (o *ocpLab) buildRelease(components map[string]lab.Manifest) {
	o.buildVersion("4.20.0", components)
}

func (o *ocpLab) buildVersion(version string, components map[string]lab.Manifest) {
	references := "kind: ImageStream\napiVersion: image.openshift.io/v1\nspec:\n  tags:\n"
	manifest := "apiVersion: v1\nkind: Pod\nmetadata: {name: demo}\nspec:\n  containers:\n"
	args := []string{"adm", "release", "new", "--name", version, "--to-image", ocpRelease + ":" + version + "-x86_64"}
	for name, image := range components {
		references += fmt.Sprintf("  - {name: %s, from: {kind: DockerImage, name: 'placeholder.test/%[1]s:latest'}}\n", name)
		manifest += fmt.Sprintf("  - name: %s\n    image: placeholder.test/%[1]s:latest\n", name)
		args = append(args, name+"="+o.Upstream.PutUntagged(ocpComponents, image))
	}
	demo := lab.NewImage(lab.Image{
		Docker: true, Files: map[string]string{"manifests/": "", "manifests/image-references": references, "manifests/pod.yaml": manifest},
		Labels: map[string]string{"io.openshift.release.operator": "true"},
	})
	o.Program("oc", append(args, "demo="+o.Upstream.PutUntagged(ocpComponents, demo),
		"cluster-version-operator="+o.Upstream.PutUntagged(ocpComponents, builtComponent("cvo")))...)
}

func builtComponent(name string) lab.Manifest {
	return lab.NewImage(lab.Image{Docker: true, Files: map[string]string{"name": name}, Labels: map[string]string{
		"io.openshift.build.source-location": "https://git.test/" + name, "io.openshift.build.commit.id": "c0ffee",
	}})
}

// eachRoute syncs sources to mirror.test, directly and through media, and then checks with upstream stopped.
func eachRoute(t *testing.T, prepare func(*ocpLab) (sources []string), check func(*ocpLab)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) {
		o := newOCPLab(t)
		o.Want(0, append([]string{"sync", "--to", "mirror.test"}, prepare(o)...)...)
		o.Upstream.Stop()
		check(o)
	})
	t.Run("media", func(t *testing.T) {
		o := newOCPLab(t)
		sources := prepare(o)
		o.Want(0, append([]string{"pack", "--media", "disk"}, sources...)...)
		// The same name on another registry, so that the two outputs can be compared.
		o.Want(0, append([]string{"sync", "--to", "mirror.test", "--out", "direct"}, sources...)...)
		o.mirror = o.Mirror(t, lab.MirrorOptions{})
		o.Upstream.Stop()
		o.Want(0, "sync", "--media", "disk", "--to", "mirror.test")
		o.check(cli.CompareTrees(o.Path("direct"), o.Path("relmirror-out")))
		check(o)
	})
}

func TestOCReadsAMirroredRelease(t *testing.T) {
	etcd := builtComponent("etcd")
	eachRoute(t, func(o *ocpLab) []string {
		o.buildRelease(map[string]lab.Manifest{"etcd": etcd})
		o.contains(o.Want(0, "list", "--strict", "--release", builtRelease).Stdout, "https://git.test/etcd", "c0ffee")
		return []string{"--release", builtRelease}
	}, func(o *ocpLab) {
		o.holds("mirror.test/ocp/art:4.20.0-x86_64-etcd", etcd)
		release := ocpRelease + "@" + o.Upstream.Digest(builtRelease).String()
		const idms = "--idms-file=relmirror-out/config/openshift/idms.yaml"
		if unmapped := o.StartProgram("oc", "adm", "release", "info", release).Wait(); unmapped.Code == 0 {
			o.t.Fatal("oc read the release without our mirror set")
		}
		o.contains(o.Program("oc", "adm", "release", "info", idms, "--pullspecs", release).Stdout, "4.20.0", ocpComponents+"@"+etcd.Digest.String())
		o.Program("oc", "adm", "release", "extract", idms, "--from", release, "--to", "extracted")
		o.contains(o.Read("extracted/0000_50_demo_pod.yaml"), "image: "+ocpComponents+"@"+etcd.Digest.String())

		o.Upstream.Resume()
		o.mirror = o.Mirror(o.t, lab.MirrorOptions{})
		o.Program("oc", "image", "mirror", "--keep-manifest-list", "-f", "relmirror-out/mapping.txt")
		o.holds("mirror.test/ocp/art:4.20.0-x86_64-etcd", etcd)
		o.check(o.mirror.AllWhole("mirror.test/ocp/release:4.20.0-x86_64@" + o.Upstream.Digest(builtRelease).String()))
	})
}

func (o *ocpLab) copyIncident(name string) {
	o.check(os.CopyFS(o.Path("input"), os.DirFS(filepath.Join(incidentsDir, name, "input"))))
}

// wantOnlyPayloadImages reads the rewritten manifests again, as a new source.
func (o *ocpLab) wantOnlyPayloadImages(want ...lab.Manifest) {
	o.t.Helper()
	names := strings.Fields(o.Want(0, "list", "-o", "name", "relmirror-out/manifests").Stdout)
	if len(names) != len(want) {
		o.t.Errorf("the manifests name %v", names)
	}
	for _, image := range want {
		o.contains(strings.Join(names, " "), "mirror.test/ocp/art@"+image.Digest.String())
	}
	o.check(o.mirror.AllWhole(names...))
}

func TestStaticPodIncidentEndsDownstream(t *testing.T) {
	setup, etcd := builtComponent("setup"), builtComponent("etcd")
	eachRoute(t, func(o *ocpLab) []string {
		o.buildRelease(map[string]lab.Manifest{"setup-etcd-environment": setup, "etcd": etcd})
		o.copyIncident("static-pod-init-container")
		o.Upstream.Seed("registry.svc.ci.openshift.org/openshift/origin-v4.0:setup-etcd-environment")
		o.Upstream.Seed("quay.io/coreos/etcd:v3.3.10")
		sources := []string{"input", "--release", builtRelease}
		stderr := o.Want(3, append([]string{"sync", "--to", "mirror.test"}, sources...)...).Stderr
		o.contains(stderr, "00-master-etcd.yaml:17: registry.svc.ci.openshift.org/openshift/origin-v4.0:setup-etcd-environment: foreign image")

		rules := strings.Replace(o.suggestion(stderr), "}]", "}, {image: quay.io/coreos/etcd, component: etcd}]", 1)
		o.Write("relmirror.yaml", rules+"allowedSources: quay.io/ocp\n")
		return append(sources, "-c", "relmirror.yaml")
	}, func(o *ocpLab) { o.wantOnlyPayloadImages(setup, etcd) })
}

func TestOperandIncidentEndsDownstream(t *testing.T) {
	const (
		upstreamOperand = "quay.io/openshift/origin-descheduler:latest"
		proxy           = "registry.corp.example:5000/tools/proxy:v1.2.3"
	)
	binary := filepath.Join(t.TempDir(), "operator")
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "../payload/compiled/testdata/operator")
	out, buildErr := build.CombinedOutput()
	program, err := os.ReadFile(binary)
	if buildErr != nil || err != nil {
		t.Fatalf("%v, %v: %s", buildErr, err, out)
	}
	operand := builtComponent("descheduler")
	operator := lab.NewImage(lab.Image{Docker: true, Files: map[string]string{"usr/bin/operator": string(program)}})
	eachRoute(t, func(o *ocpLab) []string {
		o.buildRelease(map[string]lab.Manifest{"descheduler": operand, "descheduler-operator": operator})
		o.copyIncident("operator-operand")
		o.Upstream.Seed(upstreamOperand)
		o.Upstream.Seed(proxy)
		const settings = "releases: " + builtRelease + "\nallowedSources: [quay.io/ocp, 'registry.corp.example:5000']\nsubstitute:\n" +
			"- {image: quay.io/openshift/origin-descheduler-operator, component: descheduler-operator}\n"
		o.Write("relmirror.yaml", settings)

		// As reported: only the operator's own image is changed, and nothing in the manifests names the operand.
		o.contains(o.Want(0, "list", "--strict", "-c", "relmirror.yaml", "input/operator.yaml").Stdout, "!"+upstreamOperand)
		stderr := o.Want(3, "list", "--strict", "-c", "relmirror.yaml", "input/operator.yaml", "--deep", "descheduler-*").Stderr
		o.contains(stderr, operator.Digest.String()+"!/usr/bin/operator: "+upstreamOperand+": foreign image", "component: descheduler}")

		o.Write("relmirror.yaml", settings+"- {image: '"+upstreamOperand+"', component: descheduler}\n")
		return []string{"-c", "relmirror.yaml", "--deep", "input"}
	}, func(o *ocpLab) {
		o.wantOnlyPayloadImages(operator, operand)
		o.holds("mirror.test/openshift/origin-descheduler:latest", operand)
		o.holds("mirror.test/tools/proxy:v1.2.3", lab.Sample(proxy))
		o.contains(o.Read("relmirror-out/config/openshift/itms.yaml"), "source: quay.io/openshift/origin-descheduler\n")
		pulled := o.Program("skopeo", "--registries-conf", "relmirror-out/config/containers/registries.conf", "inspect", "--raw", "docker://"+upstreamOperand)
		if pulled.Stdout != string(operand.Body) {
			o.t.Errorf("a node that pulls the compiled-in name gets %s", pulled.Stdout)
		}
	})
}

func TestFilteredCatalogUnpacksAndTravels(t *testing.T) {
	eachRoute(t, func(o *ocpLab) []string {
		o.putCatalog()
		return []string{"--catalog", operatorIndex, "--package", "db"}
	}, func(o *ocpLab) {
		const mirrored = "mirror.test/ops/index:v4.20"
		o.Program("crane", "validate", "--remote", mirrored)
		o.contains(o.Program("crane", "config", "--platform", "linux/arm64", mirrored).Stdout, `["serve","/configs"]`)
		o.check(os.Mkdir(o.Path("configs"), 0o755))
		o.Program("oc", "image", "extract", "--filter-by-os=linux/arm64", "--path", "/configs/:configs", mirrored)
		files, err := filepath.Glob(o.Path("configs/*/*"))
		o.check(err)
		o.contains(strings.Join(files, " "), "db/olm.bundle-db.v2.json", "db/olm.package-db.json", "!db.v1", "!configs/web", "!catalog.yaml")
	})
}

func TestDiffGivesTheCommitsOfPayloadsThatOCBuilt(t *testing.T) {
	o := newOCPLab(t)
	for night, commit := range []string{strings.Repeat("a", 40), strings.Repeat("b", 40)} {
		etcd := lab.NewImage(lab.Image{Docker: true, Files: map[string]string{"commit": commit}, Labels: map[string]string{
			"io.openshift.build.source-location": "https://github.com/openshift/etcd", "io.openshift.build.commit.id": commit,
		}})
		o.buildRelease(map[string]lab.Manifest{"etcd": etcd, "cli": builtComponent("cli")})
		o.do(0, "sync --release %s --to mirror.test --name ocp --publish %d --float latest", builtRelease, night)
	}
	o.contains(o.do(0, "diff %s:ocp_0 %[1]s:ocp_latest", records).Stdout, "https://github.com/openshift/etcd aaaaaaaaaaaa..bbbbbbbbbbbb", "!git.test/cli")
	if floated := o.mirror.Digest("mirror.test/ocp/release:latest"); floated != o.Upstream.Digest(builtRelease) {
		t.Errorf("latest is %q", floated)
	}
}
