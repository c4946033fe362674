package main

import (
	"io"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
)

func printTable(w io.Writer, header []string, rows [][]string) { ui.Table(w, header, rows) }
