package e2e

import (
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func putSample(t *testing.T, mirror *lab.Mirror, ref, manifest string, layers ...string) {
	t.Helper()
	blobs := []lab.Blob{lab.NewBlob("", []byte("{}"))}
	for _, name := range layers {
		blobs = append(blobs, lab.NewBlob("", []byte(fileText(t, "testdata/"+name))))
	}
	if err := mirror.Put(ref, lab.RawManifest(ocispec.MediaTypeImageManifest, []byte(manifest), blobs...)); err != nil {
		t.Fatal(err)
	}
}

// testdata/record-1 stands for the records in users' mirrors: every later release must open it.
func TestRecordFormat1Opens(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	const record = "mirror.test/relmirror-releases:shop_1.0"
	put := func(manifest string) {
		putSample(t, mirror, record, manifest, "record-1/lock.json", "record-1/sources.tar")
	}
	manifest := fileText(t, "testdata/record-1/manifest.json")
	put(manifest)
	if listed := user.Want(0, "releases", "--to", "mirror.test", "-o", "name").Stdout; listed != record+"\n" {
		t.Errorf("listed %q", listed)
	}
	user.Want(0, "rewrite", "--lock", record, "--to", "mirror.test", "--out", "out")
	if got := user.Read("out/manifests/pod.yaml"); !strings.Contains(got, "image: mirror.test/shop/web:1@sha256:") {
		t.Errorf("got:\n%s", got)
	}

	put(strings.Replace(manifest, `"io.relmirror.format":"1"`, `"io.relmirror.format":"2"`, 1))
	if result := user.Want(2, "verify", "--lock", record); !strings.Contains(result.Stderr, "newer relmirror") {
		t.Error(result)
	}
}

// testdata/notice-1 is what a prune of record-1 left when it was killed. It knew the registry as mirror.test.
func TestPruneIntentFormat1IsHeededUnderAnyHostName(t *testing.T) {
	o := newOCPLab(t)
	mirror := o.Mirror(t, lab.MirrorOptions{Host: "alias.test"})
	const repo, sync = "alias.test/relmirror-releases:", "sync --to alias.test --name bank --publish 1 --image quay.io/shop/web:1"
	putSample(t, mirror, repo+"shop_1.0", fileText(t, "testdata/record-1/manifest.json"), "record-1/lock.json", "record-1/sources.tar")
	putSample(t, mirror, repo+"_prune_shop_HBCNBUQOITRHQSS5T5CDIUKRHY", fileText(t, "testdata/notice-1/manifest.json"), "notice-1/notice.json")
	o.Upstream.Seed("quay.io/shop/web:1")
	o.contains(o.do(0, "releases --to alias.test").Stdout, "!shop")
	o.contains(o.do(1, sync).Stderr, `a prune with --name shop is deleting alias.test/shop/web@`)
	o.contains(o.do(0, "prune --to alias.test --name shop --keep 1 --yes").Stderr, "pruned 1 release")
	o.do(0, sync)
}

// testdata/recent-1 names record-1, which the list lacks.
func TestRecentTagsFormat1AreRead(t *testing.T) {
	h := newFrozenHistory(t)
	putSample(t, h.mirror, records+":"+recentTag, fileText(t, "testdata/recent-1/manifest.json"))
	h.warm("relmirror-releases")
	putSample(t, h.mirror, records+":shop_1.0", fileText(t, "testdata/record-1/manifest.json"), "record-1/lock.json", "record-1/sources.tar")
	h.wantReleases("shop_1.0")
}

// Runs of different releases of relmirror must meet at the same tags.
func TestClaimFormat1IsHeeded(t *testing.T) {
	o := newOCPLab(t)
	for _, step := range []string{"entered", "passed", "won"} {
		putSample(t, o.mirror, records+":sha256-claim.1001b51488f9f92b94444b3b16b5ab15.0."+step,
			fileText(t, "testdata/record-1/manifest.json"), "record-1/lock.json", "record-1/sources.tar")
	}
	o.Upstream.Seed("quay.io/shop/web:2")
	o.contains(o.do(1, "sync --to mirror.test --name shop --publish 1.0 --image quay.io/shop/web:2").Stderr, "another run is publishing shop 1.0")
}
