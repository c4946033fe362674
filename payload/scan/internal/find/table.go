package find

import (
	"encoding/csv"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// none is what container tools print for a name, a tag or a digest that an image lacks.
const none = "<none>"

// The headings of the columns that a table is read by.
var (
	imageHeading = regexp.MustCompile(`(?i)^((container|docker|source|upstream|full)[ _-]?)?images?(\(s\))?([ _-]?(name|ref|reference|url|path|list)s?)?$`)
	// A column under nameHeading holds images only if its cells show it.
	nameHeading     = regexp.MustCompile(`(?i)^((image[ _-]?)?repo|(image[ _-]?)?repository|repositories|repo ?tags|names?|refs?|references?|sources?|src|from|upstream)$`)
	registryHeading = regexp.MustCompile(`(?i)^((image|source)[ _-]?)?(registry|host)$`)
	tagHeading      = regexp.MustCompile(`(?i)^(image[ _-]?)?tags?$`)
	versionHeading  = regexp.MustCompile(`(?i)^(image[ _-]?)?version$`)
	digestHeading   = regexp.MustCompile(`(?i)^(image[ _-]?)?digest$`)
	targetHeading   = regexp.MustCompile(`(?i)^(target|dest|dst|mirror|to$|new)`)
)

// A table is the layout of a spreadsheet's export, or of what a container tool prints.
type table struct {
	// separator is a space if the columns are aligned.
	separator rune
	// header has no cells if the table has none, and above counts the rows before the first of the data.
	header []string
	above  int
	// These are the indexes of columns, or -1.
	registry, name, tag, digest int
}

// findTable returns nil if the text is no table of images.
func findTable(file string, text splice.Span) *table {
	const sampleRows, sampleSize = 50, 64 << 10
	text = text.Slice(0, min(len(text.String()), sampleSize))
	isSheet := slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(path.Ext(file)))
	for _, separator := range "\t,;|│ " {
		if !strings.ContainsRune(text.String(), separator) {
			continue
		}
		var sample [][]splice.Span
		for row := range rows(text, separator) {
			if sample = append(sample, row); len(sample) == sampleRows {
				break
			}
		}
		if t := tableOf(sample, separator, namedAsList(file), isSheet && separator != ' '); t != nil {
			return t
		}
	}
	return nil
}

// tableOf looks for a header among the first rows. A spreadsheet needs none that is known, if one column is evidently of images.
func tableOf(sample [][]splice.Span, separator rune, said, isSheet bool) *table {
	above := slices.IndexFunc(sample, func(row []splice.Span) bool {
		return nameColumn(row) >= 0 || slices.ContainsFunc(row, func(cell splice.Span) bool { return mentionsImage(cell.String()) })
	})
	if above < 0 {
		above = len(sample)
	}
	for i := min(above, maxTitles+1) - 1; i >= 0; i-- {
		if t := headed(sample[i], separator); t != nil && t.chooseName(sample[i+1:], said) {
			t.above = i + 1
			return t
		}
	}
	if !isSheet || above > maxTitles || above == len(sample) || nameColumn(sample[above]) < 0 || isListOfNames(sample[above]) {
		return nil
	}
	t := &table{separator: separator, registry: -1, name: nameColumn(sample[above]), tag: -1, digest: -1}
	if looksLikeTag(cellAt(sample[above], t.name+1).String()) {
		t.tag = t.name + 1
	}
	// The rows above are titles, up to the first with a name in that column.
	t.above = slices.IndexFunc(sample[:above+1], func(row []splice.Span) bool {
		name := cellAt(row, t.name).String()
		return mayBeListed(name) && (strings.ContainsAny(name, "/:") || isEvident(name))
	})
	if t.above < 0 || !t.count(sample[t.above:]).isList(said) {
		return nil
	}
	return t
}

// nameColumn returns the first cell that is evidently an image, alone or with the next cell as its tag, or -1.
func nameColumn(row []splice.Span) int {
	for i, cell := range row {
		next := cellAt(row, i+1).String()
		if isEvident(cell.String()) || looksLikeTag(next) && shape.Cut(cell.String()).Host != "" && isEvident(cell.String()+":"+next) {
			return i
		}
	}
	return -1
}

// isListOfNames reports whether a row is nothing but images, as a line of a list may be.
func isListOfNames(row []splice.Span) bool {
	return !slices.ContainsFunc(row, func(cell splice.Span) bool { return hasText(cell) && !isEvident(cell.String()) })
}

func filled(row []splice.Span) int {
	return len(slices.DeleteFunc(slices.Clone(row), func(cell splice.Span) bool { return !hasText(cell) }))
}

// headed returns the table that row would be the header of, without its column of names, or nil.
func headed(row []splice.Span, separator rune) *table {
	if separator == ' ' && len(row) == 1 {
		row = fields(row[0], oneWord)
	}
	t := &table{separator: separator}
	for _, cell := range row {
		t.header = append(t.header, cell.String())
	}
	t.registry, t.tag, t.digest = t.column(registryHeading), t.column(tagHeading), t.column(digestHeading)
	if t.tag < 0 {
		t.tag = t.column(versionHeading)
	}
	// Tools print their headings in capitals, which tells them from the words of a title.
	line := strings.Join(t.header, " ")
	if filled(row) < 2 || separator == ' ' && t.tag < 0 && line != strings.ToUpper(line) && !strings.Contains(lineAround(row[0]), "  ") {
		return nil
	}
	return t
}

func (t *table) column(heading *regexp.Regexp) int {
	return slices.IndexFunc(t.header, heading.MatchString)
}

// chooseName sets the column of names, to the one with the most evident images. It reports false if there is none.
func (t *table) chooseName(data [][]splice.Span, said bool) bool {
	best, most := -1, -1
	for i, heading := range t.header {
		isImage := imageHeading.MatchString(heading)
		if !isImage && !nameHeading.MatchString(heading) {
			continue
		}
		// "name" and "version" are also the columns of charts and packages.
		hasTags := t.column(tagHeading) >= 0
		trial := *t
		if trial.name = i; !isImage && !hasTags && !said {
			trial.tag = -1
		}
		if count := trial.count(data); count.isList(hasTags || isImage && said) && (count.evident > most || count.evident == most && isImage) {
			best, most = i, count.evident
		}
	}
	t.name = best
	return best >= 0
}

func (t *table) count(data [][]splice.Span) (count tally) {
	for _, row := range data {
		if entries := t.entries(t.cells(row)); len(entries) > 0 && !strings.ContainsAny(entries[0].name.String(), "<") && !strings.HasPrefix(entries[0].name.String(), "sha256:") {
			count.add(strings.TrimSuffix(entries[0].segments().String(), ":"+none))
		}
	}
	return count
}

// cells returns a row's cells. Aligned columns are two spaces apart, except where a cell fills its column.
func (t *table) cells(row []splice.Span) []splice.Span {
	if t.separator != ' ' || len(row) == len(t.header) && !strings.Contains(row[t.name].String(), " ") {
		return row
	}
	last := row[len(row)-1]
	return fields(splice.Span{Text: last.Text, Start: row[0].Start, End: last.End}, oneWord)
}

// entries returns the images of a row. It has none if it has no name, or repeats the header.
func (t *table) entries(row []splice.Span) []entry {
	e := entry{registry: cellAt(row, t.registry), name: cellAt(row, t.name), tag: cellAt(row, t.tag), digest: cellAt(row, t.digest)}
	if !hasText(e.name) || t.header != nil && e.name.String() == t.header[t.name] {
		return nil
	}
	if !strings.HasPrefix(e.digest.String(), "sha256:") {
		e.digest.End = e.digest.Start
	} else if e.tag.String() == none {
		e.tag.End = e.tag.Start
	}
	if several := lineEntries(e.name); len(several) > 1 {
		return several
	}
	entries := []entry{e}
	if tags := fields(e.tag, listWord); len(tags) > 1 && strings.ContainsAny(e.tag.String(), ",;") {
		entries = nil
		for _, e.tag = range tags {
			entries = append(entries, e)
		}
	}
	return entries
}

// cellAt returns an empty span if the row has no such cell.
func cellAt(row []splice.Span, i int) splice.Span {
	if i < 0 || i >= len(row) {
		return row[0].Slice(0, 0)
	}
	return row[i]
}

func (w *walker) table(t *table, all splice.Span) {
	if !w.reserve(all, int64(strings.Count(all.String(), string(t.separator)))*cellCost) {
		return
	}
	index := 0
	for row := range rows(all, t.separator) {
		if index++; index <= t.above {
			continue
		}
		if w.stopped() {
			return
		}
		row = t.cells(row)
		w.entries(t.entries(row)...)
		// Any other column may name an image too, unless it says where one is to go.
		for i, cell := range row {
			isTarget := i < len(t.header) && targetHeading.MatchString(t.header[i])
			if !isTarget && !slices.Contains([]int{t.registry, t.name, t.tag, t.digest}, i) && strings.Contains(cell.String(), ":") {
				w.text(cell, place{role: payload.RoleConfig, quiet: true})
			}
		}
	}
}

var (
	oneWord     = regexp.MustCompile(`\S+`)
	alignedCell = regexp.MustCompile(`\S+( \S+)*`)
	// border matches a row that only draws a line.
	border = regexp.MustCompile(`^[\s|+:=\x{2500}-\x{257f}-]*$`)
)

func fields(s splice.Span, field *regexp.Regexp) (cells []splice.Span) {
	for _, at := range field.FindAllStringIndex(s.String(), maxWords) {
		cells = append(cells, trimEntry(s.Slice(at[0], at[1])))
	}
	return cells
}

// rows yields the cells of each row that holds any text, apart from comments and borders.
func rows(text splice.Span, separator rune) iter.Seq[[]splice.Span] {
	if separator != ' ' {
		return separatedRows(text, separator)
	}
	return func(yield func([]splice.Span) bool) {
		for line := range lines(text) {
			if !border.MatchString(line.String()) && !yield(fields(line, alignedCell)) {
				return
			}
		}
	}
}

func separatedRows(text splice.Span, separator rune) iter.Seq[[]splice.Span] {
	return func(yield func([]splice.Span) bool) {
		// The reader knows no line that ends in a carriage return alone. Replacing them keeps every offset.
		plain := strings.ReplaceAll(text.String(), "\r", "\n")
		reader := csv.NewReader(strings.NewReader(plain))
		reader.Comma, reader.LazyQuotes, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, true, -1, separator != '\t'
		for {
			start := int(reader.InputOffset())
			record, err := reader.Read()
			if err != nil { // With lazy quotes, only at the end.
				return
			}
			line := text.Slice(start, int(reader.InputOffset())).Trim()
			isComment := strings.HasPrefix(line.String(), "#") && record[0] != "#"
			if row := locate(record, line, plain[line.Start-text.Start:line.End-text.Start]); !isComment && filled(row) > 0 && !border.MatchString(line.String()) && !yield(row) {
				return
			}
		}
	}
}

// locate returns where each value of a record stands in its line. A value that is not written as it is read, because it
// has a quote in it, gets its text up to there. plain is the line as the reader saw it.
func locate(record []string, line splice.Span, plain string) []splice.Span {
	row := make([]splice.Span, len(record))
	for i, value := range record {
		value, _, _ = strings.Cut(strings.TrimLeft(strings.TrimSpace(value), `"`+bom), `"`)
		at := strings.Index(plain, value)
		if at < 0 {
			at, value = 0, ""
		}
		end := at + len(value)
		row[i], line, plain = trimEntry(line.Slice(at, end)), line.From(end), plain[end:]
	}
	return row
}
