package object

import (
	"regexp"
	"slices"
	"strings"
)

// placeholder matches a variable of Flux or Compose, and an expression of a template.
var placeholder = regexp.MustCompile(`\$\{[^}]*\}|\{\{.*?\}\}`)

// HasVariable reports whether the value is written with a variable or an expression.
func (v Value) HasVariable() bool {
	return slices.ContainsFunc(v.matching(), func(p place) bool { return placeholder.MatchString(p.node.Value) })
}

// expansions returns where in text each placeholder of source went, as pairs of offsets, or nil if source does not
// expand to text. wildcard says whether an earlier placeholder takes as much as it can, or as little.
func expansions(source, text, wildcard string) []int {
	literals := placeholder.Split(source, -1)
	if len(literals) < 2 {
		return nil
	}
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	pattern, err := regexp.Compile(`(?s)^` + strings.Join(literals, "("+wildcard+")") + `$`)
	if err != nil {
		return nil
	}
	if found := pattern.FindStringSubmatchIndex(text); found != nil {
		return found[2:]
	}
	return nil
}

func expandsTo(source, text string) bool { return expansions(source, text, ".*") != nil }

// KeepVariables returns what to write for source, which expands to old, so that it expands to changed. The
// placeholders outside the part that changes stay, so that one file can go on serving several clusters.
func KeepVariables(source, old, changed string) string {
	if old == changed {
		return source
	}
	spans := expansions(source, old, ".*")
	if spans == nil || !slices.Equal(spans, expansions(source, old, ".*?")) {
		return changed
	}
	from, to := differing(old, changed)
	// head and tail are the text of source before and after the part that changes, which is old[from:to].
	head, tail := source[:min(from, spans[0])], ""
	variables := placeholder.FindAllStringIndex(source, -1)
	for i, at := range variables {
		start, end := spans[2*i], spans[2*i+1]
		switch {
		case end <= from && start < from:
			next := len(old)
			if i+1 < len(variables) {
				next = spans[2*i+2]
			}
			head = source[:at[1]] + old[end:min(from, next)]
		case start >= to && start > from:
			tail = old[to:start] + source[at[0]:]
			return head + changed[from:len(changed)-(len(old)-to)] + tail
		case holdsImage(old, start, end):
			return renameDefault(source, old[start:end], changed[start:max(start, len(changed)-(len(old)-end))])
		default:
			head, from, to = strings.TrimSuffix(head, old[start:max(start, from)]), min(from, start), max(to, end)
		}
	}
	return head + changed[from:]
}

// differing returns the part of old that changed lacks.
func differing(old, changed string) (from, to int) {
	to = len(old)
	for to > 0 && len(old)-to < len(changed) && old[to-1] == changed[len(changed)-(len(old)-to)-1] {
		to--
	}
	for from < to && from < len(changed)-(len(old)-to) && old[from] == changed[from] {
		from++
	}
	return from, to
}

var imageName = regexp.MustCompile(`^[\w-]+(\.[\w.-]+(:\d+)?/|:)[\w][\w./:@-]*$`)

// holdsImage reports whether a variable, which expanded to text[start:end], holds the whole name of an image. Each
// cluster may give it another, so it is renamed where it is defined.
func holdsImage(text string, start, end int) bool {
	return imageName.MatchString(text[start:end]) && !strings.HasPrefix(text[end:], "/") && !strings.HasSuffix(text[:start], "/")
}

// renameDefault changes a variable's default, as in ${IMAGE:=old}, and nothing else.
func renameDefault(source, old, changed string) string {
	return strings.Replace(source, old+"}", changed+"}", 1)
}
