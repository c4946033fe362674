package e2e

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror/release"
)

const (
	spdxDocument      = `{"spdxVersion":"SPDX-2.3","name":"web"}`
	cycloneDXDocument = `{"bomFormat":"CycloneDX","specVersion":"1.6"}`
)

// packForReport packs a multi-platform image with a signature, provenance and two SBOMs, a plain image and a chart.
func packForReport(t *testing.T) (*lab.Lab, *cli.User) {
	l := lab.New(t)
	user := cli.New(t, l)
	web := l.Upstream.Seed("quay.io/shop/web:1", "linux/amd64", "linux/arm64")
	l.Upstream.Seed("quay.io/shop/db:1")
	attestation := func(predicateType, predicate string) lab.Blob {
		statement := fmt.Appendf(nil, `{"predicateType":%q,"predicate":%s}`, predicateType, predicate)
		blob := lab.NewBlob("application/vnd.dsse.envelope.v1+json",
			fmt.Appendf(nil, `{"payloadType":"application/vnd.in-toto+json","payload":%q}`, base64.StdEncoding.EncodeToString(statement)))
		blob.Annotations = map[string]string{"predicateType": predicateType}
		return blob
	}
	tag := "quay.io/shop/web:sha256-" + web.Digest.Encoded()
	l.Upstream.Put(tag+".sig", lab.NewImage(lab.Image{Layers: []lab.Blob{lab.NewBlob("application/vnd.dev.cosign.simplesigning.v1+json", []byte("signed"))}}))
	l.Upstream.Put(tag+".att", lab.NewImage(lab.Image{Layers: []lab.Blob{
		attestation("https://slsa.dev/provenance/v1", "{}"), attestation("https://cyclonedx.org/bom", cycloneDXDocument),
	}}))
	l.Upstream.PutUntagged("quay.io/shop/web", lab.NewArtifact("application/spdx+json", &web, lab.NewBlob(v1.MediaTypeImageLayer, []byte(spdxDocument))))

	user.Write("=cmd.txt", "quay.io/shop/web:1\nquay.io/shop/db:1\nquay.io/shop/debug:1\n")
	user.Write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	user.Write("shop/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\n")
	user.Want(0, "pack", "=cmd.txt", "--chart", "shop", "--exclude", "quay.io/shop/debug", "--media", "usb")
	return l, user
}

func reportOf(t *testing.T, user *cli.User, args ...string) release.ReportResult {
	t.Helper()
	var report struct{ Result release.ReportResult }
	if err := json.Unmarshal([]byte(user.Want(0, append([]string{"report", "-o", "json"}, args...)...).Stdout), &report); err != nil {
		t.Fatal(err)
	}
	return report.Result
}

// factsOf gives an image's platforms and the kinds of its attachments.
func factsOf(r release.ReportResult, source string) string {
	i := slices.IndexFunc(r.Images, func(img release.ImageReport) bool { return img.Source.String() == source })
	if i < 0 {
		return "absent"
	}
	var kinds []release.AttachmentKind
	for _, doc := range r.Images[i].Attachments {
		kinds = append(kinds, doc.Kind)
	}
	return fmt.Sprint(r.Images[i].Platforms, kinds)
}

func TestReportOfMediaRecordAndLock(t *testing.T) {
	t.Parallel()
	l, user := packForReport(t)
	l.Mirror(t, lab.MirrorOptions{})
	l.Upstream.Stop()
	user.Want(0, "sync", "--media", "usb", "--to", "mirror.test", "--name", "shop", "--publish", "v1")

	for i, subject := range []string{"usb", "mirror.test/relmirror-releases:shop_v1"} {
		dir := fmt.Sprint("sboms", i)
		r := reportOf(t, user, subject, "--sboms", dir)
		if web, db := factsOf(r, "quay.io/shop/web:1"), factsOf(r, "quay.io/shop/db:1"); web != "[linux/amd64 linux/arm64] [signature attestation sbom sbom]" || db != "[linux/amd64] []" {
			t.Errorf("%s: web has %s, and db %s", subject, web, db)
		}
		if len(r.Images) != 3 || len(r.Waivers) != 1 || len(r.Files) != 2 || r.Files[0].Path != "=cmd.txt" || r.Files[1].Path != "charts/shop/chart.tgz" || (r.Signature != nil) != (subject == "usb") {
			t.Errorf("%s: %+v", subject, r)
		}
		for pattern, want := range map[string]string{"*.spdx.json": spdxDocument, "*.cdx.json": cycloneDXDocument} {
			names, _ := filepath.Glob(filepath.Join(user.Dir, dir, "quay.io_shop_web_"+pattern))
			if got, _ := os.ReadFile(strings.Join(names, "")); string(got) != want {
				t.Errorf("%s: %v holds %q, want %q", subject, names, got, want)
			}
		}
	}

	if web := factsOf(reportOf(t, user, "relmirror-out/lock.json"), "quay.io/shop/web:1"); web != "[] [signature attestation attestation sbom]" {
		t.Errorf("in the lock, web has %s", web)
	}
	user.Want(2, "report", "relmirror-out/lock.json", "--sboms", "none")
}

func TestReportSince(t *testing.T) {
	t.Parallel()
	l, user := packForReport(t)
	l.Upstream.Seed("quay.io/shop/cache:1")
	user.Write("more.txt", "quay.io/shop/cache:1\n")
	user.Want(0, "pack", "=cmd.txt", "more.txt", "--exclude", "quay.io/shop/debug", "--media", "delta", "--since", "usb")

	r := reportOf(t, user, "delta", "--since", "usb")
	if len(r.Images) != 1 || factsOf(r, "quay.io/shop/cache:1") != "[linux/amd64] []" || r.Unchanged != 2 || len(r.Waivers) != 0 || len(r.Files) != 1 {
		t.Errorf("what is new: %+v", r)
	}
	if alone := user.Want(0, "report", "delta"); !strings.Contains(alone.Stderr, "is a delta that leaves out") {
		t.Errorf("a delta without its base does not say what is missing:\n%s", alone)
	}
	if db := factsOf(reportOf(t, user, "delta", "--media", "usb"), "quay.io/shop/db:1"); db != "[linux/amd64] []" {
		t.Errorf("with its base, db has %s", db)
	}
}

func TestReportFormats(t *testing.T) {
	t.Parallel()
	_, user := packForReport(t)
	show := func(format string) string { return user.Want(0, "report", "usb", "-o", format).Stdout }

	for _, format := range []string{"table", "markdown", "csv"} {
		text := show(format)
		for _, want := range []string{"1 signature, 1 attestation, 2 SBOMs", "linux/amd64 linux/arm64", "=cmd.txt:1", "not verified", "quay.io/shop/debug"} {
			if !strings.Contains(text, want) || strings.Contains(text, "relmirror.invalid") {
				t.Errorf("%s lacks %q, or shows a made-up host:\n%s", format, want, text)
			}
		}
	}
	rows, err := csv.NewReader(strings.NewReader(show("csv"))).ReadAll()
	if err != nil || !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == "file" && row[1] == "'=cmd.txt" }) {
		t.Errorf("a spreadsheet would run the file's name: %q, %v", rows, err)
	}
	bom, err := jsonschema.UnmarshalJSON(strings.NewReader(show("cyclonedx")))
	if err == nil {
		err = cycloneDXSchema(t).Validate(bom)
	}
	if err != nil || !strings.Contains(show("cyclonedx"), "pkg:oci/web@sha256%3A") {
		t.Errorf("CycloneDX: %v\n%s", err, show("cyclonedx"))
	}
}

// cycloneDXSchema compiles the official schema, which the CycloneDX module ships.
func cycloneDXSchema(t *testing.T) *jsonschema.Schema {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	if err != nil {
		t.Fatal(err)
	}
	const base = "http://cyclonedx.org/schema/"
	compiler := jsonschema.NewCompiler()
	// The module has one of the files under another name than the schema refers to it by.
	for name, file := range map[string]string{"bom-1.6": "bom-1.6.schema.json", "spdx": "spdx.schema.json", "jsf-0.82": "jsf-0.82.schemax.json"} {
		schema, err := jsonschema.FileLoader{}.Load("file://" + filepath.Join(strings.TrimSpace(string(dir)), "schema", file))
		if err == nil {
			err = compiler.AddResource(base+name+".schema.json", schema)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return compiler.MustCompile(base + "bom-1.6.schema.json")
}
