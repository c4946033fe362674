package yamledit

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Go template of YAML, such as a chart's, can be edited too. Its actions are masked for the parser, character for
// character, so that every node has the position that it has in the template.

var (
	// unquotedAction matches an action where YAML would take it for a mapping.
	unquotedAction = regexp.MustCompile(`(?m)(^|[:-] )[ \t]*\{\{`)
	action         = regexp.MustCompile(`\{\{.*?\}\}`)
	actionLine     = regexp.MustCompile(`(?m)^[ \t]*\{\{[^:\n]*\}\}[ \t]*\r?$|^[ \t]*\{\{-.*\}\}[ \t]*\r?$`)
)

// maskBase is the start of Unicode's private use area, to which the visible ASCII characters are moved.
const maskBase = 0xE000

func mask(text string) string {
	return strings.Map(func(r rune) rune {
		if '!' <= r && r <= '~' {
			return r + maskBase
		}
		return r
	}, text)
}

// parseTemplate parses text with each action as a word, and each line of actions as a comment.
func parseTemplate(text string, doc *yaml.Node) error {
	text = actionLine.ReplaceAllStringFunc(text, func(line string) string { return strings.Replace(mask(line), mask("{"), "#", 1) })
	if err := yaml.Unmarshal([]byte(action.ReplaceAllStringFunc(text, mask)), doc); err != nil {
		return err
	}
	unmask(doc)
	return nil
}

func unmask(n *yaml.Node) {
	n.Value = strings.Map(func(r rune) rune {
		if '!'+maskBase <= r && r <= '~'+maskBase {
			return r - maskBase
		}
		return r
	}, strings.ReplaceAll(n.Value, "#"+mask("{"), "{{"))
	for _, child := range n.Content {
		unmask(child)
	}
}
