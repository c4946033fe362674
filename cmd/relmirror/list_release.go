package main

import (
	"fmt"
	"io"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

// printComponents prints a table of each release's components, and returns their images.
func printComponents(w io.Writer, inv *payload.Inventory) map[payload.Ref]bool {
	listed := map[payload.Ref]bool{}
	for _, img := range inv.Images {
		listed[img.Source] = true
	}
	var rows [][]string
	printed := map[payload.Ref]bool{}
	for _, release := range inv.Releases {
		for _, c := range release.Components {
			if listed[c.Image] {
				printed[c.Image] = true
				rows = append(rows, []string{release.Version, c.Name, c.Repository, c.Commit, c.Image.String()})
			}
		}
	}
	ui.Table(w, []string{"OPENSHIFT", "COMPONENT", "SOURCE", "COMMIT", "IMAGE"}, rows)
	if len(rows) > 0 {
		fmt.Fprintln(w)
	}
	return printed
}
