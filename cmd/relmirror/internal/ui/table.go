package ui

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	columnGap = 2
	// narrowestColumn is the least that a column is narrowed to. A table that does not fit even so is left too wide.
	narrowestColumn = 8
)

// An Output buffers standard output, and knows how wide its tables may be.
type Output struct {
	*bufio.Writer
	columns int // 0 off a terminal
}

// NewOutput returns an output that writes to w when it is flushed.
func NewOutput(w io.Writer) Output { return Output{bufio.NewWriter(w), terminalWidth(w)} }

// Table aligns rows under a header. An empty cell shows as "-", so that columns can be cut. If w is the [Output] of a
// terminal that is too narrow, empty columns are left out, digests are shortened and long cells continue on further lines.
func Table(w io.Writer, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	rows = mapCells(append([][]string{header}, rows...), func(cell string) string {
		return cmp.Or(Readable(strings.Join(strings.Fields(cell), " ")), "-")
	})
	widths := columnWidths(rows)
	if out, ok := w.(Output); ok && out.columns > 0 && tableWidth(widths) > out.columns {
		rows = mapCells(withoutEmptyColumns(rows), func(cell string) string { return longDigest.ReplaceAllString(cell, "$1") })
		widths = narrowed(columnWidths(rows), out.columns)
	}
	for _, row := range rows {
		printRow(w, row, widths)
	}
}

// Fact prints an indented label and its value. Like a cell of a [Table], the value is made to fit a terminal.
func Fact(w io.Writer, label, value string) {
	const labelWidth = 11
	value = cmp.Or(Readable(value), "-")
	room := utf8.RuneCountInString(value)
	if out, ok := w.(Output); ok && out.columns > 0 && labelWidth+columnGap+room > out.columns {
		value, room = longDigest.ReplaceAllString(value, "$1"), max(out.columns-labelWidth-columnGap, narrowestColumn)
	}
	printRow(w, []string{"  " + label, value}, []int{labelWidth, room})
}

var longDigest = regexp.MustCompile(`(sha\d+:[0-9a-f]{12})[0-9a-f]{52,}`)

func mapCells(rows [][]string, change func(string) string) [][]string {
	changed := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			changed[i] = append(changed[i], change(cell))
		}
	}
	return changed
}

// withoutEmptyColumns removes each column that has nothing below its header.
func withoutEmptyColumns(rows [][]string) [][]string {
	for column := len(rows[0]) - 1; column > 0; column-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "-" }) {
			for i := range rows {
				rows[i] = slices.Delete(rows[i], column, column+1)
			}
		}
	}
	return rows
}

func columnWidths(rows [][]string) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

func tableWidth(widths []int) int {
	total := columnGap * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total
}

// narrowed takes from the widest column until the table fits in room.
func narrowed(widths []int, room int) []int {
	for tableWidth(widths) > room && slices.Max(widths) > narrowestColumn {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths
}

// printRow prints as many lines as the row's longest cell needs, and empties the row.
func printRow(w io.Writer, row []string, widths []int) {
	for slices.ContainsFunc(row, func(cell string) bool { return cell != "" }) {
		var line strings.Builder
		for i := range row {
			var part string
			part, row[i] = cutToWidth(row[i], widths[i])
			fmt.Fprintf(&line, "%-*s", widths[i]+columnGap, part)
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// cutToWidth splits text after the last space or separator of a name that fits in width, or else at width.
func cutToWidth(text string, width int) (head, rest string) {
	if utf8.RuneCountInString(text) <= width {
		return text, ""
	}
	head = string([]rune(text)[:width])
	if i := strings.LastIndexAny(head, " /@,-"); i >= len(head)/3 {
		head = head[:i+1]
	}
	return head, strings.TrimLeft(text[len(head):], " ")
}
