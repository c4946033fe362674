package ui

import (
	"bufio"
	"strings"
	"testing"
)

func TestTableFitsItsColumns(t *testing.T) {
	sum := strings.Repeat("0123456789abcdef", 4)
	rows := [][]string{{"quay.io/shop/web@sha256:" + sum, "", "deploy/überall/web.yaml:7"}, {"relmirror.invalid/charts/shop:1", "x", "shop"}}
	for columns, want := range map[int]string{
		0: "IMAGE" + strings.Repeat(" ", 85) + "ROLE  FOUND AT\n" +
			"quay.io/shop/web@sha256:" + sum + "  -     deploy/überall/web.yaml:7\n" +
			"chart shop:1" + strings.Repeat(" ", 78) + "x     shop\n",
		80: `IMAGE                                 ROLE  FOUND AT
quay.io/shop/web@sha256:0123456789ab  -     deploy/überall/web.yaml:7
chart shop:1                          x     shop
`,
		48: `IMAGE                 ROLE  FOUND AT
quay.io/shop/web@     -     deploy/überall/
sha256:0123456789ab         web.yaml:7
chart shop:1          x     shop
`,
	} {
		var got strings.Builder
		out := Output{bufio.NewWriter(&got), columns}
		Table(out, []string{"IMAGE", "ROLE", "FOUND AT"}, rows)
		if out.Flush(); got.String() != want {
			t.Errorf("in %d columns:\n%s\nwant:\n%s", columns, &got, want)
		}
	}
}

func TestFactFitsItsColumns(t *testing.T) {
	for columns, want := range map[int]string{
		0:  "  Used in    deploy/web.yaml:7, deploy/db.yaml:12\n",
		40: "  Used in    deploy/web.yaml:7, deploy/\n             db.yaml:12\n",
	} {
		var got strings.Builder
		out := Output{bufio.NewWriter(&got), columns}
		Fact(out, "Used in", "deploy/web.yaml:7, deploy/db.yaml:12")
		if out.Flush(); got.String() != want {
			t.Errorf("in %d columns:\n%s\nwant:\n%s", columns, &got, want)
		}
	}
}

func TestNarrowTableLeavesOutEmptyColumns(t *testing.T) {
	var got strings.Builder
	out := Output{bufio.NewWriter(&got), 30}
	Table(out, []string{"IMAGE", "STATUS", "FOUND AT"}, [][]string{{"quay.io/shop/web:1", "", "pod.yaml:4"}})
	out.Flush()
	if want := "IMAGE               FOUND AT\nquay.io/shop/web:1  pod.yaml:4\n"; got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}
