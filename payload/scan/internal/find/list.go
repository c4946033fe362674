package find

import (
	"iter"
	"path"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// lines yields each line of s without its comment and the white space around it, unless nothing is left.
func lines(s splice.Span) iter.Seq[splice.Span] {
	return func(yield func(splice.Span) bool) {
		text := s.String()
		for start := 0; start < len(text); {
			size := strings.IndexAny(text[start:], "\r\n")
			if size < 0 {
				size = len(text) - start
			}
			line := s.Slice(start, start+commentStart(text[start:start+size])).Trim()
			if line.Start < line.End && !yield(line) {
				return
			}
			start += size + 1
		}
	}
}

func commentStart(line string) int {
	trimmed := strings.TrimSpace(line)
	if strings.HasPrefix(trimmed, "//") || strings.HasPrefix(trimmed, ";") {
		return 0
	}
	var quote byte
	for i := range len(line) {
		switch c := line[i]; {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && (i == 0 || line[i-1] <= ' '):
			return i
		}
	}
	return len(line)
}

// listEntry drops what spreadsheets, word processors and other tools put around a name.
func listEntry(line splice.Span) splice.Span {
	const around = "\"',; \t\u00a0\u200b\ufeff\x1a"
	text := strings.TrimRight(line.String(), around)
	name := strings.TrimPrefix(strings.TrimPrefix(strings.TrimLeft(text, around), "docker://"), "oci://")
	return line.Slice(len(text)-len(name), len(text))
}

// isImageList reports whether most lines are references, and some of them evidently so.
func isImageList(file, text string) bool {
	const sample = 200
	total, valid, evident := 0, 0, 0
	for line := range lines(splice.Root(text, 1).All()) {
		entry := listEntry(line).String()
		if total++; total == 1 && (looksLikeJSON(text) || yamlStart.MatchString(entry[:min(len(entry), 200)])) && !shape.IsMalformedRef(entry) {
			return false
		}
		if _, err := payload.ParseRef(entry[:min(len(entry), maxReference)]); err == nil || shape.IsMalformedRef(entry) {
			valid++
			if name := shape.Cut(entry); name.LooksLikeImage() || name.OnRegistry() || name.Official() || (name.Tag != "" && name.Plausible() && name.Host == "" && strings.Contains(name.Name, "/")) {
				evident++
			}
		}
		if total == sample {
			break
		}
	}
	named := strings.Contains(strings.ToLower(path.Base(file)), "image") || isStdin(file)
	return valid > 0 && valid*2 >= total && (named || evident*3 >= total)
}

func (w *walker) imageList(all splice.Span) {
	for line := range lines(all) {
		if entry := listEntry(line); entry.Start < entry.End && !w.stopped() {
			w.reference(entry, nil, place{role: payload.RoleListed, evidence: required, why: "it is a line of an image list"})
		}
	}
}
