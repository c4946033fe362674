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
	// reach is how far a reference and its context can extend on either side of its colon.
	reach   = 512
	maxName = 320
)

// A run is text that may hold a reference. Go stores its strings end to end, so other text may be glued
// to the front of name and to the back of tag.
type run struct {
	name, tag string
	digest    digest.Digest
	// open is set if the tag is a format verb or a variable, and so is made at run time.
	open bool
}

func (r run) String() string {
	s := r.name
	if r.tag != "" {
		s += ":" + r.tag
	}
	if r.digest != "" {
		s += "@" + r.digest.String()
	}
	return s
}

// findRuns returns the distinct runs of a stream, through a window of fixed size.
func findRuns(content *bufio.Reader) ([]run, error) {
	var runs []run
	seen := map[run]bool{}
	for from := 0; ; from = reach {
		text, err := content.Peek(content.Size())
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return nil, err
		}
		to := len(text)
		if !last {
			to -= reach
		}
		for at := from; at < to; at++ {
			next := bytes.IndexByte(text[at:to], ':')
			if next < 0 {
				break
			}
			at += next
			if r, ok := runAt(text, at); ok && !seen[r] {
				seen[r] = true
				runs = append(runs, r)
			}
		}
		if last {
			return runs, nil
		}
		if _, err := content.Discard(to - reach); err != nil {
			return nil, err
		}
	}
}

var (
	afterName = regexp.MustCompile(`^(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?`)
	openTag   = regexp.MustCompile(`^:v?(%[svd]|\$[{A-Za-z]|\{\{)`)
	// An embedded manifest can name an image with no tag, and then its key is the only sign.
	untagged = regexp.MustCompile(`^"?: ?["']?([a-z0-9.-]+\.[a-z]+(?::\d+)?(?:/[a-z0-9._-]+)+)["'\r\n]`)
)

// runAt returns the run that the colon at text[colon] belongs to.
func runAt(text []byte, colon int) (run, bool) {
	before := text[:colon]
	if key := bytes.TrimSuffix(before, []byte(`"`)); bytes.HasSuffix(key, []byte("image")) {
		if match := untagged.FindSubmatch(text[len(key):min(len(text), colon+reach)]); match != nil {
			return run{name: string(match[1]), tag: "latest"}, true
		}
	}
	before = bytes.TrimSuffix(before, []byte("@sha256"))
	start := nameStart(before)
	name := before[start:]
	if !bytes.Contains(name, []byte("/")) || !bytes.Contains(name, []byte(".")) || inURL(before, start) {
		return run{}, false
	}
	rest := text[len(before):min(len(text), colon+reach)]
	if openTag.Match(rest) {
		return run{name: string(name), open: true}, true
	}
	match := afterName.FindSubmatch(rest)
	r := run{name: string(name), tag: string(match[1]), digest: digest.Digest(match[2])}
	port := isNumber(r.tag) && bytes.HasPrefix(rest[len(match[0]):], []byte("/"))
	return r, len(match[0]) > 0 && !port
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
