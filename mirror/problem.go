package mirror

import (
	"cmp"
	"errors"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// Codes of the problems that only this package reports.
const (
	codeOption         payload.Code = "invalid-option"
	codeFailed         payload.Code = "copy-failed"
	codeDropped        payload.Code = "dropped-guess"
	codeSchema1        payload.Code = "schema-1"
	codeNoPlatform     payload.Code = "no-platform"
	codeTagConflict    payload.Code = "tag-conflict"
	codeTagMoved       payload.Code = "tag-moved"
	codeExpires        payload.Code = "expires"
	codeForeignRefused payload.Code = "foreign-layers-refused"
	codeAttachment     payload.Code = "attachment-skipped"
)

// A side is one end of a copy.
type side string

const (
	sourceSide      side = "source"
	destinationSide side = "destination"
)

// A storeError is an error with the side that is at fault.
type storeError struct {
	side side
	host string
	err  error
}

func (e *storeError) Error() string { return string(e.side) + ": " + e.err.Error() }
func (e *storeError) Unwrap() error { return e.err }

func blames(err error, s side) bool {
	e, ok := errors.AsType[*storeError](err)
	return ok && e.side == s
}

// hinted is an error with a better hint than its cause has.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }
func (h hinted) Hint() string  { return h.hint }

// refusal is a failure that comes from a check of the copy itself, and not from a store.
func refusal(code payload.Code, message, hint string) error {
	return payload.Problem{Severity: payload.Failure, Code: code, Message: message, Hint: hint}
}

func badOption(message, hint string) error {
	return payload.Problem{Severity: payload.BadInput, Code: codeOption, Message: message, Hint: hint}
}

// problemOf says what err means for img.
func problemOf(img payload.Image, err error) payload.Problem {
	p := payload.Classify(err, payload.Failure, codeFailed)[0]
	p.Image, p.Origins = img.Source.String(), img.Origins
	if errors.As(err, new(payload.Problem)) {
		return p
	}
	if errors.Is(err, manifest.ErrSchema1) {
		p.Code = codeSchema1
	}
	host := "the registry"
	if e, ok := errors.AsType[*storeError](err); ok {
		host = cmp.Or(e.host, host)
	}
	p.Hint = cmp.Or(p.Hint, usualHint(p.Code, host))
	return p
}

// usualHint is the hint for an error of a store that gave none.
func usualHint(code payload.Code, host string) string {
	switch code {
	case codeSchema1:
		return "use a newer build of the image; converting this one would change its digest"
	case payload.CodeNotFound:
		if host == payload.LocalHost {
			return "this image comes from a local source, not from a registry, and a lock holds only its digest: name that source again in addition to --lock, or copy it from a mirror with --from"
		}
		return "check that " + host + " has an image of this name and tag, or leave the image out with --exclude"
	case payload.CodeDenied:
		return "check the name, and add credentials for " + host + " to the file given to --authfile"
	case payload.CodeUnreachable:
		return "check the connection to " + host + " and any proxy settings, then run the command again"
	case payload.CodeDamaged:
		return "run the command again; if it fails the same way, the copy at " + host + " is damaged"
	}
	return "running the command again continues where this run stopped"
}
