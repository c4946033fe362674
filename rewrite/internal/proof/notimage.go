package proof

import (
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A notImageRule is a user's rule that a field, and all below it, holds no image. The built-in rules are not used here,
// because the proof must check them too.
type notImageRule struct {
	group, kind string
	// keys matches the keys from an object down, each followed by a line end.
	keys *regexp.Regexp
}

var ruleStep = regexp.MustCompile(`\["([^"]+)"\]|\[([^\]]*)\]|([^.\[\]]+)`)

func compileNotImageRules(rules []payload.Rule) []notImageRule {
	var notImageRules []notImageRule
	for _, rule := range rules {
		if rule.Is != payload.IsNotImage {
			continue
		}
		if keys, ok := compileRulePath(rule.Path); ok {
			notImageRules = append(notImageRules, notImageRule{rule.Group, rule.Kind, keys})
		}
	}
	return notImageRules
}

// compileRulePath reports false for a path that picks one item of a list: an outline does not count items,
// and the rule must not excuse the others.
func compileRulePath(path string) (*regexp.Regexp, bool) {
	pattern := `\A`
	for _, step := range ruleStep.FindAllStringSubmatch(path, -1) {
		quoted, index, key := step[1], step[2], step[3]
		switch {
		case index != "" && index != "*":
			return nil, false
		case key == "**":
			pattern += `(.*\n)*`
		case key == "*":
			pattern += `.*\n`
		case quoted+key != "":
			pattern += regexp.QuoteMeta(quoted+key) + `\n`
		}
	}
	keys, err := regexp.Compile(pattern)
	return keys, err == nil
}

func (d notImageRule) covers(p place) bool {
	for i, object := range p.path {
		if (object.kind != "" || object.document) && d.selects(object) && d.keys.MatchString(strings.Join(append(keysOf(p.path[i+1:]), ""), "\n")) {
			return true
		}
	}
	return false
}

func (d notImageRule) selects(object *node) bool {
	group, _, _ := strings.Cut(object.apiVersion, "/")
	return (d.group == "" || d.group == group) && (d.kind == "" || d.kind == object.kind)
}
