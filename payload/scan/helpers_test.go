package scan_test

import (
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

func file(name, text string) []payload.Document {
	return []payload.Document{{Path: name, Data: []byte(text)}}
}

func mustScan(t testing.TB, docs []payload.Document, opts scan.Options) *scan.Result {
	t.Helper()
	result, err := scan.Scan(t.Context(), docs, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func names(result *scan.Result) string {
	text := ""
	for _, img := range result.Images() {
		text += fmt.Sprintln(img.Source)
	}
	return text
}

func mirrorAt(t testing.TB, to string, layout payload.Layout) payload.Mirror {
	t.Helper()
	m, err := payload.ParseMirror(to)
	if err != nil {
		t.Fatal(err)
	}
	m.Layout = layout
	return m
}

// renamer resolves every image to a digest made from its name.
func renamer(result *scan.Result, m payload.Mirror, pin payload.Pin) *payload.Renamer {
	images := result.Images()
	for i, img := range images {
		if img.Source.Digest == "" {
			images[i].Digest = digest.FromString(img.Source.String())
		}
	}
	return payload.NewRenamer(&payload.Inventory{Images: images}, m, pin)
}
