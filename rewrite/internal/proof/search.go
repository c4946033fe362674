package proof

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/payload"
)

// A search walks one file's layers.
type search struct {
	file   string
	known  *known
	limits payload.Limits
	// found reports whether it kept the hit, and kept counts those.
	found func(*layer, hit) bool
	kept  int64
	// inflated counts the bytes decompressed from the outermost embedded value being read, so that nested
	// archives cannot multiply the limit.
	inflated int64
}

func (s *search) layer(ctx context.Context, l *layer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.maxNodes = int(s.limits.ParseMemory / nodeCost)
	if strings.HasPrefix(l.text, gzipMagic) {
		return s.gunzip(ctx, l)
	}
	if strings.HasPrefix(l.text, "\xff\xfe") || strings.HasPrefix(l.text, "\xfe\xff") {
		text := string(payload.Text([]byte(l.text)))
		return s.descend(ctx, l, decoded{encoding: encodingUTF16, text: text, anchors: []anchor{{}}})
	}
	if int64(strings.Count(l.text, `\`))*anchorCost > s.limits.ParseMemory {
		return s.tooMuch(l.line(0))
	}
	// Escaped parts are searched only once decoded: raw, they would show pieces of names.
	return s.around(ctx, l, backslashed(l.text), 0, len(l.text), func(from, to int) error {
		return s.around(ctx, l, percentEncoded(l.text, from, to), from, to, func(from, to int) error {
			return s.plain(ctx, l, from, to)
		})
	})
}

// around descends into parts, and gives the rest of l.text[from:to] to between.
func (s *search) around(ctx context.Context, l *layer, parts parts, from, to int, between func(from, to int) error) error {
	for part := range parts {
		if err := between(from, part.anchors[0].outer); err != nil {
			return err
		}
		if err := s.descend(ctx, l, part); err != nil {
			return err
		}
		from = part.end
	}
	return between(from, to)
}

func (s *search) plain(ctx context.Context, l *layer, from, to int) error {
	for h := range s.known.hits(l.text, from, to) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.found(l, h) {
			s.kept++
		}
		if l.overflowed() || s.kept*keptCost > s.limits.ParseMemory {
			return s.tooMuch(l.line(h.start))
		}
	}
	for _, encoded := range []parts{base64Encoded(l.text, from, to), wideEncoded(l.text, from, to)} {
		for part := range encoded {
			if err := s.descend(ctx, l, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) descend(ctx context.Context, l *layer, part decoded) error {
	child := &layer{text: part.text, parent: l, encoding: part.encoding, anchors: part.anchors, depth: l.depth + 1}
	if child.depth > s.limits.Depth {
		message := fmt.Sprintf("a value is encoded more than %d levels deep", s.limits.Depth)
		return s.overLimit(l.line(part.anchors[0].outer), message, "--max-depth")
	}
	if l.wholeFile() && !child.wholeFile() {
		s.inflated = 0
	}
	return s.layer(ctx, child)
}

// gunzip searches as much of a gzip stream as can be read: a damaged end does not hide what precedes it.
func (s *search) gunzip(ctx context.Context, l *layer) error {
	var text strings.Builder
	if r, err := gzip.NewReader(strings.NewReader(l.text)); err == nil {
		// Measuring first keeps a bomb out of memory.
		size, _ := io.Copy(io.Discard, io.LimitReader(r, s.limits.DecodedSize-s.inflated+1))
		if s.inflated += size; s.inflated <= s.limits.DecodedSize && r.Reset(strings.NewReader(l.text)) == nil {
			text.Grow(int(size))
			_, _ = io.CopyN(&text, r, size)
		}
	}
	if s.inflated > s.limits.DecodedSize {
		message := fmt.Sprintf("a value decodes to more than %d bytes", s.limits.DecodedSize)
		return s.overLimit(l.line(0), message, "--max-decoded-size")
	}
	if text.Len() == 0 {
		return s.plain(ctx, l, 0, len(l.text))
	}
	return s.descend(ctx, l, decoded{encoding: encodingGzip, text: text.String(), anchors: []anchor{{}}})
}

// What a node of an outline, a reported hit and an escape take in memory, in bytes.
const nodeCost, keptCost, anchorCost = 300, 1024, 64

func (s *search) tooMuch(line int) error {
	return s.overLimit(line, "checking the file takes more memory than the limit of "+humanize.IBytes(uint64(s.limits.ParseMemory)), "--max-parse-memory")
}

func (s *search) overLimit(line int, message, flag string) error {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Origins: []payload.Origin{{File: s.file, Line: line}},
		Message: message, Hint: "raise the limit with " + flag,
	}
}
