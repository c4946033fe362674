package e2e

import (
	"fmt"
	"strings"
	"testing"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const fleetApp = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: NAME}
spec: {url: "https://charts.test/stable"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: NAME}
spec:
  chart: {spec: {chart: NAME, version: 0.x, sourceRef: {kind: HelmRepository, name: NAME}}}
  values:
    image: {repository: quay.io/team/NAME}
`

const fleetKustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: NAME}
spec:
  path: ./apps/NAME
  targetNamespace: NAMESPACE
  sourceRef: {kind: GitRepository, name: flux-system}
`

// writeFleet writes a Flux repository in which each cluster installs that many charts, as "helm create" makes
// them. It returns the server of the charts.
func writeFleet(t testing.TB, l *lab.Lab, user *cli.User, charts int, clusters ...string) *lab.Server {
	site := newWebsite(l)
	for i := range charts {
		name := fmt.Sprint("app-", i)
		dir, err := chartutil.Create(name, t.TempDir())
		if err == nil {
			err = site.putChart(dir, "https://charts.test/stable")
		}
		if err != nil {
			t.Fatal(err)
		}
		user.Write("fleet/apps/"+name+"/release.yaml", strings.ReplaceAll(fleetApp, "NAME", name))
		user.Write("fleet/apps/"+name+"/kustomization.yaml", "resources: [release.yaml]")
		for _, cluster := range clusters {
			user.Write("fleet/clusters/"+cluster+"/"+name+".yaml", strings.NewReplacer("NAMESPACE", cluster, "NAME", name).Replace(fleetKustomization))
		}
	}
	return site.servers["charts.test"]
}

func listFleet(t testing.TB, user *cli.User, server *lab.Server, charts int) {
	before := len(server.Log())
	listed := user.Want(0, "list", "fleet", "-o", "name")
	if got := strings.Count(listed.Stdout, "quay.io/team/"); got != charts || strings.Contains(listed.Stderr, "warning") {
		t.Errorf("want %d images and no warning: %s", charts, listed)
	}
	if got := len(server.Log()) - before; got != charts+1 {
		t.Errorf("got %d requests, want one for each of %d charts and one for the index", got, charts)
	}
}

func TestEachChartAndIndexIsFetchedOnce(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	listFleet(t, user, writeFleet(t, l, user, 3, "staging", "production"), 3)
}

// BenchmarkListHelmReleases lists 70 HelmReleases, each with a chart and a Flux Kustomization of its own.
func BenchmarkListHelmReleases(b *testing.B) {
	const charts = 70
	l := lab.New(b)
	user := cli.New(b, l)
	server := writeFleet(b, l, user, charts, "production")
	user.Want(0, "--help") // This builds the binary.
	for b.Loop() {
		listFleet(b, user, server, charts)
	}
}
