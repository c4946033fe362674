package compiled

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/compiled/internal/gostrings"
	"github.com/relmirror/relmirror/payload/internal/dockerhub"
)

// minGoProgramSize is less than Go's runtime alone takes.
const minGoProgramSize = 512 << 10

// searchProgram searches a binary as bytes and, if Go built it, string by string too. That needs random access, and so a
// temporary file.
func searchProgram(file string, content *bufio.Reader, q query) ([]hit, error) {
	spool, err := os.CreateTemp("", "relmirror-program-")
	if err != nil {
		return nil, fmt.Errorf("cannot keep %s on disk; set TMPDIR to a directory with room: %w", file, err)
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	glued, err := candidateHits(file, bufio.NewReaderSize(io.TeeReader(content, spool), windowSize))
	if err != nil {
		return nil, err
	}
	uses, err := gostrings.Read(spool)
	if errors.Is(err, gostrings.ErrUnsupported) {
		return glued, nil
	}
	hits := stringHits(file, uses, q)
	glued = slices.DeleteFunc(glued, func(g hit) bool {
		return slices.ContainsFunc(hits, func(h hit) bool { return g.candidate.contains(h) })
	})
	return append(hits, glued...), err
}

// contains reports whether c is the string of a hit with other text glued to it.
func (c candidate) contains(h hit) bool {
	if h.base.joined && strings.Contains(h.base.name, "/") && strings.HasSuffix(c.name, h.base.name) {
		return true
	}
	other := h.candidate
	return other.name != "" && strings.HasSuffix(c.name, other.name) && strings.HasPrefix(c.tag, other.tag) &&
		c.digest == other.digest && c.dynamicTag == other.dynamicTag
}

// stringHits returns the hits among the strings of a Go program, and a base for each repository that a rule knows.
func stringHits(file string, uses []gostrings.Use, q query) (hits []hit) {
	var starts []*byte
	places := map[*byte][]int{}
	for i, use := range uses {
		start := &use.Text[0]
		if places[start] == nil {
			starts = append(starts, start)
		}
		places[start] = append(places[start], i)
	}
	constants := newConstants(uses)
	for _, repo := range q.repos {
		hits = append(hits, hit{file: file, base: constants.complete(base{name: repo.String(), byRule: true, forms: []tagForm{{}}}, usesOf(repo, uses))})
	}
	for _, start := range starts {
		at := places[start]
		text := uses[at[0]].Text
		if b, ok := parseBase(text, q.hosts); ok {
			hits = append(hits, hit{file: file, base: constants.complete(b, at)})
		} else if ref, ok := parseHostless(text); ok {
			hits = append(hits, hit{file: file, hostless: ref, uses: len(at)})
		} else {
			for _, c := range candidatesIn(text, 0, len(text)) {
				c.tagEnds = true
				hits = append(hits, hit{file: file, candidate: c, uses: len(at)})
			}
		}
	}
	return hits
}

// usesOf returns the uses of the strings that are the end of a repository's name, as "node" is of quay.io/calico/node.
func usesOf(repo payload.Repo, uses []gostrings.Use) (at []int) {
	name := []byte("/" + repo.String())
	for i, use := range uses {
		if rest, ok := bytes.CutSuffix(name, use.Text); ok && bytes.HasSuffix(rest, []byte("/")) {
			at = append(at, i)
		}
	}
	return at
}

var (
	hostlessName = regexp.MustCompile(`^(?:([a-z0-9][a-z0-9_-]*)/)?([a-z0-9][a-z0-9._-]*)(?::(\w[\w.-]*))?(@sha256:[0-9a-f]{64})?$`)
	// What follows the colon in "redis:6379" or "monitoring/grafana:http" is a port.
	releaseTag = regexp.MustCompile(`^(latest$|stable|v?\d+\.\d|v\d|\d\d?($|-))`)
	portNumber = regexp.MustCompile(`^([4-9]\d|\d{3,})$`)
)

// parseHostless returns the image on Docker Hub that a string may name, such as "redis:7.2" or "acme/agent:v1.4".
func parseHostless(text []byte) (payload.Ref, bool) {
	if len(text) > maxName || !bytes.Contains(text, []byte(":")) {
		return payload.Ref{}, false
	}
	match := hostlessName.FindStringSubmatch(string(text))
	if match == nil {
		return payload.Ref{}, false
	}
	owner, name, tag, pinned := match[1], match[2], match[3], match[4] != ""
	official := (owner == "" || owner == "library") && dockerhub.IsOfficial(name)
	anyTag := official && !ordinaryWords[name] // as in "nginx:alpine"
	plausible := pinned || (anyTag || releaseTag.MatchString(tag)) && !portNumber.MatchString(tag)
	ref, err := payload.ParseRef(match[0])
	return ref, err == nil && plausible && (official || owner != "")
}
