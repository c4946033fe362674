package cluster

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
)

// A jsonSplitter takes the items out of top-level lists, and drops the indentation, which is half of a dump.
// It follows only strings and brackets: each piece is checked once it is whole.
type jsonSplitter struct {
	*dump
	item, rest part
	// current is the one of the two that is being read.
	current           *part
	line, depth       int
	inString, escaped bool
}

func (d *dump) readJSON() error {
	s := &jsonSplitter{dump: d, line: 1}
	s.current = &s.rest
	for {
		chunk, err := d.in.ReadSlice('\n')
		if err := s.take(chunk); err != nil {
			return err
		}
		switch {
		case int64(len(s.current.text)) > d.limit:
			return d.tooLarge(s.line)
		case err == nil:
			s.line++
		case errors.Is(err, io.EOF) && len(s.rest.text) > 0:
			return d.cutShort(s.line)
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

func (s *jsonSplitter) take(chunk []byte) error {
	start := 0
	for !s.inString && start < len(chunk) && chunk[start] <= ' ' {
		start++
	}
	// keep adds the chunk, up to end, to the current piece.
	keep := func(end int) {
		s.current.add(chunk[start:end], s.line)
		start = end
	}
	for i := start; i < len(chunk); i++ {
		switch b := chunk[i]; {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.inString, s.escaped = b != '"', b == '\\'
		case b == '"':
			s.inString = true
		case b == '{' || b == '[':
			if s.depth++; s.depth == 3 && b == '{' {
				if keep(i); s.atItem() {
					s.current = &s.item
				}
			}
		case b == '}' || b == ']':
			if s.depth--; s.depth <= 0 || (s.depth == 2 && s.current == &s.item) {
				keep(i + 1)
				if err := s.finishPiece(); err != nil {
					return err
				}
			}
		}
	}
	if s.depth > 0 || len(bytes.TrimSpace(chunk[start:])) > 0 {
		keep(len(chunk))
	}
	return nil
}

// atItem reports whether the text so far ends in the key "items" and its bracket, and removes what parted the last item from this.
func (s *jsonSplitter) atItem() bool {
	const space = " \t\r\n"
	open := bytes.TrimRight(s.rest.text, space+",")
	key, isArray := bytes.CutSuffix(open, []byte("["))
	if !isArray || !bytes.HasSuffix(bytes.TrimRight(key, space+":"), []byte(`"items"`)) {
		return false
	}
	s.rest.text = open
	return true
}

func (s *jsonSplitter) finishPiece() error {
	p := s.current
	if !json.Valid(p.text) {
		return unparsable(s.name, p.line, json.Unmarshal(p.text, new(json.RawMessage)))
	}
	v := raw.Value(bytes.Clone(p.text))
	p.text, s.current = p.text[:0], &s.rest
	return s.emitAll(v, p.line)
}
