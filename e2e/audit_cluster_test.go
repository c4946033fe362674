//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/rewrite"
)

// An auditedCluster is a real API server to which testdata/cluster was applied.
type auditedCluster struct {
	*lab.ControlPlane
	lab *lab.Lab
	// manifests is that directory, and log the server's record of requests.
	manifests, log string
}

func TestAuditOfARealAPIServer(t *testing.T) {
	t.Parallel()
	c := &auditedCluster{lab: lab.New(t)}
	files := cli.New(t, c.lab)
	c.log = files.Path("requests.log")
	policy := files.Write("policy.yaml", "---\n{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: Metadata, users: [admin, guest]}]}")
	c.ControlPlane = c.lab.ControlPlane(t, "--audit-policy-file", policy, "--audit-log-path", c.log)
	var err error
	if c.manifests, err = filepath.Abs("testdata/cluster"); err != nil {
		t.Fatal(err)
	}
	c.MustKubectl(t, "", "apply", "-f", c.manifests+"/definitions.yaml")
	c.MustKubectl(t, "", "wait", "--for", "condition=Established", "crd", "--all")
	c.MustKubectl(t, "", "apply", "-f", c.manifests+"/release.yaml")

	// Each step builds on the cluster that the last one left.
	t.Run("nothing is found after an apply", c.isClean)
	t.Run("what may not be read is reported", c.deniesTheGuest)
	t.Run("drift", c.drifts)
	t.Run("pages, custom resources and mirror sets", c.hasUpstreamImages)
	t.Run("as a source", c.isASource)
	t.Run("requests", c.wasOnlyRead)
}

func (c *auditedCluster) user(t *testing.T) *cli.User {
	u := cli.New(t, c.lab)
	u.Env = append(u.Env, "KUBECONFIG="+c.Kubeconfig)
	return u
}

func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func (c *auditedCluster) isClean(t *testing.T) {
	u := c.user(t)
	got := u.Want(0, "audit", "--cluster", "--to", "mirror.test", "--against", c.manifests)
	wantMatches(t, got.Stderr, `audited 1 image in 5 objects \(1 pod\): 1 mirrored`, `compared 17 objects: no drift`, `Secret shop/settings: not compared`)

	for _, format := range []string{"yaml", "json"} {
		dump := u.Write("dump."+format, c.MustKubectl(t, "", "get", "-f", c.manifests, "-o", format))
		u.Want(0, "audit", dump, "--to", "mirror.test", "--against", c.manifests)
	}
	// Had the last release spelt out every default, dropping them would be no drift.
	spelt := u.Write("spelt.yaml", c.MustKubectl(t, "", "get", "-f", c.manifests, "-o", "yaml"))
	u.Want(0, "audit", "--cluster", "--against", c.manifests, "--previous", spelt)
}

func (c *auditedCluster) deniesTheGuest(t *testing.T) {
	u := c.user(t)
	guest := []string{"audit", "--cluster", "--context", lab.KubeGuest}
	got := u.Want(1, append(guest, "--to", "mirror.test")...)
	wantMatches(t, got.Stderr, `cluster/deployments.apps: not read: .*forbidden`, `cluster/caches.acme.test: not read`, `\(1 pod\).*not all could be checked`)
	got = u.Want(1, append(guest, "--against", c.manifests)...)
	wantMatches(t, got.Stderr, `cannot read Deployment shop/web: .*forbidden`)
	u.Want(1, "list", "--cluster", "--context", lab.KubeGuest)

	got = u.Want(0, append(guest, "--to", "mirror.test", "-c", u.Write("relmirror.yaml", "waive: [{code: denied}]"))...)
	wantMatches(t, got.Stderr, `waived: cluster/deployments.apps`)
	got = u.Want(1, append(guest, "--to", "mirror.test", "-c", u.Write("relmirror.yaml", "waive: [{code: denied, file: cronjobs.batch}]"))...)
	wantMatches(t, got.Stderr, `waived: cluster/cronjobs.batch`, `cluster/jobs.batch: not read`)
}

func (c *auditedCluster) drifts(t *testing.T) {
	c.MustKubectl(t, "", "patch", "-n", "shop", "deploy/web", "--type", "json", "-p", `[
		{"op": "remove", "path": "/spec/template/spec/shareProcessNamespace"},
		{"op": "add", "path": "/spec/template/spec/hostPID", "value": true},
		{"op": "move", "from": "/spec/template/spec/volumes/0", "path": "/spec/template/spec/volumes/-"},
		{"op": "replace", "path": "/spec/template/spec/containers/0/resources/limits/cpu", "value": "2"}]`)
	c.MustKubectl(t, "", "patch", "-n", "shop", "cache/main", "--type", "merge", "-p", `{"spec": {"shared": null, "peers": [{"host": "b"}, {"host": "a"}]}}`)
	c.MustKubectl(t, "", "delete", "-n", "shop", "svc/web")
	u := c.user(t)
	previous := u.Write("previous.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: {hostPID: true}}}}")
	// The custom resource's definition is not among these manifests, and comes from the cluster.
	got := u.Want(3, "audit", "--cluster", "--against", c.manifests+"/release.yaml", "--previous", previous, "-o", "json")
	var report struct {
		Result struct{ Drift []rewrite.Difference }
	}
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, d := range report.Result.Drift {
		found = append(found, strings.TrimSpace(fmt.Sprint(d.Change, " ", d.Object, " ", d.Field)))
	}
	want := []string{
		"differs Deployment shop/web spec.template.spec.containers[name=web].resources.limits.cpu",
		"lacks Deployment shop/web spec.template.spec.shareProcessNamespace",
		"kept Deployment shop/web spec.template.spec.hostPID",
		"absent Service shop/web",
		"lacks Cache shop/main spec.shared",
	}
	if !slices.Equal(found, want) {
		t.Errorf("got %q\nwant %q", found, want)
	}
}

const plantedObjects = `---
{apiVersion: acme.test/v1, kind: Cache, metadata: {name: old, namespace: shop}, spec: {image: "quay.io/acme/cache:1"}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: old-1, namespace: shop, ownerReferences: [{apiVersion: acme.test/v1, kind: Cache, name: old, uid: "1", controller: true}]}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: "mirror.test/acme/app:1"}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: zz-last, namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: old-1, uid: "2", controller: true}]}
spec: {containers: [{name: c, image: "quay.io/acme/stray:1"}]}
---
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata: {name: payload}
spec: {imageDigestMirrors: [{source: quay.io/payload, mirrors: [mirror.test/payload]}]}
`

func (c *auditedCluster) hasUpstreamImages(t *testing.T) {
	var objects strings.Builder
	objects.WriteString(plantedObjects)
	// One more than a page, so that the stray pod is on the second.
	for i := range 501 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d, namespace: shop}, spec: {containers: [{name: c, image: %q}]}}\n",
			i, "quay.io/payload/art@sha256:"+strings.Repeat("a", 64))
	}
	c.MustKubectl(t, objects.String(), "create", "--validate=false", "-f", "-")
	c.MustKubectl(t, "", "patch", "-n", "shop", "pod/zz-last", "--subresource", "status", "-p",
		`{"status": {"containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}}`)

	u := c.user(t)
	for _, scope := range []string{"--all-namespaces", "--namespace=shop"} {
		got := u.Want(3, "audit", "--cluster", scope, "--to", "mirror.test")
		wantMatches(t, got.Stdout,
			`\ASTATE.*\nupstream +quay.io/acme/stray:1 +ImagePullBackOff +Pod shop/zz-last +ReplicaSet shop/old-1 < Cache shop/old +cluster$`,
			`^upstream +quay.io/acme/cache:1 +- +Cache shop/old `, `^redirected +quay.io/payload/art@.* \(\+500\)`)
	}
	u.Want(0, "audit", "--cluster", "-n", "default", "--to", "mirror.test")
	for _, misspelt := range []string{"shpo", "shop/web"} {
		wantMatches(t, u.Want(2, "audit", "--cluster", "-n", misspelt, "--to", "mirror.test").Stderr, "no namespace "+misspelt)
	}

	c.MustKubectl(t, "", "config", "set-context", "narrow", "--cluster", "lab", "--user", lab.KubeAdmin, "--namespace", "default")
	narrow := []string{"audit", "--cluster", "--context", "narrow", "--to", "mirror.test"}
	wantMatches(t, u.Want(0, narrow...).Stderr, "only the context's namespace is read: default")
	u.Want(3, append(narrow, "-A")...)
}

func (c *auditedCluster) isASource(t *testing.T) {
	u := c.user(t)
	source := []string{"--cluster", "--exclude", "quay.io/payload,mirror.test"}
	if got := u.Want(0, append([]string{"list", "-o", "name"}, source...)...).Stdout; got != "quay.io/acme/cache:1\nquay.io/acme/stray:1\n" {
		t.Errorf("list printed %q", got)
	}
	c.lab.Mirror(t, lab.MirrorOptions{})
	c.lab.Upstream.Seed("quay.io/acme/cache:1")
	c.lab.Upstream.Seed("quay.io/acme/stray:1")
	u.Want(0, append([]string{"pack", "--media", "media"}, source...)...)
	wantMatches(t, u.Want(0, "sync", "--media", "media", "--to", "mirror.test/gap", "--out", "gap").Stderr, "2 images")
	u.Want(0, append([]string{"sync", "--to", "mirror.test"}, source...)...)
	audit := []string{"audit", "--cluster", "--lock", "relmirror-out/lock.json", "--check-mirror"}
	wantMatches(t, u.Want(0, audit...).Stderr, ": 2 redirected", "stray:1: the image is in the lock, but no OpenShift mirror set .* redirects it")

	// The guide's loop: what audit prints goes to sync, until it prints nothing.
	c.MustKubectl(t, "", "run", "late", "--image", "quay.io/acme/late:1")
	c.lab.Upstream.Seed("quay.io/acme/late:1")
	release := u.Write("release.txt", "quay.io/acme/cache:1\nquay.io/acme/stray:1\n")
	for _, round := range []struct {
		code    int
		lacking string
	}{{3, "quay.io/acme/late:1\n"}, {0, ""}} {
		got := u.Want(round.code, append(audit, "-o", "name")...).Stdout
		if got != round.lacking {
			t.Errorf("audit printed %q, want %q", got, round.lacking)
		}
		u.Want(0, "sync", release, u.Write("lacking.txt", got), "--to", "mirror.test", "--exclude", "quay.io/payload,mirror.test")
	}
}

func (c *auditedCluster) wasOnlyRead(t *testing.T) {
	log, err := os.ReadFile(c.log)
	if err != nil {
		t.Fatal(err)
	}
	paged := false
	for line := range strings.Lines(string(log)) {
		var event struct{ Verb, RequestURI, UserAgent string }
		if json.Unmarshal([]byte(line), &event) != nil || !strings.HasPrefix(event.UserAgent, "relmirror/") {
			continue
		}
		paged = paged || strings.Contains(event.RequestURI, "continue=")
		reads := event.Verb == "get" || (event.Verb == "list" && strings.Contains(event.RequestURI, "limit="))
		if !reads || strings.Contains(event.RequestURI, "secrets") {
			t.Errorf("%s %s", event.Verb, event.RequestURI)
		}
	}
	if !paged {
		t.Error("no request asked for a further page")
	}
}
