package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestChartFromAPrivateRepository(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	user.Write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.2.3}")
	user.Write("web/values.yaml", "image: quay.io/shop/web:1")
	user.Write("web/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nspec: {containers: [{image: {{ quote .Values.image }}}]}")
	user.Want(0, "rewrite", "web", "--to", "mirror.test", "--out", "packaged")
	archive := user.Read("packaged/charts/web/chart.tgz")
	l.Upstream.Seed("quay.io/shop/web:1")

	const password = "open-sesame"
	files := map[string]string{
		"/stable/web.tgz": archive,
		"/stable/index.yaml": fmt.Sprintf("entries: {web: [{version: 1.2.3, urls: [web.tgz], digest: %s}, {version: 2.0.0, urls: [web.tgz], digest: %s}]}",
			digest.FromString(archive).Encoded(), digest.FromString("other").Encoded()),
	}
	_, err := l.Serve("charts.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, files[r.URL.Path])
	}))
	if err != nil {
		t.Fatal(err)
	}
	private := "https://me:" + password + "@charts.test/stable/"

	said := user.Want(0, "sync", "--chart", private+"web:1.x", "--to", "mirror.test", "--out", "out").Stderr
	for _, ref := range []string{"mirror.test/charts/web:1.2.3", "mirror.test/shop/web:1"} {
		if _, err := mirror.Whole(ref); err != nil {
			t.Errorf("%s: %v", ref, err)
		}
	}
	if user.Read("out/charts/web/chart.tgz") != archive || !strings.Contains(user.Read("out/charts/web/values.yaml"), "mirror.test/shop/web:1@sha256:") {
		t.Errorf("the chart was changed, or its values are wrong:\n%s", user.Read("out/charts/web/values.yaml"))
	}
	if strings.Contains(said+user.Read("out/lock.json"), password) {
		t.Error("the password is in the log or the lock")
	}

	for chart, want := range map[string]string{
		"https://charts.test/stable/web": "HTTP 401", private + "other": "not found", private + "web:3.x": "3.x", private + "web": "in index.yaml",
	} {
		if got := user.Run("list", "--chart", chart); got.Code != 1 || !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, password) {
			t.Errorf("%s: want exit 1 and %q: %s", chart, want, got)
		}
	}
}
