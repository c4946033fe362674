package report

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// Codes of the problems that several stages report.
const (
	CodeUsage   payload.Code = "usage"
	CodeFailed  payload.Code = "failed"
	CodeSkipped payload.Code = "skipped"
	CodeOutput  payload.Code = "output"
	CodeUnused  payload.Code = "unused-setting"
	CodeNoImage payload.Code = "no-images"
	CodeSecret  payload.Code = "secret"
)

// At returns a problem about a file or a flag.
func At(place string, severity payload.Severity, code payload.Code, message, hint string) payload.Problem {
	return payload.Problem{Severity: severity, Code: code, Origins: []payload.Origin{{File: place}}, Message: message, Hint: hint}
}

// Unused warns of a setting that had no effect.
func Unused(message, hint string) payload.Problem {
	return payload.Problem{Severity: payload.Warning, Code: CodeUnused, Message: message, Hint: hint}
}

// Usagef returns an error for options that cannot be carried out.
func Usagef(format string, args ...any) error {
	return payload.AsProblems(fmt.Errorf(format, args...), payload.BadInput, CodeUsage)
}

// Unreadable describes an error in reading input. What a server failed to give may come next time, and is
// a failure. Anything else is bad input.
func Unreadable(err error) payload.Problems {
	return payload.Classify(err, payload.BadInput, payload.CodeUnreadable)
}

// UnreadableAt is [Unreadable] with a place for the problems that have none.
func UnreadableAt(place string, err error) payload.Problems {
	problems := slices.Clone(Unreadable(err))
	for i, p := range problems {
		if len(p.Origins) == 0 {
			problems[i].Origins = []payload.Origin{{File: place}}
		}
	}
	return problems
}

// OverLimit is the problem of input that passes a limit. hint names the flag that raises it.
func OverLimit(message, hint string) payload.Problem {
	return payload.Problem{Severity: payload.BadInput, Code: payload.CodeLimit, Message: message, Hint: hint}
}
