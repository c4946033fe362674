package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/payload"
)

func TestOneStatusGivesOneResultEverywhere(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Write("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: mirror.test/shop/web:1}]}")
	user.Write("channel.yaml", "releases: [{channel: stable-4.18}]")
	user.Write("follow.yaml", "follow: [{repository: quay.io/shop/web, range: 1.x}]")
	refuse := lab.Refuse(http.StatusBadRequest, "UNKNOWN")
	l.Upstream.Inject(lab.Is("", lab.KindManifest, lab.KindTags, lab.KindOther), refuse)
	mirror.Inject(lab.Is("", lab.KindManifest), refuse)

	for _, command := range []string{
		"sync --image quay.io/shop/web:1 --to mirror.test --dry-run",
		"pack --image quay.io/shop/web:1 --media media",
		"list --chart oci://quay.io/shop/web:1.0.0",
		"list --chart https://quay.io/stable/web",
		"list --release quay.io/shop/web:1",
		"list --catalog quay.io/shop/web:1",
		"list --config channel.yaml --update-graph https://quay.io/graph",
		"list --config follow.yaml",
		"audit pod.yaml --to mirror.test --check-mirror",
	} {
		got := user.Run(append(strings.Fields(command), "-o", "json")...)
		var report struct{ Problems payload.Problems }
		if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil {
			t.Fatal(got)
		}
		if n := len(report.Problems); got.Code != 1 || n == 0 || report.Problems[n-1].Code != payload.CodeRefused {
			t.Errorf("want exit 1 and the code refused, got %+v: %s", report.Problems, got)
		}
	}
}

func TestChartThatTheLockLacksIsBadInput(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Write("lock.json", user.Want(0, "lock", "--image", "quay.io/shop/web:1").Stdout)
	for _, chart := range []string{"oci://quay.io/charts/web:1.0.0", "oci://quay.io/charts/web:1.x", "oci://quay.io/charts/web"} {
		got := user.Want(2, "sync", "--chart", chart, "--lock", "lock.json", "--to", "mirror.test")
		if !strings.Contains(got.Stderr, "the lock has no digest") {
			t.Error(got)
		}
	}
}
