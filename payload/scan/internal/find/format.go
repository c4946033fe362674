package find

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

const bom = "\ufeff"

var (
	jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[\[{"\]])`)
	yamlStart = regexp.MustCompile(`^(---|%YAML|- |-$|\{\s*\w+: |\[\s*\{|["']?[\w./$<@-][^\s=]*\s?:(\s|$))`)
	// A template expression where YAML allows none.
	unquotedTemplate = regexp.MustCompile(`(?m)^[ \t]*(- +)?([\w."/-]+: +)?(\{\{|\{%|<%|\{#)`)
)

func withoutBOM(s splice.Span) splice.Span {
	if strings.HasPrefix(s.String(), bom) {
		return s.From(len(bom))
	}
	return s
}

func looksLikeJSON(text string) bool { return jsonStart.MatchString(text[:min(len(text), 1024)]) }

func looksLikeYAML(text string) bool { return yamlStart.MatchString(firstLine(text)) }

func startsAsManifest(text string) bool {
	first := firstLine(strings.TrimPrefix(text, bom))
	return strings.HasPrefix(first, "apiVersion:") && !strings.Contains(text, "```")
}

// firstLine returns the start of the first line that is neither a comment nor a template's control line.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' && !shape.IsTemplate(line[:min(len(line), 2)]) {
			return line[:min(len(line), 200)]
		}
	}
	return ""
}

func hasLine(text, start string) bool {
	return strings.HasPrefix(text, start) || strings.Contains(text, "\n"+start) || strings.Contains(text, "\r"+start)
}

func lineAround(at splice.Span) string {
	data := at.Text.Data
	line, _, _ := strings.Cut(data[strings.LastIndexByte(data[:at.Start], '\n')+1:], "\n")
	return line
}

// isTemplate reports whether template expressions are why a document does not parse.
func isTemplate(doc splice.Span, failure *tree.SyntaxError) bool {
	near := lineAround(failure.At) + lineAround(failure.Context)
	return shape.IsTemplate(near) || strings.Contains(near, "${") ||
		(shape.IsTemplate(doc.String()) && unquotedTemplate.MatchString(doc.String()))
}

// parseYAML reads a document, or the outline of a template of one.
func (w *walker) parseYAML(doc splice.Span) (roots []*tree.Node, outlined bool, failure *tree.SyntaxError) {
	if text := doc.String(); looksLikeJSON(strings.TrimPrefix(text, "---")) && w.reserve(doc, tree.JSONCost(text)) {
		if roots, err := tree.JSON(doc.From(strings.IndexAny(text, "{["))); err == nil {
			return roots, false, nil
		}
	}
	if !w.reserve(doc, tree.YAMLCost(doc.String())) {
		return nil, false, nil
	}
	roots, err := tree.YAML(doc, w.cfg.Limits.DecodedSize)
	if errors.Is(err, tree.ErrAliases) {
		w.exceed(doc, "YAML aliases expand to more bytes", w.cfg.Limits.DecodedSize, "--max-decoded-size")
	}
	failure, failed := errors.AsType[*tree.SyntaxError](err)
	if failed && isTemplate(doc, failure) {
		return w.outline(doc), true, nil
	}
	return roots, false, failure
}

// outline reads a template whose cost as YAML is reserved already.
func (w *walker) outline(doc splice.Span) []*tree.Node {
	if !w.reserve(doc, tree.OutlineCost(doc.String())) {
		return nil
	}
	return tree.Outline(doc)
}

func (w *walker) yamlDocument(doc splice.Span) {
	if w.stopped() {
		return
	}
	if w.inTemplate = w.file.form == formTemplate && shape.IsTemplate(doc.String()); w.inTemplate {
		if w.reserve(doc, tree.YAMLCost(doc.String())) {
			w.topLevel(w.outline(doc))
		}
		return
	}
	roots, outlined, failure := w.parseYAML(doc)
	w.inTemplate = outlined
	switch {
	case failure == nil:
		w.wholeDocument(roots)
	case w.file.strict:
		w.broken("YAML", failure)
	default:
		w.text(doc, place{role: payload.RoleConfig})
	}
}

func (w *walker) wholeDocument(roots []*tree.Node) {
	if len(roots) != 1 || !w.listDocument(roots[0]) {
		w.topLevel(roots)
	}
}

func (w *walker) jsonFile(all splice.Span) {
	if !w.reserve(all, tree.JSONCost(all.String())) {
		return
	}
	roots, err := tree.JSON(all)
	failure, failed := errors.AsType[*tree.SyntaxError](err)
	if !failed {
		w.wholeDocument(roots)
		return
	}
	if !w.reserve(all, tree.YAMLCost(all.String())) {
		return
	}
	// YAML's flow style allows comments and trailing commas, and so does kubectl.
	if roots, err := tree.YAML(all, w.cfg.Limits.DecodedSize); err == nil {
		w.wholeDocument(roots)
	} else if w.file.strict && !isTemplate(all, failure) {
		w.broken("JSON", failure)
	} else {
		w.text(all, place{role: payload.RoleConfig})
	}
}

func (w *walker) broken(language string, failure *tree.SyntaxError) {
	hint := "correct the syntax there, or leave the file out of the sources"
	switch near := lineAround(failure.At) + "\n" + lineAround(failure.Context); {
	case strings.HasPrefix(strings.TrimLeft(near, " "), "\t") && language == "YAML":
		hint = "indent with spaces: YAML allows no tabs there"
	case strings.Contains(near, "```"):
		hint = "remove the Markdown fence (```) around the manifest"
	case strings.Contains(failure.At.Text.Data, "\u00a0"):
		hint = "the file has no-break spaces (U+00A0), as text copied from a web page does: replace them with spaces"
	}
	w.out.Problems = append(w.out.Problems, payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable,
		Origins: []payload.Origin{{File: w.file.Path, Line: failure.At.Line()}},
		Message: "not valid " + language + ": " + failure.Error() + begunAt(failure), Hint: hint,
	})
}

func begunAt(failure *tree.SyntaxError) string {
	if line := failure.Context.Line(); line != failure.At.Line() {
		return ", in what begins on line " + strconv.Itoa(line)
	}
	return ""
}
