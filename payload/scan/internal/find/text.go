package find

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// assignments stand between a name and its value. The last ends an XML element's tag.
var assignments = []string{"=", ":", "=>", ":=", "?=", ">"}

var pullCommands = []string{"podman run", "podman pull", "podman create", "docker run", "docker pull", "crictl pull", "ctr run", "images pull"}

// wordEnd returns the end of the word that starts at an offset: name characters and whole placeholders.
// It takes in "*" and the like, so that no part of a pattern passes for a name.
func wordEnd(text string, at int) int {
	for start := at; at < len(text); {
		c := text[at]
		if shape.IsAlnum(c) {
			at++
		} else if p, ok := shape.PlaceholderAt(text, at); ok {
			at = p.End
		} else if c >= 0x80 || strings.IndexByte("._-/@*+%~^?", c) >= 0 || (c == ':' && at > start) {
			at++
		} else {
			break
		}
	}
	return at
}

func isOneWord(text string) bool { return text != "" && wordEnd(text, 0) == len(text) }

// text reads a script, a unit, a configuration file or a list, word by word. A word takes its name from
// "name=word", "name: word" or "--name word", and otherwise from the place of the whole text.
func (w *walker) text(s splice.Span, p place) {
	// In a script or a sentence, a variable or an invalid name is no finding: nothing says that it must be an image.
	if text := strings.TrimSpace(s.String()); strings.ContainsAny(text, " \n") && p.evidence < named {
		p.quiet, p.inText = true, true
		p.pulls = slices.ContainsFunc(pullCommands, func(command string) bool { return strings.Contains(text, command) })
	}
	if p.evidence == named && !p.label.Plural {
		p.evidence = hinted
	}
	for line := range lines(s) {
		if w.stopped() {
			return
		}
		w.command(line, p)
	}
}

func (w *walker) line(line splice.Span, outer place) {
	text := line.String()
	p, previous, previousEnd := outer, "", 0
	for at := 0; at < len(text) && w.err == nil; {
		end := wordEnd(text, at)
		if end == at {
			at++
			continue
		}
		word := strings.TrimRight(text[at:end], ":.")
		p = w.wordPlace(previous, text[previousEnd:at], p, outer)
		// A name comes before "=", and the start of a regular expression before "[".
		isName := strings.HasPrefix(text[end:], "=") || strings.HasPrefix(text[end:], "[")
		if !isName && (p.evidence >= named || strings.ContainsAny(word, ":@/")) && word != "" {
			w.word(line.Slice(at, at+len(word)), p)
		}
		previous, previousEnd, at = word, at+len(word), end
	}
}

// wordPlace returns the place of a word, given the word and the characters before it.
func (w *walker) wordPlace(previous, gap string, last, outer place) place {
	var p place
	separator := strings.Trim(gap, " \t\"'\\[")
	switch {
	case previous == "" || len(previous) > 200:
		return outer
	case separator == "," && last.label.Plural:
		return last
	case slices.Contains(assignments, separator):
		p = w.named(previous, "setting", outer)
	case separator == "" && previous == "FROM":
		p = outer
		p.evidence, p.pulls, p.why = max(p.evidence, hinted), true, "it follows a Dockerfile's FROM"
	case separator == "" && previous[0] == '-':
		p = w.named(previous, "flag", outer)
	default:
		return outer
	}
	if previous[0] == '-' {
		p.noun = "flag"
	}
	if p.label.Pause && previous == "sandbox" {
		p.evidence, p.role = hinted, payload.RolePause
	}
	switch {
	case p.label.Prose:
		p.excluded = true
	case p.evidence < outer.evidence && !p.label.Prefix:
		return outer
	case p.evidence < last.evidence && separator == "=" && !strings.ContainsAny(gap, " \t") && last.label.Plural && previous[0] != '-':
		return last
	}
	return p
}

func (w *walker) word(word splice.Span, p place) {
	text := word.String()
	if p.excluded {
		return
	}
	// In a file that is itself a template, a setting that is named as an image must be filled.
	if w.object.node == nil && (shape.IsTemplate(text) || p.role == payload.RolePause) && p.evidence == named {
		p.quiet = false
	}
	if w.reference(word, nil, p) || !strings.Contains(text, " ") {
		return
	}
	// A command in $(...) or an expression in {{ ... }} may itself name an image.
	for _, inner := range shape.Placeholders(text) {
		if inner.End-inner.Start > 4 && strings.Contains(text[inner.Start:inner.End], "/") {
			w.line(word.Slice(inner.Start+2, inner.End-1), place{role: p.role, sample: p.sample, quiet: true, inText: true})
		}
	}
}
