package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const shopPod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - {name: web, image: quay.io/shop/web:1}\n"

func TestARecordStandsWhereverALockDoes(t *testing.T) {
	o := newOCPLab(t)
	o.Upstream.Seed("quay.io/shop/web:1")
	o.Write("pod.yaml", shopPod)
	o.do(0, "sync pod.yaml --to mirror.test --name shop --publish 1 --float latest --out first")
	o.Upstream.Put("quay.io/shop/web:1", lab.Sample("moved"))
	forms := []string{records + ":shop_1", records + ":shop_latest", records + "@" + o.mirror.Digest(records+":shop_1").String()}
	for i, command := range []string{
		"list pod.yaml --lock LOCK",
		"list --from LOCK -o name",
		"lock pod.yaml --lock LOCK",
		"lock -c settings/relmirror.yaml",
		"rewrite pod.yaml --to mirror.test --lock LOCK",
		"sync pod.yaml --to mirror.test/other --lock LOCK --dry-run",
		"sync --to mirror.test/other --from LOCK --dry-run",
		"pack --media disk --from LOCK --dry-run",
		"pack pod.yaml --media disk --lock LOCK --since LOCK --dry-run",
		"verify --lock LOCK",
		"audit first/manifests --lock LOCK --check-mirror",
		"diff LOCK first/lock.json",
		"config --to mirror.test LOCK",
		"prune --to mirror.test --name shop --keep 1 --protect LOCK",
	} {
		run := func(lock string) string {
			o.Write("settings/relmirror.yaml", "sources: [../pod.yaml]\nlock: "+lock+"\n")
			result := o.do(0, "%s", strings.ReplaceAll(command, "LOCK", lock))
			// Media from a record is larger, as it holds the sources too.
			told, _, _ := strings.Cut(result.Stderr, "the release would take")
			return result.Stdout + told
		}
		if record, want := forms[i%len(forms)], run(o.Path("first/lock.json")); run(record) != want {
			t.Errorf("%s gives with %s:\n%s\nand with the file:\n%s", command, record, run(record), want)
		}
	}
	o.contains(o.do(1, "verify --lock %s:shop_2", records).Stderr, "shop_2", "relmirror releases --to mirror.test")
}

// The records of a replica name the registry that they were published to.
func TestARecordDescribesTheMirrorThatHoldsIt(t *testing.T) {
	o := newOCPLab(t)
	web, db := o.Upstream.Seed("quay.io/shop/web:1"), o.Upstream.Seed("quay.io/shop/db:1")
	o.do(0, "sync --image quay.io/shop/db:1 --to mirror.test/k8s")
	o.do(0, "sync --image quay.io/shop/web:1,mirror.test/k8s/shop/db:1 --to mirror.test/k8s --name shop --publish 1")
	dir := t.TempDir()
	o.check(os.CopyFS(dir, os.DirFS(o.mirror.Dir)))
	replica := o.Mirror(t, lab.MirrorOptions{Host: "replica.test", Dir: dir})
	prod := o.Mirror(t, lab.MirrorOptions{Host: "prod.test"})
	o.mirror.Stop()
	o.Upstream.Stop()

	const record = "replica.test/k8s/relmirror-releases:shop_1"
	o.do(0, "sync --from %s --to prod.test --out promoted", record)
	o.check(prod.AllWhole("prod.test/shop/web@"+web.Digest.String(), "prod.test/k8s/shop/db@"+db.Digest.String()))
	o.do(0, "verify --lock %s", record)
	o.check(replica.Remove("replica.test/k8s/shop/web@" + web.Digest.String()))
	o.do(3, "verify --lock %s", record)
}
