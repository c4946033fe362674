package payload

import (
	"regexp"
	"strings"
)

var plainShellWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// ShellQuote quotes text as one argument for a POSIX shell, so that a command in a hint can be pasted.
func ShellQuote(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
