//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestWhatContainerdExportsAndListsIsASource(t *testing.T) {
	const name = "quay.io/shop/multi:1"
	g := newGap(t)
	image := lab.Sample("multi", "linux/amd64", "linux/arm64")
	g.lab.Upstream.Put(name, image)
	g.Write("hosts/_default/hosts.toml", "[host.\"https://quay.io\"]\nca = \""+g.lab.CAFile+"\"\n")
	node := g.lab.Containerd(t)
	if err := node.Fetch(t.Context(), g.Path("hosts"), name); err != nil {
		t.Fatal(err)
	}
	ctr := func(args ...string) string {
		out, err := node.Ctr(t.Context(), append([]string{"images"}, args...)...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	ctr("export", "--all-platforms", g.Path("all.tar"), name)
	ctr("export", "--platform", "linux/arm64", g.Path("one.tar"), name)
	g.Write("table.txt", ctr("list"))
	g.lab.Upstream.Stop()

	if got := g.Want(0, "list", "-o", "name", "table.txt").Stdout; got != name+"\n" {
		t.Errorf("the table gives %q", got)
	}
	g.Want(0, "sync", "all.tar", "--to", "mirror.test/all")
	g.wantSaid(g.Program("crane", "digest", "mirror.test/all/shop/multi:1"), image.Digest.String())

	g.wantSaid(g.Want(0, "sync", "one.tar", "--to", "mirror.test/one"), "the archive lacks linux/amd64")
	index := g.Program("crane", "manifest", "mirror.test/one/shop/multi:1").Stdout
	if !strings.Contains(index, "arm64") || strings.Contains(index, "amd64") {
		t.Errorf("the mirror's index is %s", index)
	}
	g.wantSaid(g.Program("crane", "validate", "--remote", "mirror.test/one/shop/multi:1"), "PASS")
}
