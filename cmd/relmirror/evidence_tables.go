package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// printEvidence leaves write errors to the caller's buffer, which keeps the first.
func printEvidence(w io.Writer, r *release.ReportResult, format outputFormat) {
	switch format {
	case formatCycloneDX:
		printCycloneDX(w, r)
	case formatCSV:
		printEvidenceCSV(w, r)
	case formatMarkdown:
		printEvidenceMarkdown(w, r)
	default:
		printEvidenceTables(w, r)
	}
}

func imageType(img release.ImageReport) string {
	if img.Kind == payload.KindChart {
		return "chart"
	}
	return "image"
}

// sourceName leaves out the made-up host of a chart that came from no registry.
func sourceName(img release.ImageReport) string {
	return strings.TrimPrefix(img.Source.String(), payload.LocalHost+"/")
}

func signerNames(img release.ImageReport) []string {
	var names []string
	for _, signer := range img.Signers {
		names = append(names, signer.String())
	}
	for _, signed := range img.SignedReleases {
		names = append(names, fmt.Sprintf("OpenShift %s, by OpenPGP key %s", signed.Version, cmp.Or(strings.Join(signed.Keys, " and "), "unknown")))
	}
	return names
}

// describeAttachments gives "2 signatures, 1 SBOM".
func describeAttachments(img release.ImageReport) string {
	counts := map[release.AttachmentKind]int{}
	for _, doc := range img.Attachments {
		counts[doc.Kind]++
	}
	var parts []string
	for _, kind := range []struct {
		release.AttachmentKind
		noun string
	}{{release.AttachedSignature, "signature"}, {release.AttachedAttestation, "attestation"}, {release.AttachedSBOM, "SBOM"}, {release.AttachedOther, "other file"}} {
		if n := counts[kind.AttachmentKind]; n > 0 {
			parts = append(parts, ui.Count(n, kind.noun))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func describeSigners(img release.ImageReport) string {
	return cmp.Or(strings.Join(signerNames(img), "; "), "not verified")
}

func describePlaces(origins []payload.Origin) string {
	var places []string
	for _, o := range origins {
		places = append(places, o.String())
	}
	return strings.Join(slices.Compact(places), ", ")
}

func describeMediaSignature(s *release.MediaSignature) string {
	switch {
	case s.Verified:
		return "valid, made with " + s.Signer.String()
	case s.Signed:
		return "present, but not checked: give the public key as --media-key"
	}
	return "none"
}

// An evidenceSection is one table of the report. Its first cell names a row's subject.
type evidenceSection struct {
	title  string
	header []string
	rows   [][]string
}

func evidenceSections(r *release.ReportResult) (images, waivers, files evidenceSection) {
	images = evidenceSection{title: "Images and charts", header: []string{"Source", "Type", "Digest", "Platforms", "Size", "Attached", "Signer", "Used in"}}
	for _, img := range r.Images {
		images.rows = append(images.rows, []string{
			sourceName(img), imageType(img), img.Digest.String(), strings.Join(img.Platforms, " "), ui.Bytes(img.Bytes),
			describeAttachments(img), describeSigners(img), describePlaces(img.Origins),
		})
	}
	waivers = evidenceSection{title: "Waivers", header: []string{"Code", "Image", "Place", "Reason"}}
	for _, w := range r.Waivers {
		waivers.rows = append(waivers.rows, []string{string(w.Code), w.Image, describePlaces(w.Origins), w.Reason})
	}
	files = evidenceSection{title: "Source files", header: []string{"File", "Checksum", "Size"}}
	for _, f := range r.Files {
		files.rows = append(files.rows, []string{f.Path, f.Digest.String(), ui.Bytes(int64(f.Bytes))})
	}
	return images, waivers, files
}

// printEvidenceTables gives each image a line for each fact, since eight columns fit no terminal.
func printEvidenceTables(w io.Writer, r *release.ReportResult) {
	images, waivers, files := evidenceSections(r)
	for _, row := range images.rows {
		fmt.Fprintln(w, row[0])
		for i, cell := range row[1:] {
			ui.Fact(w, images.header[i+1], cell)
		}
	}
	for _, section := range []evidenceSection{waivers, files} {
		if len(section.rows) > 0 {
			fmt.Fprintf(w, "\n%s:\n", section.title)
			ui.Table(w, strings.Split(strings.ToUpper(strings.Join(section.header, "\t")), "\t"), section.rows)
		}
	}
	if r.Signature != nil {
		fmt.Fprintf(w, "\nThe media's signature: %s\n", describeMediaSignature(r.Signature))
	}
}

func printEvidenceMarkdown(w io.Writer, r *release.ReportResult) {
	fmt.Fprintf(w, "# Contents of %s\n\n%s.\n", markdownCode(r.Subject), describeEvidence(r))
	if r.Signature != nil {
		fmt.Fprintf(w, "\nThe media's signature: %s.\n", describeMediaSignature(r.Signature))
	}
	images, waivers, files := evidenceSections(r)
	for _, section := range []evidenceSection{images, waivers, files} {
		if fmt.Fprintf(w, "\n## %s\n\n", section.title); len(section.rows) == 0 {
			fmt.Fprintln(w, "None.")
			continue
		}
		fmt.Fprintf(w, "| %s |\n|%s\n", strings.Join(section.header, " | "), strings.Repeat("---|", len(section.header)))
		for _, row := range section.rows {
			for _, cell := range row {
				fmt.Fprintf(w, "| %s ", markdownCode(cell))
			}
			fmt.Fprintln(w, "|")
		}
	}
}

// printEvidenceCSV writes one table, whose first column says what a row is about.
func printEvidenceCSV(w io.Writer, r *release.ReportResult) {
	const bytesColumn = 3
	rows := [][]string{{"type", "name", "digest", "bytes", "platforms", "attached", "signer", "used in", "reason"}}
	for _, img := range r.Images {
		rows = append(rows, []string{
			imageType(img), sourceName(img), img.Digest.String(), strconv.FormatInt(img.Bytes, 10), strings.Join(img.Platforms, " "),
			describeAttachments(img), describeSigners(img), describePlaces(img.Origins), "",
		})
	}
	for _, waiver := range r.Waivers {
		rows = append(rows, []string{"waiver", waiver.Image, "", "", "", "", "", describePlaces(waiver.Origins), string(waiver.Code) + ": " + waiver.Reason})
	}
	for _, f := range r.Files {
		rows = append(rows, []string{"file", f.Path, f.Digest.String(), strconv.Itoa(f.Bytes), "", "", "", "", ""})
	}
	if r.Signature != nil {
		rows = append(rows, []string{"media", r.Subject, "", strconv.FormatInt(r.Bytes, 10), "", "", describeMediaSignature(r.Signature), "", ""})
	}
	for _, row := range rows {
		for i := range row {
			if i != bytesColumn {
				row[i] = spreadsheetText(row[i])
			}
		}
	}
	_ = csv.NewWriter(w).WriteAll(rows)
}

// notText matches what a spreadsheet would run as a formula, or turn into a number or a date.
var notText = regexp.MustCompile(`^\s*[=+@-]|^\d[\d\s.,:/eE%+-]*$`)

// spreadsheetText puts an apostrophe before a cell that would not stay text.
func spreadsheetText(cell string) string {
	if cell = ui.Printable(cell); notText.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
