package olm

import (
	"path"
	"strings"
)

const ignoreFile = ".indexignore"

// An ignoreRule is one line of an .indexignore file, which has the syntax of .gitignore.
type ignoreRule struct {
	segments []string
	negated  bool
	dirOnly  bool
}

// ignores holds the rules of each directory.
type ignores map[string][]ignoreRule

func (ig ignores) add(dir, text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		rule.segments = strings.Split(strings.TrimPrefix(line, "/"), "/")
		ig[dir] = append(ig[dir], rule)
	}
}

// has reports whether file is ignored. The last rule that matches decides, and deeper files come later.
// Unlike git, opm lets a rule take a file back from an ignored directory.
func (ig ignores) has(file string) bool {
	ignored := false
	parts := strings.Split(file, "/")
	for depth := range parts {
		for _, rule := range ig[path.Clean(strings.Join(parts[:depth], "/"))] {
			if rule.matches(parts[depth:]) {
				ignored = !rule.negated
			}
		}
	}
	return ignored
}

// matches reports whether the rule matches a file or one of its directories.
func (r ignoreRule) matches(parts []string) bool {
	// consumed[n] is whether the segments so far can match the first n parts.
	consumed := make([]bool, len(parts)+1)
	consumed[0] = true
	for _, segment := range r.segments {
		next := make([]bool, len(consumed))
		for n := range next {
			if segment == "**" {
				next[n] = consumed[n] || (n > 0 && next[n-1])
			} else if n > 0 && consumed[n-1] {
				next[n], _ = path.Match(segment, parts[n-1]) // A malformed pattern matches nothing, as in git.
			}
		}
		consumed = next
	}
	for n := 1; n <= len(parts); n++ {
		if consumed[n] && (n < len(parts) || !r.dirOnly) {
			return true
		}
	}
	return false
}
