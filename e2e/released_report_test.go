package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// reportRuns are chosen to fill as many fields of the reports as they can. They run in order. Each release
// has stored their reports under these names, so a run may be added, and none changed or removed.
var reportRuns = []struct {
	name string
	code int
	args string
}{
	{"usage", 2, "sync --no-such-flag"},
	{"list-openshift", 0, "list " + sampleSources},
	{"list", 0, "list one -c shop.yaml"},
	{"rewrite-text", 0, "rewrite one/web.yaml -c shop.yaml"},
	{"rewrite-bytes", 0, "rewrite latin1.yaml -c shop.yaml"},
	{"rewrite-out", 0, "rewrite one -c shop.yaml --out rewritten"},
	{"sync-dry-run", 0, "sync one -c shop.yaml --dry-run"},
	{"sync-failed", 1, "sync absent.yaml -c shop.yaml"},
	{"sync", 0, "sync one -c shop.yaml --publish 1 --float stable --out out-1 --release " + ocpRelease + ":4.21.0-1"},
	{"sync-next", 0, "sync two -c shop.yaml --publish 2 --float stable --out out-2 --release " + ocpRelease + ":4.21.0-2"},
	{"pack", 0, "pack one -c shop.yaml --media base --volume-size 1MB"},
	{"pack-delta", 0, "pack two -c shop.yaml --media delta --since base"},
	{"sync-missing", 3, "sync --media delta --to empty.test"},
	{"serve", 0, "serve base --listen 127.0.0.1:0"},
	{"verify", 0, "verify --lock out-1/lock.json --rehash"},
	{"verify-media", 0, "verify --media base"},
	{"diff", 0, "diff out-1/lock.json out-2/lock.json"},
	{"releases", 0, "releases --to mirror.test"},
	{"config", 0, "config --to mirror.test"},
	{"audit", 3, "audit live.yaml -c shop.yaml --lock out-1/lock.json --namespace shop"},
	{"audit-drift", 3, "audit live.yaml --against one/web.yaml"},
	{"prune", 0, "prune --to mirror.test --name shop --keep 1 --yes"},
}

// runForReports returns the report of each of reportRuns.
func (o *ocpLab) runForReports() map[string]string {
	o.putOpenShiftSample()
	o.putNightly("4.21.0-1", "aaaa")
	o.putNightly("4.21.0-2", "bbbb")
	for _, image := range []string{"web:1", "web:2", "db:1", "job:1"} {
		o.Upstream.Seed("quay.io/shop/" + image)
	}
	o.Mirror(o.t, lab.MirrorOptions{Host: "empty.test"})
	for _, file := range txtar.Parse([]byte(fileText(o.t, "testdata/report-inputs.txtar"))).Files {
		o.Write(file.Name, string(file.Data))
	}
	o.Write("latin1.yaml", "# caf\xe9\nimage: quay.io/shop/web:1\n")

	reports := map[string]string{}
	for _, run := range reportRuns {
		process := o.Start(strings.Fields(run.args + " -o json")...)
		if run.name == "serve" {
			stopOnceListening(process)
		}
		reports[run.name] = process.Want(run.code).Stdout
	}
	return reports
}

func stopOnceListening(server *cli.Process) {
	server.Until(func() bool { return servingAt.MatchString(server.Output()) })
	server.Signal(os.Interrupt)
}

func TestReleasedReportsKeepTheirKeysAndTypes(t *testing.T) {
	o := newOCPLab(t)
	today := o.runForReports()
	if dir := folderToStore(); dir != "" {
		for name, report := range today {
			o.Write("reports/"+name+".json", report)
		}
		o.check(os.CopyFS(dir+"/reports", os.DirFS(o.Path("reports"))))
	}
	eachRelease(t, func(t *testing.T, dir string) {
		files, err := os.ReadDir(dir + "/reports")
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			name := strings.TrimSuffix(file.Name(), ".json")
			if today[name] == "" {
				t.Fatalf("reportRuns has no run named %s", name)
			}
			stored := fileText(t, filepath.Join(dir, "reports", file.Name()))
			wantJSONKept(t, "report "+name, stored, today[name], func(value any) string { return fmt.Sprintf("%T", value) })
		}
	})
}
