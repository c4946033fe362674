package inventory

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// WarnOfEmptyFiles reports each file that was named as a source and holds neither an image nor a Kubernetes object.
// Beside other sources, a failed export or a format that is not read would otherwise pass unnoticed.
func WarnOfEmptyFiles(gathered source.Yield, scanned Scanned, rep *report.Report) {
	named, yields := map[string]bool{}, map[string]bool{}
	for _, name := range gathered.Paths {
		named[name], named[filepath.Clean(name)] = true, true // A URL is not cleaned.
	}
	for reference := range scanned.Manifests.References() {
		yields[reference.Origin.File] = true
	}
	for _, p := range scanned.Manifests.Problems() {
		for _, origin := range p.Origins {
			yields[origin.File] = yields[origin.File] || p.Severity >= payload.Warning // That problem says more.
		}
	}
	followed := slices.Clone(gathered.Applied)
	for _, holder := range gathered.Holders {
		followed = append(followed, holder.Origin().File)
	}
	for _, f := range gathered.Files {
		if !named[f.Name] || yields[f.Path] || slices.Contains(followed, f.InRepository) {
			continue
		}
		place := f.Name
		if place == files.Stdin {
			place = "standard input"
		}
		switch text := payload.Text(f.Data); {
		case len(bytes.TrimSpace(text)) == 0:
			rep.Add(report.At(place, payload.Warning, report.CodeNoImage, "it is empty", "check the command that wrote it"))
		case !holdsObject(text):
			rep.Add(report.At(place, payload.Warning, report.CodeNoImage, "no image and no Kubernetes object was found in it",
				"if it is a chart's values, give it with --values; if it lists images, save it as text with one reference on each line, or as CSV with a column named image"))
		}
	}
}

var kindField = regexp.MustCompile(`\bkind["']?\s*:\s*["']?(\w+)`)

// holdsObject reports whether text has an object other than the List with which kubectl says that it found none.
func holdsObject(text []byte) bool {
	const enough = 8
	return slices.ContainsFunc(kindField.FindAllSubmatch(text, enough), func(match [][]byte) bool { return string(match[1]) != "List" })
}
