package shape

import (
	"regexp"
	"strings"
)

// A Placeholder is an expression that something else replaces before a cluster sees the text.
type Placeholder struct {
	Start, End int
	// Name is the expression without its delimiters and filters: "IMAGE", "params.image", ".Values.tag".
	Name string
	// Default is the range of the value that the expression itself falls back on, if DefaultEnd is not 0.
	DefaultStart, DefaultEnd int
}

const maxPlaceholder = 1000

var (
	delimiters = [][2]string{{"${{", "}}"}, {"${", "}"}, {"$(", ")"}, {"{{", "}}"}, {"<%", "%>"}, {"{%", "%}"}, {"((", "))"}}
	marked     = regexp.MustCompile(`^(?:\$([A-Za-z_]\w*)|<([A-Za-z][\w .-]*)>|__([A-Z]\w*?)__|@([A-Z][A-Z_]*)@|%([A-Z][A-Z_]{2,})%|%\(([\w.]+)\)s|\{([A-Za-z_][\w.]*)\})`)
	shellValue = regexp.MustCompile(`^(\w+):?[-=]([^$]+)$`)
	filterArg  = regexp.MustCompile(`\|\s*(?:default|d)[ (]\s*["']([^"']+)["']`)
	allCaps    = regexp.MustCompile(`^[\[+]?[A-Z][A-Z0-9_-]*[A-Z0-9][\]+]?$`)
	replaceMe  = regexp.MustCompile(`(?i)^(replace|change|fill)[_-]?(me|this|it)?$|^REPLACE_|^(todo|tbd|placeholder)$|_PLACEHOLDER$`)
)

// PlaceholderAt returns the placeholder that starts at an offset of text.
func PlaceholderAt(text string, at int) (Placeholder, bool) {
	if strings.IndexByte("${<(_@%", text[at]) < 0 {
		return Placeholder{}, false
	}
	rest := text[at:min(len(text), at+maxPlaceholder)]
	for _, d := range delimiters {
		if !strings.HasPrefix(rest, d[0]) {
			continue
		}
		if size := closing(rest[len(d[0]):], d); size >= 0 {
			p := Placeholder{Start: at, End: at + len(d[0]) + size + len(d[1])}
			p.read(rest[len(d[0]):][:size], at+len(d[0]))
			return p, true
		}
	}
	if text[at] == '_' && !strings.HasPrefix(rest, "__") {
		return Placeholder{}, false
	}
	if m := marked.FindStringSubmatch(rest); m != nil {
		if isElement := m[2] != "" && strings.Contains(rest, "</"+m[2]+">"); isElement {
			return Placeholder{}, false
		}
		return Placeholder{Start: at, End: at + len(m[0]), Name: strings.Join(m[1:], "")}, true
	}
	return Placeholder{}, false
}

// closing returns the offset of the delimiter that ends an expression on its line, or -1.
func closing(text string, d [2]string) int {
	depth := 0
	for i := 0; i < len(text) && text[i] != '\n'; i++ {
		switch {
		case len(d[1]) == 1 && text[i] == d[0][1]:
			depth++
		case text[i] != d[1][0] || !strings.HasPrefix(text[i:], d[1]):
		case depth == 0:
			return i
		default:
			depth--
		}
	}
	return -1
}

func (p *Placeholder) read(inner string, offset int) {
	if m := shellValue.FindStringSubmatchIndex(inner); m != nil && !strings.Contains(inner, " ") {
		p.Name, p.DefaultStart, p.DefaultEnd = inner[:m[3]], offset+m[4], offset+m[5]
		return
	}
	if m := filterArg.FindStringSubmatchIndex(inner); m != nil {
		p.DefaultStart, p.DefaultEnd = offset+m[2], offset+m[3]
	}
	name, _, _ := strings.Cut(inner, "|")
	p.Name = strings.Trim(name, " -=@\t")
}

// Placeholders returns those of text, in order. A name in capitals is one too, as the whole text or as a
// directory of a reference.
func Placeholders(text string) []Placeholder {
	var found []Placeholder
	for at := 0; at < len(text); at++ {
		if p, ok := PlaceholderAt(text, at); ok {
			found, at = append(found, p), p.End-1
		}
	}
	if found == nil && !strings.ContainsAny(text, "/:") && (allCaps.MatchString(text) || replaceMe.MatchString(text)) {
		return []Placeholder{{End: len(text), Name: strings.Trim(text, "[]+")}}
	}
	if found == nil {
		return allCapsDirectories(text)
	}
	return found
}

// allCapsDirectories returns those of "gcr.io/PROJECT_ID/app" and "REGISTRY/app:1".
func allCapsDirectories(text string) []Placeholder {
	last := strings.LastIndexByte(text, '/')
	if last <= 0 || text[0] == '/' || strings.Contains(text, "//") {
		return nil
	}
	var found []Placeholder
	at := 0
	for directory := range strings.SplitSeq(text[:last], "/") {
		if len(directory) > 2 && directory == strings.ToUpper(directory) && allCaps.MatchString(directory) {
			found = append(found, Placeholder{Start: at, End: at + len(directory), Name: strings.Trim(directory, "[]+")})
		}
		at += len(directory) + 1
	}
	if name := Cut(text[last+1:]); name.Name != strings.ToLower(name.Name) || name.IsFile() {
		return nil
	}
	return found
}

// IsPlaceholderTag reports whether a tag is a stand-in such as TAG or REPLACE_ME.
func IsPlaceholderTag(tag string) bool {
	return replaceMe.MatchString(tag) || tag == "TAG" || tag == "VERSION" || strings.HasSuffix(tag, "_TAG") || strings.HasSuffix(tag, "_VERSION")
}

// IsTemplate reports whether text has the delimiters of Go, Jinja or ERB templates.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "<%")
}
