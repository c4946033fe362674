package compose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A setting is an assignment in an environment file.
type setting struct {
	name, value string
	// literal is set for a value in single quotes, whose variables are not filled in.
	literal bool
	file    string
	line    int
}

// assignment matches NAME=VALUE, where the value is in single quotes, in double quotes, or the rest of the line.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*(?:'((?:\\'|[^'])*)'|"((?:\\.|[^"\\])*)"|(.*))`)

// parseSettings reads an environment file. Compose's own parser is not used, since it logs parts of the values.
func parseSettings(file string, data []byte) (settings []setting) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(payload.Text(data)))
	line, counted := 1, 0
	for _, at := range assignment.FindAllStringSubmatchIndex(text, -1) {
		group := func(n int) string { return text[max(at[2*n], 0):max(at[2*n+1], 0)] }
		line, counted = line+strings.Count(text[counted:at[0]], "\n"), at[0]
		plain, _, _ := strings.Cut(group(4), " #")
		settings = append(settings, setting{name: group(1), value: cmp.Or(group(2), group(3), strings.TrimSpace(plain)), literal: group(2) != "", file: file, line: line})
	}
	return settings
}

// variables are what Compose fills into a file. given take the place of the shell's, which win over the settings.
type variables struct {
	given    map[string]string
	settings []setting
}

// A filled is a text with its variables filled in.
type filled struct {
	text string
	// unknown are the variables without a value, and assumed those whose default was taken since nothing sets them.
	unknown, assumed []string
	used             []setting
}

var reference = regexp.MustCompile(`\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(:?[-+?]|\})`)

func (v variables) fill(text string) (f filled) {
	f.text = v.expand(text, &f)
	return f
}

func (v variables) expand(text string, f *filled) (done string) {
	for {
		parts := reference.FindStringSubmatch(text)
		if parts == nil {
			return done + text
		}
		before, rest, _ := strings.Cut(text, parts[0])
		operator, operand := strings.TrimSuffix(parts[3], "}"), ""
		if operator != "" {
			operand, rest = cutOperand(rest)
		}
		value := "$"
		if name := parts[1] + parts[2]; name != "" {
			value = v.evaluate(name, operator, operand, f)
		}
		done, text = done+before+value, rest
	}
}

// cutOperand splits text at the brace that ends a variable.
func cutOperand(text string) (operand, rest string) {
	depth := 0
	for i, r := range text {
		switch {
		case r == '{':
			depth++
		case r == '}' && depth == 0:
			return text[:i], text[i+1:]
		case r == '}':
			depth--
		}
	}
	return text, ""
}

func (v variables) evaluate(name, operator, operand string, f *filled) string {
	value, isSet := v.lookUp(name, f)
	counts := isSet && (value != "" || !strings.HasPrefix(operator, ":"))
	switch operator = strings.TrimPrefix(operator, ":"); {
	case operator == "+" && counts, operator == "-" && !counts:
		value = v.expand(operand, f)
	case operator != "+" && !counts:
		f.unknown = append(f.unknown, name)
	}
	if !isSet {
		f.assumed = append(f.assumed, name)
	}
	return value
}

// lookUp returns a variable's value. A setting sees only those before it.
func (v variables) lookUp(name string, f *filled) (string, bool) {
	if value, isGiven := v.given[name]; isGiven {
		return value, true
	}
	for i, s := range slices.Backward(v.settings) {
		if s.name != name {
			continue
		}
		if f.used = append(f.used, s); s.literal {
			return s.value, true
		}
		if len(f.used) > maxUses {
			break
		}
		return variables{v.given, v.settings[:i]}.expand(s.value, f), true
	}
	return "", false
}

// maxUses stops settings that each double the one before. The variable then counts as unknown.
const maxUses = 1000
