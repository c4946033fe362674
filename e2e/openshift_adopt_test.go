package e2e

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/payload"
)

// fillAsOCMirror puts an upstream release in the mirror under oc-mirror's names.
func (o *ocpLab) fillAsOCMirror(version string) {
	o.check(o.mirror.Put("mirror.test/openshift/release-images:"+version+"-multi", o.putRelease(version, nil)))
	for _, name := range []string{"cli", "etcd"} {
		o.check(o.mirror.Put("mirror.test/openshift/release:"+version+"-multi-"+name, ocpComponent(version+name)))
	}
}

func (o *ocpLab) wantNoBlobFetched() {
	o.t.Helper()
	if fetched := o.Upstream.Log().Method("GET").Kind(lab.KindBlob, lab.KindCDN); len(fetched) > 0 {
		o.t.Errorf("blobs came from upstream:\n%s", fetched)
	}
}

func TestOCMirrorLayoutBuildsOnOCMirrorsMirror(t *testing.T) {
	o := newOCPLab(t)
	o.fillAsOCMirror("4.20.0")
	sync := []string{"sync", "--layout", "oc-mirror", "--to", "mirror.test", "--name", "ocp", "--publish"}
	o.contains(o.Want(0, append(sync, "1", "--release", ocpRelease+":4.20.0-multi")...).Stderr, "(0 copied, 3 already present)", "!another tool")
	o.wantNoBlobFetched()

	next := o.putRelease("4.20.1", nil)
	o.Want(0, append(sync, "2", "--float", "latest", "--release", ocpRelease+":4.20.1-multi")...)
	o.holds("mirror.test/openshift/release-images:4.20.1-multi", next)
	o.holds("mirror.test/openshift/release-images:latest", next)
	o.holds("mirror.test/openshift/release:4.20.1-multi-etcd", ocpComponent("4.20.1etcd"))
	o.Want(0, "verify", "--lock", "relmirror-out/lock.json")

	o.Want(0, "prune", "--to", "mirror.test", "--name", "ocp", "--keep", "1", "--yes")
	o.holds("mirror.test/openshift/release:4.20.0-multi-etcd", ocpComponent("4.20.0etcd"))
}

func TestOCMirrorLayoutTagsByDigestAndPrunesThat(t *testing.T) {
	o := newOCPLab(t)
	images := []lab.Manifest{lab.Sample("theirs"), lab.Sample("ours", "linux/amd64", "linux/arm64"), lab.Sample("next")}
	tag := func(i int) string { return "mirror.test/ops/db:sha256-" + images[i].Digest.Encoded() }
	o.check(o.mirror.Put(tag(0), images[0]))
	for i, image := range images {
		o.do(0, "sync --layout oc-mirror --to mirror.test --name ops --publish %d --image %s", i, o.Upstream.PutUntagged("registry.test/ops/db", image))
		o.holds(tag(i), image)
	}
	o.do(0, "prune --to mirror.test --name ops --keep 1 --yes")
	o.holds(tag(0), images[0])
	if left := o.mirror.Digest(tag(1)); left != "" {
		t.Errorf("the pruned release's image is still there: %s", left)
	}

	// This registry lists referrers under the same tag, which they must get.
	signed := lab.Sample("signed")
	name := o.Upstream.PutUntagged("registry.test/ops/db", signed)
	o.Upstream.PutUntagged("registry.test/ops/db", lab.NewArtifact("application/spdx+json", &signed))
	o.do(0, "sync --layout oc-mirror --to mirror.test --image %s", name)
	o.do(0, "verify --lock relmirror-out/lock.json")
}

func TestOCMirrorLayoutRefreshesTagsOfTheSameSourceOnly(t *testing.T) {
	const source, target = "vendor.test/ubi9/ubi:latest", "mirror.test/ubi9/ubi:latest"
	named := func(name, build string) lab.Manifest {
		return lab.NewImage(lab.Image{Files: map[string]string{"build": build}, Labels: map[string]string{"name": name}})
	}
	for name, tc := range map[string]struct {
		old, next             lab.Manifest
		oldUpstream, viaMedia bool
		moves                 bool
	}{
		"upstream has the old digest": {old: lab.Sample("1"), next: lab.Sample("2"), oldUpstream: true, moves: true},
		"the same name":               {old: named("ubi", "1"), next: named("ubi", "2"), moves: true},
		"the same name on media":      {old: named("ubi", "1"), next: named("ubi", "2"), viaMedia: true, moves: true},
		"no labels on media":          {old: lab.Sample("1"), next: lab.Sample("2"), viaMedia: true, moves: true},
		"unknown to upstream":         {old: lab.Sample("1"), next: lab.Sample("2")},
		"another name on media":       {old: named("mine", "1"), next: named("ubi", "2"), viaMedia: true},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOCPLab(t)
			o.check(o.mirror.Put(target, tc.old))
			if tc.oldUpstream {
				o.Upstream.Put(source, tc.old)
			}
			o.Upstream.Put(source, tc.next)
			sync := []string{"sync", "--to", "mirror.test", "--image", source}
			if tc.viaMedia {
				o.Want(0, "pack", "--media", "disk", "--image", source)
				sync = []string{"sync", "--to", "mirror.test", "--media", "disk"}
			}
			o.contains(o.Run(sync...).Stderr, "which relmirror did not copy", "use --layout oc-mirror")
			result := o.Run(append(sync, "--layout", "oc-mirror")...)
			if (result.Code == 0) != tc.moves {
				t.Fatal(result)
			}
			if !tc.moves {
				o.holds(target, tc.old)
				return
			}
			o.holds(target, tc.next)
			keep := payload.Mirror{Owner: payload.FoundOwner}.KeepTag(payload.Repo{Host: "vendor.test", Path: "ubi9/ubi"}, tc.old.Digest)
			o.holds("mirror.test/ubi9/ubi:"+keep.String(), tc.old)
		})
	}
}

func TestAnotherLayoutOverOCMirrorsMirrorIsToldFirst(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.1", nil)
	sync := []string{"sync", "--to", "mirror.test", "--release", ocpRelease + ":4.20.1-multi"}
	o.contains(o.Want(0, append(sync, "--dry-run")...).Stderr, "!--layout oc-mirror")
	o.fillAsOCMirror("4.20.0")
	stderr := o.Want(0, append(sync, "-v")...).Stderr
	o.contains(stderr, "mirror.test/openshift/release has OpenShift releases from oc-mirror")
	if told, firstWrite := strings.Index(stderr, "add --layout oc-mirror"), strings.Index(stderr, "POST"); told < 0 || told > firstWrite {
		t.Errorf("the warning does not come before the first upload:\n%s", stderr)
	}
}

func TestDryRunEndsWithWhatMustExist(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.0", nil)
	o.Upstream.Seed("vendor.test/ubi9/ubi:9")
	stderr := o.do(0, "sync --dry-run --layout oc-mirror --to mirror.test --image vendor.test/ubi9/ubi:9 --release %s:4.20.0-multi", ocpRelease).Stderr
	const want = "relmirror:   mirror.test/openshift/release\nrelmirror:   mirror.test/openshift/release-images\nrelmirror:   mirror.test/ubi9/ubi\n" +
		"relmirror: these organisations (Quay) or projects (Harbor) must exist: openshift, ubi9\n"
	if !strings.HasSuffix(stderr, want) {
		t.Errorf("got\n%s", stderr)
	}
}
