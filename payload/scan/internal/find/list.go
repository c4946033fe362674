package find

import (
	"iter"
	"path"
	"regexp"
	"slices"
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

// trimEntry drops what spreadsheets, word processors and other tools put around a name.
func trimEntry(s splice.Span) splice.Span {
	const around = "\"'`“”‘’,; \t\u00a0\u200b\ufeff\x1a"
	text := strings.TrimRight(s.String(), around)
	name := strings.TrimPrefix(strings.TrimPrefix(strings.TrimLeft(text, around), "docker://"), "oci://")
	return s.Slice(len(text)-len(name), len(text))
}

// mayBeListed reports whether text, in a list, was meant as a reference.
func mayBeListed(text string) bool {
	_, err := payload.ParseRef(text[:min(len(text), maxReference)])
	return err == nil || shape.IsMalformedRef(text)
}

// isEvident reports whether text is recognisable as an image with no more context than a list gives.
func isEvident(text string) bool {
	name := shape.Cut(text)
	onHub := name.Tag != "" && name.Plausible() && name.Host == "" && strings.Contains(name.Name, "/")
	return mayBeListed(text) && (name.LooksLikeImage() || name.OnRegistry() || name.Official() || onHub)
}

// A tally counts entries, to tell a list of images from a list of anything else.
type tally struct{ total, valid, evident int }

func (t *tally) add(text string) {
	if t.total++; mayBeListed(text) && !shape.Cut(text).IsFile() {
		t.valid++
	}
	if isEvident(text) {
		t.evident++
	}
}

// addEntry is add for a line of a list. Lists of tools and of charts have lines such as "python 3.12" too, so a
// name with its tag apart is evident only on a registry.
func (t *tally) addEntry(e entry) {
	evident := t.evident
	if t.add(e.segments().String()); hasText(e.tag) && !shape.Cut(e.name.String()).OnRegistry() {
		t.evident = evident
	}
}

// isList reports whether most entries are references, and some evidently so. If something else says that they are
// images, they need not be evident.
func (t tally) isList(said bool) bool {
	return t.valid > 0 && t.valid*2 >= t.total && (said || t.evident*3 >= t.total)
}

func namedAsList(file string) bool {
	return strings.Contains(strings.ToLower(path.Base(file)), "image") || isStdin(file)
}

// An entry is one image of a list. Its fields other than name may be zero.
type entry struct{ registry, name, tag, digest splice.Span }

func (e entry) segments() segments {
	var s segments
	if hasText(e.registry) && shape.Cut(e.name.String()).Host == "" {
		s = segments{written(e.registry)}
		if !strings.HasSuffix(e.registry.String(), "/") {
			s = append(s, segment{text: "/"})
		}
	}
	switch s = append(s, written(e.name)); {
	case shape.Cut(e.name.String()).Versioned():
	case hasText(e.tag) && !strings.HasPrefix(e.tag.String(), "sha256:"):
		s = append(s, segment{text: ":"}, written(e.tag))
	case hasText(e.tag):
		s = append(s, segment{text: "@"}, written(e.tag))
	case hasText(e.digest):
		s = append(s, segment{text: "@"}, written(e.digest))
	}
	return s
}

func hasText(s splice.Span) bool { return s.Start < s.End }

var (
	bullet = regexp.MustCompile(`^([*•–-]|\d+[.)])[ \t\x{a0}]+`)
	// mapping matches a source and a target, as oc, oc-mirror and people write them.
	mapping  = regexp.MustCompile(`^([^\s=]+?)\s*(?:=>|->|→|=)\s*([^\s=]+)$`)
	listWord = regexp.MustCompile(`[^\s,;\x{a0}]+`)
	number   = regexp.MustCompile(`^\d+$`)
	usualTag = regexp.MustCompile(`^(v?\d[\w.-]*|latest|stable)$`)
	size     = regexp.MustCompile(`^[\d.]+[kKMG]i?B$`)
)

// lineEntries returns the images on one line of a list. A line of no known form is one entry, and so an error.
func lineEntries(line splice.Span) []entry {
	if name, ok := pulledImage(line); ok {
		return []entry{{name: name}}
	}
	line = trimEntry(line)
	if len(line.String()) < maxReference && !strings.ContainsAny(line.String(), " \t,;=>→\u00a0") {
		return []entry{{name: line}}
	}
	line = trimEntry(line.From(len(bullet.FindString(line.String()))))
	if at := mapping.FindStringSubmatchIndex(line.String()); at != nil {
		if source := trimEntry(line.Slice(at[2], at[3])); isMapping(source.String(), trimEntry(line.From(at[4])).String()) {
			return []entry{{name: source}}
		}
	}
	if entries := wordEntries(line); entries != nil {
		return entries
	}
	return []entry{{name: line}}
}

// isMapping tells SOURCE=TARGET from a setting such as redis=quay.io/acme/cache:7. A target has a host, and keeps a
// bare source's name.
func isMapping(source, target string) bool {
	to := shape.Cut(target)
	if !mayBeListed(source) || to.Host == "" && !strings.Contains(target, "://") {
		return false
	}
	return strings.ContainsAny(source, "/:@") || (path.Base(to.Name) == source && (to.Tag == "" || to.Tag == "latest") && to.Digest == "")
}

// wordEntries reads a line of several words: a name and its tag, as a table with no header has them, or whole references,
// as kubectl's jsonpath prints them, perhaps after the count from "uniq -c". It returns nil for any other line.
func wordEntries(line splice.Span) (entries []entry) {
	var words []splice.Span
	for _, at := range listWord.FindAllStringIndex(line.String(), maxWords) {
		words = append(words, trimEntry(line.Slice(at[0], at[1])))
	}
	if len(words) > 1 && number.MatchString(words[0].String()) {
		words = words[1:]
	}
	if len(words) > 1 && len(words) < maxWords && !shape.Cut(words[0].String()).Versioned() && looksLikeTag(words[1].String()) {
		if e := (entry{name: words[0], tag: words[1]}); isEvident(e.segments().String()) || len(words) == 2 && mayBeListed(words[0].String()) {
			return []entry{e}
		}
	}
	for _, word := range words {
		if text := word.String(); !mayBeListed(text) || !strings.ContainsAny(text, "/:") && !isEvident(text) {
			return nil
		}
		entries = append(entries, entry{name: word})
	}
	if len(words) == maxWords {
		return nil
	}
	return entries
}

func looksLikeTag(text string) bool { return usualTag.MatchString(text) && !size.MatchString(text) }

// maxWords bounds the cost of one line.
const maxWords = 100_000

// maxTitles is how many lines may stand above a list or a table.
const maxTitles = 5

// isTitle reports whether a line above the first entry is a title or a column's heading. Nothing in it may look like an image.
func isTitle(line splice.Span) bool {
	text := trimEntry(line).String()
	if imageHeading.MatchString(text) || nameHeading.MatchString(text) {
		return true
	}
	if entries := lineEntries(line); mayBeListed(entries[0].segments().String()) || shape.IsTemplate(text) || strings.Contains(text, "$") || isMistypedPull(line) {
		return false
	}
	words := listWord.FindAllString(text, maxWords)
	isMistyped := len(words) == 1 && (strings.ContainsAny(strings.TrimSuffix(text, ":"), "/:@") || isEvident(strings.ToLower(text)))
	return !isMistyped && (len(words) == 0 || !isEvident(words[0])) && !mentionsImage(text)
}

// mentionsImage reports whether a word of text is evidently an image, and no plain word such as "docker".
func mentionsImage(text string) bool {
	return slices.ContainsFunc(listWord.FindAllString(text, maxWords), func(word string) bool { return strings.ContainsAny(word, "/:") && isEvident(word) })
}

// listLines yields the lines of a list, and whether each is a title.
func listLines(all splice.Span) iter.Seq2[splice.Span, bool] {
	return func(yield func(splice.Span, bool) bool) {
		titles := 0
		for line := range lines(all) {
			if !hasText(trimEntry(line)) || strings.HasPrefix(line.String(), "```") {
				continue
			}
			title := titles < maxTitles && isTitle(line)
			if titles++; !title {
				titles = maxTitles
			}
			if !yield(line, title) {
				return
			}
		}
	}
}

var structuredName = regexp.MustCompile(`(?i)\.(ya?ml|json)$`)

// isImageList reports whether a file is a list or a table of images.
func isImageList(file, text string) bool {
	const sampleLines, sampleSize = 200, 64 << 10
	sample := splice.Root(text[:min(len(text), sampleSize)], 1).All()
	if isStructured(sample) {
		return false
	}
	var t tally
	said, pulls := namedAsList(file), false
	// In a file that is named as YAML, what looks like a title or a table is a syntax error to report.
	claimsStructure := structuredName.MatchString(file) && !isStdin(file)
	if claimsStructure && hasLine(sample.String(), "```") {
		return false
	}
	for line, title := range listLines(sample) {
		if title && claimsStructure {
			return false
		}
		if title {
			said = said || imageHeading.MatchString(trimEntry(line).String())
			continue
		}
		_, isPull := pulledImage(line)
		pulls = pulls || isPull
		if isMistypedPull(line) {
			continue // In a list it is an error, which is better than to pass over it in a script.
		}
		if t.addEntry(lineEntries(line)[0]); t.total == sampleLines {
			break
		}
	}
	if pulls {
		return t.valid == t.total // With any other command it is a script.
	}
	return t.isList(said) || !claimsStructure && findTable(file, sample) != nil
}

// isStructured reports whether text starts as YAML or JSON does. A title that ends in a colon does not count, if the list
// follows it with neither dashes nor indentation.
func isStructured(text splice.Span) bool {
	afterTitle := false
	for line := range lines(text) {
		start := trimEntry(line).String()
		start = strings.ReplaceAll(start[:min(len(start), 200)], "\u00a0", " ")
		isYAML := (looksLikeJSON(text.String()) || yamlStart.MatchString(start)) && !shape.IsMalformedRef(start)
		switch {
		case afterTitle:
			return isYAML || !mayBeListed(start) || text.Text.Data[line.Start-1] == ' '
		case !isYAML || !strings.HasSuffix(start, ":"):
			return isYAML
		}
		afterTitle = true
	}
	return afterTitle
}

var listed = place{role: payload.RoleListed, evidence: required, why: "it is a line of an image list"}

func (w *walker) imageList(all splice.Span) {
	if t := findTable(w.file.Path, all); t != nil {
		w.table(t, all)
		return
	}
	for line, title := range listLines(all) {
		switch {
		case w.stopped():
			return
		case title:
			w.passOver(line, payload.Note, "it looks like a heading", "")
		default:
			w.entries(lineEntries(line)...)
		}
	}
}

func (w *walker) entries(all ...entry) {
	for _, e := range all {
		w.entry(e)
	}
}

func (w *walker) entry(e entry) {
	switch s := e.segments(); {
	case strings.HasPrefix(s.String(), "sha256:"):
		w.passOver(e.name, payload.Note, "it is an image's ID, which names no repository", "")
	case strings.HasPrefix(s.String(), none), strings.HasPrefix(s.String(), "<untagged>"):
		w.passOver(e.name, payload.Note, "the image has no name", "")
	case strings.HasSuffix(s.String(), ":"+none):
		w.passOver(e.name, payload.Warning, "the image has no tag here", "make the list again with --digests, or name the image with --image")
	case len(s) > 1:
		w.checkCandidate(s, e.name, nil, listed)
	default:
		w.reference(e.name, nil, listed)
	}
}

// passOver says why a line of a list is not taken.
func (w *walker) passOver(at splice.Span, severity payload.Severity, why, hint string) {
	w.report(at, nil, listed, payload.Problem{
		Severity: severity, Code: CodeNotScanned, Message: "not treated as an image: " + why, Hint: hint,
	})
}
