// Package files reads the local files that a user names.
package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// Stdin is the name that stands for standard input.
const Stdin = "-"

// A Reader reads files and standard input, up to a limit on their size. It is safe for concurrent use.
type Reader struct {
	limit     int64
	stdin     *bufio.Reader
	stdinInfo fs.FileInfo
	readStdin func() ([]byte, error)
}

// NewReader returns a reader for files of at most limit bytes. A nil stdin is empty.
func NewReader(stdin io.Reader, limit int64) *Reader {
	if stdin == nil {
		stdin = strings.NewReader("")
	}
	r := &Reader{limit: limit, stdin: bufio.NewReader(stdin)}
	if file, ok := stdin.(interface{ Stat() (fs.FileInfo, error) }); ok {
		r.stdinInfo, _ = file.Stat() // Without it, Stat says that there is no file.
	}
	r.readStdin = sync.OnceValues(func() ([]byte, error) { return r.readAll(Stdin, r.stdin, 0) })
	return r
}

// Stdin returns standard input as a stream, for a caller that may peek and leave it to [Reader.Read].
func (r *Reader) Stdin() *bufio.Reader { return r.stdin }

// Stat describes a file or, for [Stdin], the file that standard input was redirected from.
func (r *Reader) Stat(name string) (fs.FileInfo, error) {
	switch {
	case name != Stdin:
		return os.Stat(name)
	case r.stdinInfo == nil:
		return nil, fs.ErrNotExist
	}
	return r.stdinInfo, nil
}

// Read returns a file's bytes. Its error does not repeat the name.
func (r *Reader) Read(name string) ([]byte, error) {
	if name == Stdin {
		return r.readStdin()
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, Cause(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, Cause(err)
	}
	return r.readAll(name, f, info.Size())
}

func (r *Reader) readAll(name string, in io.Reader, expected int64) ([]byte, error) {
	var buf bytes.Buffer
	if expected <= r.limit {
		buf.Grow(int(expected) + bytes.MinRead)
		if _, err := buf.ReadFrom(io.LimitReader(in, r.limit+1)); err != nil {
			return nil, Cause(err)
		}
	}
	if max(expected, int64(buf.Len())) > r.limit {
		return nil, report.At(name, payload.BadInput, payload.CodeLimit,
			fmt.Sprintf("larger than the limit of %s for a source file", humanize.IBytes(uint64(r.limit))), "raise it with --max-file-size")
	}
	return buf.Bytes(), nil
}

// Parse reads the text file that was given to a flag, such as a key. An empty name gives the zero value.
func Parse[T any](flag, name string, parse func([]byte) (T, error)) (value T, err error) {
	if name == "" {
		return value, nil
	}
	data, err := os.ReadFile(name)
	if err == nil {
		value, err = parse(payload.Text(data))
	}
	if err != nil {
		return value, report.Unreadable(fmt.Errorf("%s: %s: %w", flag, name, Cause(err)))
	}
	return value, nil
}

// ParseAll is [Parse] for a repeatable flag.
func ParseAll[T any](flag string, names []string, parse func([]byte) (T, error)) (values []T, err error) {
	for _, name := range names {
		value, err := Parse(flag, name, parse)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// Exists reports whether there is a file or directory of that name.
func Exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// RealPath returns one spelling for all the names of a file, as far as they can be resolved.
func RealPath(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}

// Cause drops the operation and the path from an error whose place is given anyway.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
