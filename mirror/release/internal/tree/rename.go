package tree

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// renamed returns files with their images renamed where they stand. What the scanner cannot rename is for the
// proof to report, since it may not matter once the files are built.
func renamed(ctx context.Context, rel inventory.Release, files []payload.Document, to source.Mirror) ([]payload.Document, error) {
	read := rel.Gathered
	kept, fills := map[string][]yamledit.Path{}, map[string]func(string) (string, error){}
	for _, p := range read.Kept {
		kept[read.Layout.Path(p.File)] = append(kept[read.Layout.Path(p.File)], p.Path)
	}
	for name, fill := range read.Variables {
		fills[read.Layout.Path(name)] = fill
	}
	filled, inChart := slices.Clone(files), chartFiles(files)
	for i, f := range files {
		if text, encode := decode(f.Data); inChart(f.Path) {
			filled[i].Data = nil
		} else if fill := fills[f.Path]; fill != nil {
			filled[i].Data = encode(source.FillLines(text, fill))
		}
	}
	// What was rendered may hold the operator, or the definition, that gives a resource in the files its images.
	results, _, err := scan.Release(ctx, rel.ScanOptions, filled, read.Rendered())
	if err != nil {
		return nil, err
	}
	found := results[0]
	pinned, _ := found.Rewrite(ctx, to.Renamer)
	byTag := pinned
	if len(fills) > 0 {
		byTag, _ = found.Rewrite(ctx, payload.NewRenamer(&rel.Inventory, to.Mirror(), payload.PinTag))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for i, f := range files {
		if !bytes.Equal(pinned[i].Data, filled[i].Data) {
			files[i].Data = versions{f.Data, filled[i].Data, pinned[i].Data, byTag[i].Data}.merge(kept[f.Path])
		}
	}
	return files, nil
}

// chartFiles returns a function that reports whether a path is in a chart's folder. Charts stay unmodified.
func chartFiles(files []payload.Document) func(string) bool {
	var dirs []string
	for _, f := range files {
		if path.Base(f.Path) == "Chart.yaml" {
			dirs = append(dirs, path.Dir(f.Path))
		}
	}
	return func(file string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return checkout.Contains(dir, file) })
	}
}

// versions are one file as the user wrote it, with its variables filled in, and that renamed in two ways.
type versions struct{ written, filled, pinned, byTag []byte }

// merge takes each line from the version that is right for it. A line with a variable keeps it and gets no digest,
// because the variable may differ between clusters. The values at the paths in kept stay as they are written.
func (v versions) merge(kept []yamledit.Path) []byte {
	text, encode := decode(v.written)
	written, filled, pinned, byTag := linesOf(v.written), linesOf(v.filled), linesOf(v.pinned), linesOf(v.byTag)
	// Only an encoded value that is wrapped over several lines changes their number.
	if len(pinned) != len(written) || len(byTag) != len(written) || len(filled) != len(written) {
		if kept == nil && bytes.Equal(v.written, v.filled) {
			return v.pinned
		}
		return v.written
	}
	for i := range written {
		if written[i] != filled[i] {
			pinned[i] = object.KeepVariables(written[i], filled[i], byTag[i])
		}
	}
	for _, at := range kept {
		first, last := linesAt(text, at, len(written))
		copy(pinned[first-1:last], written[first-1:last])
	}
	if bytes.Equal(v.written, v.filled) && slices.Equal(pinned, linesOf(v.pinned)) {
		return v.pinned
	}
	return encode(strings.Join(pinned, ""))
}

// linesAt returns the lines of the value at a path, or of the smallest part around it that has lines of its own.
func linesAt(text string, at yamledit.Path, lines int) (first, last int) {
	for ; len(at) > 0; at = at[:len(at)-1] {
		if first, last, ok := yamledit.Lines(text, at); ok {
			return min(first, lines), min(last, lines)
		}
	}
	return 1, lines
}

func linesOf(data []byte) []string {
	text, _ := decode(data)
	return slices.Collect(yamledit.SplitLines(text))
}

// decode returns a file's text, and the function that gives an edited text the file's encoding.
func decode(data []byte) (text string, encode func(string) []byte) {
	for mark, order := range map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian} {
		if bytes.HasPrefix(data, []byte(mark)) {
			return string(payload.Text(data)), func(text string) []byte {
				encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes([]byte(text)) // UTF-16 has every character.
				return encoded
			}
		}
	}
	return string(data), func(text string) []byte { return []byte(text) }
}
