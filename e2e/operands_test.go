package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	storeOperator = `apiVersion: apps/v1
kind: Deployment
metadata: {name: store-operator}
spec: {template: {spec: {containers: [{name: manager, image: "quay.io/acme/store-operator:v1.8.0"}]}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: storeclusters.store.acme.io}
spec:
  group: store.acme.io
  names: {kind: StoreCluster, plural: storeclusters}
  versions:
  - name: v1
    schema: {openAPIV3Schema: {properties: {spec: {properties: {image: {type: string}, version: {type: string}, replicas: {type: integer}}}}}}
`
	storeCluster = "apiVersion: store.acme.io/v1\nkind: StoreCluster\nmetadata: {name: main}\nspec: {version: 7.2.5, replicas: 3}\n"
)

// putStoreOperator puts up a compiled operator and its operands, and returns the one that storeCluster runs.
func (o *ocpLab) putStoreOperator() lab.Manifest {
	binary := o.Path("manager")
	build := exec.CommandContext(o.t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "../payload/compiled/testdata/version")
	build.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		o.t.Fatalf("%v: %s", err, out)
	}
	o.Upstream.Put("quay.io/acme/store-operator:v1.8.0", lab.NewImage(lab.Image{Files: map[string]string{"manager": o.Read("manager")}}))
	for _, name := range []string{"backup:0.9.1", "store:v7.4.0-ubi9", "store:v8.0.2-ubi9"} {
		o.Upstream.Seed("quay.io/acme/" + name)
	}
	o.Write("in/operator.yaml", storeOperator)
	o.Write("in/cluster.yaml", storeCluster)
	return o.Upstream.Seed("quay.io/acme/store:v7.2.5-ubi9")
}

func TestSyncLooksIntoAnUnaccountedOperator(t *testing.T) {
	o := newOCPLab(t)
	store := o.putStoreOperator()
	o.contains(o.Want(0, "list", "in").Stderr, "their images are not known")
	if log := o.Upstream.Log(); len(log) > 0 {
		t.Errorf("list made requests:\n%s", log)
	}
	o.contains(o.Want(0, "list", "in", "--deep", "--why", "*/store").Stdout, "store:v7.2.5-ubi9", "the version that a resource asks for")
	o.contains(o.Want(3, "sync", "in", "--to", "mirror.test", "--no-deep").Stderr, "their images are not known")
	o.contains(o.Want(2, "sync", "in", "--to", "mirror.test", "--no-deep", "--deep").Stderr, "--no-deep")

	o.Upstream.ResetLog()
	o.contains(o.Want(0, "sync", "in", "--to", "mirror.test", "--name", "store", "--publish", "1.0.0").Stderr, "!warning")
	o.holds("mirror.test/acme/store:v7.2.5-ubi9", store)
	o.contains(o.Read("relmirror-out/lock.json"), "backup:0.9.1", "!v7.4.0", "!v8.0.2")
	o.contains(o.Upstream.Log().String(), "!tags/list")

	// The lock, the record and the media all keep what was found, whatever becomes of the tag.
	o.Write("locked.json", o.Want(0, "lock", "in").Stdout)
	o.Upstream.Put("quay.io/acme/store:v7.2.5-ubi9", lab.Sample("moved"))
	o.contains(o.Want(0, "sync", "in", "--lock", "locked.json", "--to", "mirror.test").Stderr, "!warning")
	o.holds("mirror.test/acme/store:v7.2.5-ubi9", store)
	record := o.Want(0, "list", "--strict", "--lock", "mirror.test/relmirror-releases:store_1.0.0")
	o.contains(record.Stdout+record.Stderr, "store:v7.2.5-ubi9", "!warning")

	o.Write("next.yaml", strings.Replace(storeCluster, "7.2.5", "8.0.2", 1))
	o.contains(o.Want(2, "sync", "in/operator.yaml", "next.yaml", "--lock", "locked.json", "--to", "mirror.test").Stderr, "store:v8.0.2-ubi9: the lock has no digest")

	o.inTheGap("in", "--lock", "locked.json")
	o.holds("gap.test/acme/store:v7.2.5-ubi9", store)
}

func TestAnAccountedOperatorCostsNoRequest(t *testing.T) {
	o := newOCPLab(t)
	o.putStoreOperator()
	o.Write("in/cluster.yaml", strings.Replace(storeCluster, "version: 7.2.5", "image: 'quay.io/acme/store:v7.2.5-ubi9'", 1))
	o.Want(0, "lock", "in")
	if log := o.Upstream.Log().String(); strings.Contains(log, "/blobs/") || strings.Contains(log, "backup") {
		t.Errorf("the operator was looked into:\n%s", log)
	}
}

func TestAnOperandWhoseRegistryFailsIsAFinding(t *testing.T) {
	o := newOCPLab(t)
	o.putStoreOperator()
	o.Upstream.Inject(lab.Is("", lab.KindManifest).About("0.9.1"), lab.Refuse(http.StatusBadRequest, "UNSUPPORTED"))
	const waiver = `waive: [{code: unreachable, image: "quay.io/acme/backup"}]`
	o.contains(o.Want(3, "lock", "in").Stderr, "its registry could not be asked", waiver)
	o.Write("waive.yaml", waiver)
	o.contains(o.Want(0, "lock", "in", "-c", "waive.yaml").Stdout, "store:v7.2.5-ubi9", "!backup:0.9.1")
}
