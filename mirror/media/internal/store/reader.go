package store

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// NewReader returns d's bytes. Read in order from the start they are hashed, and if they do not match,
// the last of them are withheld: no reader gets a whole wrong blob. Errors name dir and the file.
func NewReader(s Store, d ocispec.Descriptor, dir string) (io.ReadSeekCloser, error) {
	blob, err := s.Open(d)
	if err != nil {
		return nil, ReadError{Dir: dir, Err: err}
	}
	return &reader{store: s, content: d, dir: dir, blob: blob, section: io.NewSectionReader(blob, 0, d.Size), verifier: d.Digest.Verifier()}, nil
}

// A ReadError says that media could not give what it lists.
type ReadError struct {
	Dir string
	Err error
	// suspects are the files that share the content, if the fault is in one of them and it is not known which.
	suspects []string
}

func (e ReadError) Error() string { return fmt.Sprintf("media %s: %v", e.Dir, e.Err) }
func (e ReadError) Unwrap() error { return e.Err }

// DamagedFiles returns the paths of the files that must be replaced for the read to succeed.
func (e ReadError) DamagedFiles() (paths []string) {
	names := e.suspects
	if fault, ok := errors.AsType[Fault](e.Err); ok && names == nil {
		names = []string{fault.File}
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(e.Dir, filepath.FromSlash(name)))
	}
	return paths
}

// Hint implements [mirror.Hinter].
func (e ReadError) Hint() string {
	return "list all damaged files with `relmirror verify --media " + payload.ShellQuote(e.Dir) + "`, and copy them again from a good copy of the media; or, " + RepairAdvice(e.Dir)
}

// RepairAdvice says how to repair the media in dir. It ends with the command, so it must end the hint.
func RepairAdvice(dir string) string {
	return "on a machine that can reach upstream, run: relmirror pack --repair --media " + payload.ShellQuote(dir)
}

type reader struct {
	store    Store
	content  ocispec.Descriptor
	dir      string
	blob     Blob
	section  *io.SectionReader
	verifier digest.Verifier
	// at is the position, and hashed how many of the first bytes the verifier has seen.
	at, hashed int64
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.section.Read(p)
	if r.at == r.hashed {
		_, _ = r.verifier.Write(p[:n]) // A hash takes everything.
		r.hashed += int64(n)
	}
	r.at += int64(n)
	switch {
	case r.hashed == r.content.Size && !r.verifier.Verified():
		return 0, r.fault(payload.ErrCorrupt)
	case errors.Is(err, io.EOF) && r.at < r.content.Size:
		return n, r.fault(errTruncated)
	case err != nil && !errors.Is(err, io.EOF):
		return n, ReadError{Dir: r.dir, Err: err}
	}
	return n, err
}

func (r *reader) fault(err error) error {
	suspects := r.store.Files(r.content.Digest)
	files := suspects
	if len(files) > 4 {
		files = []string{"one of " + files[0] + " to " + files[len(files)-1]}
	}
	return ReadError{r.dir, Fault{strings.Join(files, " or "), err}, suspects}
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	at, err := r.section.Seek(offset, whence)
	if err == nil {
		r.at = at
	}
	return at, err
}

func (r *reader) Close() error { return r.blob.Close() }
