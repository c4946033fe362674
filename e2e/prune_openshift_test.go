package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// publishNights publishes a release of the name ocp for each OpenShift version, as n1, n2 and so on. Each has a catalog
// with a version of the package demo that is the night's own.
func (o *ocpLab) publishNights(versions ...string) (releases []lab.Manifest) {
	o.Write("relmirror.yaml", "to: mirror.test\nname: ocp\n")
	o.User.Env = append(o.User.Env, "RELMIRROR_CONFIG=relmirror.yaml")
	for i, version := range versions {
		releases = append(releases, o.putRelease(version, nil))
		night := fmt.Sprint("n", i+1)
		o.putOperators(operatorIndex, operator{name: "demo", versions: []string{fmt.Sprintf("%d.0.0", i+1)}})
		o.Want(0, "sync", "--release", ocpRelease+":"+version+"-multi", "--catalog", operatorIndex, "--publish", night, "--float", "latest")
	}
	return releases
}

func TestOpenShiftVersionsAreNamedAndOneReleaseIsDropped(t *testing.T) {
	o := newOCPLab(t)
	releases := o.publishNights("4.20.0", "4.20.1", "4.20.1", "4.20.2")
	// These are for sync, and must not reach the flags of the same names.
	o.User.Env = append(o.User.Env, "RELMIRROR_RELEASE="+ocpRelease+":4.20.2-multi", "RELMIRROR_FLOAT=latest")
	const records = "mirror.test/relmirror-releases:ocp_"
	o.mirror.ResetLog()
	o.contains(o.Want(0, "releases").Stdout, "OPENSHIFT", records+"n1  4.20.0")
	o.contains(o.mirror.Log().String(), "/manifests/", "!/blobs/") // It reads no lock.
	o.contains(strings.Join(strings.Fields(o.Want(0, "diff", records+"n1", records+"n2").Stdout), " "), "version OpenShift 4.20.0 4.20.1")
	o.contains(o.Want(0, "diff", records+"n2", records+"n3", "-o", "markdown").Stdout, "OpenShift: `4.20.1` in both")

	plan := o.Want(0, "prune", "--keep", "2", "--metrics-file", "plan.prom")
	o.contains(plan.Stdout, "openshift  4.20.0", "!openshift  4.20.1", "catalog    mirror.test/ops/index@sha256:")
	o.contains(plan.Stderr, "--protect-cluster CONTEXT", "2 releases with OpenShift 4.20.0")

	o.contains(o.Want(2, "prune", "--release", "n4", "--yes").Stderr, "--float latest=VERSION")
	o.contains(o.Want(2, "prune", "--release", "4.20.2", "--yes").Stderr, "that is an OpenShift version")
	o.contains(o.Want(2, "releases", "--float", "latest=n9").Stderr, `the version "n9"`)
	o.contains(o.Want(2, "releases", "--float", "n1=n2").Stderr, "is a version, and so cannot also be a floating tag")

	catalog := o.mirror.Digest("mirror.test/ops/index:v4.20")
	o.Upstream.Stop()
	o.mirror.ResetLog()
	o.contains(o.Want(0, "releases", "--float", "latest=n3").Stderr, "moved "+records+"latest", "moved mirror.test/ocp/release:latest")
	o.holds("mirror.test/ocp/release:latest", releases[2])
	if writes := o.mirror.Log().Writes(); len(writes) != 2 || o.mirror.Digest("mirror.test/ops/index:v4.20") != catalog {
		t.Errorf("more than the two floating tags was written:\n%s", writes)
	}

	o.Want(0, "prune", "--release", "n4", "--yes", "--metrics-file", "prune.prom")
	o.contains(o.Want(0, "releases").Stdout, "n1", "n2", "n3", "!n4")
	o.contains(o.Read("prune.prom"), `relmirror_prune_last_run_releases{name="ocp",outcome="dropped"} 1`)
	if _, err := o.mirror.Manifest("mirror.test/ocp/release:4.20.2-multi"); err == nil {
		t.Error("the dropped release is still there")
	}
	for _, version := range []string{"n1", "n2", "n3"} {
		o.contains(o.Want(0, "verify", "--lock", records+version).Stderr, "!error")
	}
}
