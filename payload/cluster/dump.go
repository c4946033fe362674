package cluster

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/blockyaml"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
)

// DumpHeadSize is how much of a file [IsDump] needs.
const DumpHeadSize = 256

var dumpHead = regexp.MustCompile(`\A(apiVersion: v1\r?\nitems:\r?\n- apiVersion:|\{\s*"apiVersion":\s*"v1",\s*"items":\s*\[)`)

// IsDump reports whether a file that starts with head is a list as kubectl get prints one, in YAML or JSON.
func IsDump(head []byte) bool { return dumpHead.Match(head) }

// ReadDump hands each object of a dump to visit, which may keep it. Dumps may follow each other. Memory does
// not grow with the input, so limits.FileSize bounds one object. What is wrong with the input, such as its
// having been cut short, is a [payload.Problem].
func ReadDump(ctx context.Context, name string, r io.Reader, limits payload.Limits, visit func(payload.Object) error) error {
	objects := make(chan payload.Object, 64)
	group, ctx := errgroup.WithContext(ctx)
	d := &dump{name: name, in: bufio.NewReaderSize(r, 1<<16), limit: limits.OrDefault().FileSize}
	d.emit = func(o payload.Object) error { return send(ctx, objects, o) }
	group.Go(func() error {
		defer close(objects)
		if head, _ := d.in.Peek(1); string(head) == "{" {
			return d.readJSON()
		}
		return d.readYAML()
	})
	group.Go(func() error {
		for o := range objects {
			if err := visit(o); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

type dump struct {
	name  string
	in    *bufio.Reader
	limit int64
	emit  func(payload.Object) error
}

func (d *dump) problem(line int, code payload.Code, message, hint string) error {
	return payload.Problem{Severity: payload.BadInput, Code: code, Origins: []payload.Origin{{File: d.name, Line: line}}, Message: message, Hint: hint}
}

func (d *dump) tooLarge(line int) error {
	return d.problem(line, payload.CodeLimit, fmt.Sprintf("an object has more bytes than the limit of %d", d.limit), "raise it with --max-file-size")
}

func (d *dump) cutShort(line int) error {
	return d.problem(line, payload.CodeUnreadable, "the dump ends in the middle of its list of objects", "it was cut short: run kubectl get again")
}

func (d *dump) notAnObject(line int) error {
	return d.problem(line, payload.CodeUnreadable, "something in the dump is not a Kubernetes object", "remove it from the dump, or move it to a separate file")
}

func (d *dump) emitAll(v raw.Value, line int) error {
	objects, whole := appendObjects(nil, v, payload.Object{File: d.name, Line: line})
	if !whole {
		return d.notAnObject(line)
	}
	for _, o := range objects {
		if err := d.emit(o); err != nil {
			return err
		}
	}
	return nil
}

// readYAML converts each item of a top-level "items" as it ends, and what is around them at the document's end.
func (d *dump) readYAML() error {
	var item, rest part
	inItems := false
	for number := 1; ; number++ {
		line, err := d.readLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		ends := len(line) == 0 || (bytes.HasPrefix(line, []byte("---")) && len(bytes.TrimSpace(line)) == 3)
		startsItem := bytes.HasPrefix(line, []byte("- "))
		if ends || (line[0] > ' ' && line[0] != '#') {
			if err := d.finish(&item); err != nil {
				return err
			}
			if inItems && ends && !bytes.Contains(rest.text, []byte("kind:")) {
				return d.cutShort(number - 1)
			}
			inItems = (inItems && startsItem) || string(bytes.TrimSpace(line)) == "items:"
		}
		// Dumps that were joined have no marker between them.
		if ends || (bytes.HasPrefix(line, []byte("apiVersion:")) && bytes.HasPrefix(rest.text, []byte("apiVersion:"))) {
			if err := d.finish(&rest); err != nil || len(line) == 0 {
				return err
			}
		}
		switch {
		case inItems && startsItem:
			item.add([]byte("  "), number)
			item.add(line[2:], number)
		case inItems && len(item.text) > 0:
			item.add(line, number)
		case !ends:
			rest.add(line, number)
		}
		if int64(max(len(item.text), len(rest.text))) > d.limit {
			return d.tooLarge(number)
		}
	}
}

func (p *part) add(text []byte, line int) {
	if len(p.text) == 0 {
		p.line = line
	}
	p.text = append(p.text, text...)
	if bytes.HasSuffix(p.text, []byte("\r\n")) {
		p.text = append(p.text[:len(p.text)-2], '\n')
	}
}

// readLine returns a line that is valid until the next call. It stops early once the line is past the limit.
func (d *dump) readLine() ([]byte, error) {
	line, err := d.in.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	long := bytes.Clone(line)
	for errors.Is(err, bufio.ErrBufferFull) {
		if int64(len(long)) > d.limit {
			return long, nil
		}
		line, err = d.in.ReadSlice('\n')
		long = append(long, line...)
	}
	return long, err
}

// finish emits the objects of p, and empties it.
func (d *dump) finish(p *part) error {
	if len(p.text) == 0 {
		return nil
	}
	v, err := blockyaml.ToJSON(p.text)
	if err != nil {
		return unparsable(d.name, p.line, err)
	}
	p.text = p.text[:0]
	if string(v) == "null" {
		return nil
	}
	return d.emitAll(v, p.line)
}
