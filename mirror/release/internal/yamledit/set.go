package yamledit

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Set returns text with value at path. value is what JSON decodes to. Mappings on the way are added as needed,
// and a new key goes last in its mapping. A string keeps its quotes.
//
// An alias at path is replaced. One on the way is followed, so that the change is made at its anchor.
func Set(text string, path Path, value any) (string, error) {
	docs := Split(text)
	index, p, err := open(docs, path)
	if err != nil {
		return "", err
	}
	w := writer{parsed: p, newline: "\n"}
	if strings.Contains(text, "\r\n") {
		w.newline = "\r\n"
	} else if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		w.newline = "\r"
	}
	if docs[index].Text, err = w.set(path[1:], value); err != nil {
		return "", err
	}
	var all strings.Builder
	for _, doc := range docs {
		all.WriteString(doc.Text)
	}
	return all.String(), nil
}

// A writer's methods return its document with one change.
type writer struct {
	parsed
	newline string
}

func (w writer) set(path Path, value any) (string, error) {
	at := entry{node: w.root}
	for ; len(path) > 0 && at.node != nil; path = path[1:] {
		n := Resolve(at.node)
		if path[0] == Inside && n.Tag == "!!str" {
			inner, err := Set(n.Value, path[1:], value)
			return w.replace(at, inner), err
		}
		if path[0] == Anchor {
			return w.replace(entry{parent: at.parent, node: n}, value), nil
		}
		next := child(n, path[0], maxMerges)
		// A key that a merge brings in is overridden here, since other mappings share it.
		if next.node == nil || (next.parent != n && len(path) == 1) {
			break
		}
		at = next
	}
	value, err := nest(path, value)
	switch n := Resolve(at.node); {
	case err != nil:
		return "", err
	case n == nil:
		return w.fill(value), nil
	case len(path) > 0 && len(n.Content) > 0 && (n.Kind == yaml.SequenceNode) == (path[0] == Append):
		return w.add(n, value), nil
	}
	return w.replace(at, value), nil
}

// nest returns value inside the mappings, lists and texts that path leads through.
func nest(path Path, value any) (any, error) {
	if len(path) == 0 {
		return value, nil
	}
	if path[0] == Inside {
		return Set("", path[1:], value)
	}
	inner, err := nest(path[1:], value)
	if path[0] == Append {
		return []any{inner}, err
	}
	return map[string]any{path[0]: inner}, err
}

// fill writes value into a document that has at most comments.
func (w writer) fill(value any) string {
	lines := w.indented(block(value), 0) + w.newline
	if w.text == "" || strings.HasSuffix(w.text, "\n") {
		lines = strings.TrimPrefix(lines, w.newline)
	}
	return w.text + lines
}

// add writes the one entry of more at the end of the collection n, which is not empty.
func (w writer) add(n *yaml.Node, more any) string {
	last := w.end(n.Content[len(n.Content)-1])
	if isFlow(n) {
		text := flow(more, isFlow(w.root))
		return w.splice(last, last, ", "+text[1:len(text)-1])
	}
	column := n.Content[0].Column - 1
	if n.Kind == yaml.SequenceNode {
		column = w.column(w.start(n))
	}
	return w.splice(w.lineEnd(last), w.lineEnd(last), w.indented(block(more), column))
}

func (w writer) replace(at entry, value any) string {
	n := at.node
	start, end := w.start(n), w.end(n)
	text, isString := value.(string)
	switch {
	case isString && n.Kind == yaml.ScalarNode && n.Value == text:
		return w.text
	case isString && keepsBlockStyle(n, text):
		content := w.lineEnd(start)
		first := len(w.text) - len(strings.TrimLeft(w.text[content:], " \r\n"))
		return w.splice(content, end, w.indented(text, w.column(first)))
	case isString && n.Kind == yaml.ScalarNode && !isEmpty(n):
		return w.splice(start, end, quote(text, n.Style, isFlow(at.parent)))
	case at.key == nil || isFlow(at.parent) || n.Anchor != "":
		return w.replaceInline(at, value)
	}
	// The new value starts after the key's colon. A comment after the old one stays on the key's line.
	colon := w.end(at.key) + strings.Index(w.text[w.end(at.key):], ":") + 1
	end = max(end, colon)
	if !isCollection(value) {
		return w.splice(colon, end, " "+flow(value, false))
	}
	comment := w.text[end:w.lineEnd(end)]
	return w.splice(colon, w.lineEnd(end), comment+w.indented(block(value), at.key.Column+1))
}

func (w writer) replaceInline(at entry, value any) string {
	start, end := w.start(at.node), w.end(at.node)
	text := flow(value, isFlow(w.root) && len(w.root.Content) > 0)
	if start > 0 && strings.ContainsRune(":-", rune(w.text[start-1])) {
		text = " " + text
	}
	return w.splice(start, end, text)
}

// keepsBlockStyle reports whether text can be written under the header of the block scalar n.
func keepsBlockStyle(n *yaml.Node, text string) bool {
	indentedOrEmpty := func(s string) bool { return cmp.Or(strings.TrimLeft(s, "\n"), " ")[0] == ' ' }
	folds := n.Style&yaml.FoldedStyle != 0 && strings.Contains(strings.TrimRight(text, "\n"), "\n")
	return isBlockScalar(n) && !folds && !slices.ContainsFunc([]string{n.Value, text}, indentedOrEmpty)
}

// indented returns the lines of text, each after a line break and at the given column.
func (w writer) indented(text string, column int) string {
	var out strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		out.WriteString(w.newline)
		if line != "" {
			out.WriteString(strings.Repeat(" ", column) + line)
		}
	}
	return out.String()
}

func (w writer) splice(start, end int, text string) string {
	return w.text[:start] + text + w.text[end:]
}
