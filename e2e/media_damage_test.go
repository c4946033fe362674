package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestDamageIsReportedOnceForEachFile(t *testing.T) {
	t.Parallel()
	g := newGap(t)
	pack := []string{"pack", "--media", "usb"}
	for i := range 20 {
		name := fmt.Sprintf("quay.io/shop/app%d:1", i)
		g.lab.Upstream.Put(name, lab.NewImage(lab.Image{Layers: []lab.Blob{g.layers[fmt.Sprint(1+i%2)]}}))
		pack = append(pack, "--image", name)
	}
	g.Want(0, append(pack, "--volume-size", "1MB")...)
	// Each of these lies inside one of the two layers.
	volumes := []string{filepath.Join("usb", "volume-0002.bin"), filepath.Join("usb", "volume-0005.bin")}
	for _, name := range volumes {
		content := []byte(g.Read(name))
		content[len(content)/2] ^= 1
		g.Write(name, string(content))
	}

	verified := g.Want(3, "verify", "--media", "usb")
	g.wantSaid(verified, "copy these 2 files again, from a good copy of the media: "+strings.Join(volumes, ", "), "the same goes for 9 more images")
	if lines := strings.Count(verified.Stdout+verified.Stderr, "\n"); lines > 8 {
		t.Errorf("%d lines:\n%s", lines, verified)
	}
	imported := g.Want(3, "sync", "--media", "usb", "--to", "mirror.test")
	if g.wantSaid(imported, "files again", volumes[0], volumes[1]); strings.Count(imported.Stderr, "finding: ") != 2 {
		t.Errorf("want a finding for each layer:\n%s", imported)
	}
	if all := g.Want(3, "verify", "--media", "usb", "--verbose"); strings.Count(all.Stderr, "finding: ") != 20 {
		t.Errorf("--verbose does not list every image:\n%s", all)
	}
	if report := g.Want(3, "verify", "--media", "usb", "-o", "json"); strings.Count(report.Stdout, `"code": "damaged"`) != 20 {
		t.Errorf("the report does not list every image:\n%s", report)
	}
}
