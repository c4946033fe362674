package compiled

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

const (
	windowSize = 256 << 10
	// maxContext is how far a reference and its context can extend on either side of its colon.
	maxContext = 512
	maxName    = 320
)

// A candidate is text that may hold a reference. Compilers store strings end to end, so other text may be glued
// to the front of name and, unless tagEnds is set, to the back of tag.
type candidate struct {
	name, tag string
	digest    digest.Digest
	// dynamicTag is set if the tag is a format verb or a variable, and so is made at run time.
	dynamicTag bool
	tagEnds    bool
}

func (c candidate) String() string {
	s := c.name
	if c.tag != "" {
		s += ":" + c.tag
	}
	if c.digest != "" {
		s += "@" + c.digest.String()
	}
	return s
}

// findCandidates returns the distinct candidates in a stream, which it reads through a window of fixed size.
func findCandidates(content *bufio.Reader) ([]candidate, error) {
	var candidates []candidate
	seen := map[candidate]bool{}
	for from := 0; ; from = maxContext {
		text, err := content.Peek(content.Size())
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return nil, err
		}
		to := len(text)
		if !last {
			to -= maxContext
		}
		for _, c := range candidatesIn(text, from, to) {
			if !seen[c] {
				seen[c] = true
				candidates = append(candidates, c)
			}
		}
		if last {
			return candidates, nil
		}
		if _, err := content.Discard(to - maxContext); err != nil {
			return nil, err
		}
	}
}

// candidatesIn returns the candidates whose colon is in text[from:to].
func candidatesIn(text []byte, from, to int) (candidates []candidate) {
	for at := from; at < to; at++ {
		next := bytes.IndexByte(text[at:to], ':')
		if next < 0 {
			break
		}
		at += next
		if c, ok := candidateAt(text, at); ok {
			candidates = append(candidates, c)
		}
	}
	return candidates
}

var (
	afterName      = regexp.MustCompile(`^(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?`)
	dynamicTagForm = regexp.MustCompile(`^:v?(%[svd]|\$[{A-Za-z]|\{\{)`)
	// An embedded manifest can name an image with no tag, and then its key is the only sign.
	untagged = regexp.MustCompile(`^"?: ?["']?([a-z0-9.-]+\.[a-z]+(?::\d+)?(?:/[a-z0-9._-]+)+)["'\r\n]`)
)

// candidateAt returns the candidate around the colon at text[colon].
func candidateAt(text []byte, colon int) (candidate, bool) {
	before := text[:colon]
	if key := bytes.TrimSuffix(before, []byte(`"`)); bytes.HasSuffix(key, []byte("image")) {
		if match := untagged.FindSubmatch(text[len(key):min(len(text), colon+maxContext)]); match != nil {
			return candidate{name: string(match[1]), tag: "latest"}, true
		}
	}
	before = bytes.TrimSuffix(before, []byte("@sha256"))
	start := nameStart(before)
	name := before[start:]
	if !bytes.Contains(name, []byte("/")) || !bytes.Contains(name, []byte(".")) || inURL(before, start) {
		return candidate{}, false
	}
	rest := text[len(before):min(len(text), colon+maxContext)]
	if dynamicTagForm.Match(rest) {
		return candidate{name: string(name), dynamicTag: true}, true
	}
	match := afterName.FindSubmatch(rest)
	c := candidate{name: string(name), tag: string(match[1]), digest: digest.Digest(match[2])}
	port := isNumber(c.tag) && bytes.HasPrefix(rest[len(match[0]):], []byte("/"))
	return c, len(match[0]) > 0 && !port
}

// nameStart returns where the longest name that text could end in begins.
func nameStart(text []byte) int {
	start := len(text)
	for limit := max(0, len(text)-maxName); start > limit; start-- {
		switch c := text[start-1]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '.', c == '-', c == '_', c == '/':
		case c == ':' && beginsWithPort(text[start:]):
		default:
			return start
		}
	}
	return start
}

func beginsWithPort(name []byte) bool {
	port, _, ok := bytes.Cut(name, []byte("/"))
	return ok && isNumber(string(port))
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func inURL(text []byte, start int) bool {
	scheme, isURL := bytes.CutSuffix(text[:start], []byte(":"))
	ofImage := bytes.HasSuffix(scheme, []byte("docker")) || bytes.HasSuffix(scheme, []byte("oci"))
	return isURL && !ofImage && bytes.HasPrefix(text[start:], []byte("//"))
}
