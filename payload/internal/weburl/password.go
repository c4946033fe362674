package weburl

import (
	"regexp"
	"strings"
)

// hostAfterUser matches an "@" and the start of a host. It tells the "@" after a password from one in a path or before a
// digest.
const hostAfterUser = `@((?:[\w-]+\.)+[a-zA-Z]|(?:\d+\.){3}\d|localhost\b|\[|[\w-]+:\d{1,5}(?:[^\w]|$))`

// surelyUser matches the start of a USER:PASSWORD that is unlikely to be a host in a message. Either the colon is followed
// by neither a port nor a space, or the name has no dot. Only there may the password hold spaces.
const surelyUser = `(?:[^\s/:\[]*:(?:[^\s\d]|\d+[^\s\d/:])|[^\s/:.\[]*:\d*\s)`

var (
	// A URL's password may hold anything, since people paste it without percent-encoding.
	urlPassword = regexp.MustCompile(`://(?:` + surelyUser + `[^\n]*?|[^\s/:\[]*:)[^\s"]*\s*` + hostAfterUser)
	// With a "/" in the password, a host of one word would pass for part of a path.
	beforeShortHost = regexp.MustCompile(`://[^\s/:.\[]*:[^\s"]*@([a-zA-Z][\w-]*/)`)
	// A user name without a password is hidden too, because it may be a token.
	urlUser = regexp.MustCompile(`://[^\s/]*@`)
	// Proxies and registries are also written with no scheme.
	barePassword = regexp.MustCompile(`[^\s/:@"'=]+:/?[^\s/"][^\s"]*` + hostAfterUser)
)

// HidePasswords replaces the USER:PASSWORD of each address in text by "***", also in one that is no valid URL.
func HidePasswords(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	text = urlPassword.ReplaceAllString(text, "://***@$1")
	text = beforeShortHost.ReplaceAllString(text, "://***@$1")
	text = urlUser.ReplaceAllString(text, "://***@")
	return barePassword.ReplaceAllString(text, "***@$1")
}
