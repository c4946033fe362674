package proof

import (
	"iter"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A hit is an upstream name in a text.
type hit struct {
	start, end int
	// ref has neither tag nor digest if the text has none.
	ref payload.Ref
	// templated is set when a placeholder stands for the tag or digest.
	templated bool
	// short is set when the text names no host.
	short bool
	// ambiguous is set when the text could as well be a word, a user and group, or a host and port.
	ambiguous bool
	// partial is set when the text is only a host or namespace, which other fields may complete.
	partial bool
}

func (h hit) versioned() bool { return h.ref.Tag != "" || h.ref.Digest != "" }

func (h hit) name() string { return h.ref.String() }

// A charset is a set of bytes.
type charset [256]bool

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func newCharset(members string) *charset {
	var set charset
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

// skip returns the end of the run of members that starts at i.
func (set *charset) skip(text string, i int) int {
	for i < len(text) && set[text[i]] {
		i++
	}
	return i
}

var (
	nameStart = newCharset(alphanumeric + "[")
	wordChars = newCharset(alphanumeric + "._-")
	pathChars = newCharset(alphanumeric + "._-/")
	digits    = newCharset("0123456789")
	hexDigits = newCharset("0123456789abcdefABCDEF")
	ipv6Chars = newCharset("0123456789abcdefABCDEF:")
)

// A token is a run of text with the shape "first[/path][:tag][@digest]".
type token struct {
	start, nameEnd, end int
	first, path         string
	tag, digest         string
}

// hits yields the upstream names in text[from:to].
func (k *known) hits(text string, from, to int) iter.Seq[hit] {
	text = text[:to]
	return func(yield func(hit) bool) {
		for i := from; i < to; {
			if !nameStart[text[i]] {
				i++
				continue
			}
			t := readToken(text, i)
			h, found := k.match(text, t)
			switch {
			case found && !yield(h):
				return
			case found, t.path != "" && t.first == k.mirror.Host:
				i = t.end
			default:
				// What looked like a tag may start a name, as in "image:quay.io/acme/app".
				i = max(t.nameEnd, i+1)
			}
		}
	}
}

func readToken(text string, start int) token {
	t := token{start: start}
	i := wordChars.skip(text, start)
	if text[start] == '[' {
		if end := ipv6Chars.skip(text, start+1); at(text, end) == ']' {
			i = end + 1
		}
	}
	if at(text, i) == ':' {
		if port := digits.skip(text, i+1); port > i+1 && at(text, port) == '/' {
			i = port
		}
	}
	t.first = text[start:i]
	if at(text, i) == '/' && i > start {
		end := pathChars.skip(text, i)
		t.path = strings.TrimRight(text[i+1:end], ".")
		i += 1 + len(t.path)
	}
	t.nameEnd = i
	if at(text, i) == ':' {
		if t.tag = strings.TrimRight(text[i+1:wordChars.skip(text, i+1)], "."); t.tag != "" {
			i += 1 + len(t.tag)
		}
	}
	if rest := text[i:]; strings.HasPrefix(rest, "@sha256:") || strings.HasPrefix(rest, "@sha512:") {
		if hex := i + len("@sha256:"); hexDigits[at(text, hex)] {
			end := hexDigits.skip(text, hex)
			t.digest, i = text[i+1:end], end
		}
	}
	t.end = i
	return t
}

// at returns text[i], or 0 outside the text.
func at(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func (k *known) match(text string, t token) (hit, bool) {
	h := hit{start: t.start, end: t.end, ref: payload.Ref{Tag: t.tag, Digest: digest.Digest(t.digest)}}
	before, after := text[:t.start], text[t.end:]
	if repo, ok := k.short[text[t.start:t.nameEnd]]; ok {
		h.ref.Repo, h.short, h.templated = repo, true, isPlaceholder(after)
		exact := t.tag != "" && k.tags[payload.Ref{Repo: repo, Tag: t.tag}]
		h.ambiguous = t.digest == "" && !exact && (t.path == "" || t.tag == "")
		return h, standsAlone(before, after)
	}
	if name := strings.TrimSuffix(text[t.start:t.end], "/"); k.prefixes[name] && !k.repos[payload.Repo{Host: t.first, Path: t.path}] && !isPlaceholder(after) {
		h.partial = true
		return h, true
	}
	return k.matchQualified(h, t, before, after)
}

// matchQualified is match for a name that starts with a host.
func (k *known) matchQualified(h hit, t token, before, after string) (hit, bool) {
	if t.path == "" || strings.HasSuffix(t.path, "/") || !k.hosts[canonicalHost(t.first)] {
		return hit{}, false
	}
	h.ref.Repo, h.templated = payload.Repo{Host: strings.ToLower(t.first), Path: t.path}, isPlaceholder(after)
	if k.mirror.Holds(h.ref.Repo) {
		return hit{}, false
	}
	isKnown := k.repos[canonical(h.ref.Repo)]
	if normal, err := payload.ParseRepo(h.ref.Repo.String()); err == nil {
		h.ref.Repo = normal
	}
	switch {
	case strings.HasSuffix(before, "http://"), strings.HasSuffix(before, "https://"):
		// A registry's host often serves web pages and source code too.
		return h, isKnown && h.versioned()
	case strings.HasSuffix(before, "/") && !strings.HasSuffix(before, "//"):
		// The rest of a file's path, or of a name under a templated registry.
		return hit{}, false
	}
	return h, isKnown || h.versioned() || h.templated
}

// isPlaceholder reports whether the text after a name starts a tag or digest that a template fills in.
func isPlaceholder(after string) bool {
	for _, separator := range []string{"@sha256:", "@", ":"} {
		if rest, ok := strings.CutPrefix(after, separator); ok {
			return strings.IndexByte("${%<", at(rest, 0)) >= 0
		}
	}
	return false
}

// standsAlone reports whether a short name is more than a piece of a longer word, such as
// "system:node:1", "${REGISTRY}/nginx:1" or "redis://redis:7/0".
func standsAlone(before, after string) bool {
	if at(after, 0) == '/' || (at(after, 0) == ':' && wordChars[at(after, 1)]) {
		return false
	}
	for _, opener := range []string{":-", "docker://", "docker-pullable://", `":`, "image:"} {
		if strings.HasSuffix(before, opener) {
			return true
		}
	}
	return strings.IndexByte("/:@._-$})", at(before, len(before)-1)) < 0
}
