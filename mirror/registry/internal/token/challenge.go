package token

import (
	"net/http"
	"regexp"
	"strings"
)

// The schemes of a [Challenge].
const (
	Basic  = "basic"
	Bearer = "bearer"
)

// A Challenge is a server's demand for authentication. The zero value demands none.
type Challenge struct {
	Scheme                       string
	Realm, Service, Scope, Error string
}

// A word is a scheme, or a parameter with a quoted or a bare value.
var challengeWord = regexp.MustCompile(`([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

var escaped = regexp.MustCompile(`\\(.)`)

// ParseChallenge returns a reply's Bearer challenge, or else its Basic one.
func ParseChallenge(header http.Header) Challenge {
	offered := map[string]map[string]string{}
	params := map[string]string{}
	for _, word := range challengeWord.FindAllStringSubmatch(strings.Join(header.Values("WWW-Authenticate"), ","), -1) {
		name := strings.ToLower(word[1])
		if word[2] == "" {
			params = map[string]string{}
			offered[name] = params
		} else {
			params[name] = escaped.ReplaceAllString(word[3], "$1") + word[4]
		}
	}
	if p := offered[Bearer]; p["realm"] != "" {
		return Challenge{Scheme: Bearer, Realm: p["realm"], Service: p["service"], Scope: p["scope"], Error: p["error"]}
	}
	if offered[Basic] != nil {
		return Challenge{Scheme: Basic}
	}
	return Challenge{}
}
