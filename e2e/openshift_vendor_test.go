package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	officialRepository = "quay.io/openshift-release-dev/ocp-release"
	// appliedMetadata makes the cluster version operator apply an object.
	appliedMetadata = `metadata: {name: demo, annotations: {include.release.openshift.io/self-managed-high-availability: "true"}}` + "\n"
)

// putOfficialRelease is putRelease in Red Hat's repository. It returns the release's name too.
func (o *ocpLab) putOfficialRelease(version string, manifests map[string]string) (string, lab.Manifest) {
	name := officialRepository + ":" + version + "-multi"
	return name, o.Upstream.Put(name, o.putRelease(version, manifests))
}

// verdicts runs relmirror and returns what it says about releases, as sorted lines of "severity code".
func (o *ocpLab) verdicts(exit int, command string, args ...any) string {
	o.t.Helper()
	var report struct {
		Problems []struct{ Severity, Code string }
	}
	o.check(json.Unmarshal([]byte(o.do(exit, command+" -o json", args...).Stdout), &report))
	var lines []string
	for _, p := range report.Problems {
		if slices.Contains([]string{"foreign", "missing-signature", "unsigned-release"}, p.Code) || p.Severity != "note" {
			lines = append(lines, p.Severity+" "+p.Code)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func podOf(metadata string, images ...string) string {
	return "apiVersion: v1\nkind: Pod\n" + metadata + "spec:\n  containers:\n  - image: " + strings.Join(images, "\n  - image: ") + "\n"
}

func TestAVendorsOutsideImagesGetOneWarningOnEveryRoute(t *testing.T) {
	o := newOCPLab(t)
	release, _ := o.putOfficialRelease("4.20.0", map[string]string{
		"0000_50_a.yaml": podOf(appliedMetadata, "ci.test/a:v1", "ci.test/b:v1"), "0000_50_b.yaml": podOf("", "ci.test/c:v1"),
	})
	for _, command := range []string{
		"sync --release " + release + " --to mirror.test --out direct --name ocp --publish 1",
		"pack --release " + release + " --media disk",
		"sync --media disk --to mirror.test --name ocp --out media",
		"sync --lock direct/lock.json --to mirror.test --name ocp --out lock",
		"sync --from " + records + ":ocp_1 --to mirror.test/replica --out record",
	} {
		if got := o.verdicts(0, "%s", command); got != "note foreign, warning foreign, warning unsigned-release" {
			t.Errorf("%s: %s", command, got)
		}
	}
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("media")))
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("lock")))
	o.contains(o.Read("direct/lock.json"), "ci.test/a:v1", "ci.test/b:v1", "ci.test/c:v1")
	o.contains(o.Read("direct/mapping.txt"), "!ci.test")
	if asked := o.Upstream.Log().Host("ci.test"); len(asked) > 0 {
		t.Errorf("an image that nobody asked for was looked up:\n%s", asked)
	}
}

func TestAVendorsOutsideImagesAreCopiedOnRequest(t *testing.T) {
	o := newOCPLab(t)
	listed, waived := o.Upstream.Seed("ci.test/a:cli"), o.Upstream.Seed("ci.test/b:v1")
	release, _ := o.putOfficialRelease("4.20.0", map[string]string{
		"0000_50_a.yaml": podOf(appliedMetadata, "ci.test/a:cli", "ci.test/b:v1", "ci.test/c:v1", "ci.test/d:v1"),
	})
	o.contains(o.do(0, "list --strict --release %s", release).Stderr, "--image ci.test/a:cli\n")

	o.Write("relmirror.yaml", "waive: {code: foreign, image: ci.test/b}\nsubstitute: {image: ci.test/c, component: etcd}\nexclude: ci.test/d\n")
	packed := o.verdicts(0, "pack --release %s -c relmirror.yaml --image ci.test/a:cli --media disk", release)
	o.Upstream.Stop()
	if synced := o.verdicts(0, "sync --media disk --to mirror.test"); packed != "warning unsigned-release" || synced != packed {
		t.Errorf("pack: %s; sync: %s", packed, synced)
	}
	o.holds("mirror.test/a:cli", listed)
	o.holds("mirror.test/b:v1", waived)
	o.holds("mirror.test/c:v1", ocpComponent("4.20.0etcd"))
	o.contains(o.Read("relmirror-out/config/openshift/itms.yaml"), "source: ci.test/a\n", "source: ci.test/b\n", "source: ci.test/c\n", "!ci.test/d")
}

func TestAnImagePolicyNeedsItsSignaturesInTheMirror(t *testing.T) {
	o := newOCPLab(t)
	policy := "apiVersion: config.openshift.io/v1\nkind: ClusterImagePolicy\n" + appliedMetadata + "spec: {scopes: [" + officialRepository + "]}\n"
	release, index := o.putOfficialRelease("4.21.0", map[string]string{"0000_90_policy.yaml": policy})
	const passes, stops = "warning unsigned-release", "finding missing-signature, warning unsigned-release"
	want := func(verdicts, command string) {
		t.Helper()
		exit := map[string]int{passes: 0, stops: 3}[verdicts]
		if got := o.verdicts(exit, "%s", strings.ReplaceAll(command, "RELEASE", release)); got != verdicts {
			t.Errorf("%s: %s", command, got)
		}
	}
	want(stops, "sync --release RELEASE --to mirror.test/unsigned")
	if o.mirror.Digest(strings.Replace(release, "quay.io", "mirror.test/unsigned", 1)) != "" {
		t.Error("a release that nodes would refuse got its tag")
	}

	for _, child := range index.Children {
		o.Upstream.Put(fmt.Sprintf("%s:sha256-%s.sig", officialRepository, child.Digest.Encoded()), lab.Sample(child.Digest.String()))
	}
	want(stops, "sync --release RELEASE --to mirror.test --no-attachments")
	want(stops, "pack --release RELEASE --media disk --no-attachments")
	want(passes, "sync --release RELEASE --to mirror.test --dry-run")
	want(passes, "pack --release RELEASE --media disk")
	want(stops, "sync --media disk --to mirror.test --no-attachments")
	want(passes, "sync --media disk --to mirror.test")
	// The mirror has the signatures now, and another mirror does not.
	want(passes, "sync --release RELEASE --to mirror.test --no-attachments --out bare")
	want(stops, "sync --from bare/lock.json --to mirror.test/replica --out replica")

	o.Write("relmirror.yaml", o.suggestion(o.do(3, "pack --release %s --media waived --no-attachments", release).Stderr))
	want(passes, "pack --release RELEASE --media waived --no-attachments -c relmirror.yaml")
	want(passes, "sync --media waived --to mirror.test/waived --out waived-out")
	o.contains(o.Read("waived-out/lock.json"), `"code": "missing-signature"`)
}

func TestConfigurationWorksOnARetainedReleaseBefore421(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.0", nil)
	o.putRelease("4.21.0", nil)
	const sync = "sync --release " + ocpRelease + ":%s-multi --to mirror.test --name %s --publish %[1]s --out %[2]s"
	o.contains(o.do(0, sync, "4.21.0", "new").Stderr, "forbid fallback to upstream with NeverContactSource", "installed before 4.21, pass --allow-fallback", "!k3s")
	o.contains(o.Read("new/README.md"), "forbid fallback to upstream with NeverContactSource")
	o.contains(o.Read("new/config/openshift/idms.yaml"), "NeverContactSource")

	o.do(0, sync, "4.20.0", "both")
	o.contains(o.do(0, sync, "4.21.0", "both").Stderr, "allow fallback to upstream, so that they work on OpenShift 4.20.0")
	o.contains(o.Read("both/config/openshift/idms.yaml")+o.Read("both/config/install-config.yaml"), "!NeverContactSource")
}

func TestTheStaticPodIncidentIsCaughtInsideAndBesideAPayload(t *testing.T) {
	const setup = "registry.svc.ci.openshift.org/openshift/origin-v4.0:setup-etcd-environment"
	o := newOCPLab(t)
	incident, err := os.ReadFile("testdata/incidents/static-pod-init-container/input/00-master-etcd.yaml")
	o.check(err)
	annotated := strings.Replace(string(incident), "\nmetadata:\n", "\nmetadata:\n  annotations: {include.release.openshift.io/ibm-cloud-managed: 'true'}\n", 1)
	// The cluster version operator of 4.1 applied every object.
	for version, manifest := range map[string]string{"4.1.0-0.nightly-1": string(incident), "4.20.0-0.nightly-1": annotated} {
		release, _ := o.putOfficialRelease(version, map[string]string{"0000_80_etcd.yaml": manifest})
		o.contains(o.do(3, "list --strict --release %s", release).Stderr, setup+": foreign image: OpenShift release "+version+" names it")
	}

	// A vendor's naming an image is no excuse for the user's own manifests.
	release, _ := o.putOfficialRelease("4.20.0", map[string]string{"0000_50_a.yaml": podOf(appliedMetadata, "ci.test/origin:etcd")})
	o.Write("pod.yaml", podOf("", "ci.test/origin:etcd"))
	o.contains(o.do(3, "list --strict pod.yaml --release %s", release).Stderr, "pod.yaml:5: ci.test/origin:etcd: foreign image")
}
