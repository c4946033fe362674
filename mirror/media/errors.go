package media

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

// Errors for errors.Is. They arrive inside a [payload.Problem] that names the place and the fix.
var (
	ErrNotMedia   = errors.New("not relmirror media")
	ErrUnfinished = errors.New("the pack that wrote this media did not finish")
	ErrBusy       = errors.New("another pack is writing to this directory")
	ErrNoSpace    = errors.New("not enough space")
	ErrSignature  = errors.New("not signed by the given key")
)

// IsDamage reports whether err comes from reading a damaged or missing file of media, so that trying again cannot help.
func IsDamage(err error) bool {
	_, ok := errors.AsType[store.Fault](err)
	return ok
}

// Codes of this package's problems, beside those of package payload.
const (
	codeUnfinished payload.Code = "unfinished"
	codeBusy       payload.Code = "busy"
	codeNoSpace    payload.Code = "no-space"
	codeSignature  payload.Code = "media-signature"
	codeUnwritable payload.Code = "unwritable"
)

func problem(place string, severity payload.Severity, code payload.Code, err error, hint string) payload.Problem {
	return payload.Problem{Severity: severity, Code: code, Origins: []payload.Origin{{File: place}}, Message: err.Error(), Err: err, Hint: hint}
}

func unusable(place string, err error, hint string) error {
	return problem(place, payload.BadInput, payload.CodeUnreadable, err, hint)
}

// faultProblem reports one damaged file of the media in dir.
func faultProblem(dir string, f store.Fault) payload.Problem {
	code := payload.CodeDamaged
	if errors.Is(f, payload.ErrNotFound) {
		code = payload.CodeMissing
	}
	p := problem(filepath.Join(dir, filepath.FromSlash(f.File)), payload.Finding, code, store.ReadError{Dir: dir, Err: f},
		"copy the file again from a good copy of the media; or, "+store.RepairAdvice(dir))
	p.Message = f.Reason()
	if errors.Is(f, store.ErrForeign) {
		p.Hint = "put the right volume in its place; or, to rename this file and write the volume again, " + store.RepairAdvice(dir)
	}
	return p
}

// explainWrite returns the problem behind a write error that no other write can escape either.
func explainWrite(dir string, err error) (payload.Problem, bool) {
	switch {
	case disk.IsFull(err):
		return problem(dir, payload.Failure, codeNoSpace, fmt.Errorf("%w: the disk is full", ErrNoSpace), spaceHint), true
	case errors.Is(err, syscall.EFBIG):
		return problem(dir, payload.Failure, codeUnwritable, fmt.Errorf("the file system refuses a file this large: %w", syscall.EFBIG),
			"pack into an empty directory with --volume-size 4GB"), true
	case errors.Is(err, store.ErrVolumeTooSmall):
		return problem(dir, payload.Failure, codeUnwritable, err, "give a larger --volume-size"), true
	case errors.Is(err, store.ErrForeign):
		return problem(dir, payload.Failure, codeUnwritable, err, "move it out of the media's directory"), true
	}
	return payload.Problem{}, false
}

const spaceHint = "free some space and run the same command again, which keeps what it has fetched; or pack less, with --since or --platform"
