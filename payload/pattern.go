package payload

import (
	"regexp"
	"strings"
)

// A Pattern selects images by name. It matches a reference that equals it, or that continues it at a
// "/", ":" or "@": "quay.io/acme" selects that namespace and "quay.io/acme/app" every tag of that
// repository. A "*" stands for any text. Docker Hub's images match in their short spellings too.
//
// A pattern that begins with "regexp=" is a regular expression, which may match any part of the reference.
type Pattern string

// Validate reports a regular expression that is malformed.
func (p Pattern) Validate() (err error) {
	if expression, ok := strings.CutPrefix(string(p), "regexp="); ok {
		_, err = regexp.Compile(expression)
	}
	return err
}

// Match reports whether p selects ref.
func (p Pattern) Match(ref Ref) bool {
	if ref.Tag != "" && ref.Digest != "" && p.Match(ref.Pulled()) {
		return true
	}
	name := ref.String()
	if p.MatchText(name) {
		return true
	}
	short, onHub := strings.CutPrefix(name, DockerHub+"/")
	if !onHub {
		return false
	}
	official := strings.TrimPrefix(short, "library/")
	// Try the short forms only if the user name has no dot. Otherwise docker.io/quay.io/app would match a pattern for
	// quay.io.
	user, _, _ := strings.Cut(ref.Repo.Path, "/")
	return p.MatchText(DockerHub+"/"+official) || (!strings.Contains(user, ".") && (p.MatchText(short) || p.MatchText(official)))
}

// MatchText is Match for text that may be no valid reference, such as a placeholder.
func (p Pattern) MatchText(text string) bool {
	if expression, ok := strings.CutPrefix(string(p), "regexp="); ok {
		matched, _ := regexp.MatchString(expression, text) // A malformed one matches nothing, which is reported as any unused pattern is.
		return matched
	}
	pattern := strings.TrimSuffix(string(p), "/")
	for end := len(text); end > 0; end = strings.LastIndexAny(text[:end], "/:@") {
		if glob(pattern, text[:end]) {
			return true
		}
	}
	return false
}

func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	rest, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// MatchAny returns the first of patterns that selects ref.
func MatchAny(patterns []Pattern, ref Ref) (Pattern, bool) {
	for _, p := range patterns {
		if p.Match(ref) {
			return p, true
		}
	}
	return "", false
}
